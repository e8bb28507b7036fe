//! Receives a tool's HTTP requests, checks their key and route, and queues them for the gateway.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::turned_away::TurnedAwayRequests;
use crate::config::Api;
use crate::model::api;
use crate::text;

/// At most this many of one unit's requests are in memory at once.
const MAX_CONCURRENT_REQUESTS: usize = 16;
const MAX_SHOWN_ROUTE_CHARS: usize = 100;

/// This is a tool's request for a reply, whose key has been checked.
pub(super) struct GatewayRequest {
    pub api: Api,
    pub query: Option<String>,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// This channel closes if the tool hangs up.
    pub responder: oneshot::Sender<Response>,
}

impl GatewayRequest {
    pub(super) fn refuse(self, reason: &str) {
        // The tool may have hung up, and then it needs no answer.
        let _ = self.responder.send(error_response(StatusCode::BAD_REQUEST, reason));
    }
}

pub(super) fn router(
    key: String,
    max_body_bytes: usize,
    queue: mpsc::UnboundedSender<GatewayRequest>,
    turned_away: TurnedAwayRequests,
) -> Router {
    let permits = Arc::new(Semaphore::new(MAX_CONCURRENT_REQUESTS));
    Router::new().fallback(move |request| receive(request, key, max_body_bytes, permits, queue, turned_away))
}

async fn receive(
    request: Request,
    key: String,
    max_body_bytes: usize,
    permits: Arc<Semaphore>,
    queue: mpsc::UnboundedSender<GatewayRequest>,
    turned_away: TurnedAwayRequests,
) -> Response {
    let turn_away = |status: StatusCode, reason: &str| {
        turned_away.record(reason);
        error_response(status, reason)
    };
    let (head, body) = request.into_parts();
    let _permit = permits.acquire().await;
    // The body is read before any refusal, since a tool that is still writing would not get to read the refusal.
    let Ok(body) = axum::body::to_bytes(body, max_body_bytes).await else {
        return turn_away(StatusCode::PAYLOAD_TOO_LARGE, "the request passed limits.reply_bytes");
    };
    if !has_key(&head.headers, &key) {
        return turn_away(StatusCode::UNAUTHORIZED, "this is not the key of this run");
    }
    let Some(api) = requested_api(&head) else {
        let route = text::one_line(&format!("{} {}", head.method, head.uri.path()), MAX_SHOWN_ROUTE_CHARS);
        return turn_away(StatusCode::NOT_FOUND, &format!("only requests for a reply pass, and `{route}` is none"));
    };
    turned_away.record_accepted_request();
    let query = head.uri.query().map(String::from);
    let (responder, response) = oneshot::channel();
    // If the gateway has stopped, the request is dropped here, and the wait for its response fails at once.
    let _ = queue.send(GatewayRequest { api, query, headers: head.headers, body, responder });
    response.await.unwrap_or_else(|_| error_response(StatusCode::GONE, "this run is over"))
}

fn has_key(headers: &HeaderMap, key: &str) -> bool {
    let mut credentials = ["x-api-key", "authorization"].iter().filter_map(|name| headers.get(*name)?.to_str().ok());
    credentials.any(|credential| credential.trim_start_matches("Bearer ") == key)
}

/// Returns `None` unless the request asks one of the APIs for a reply.
fn requested_api(head: &Parts) -> Option<Api> {
    if head.method != Method::POST {
        return None;
    }
    // Some SDKs take Anthropic's base URL to end in `/v1`, and others add that themselves.
    let path = head.uri.path();
    let route = path.strip_prefix("/v1").unwrap_or(path).strip_prefix('/')?;
    Api::ALL.into_iter().find(|&api| api::implementation(api).route() == route)
}

fn error_response(status: StatusCode, reason: &str) -> Response {
    let error = json!({"type": "invalid_request_error", "message": format!("hone's gateway: {reason}")});
    (status, axum::Json(json!({"type": "error", "error": error}))).into_response()
}
