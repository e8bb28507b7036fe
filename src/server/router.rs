//! Turns typed handlers into HTTP routes, and into the OpenAPI document that describes those routes.

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, RawPathParams, RawQuery, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::{Method, StatusCode};
use serde::Serialize;
use serde_json::Value;
use tokio::sync::watch;

use super::context::HandlerContext;
use super::decode::decode_request;
use crate::api::openapi::OpenApiBuilder;
use crate::api::route::{ApiRequest, status_of};
use crate::error::{Error, Problem, Result};

const MAX_BODY_BYTES: usize = 128 * 1024 * 1024;

pub(super) struct ApiRoutes {
    router: Router<HandlerContext>,
    /// Each function adds one route to the OpenAPI document. They run only when a client asks for that document.
    describers: Vec<fn(&mut OpenApiBuilder)>,
}

impl ApiRoutes {
    pub(super) fn new() -> Self {
        Self { router: Router::new(), describers: Vec::new() }
    }

    /// Adds the route of a request whose response is sent as JSON.
    pub(super) fn add<R, F>(self, handler: fn(HandlerContext, R) -> F) -> Self
    where
        R: ApiRequest<Response: Serialize>,
        F: Future<Output = Result<R::Response>> + Send + 'static,
    {
        self.add_raw(move |context, request| async move {
            let response = handler(context, request).await?;
            Ok(Json(response).into_response())
        })
    }

    /// Adds the route of a request whose handler makes the HTTP response itself.
    pub(super) fn add_raw<R, F>(
        mut self,
        handler: impl Fn(HandlerContext, R) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        R: ApiRequest,
        F: Future<Output = Result<Response>> + Send + 'static,
    {
        let respond = move |State(context), path: RawPathParams, RawQuery(query), body: Bytes| async move {
            let request = match decode_request::<R>(&path, query, &body) {
                Ok(request) => request,
                Err(problem) => return problem_response(problem),
            };
            // The handler runs as a task of its own, so that a client which hangs up cannot stop it half way.
            let (_while_connected, client) = watch::channel(());
            let task = tokio::spawn(Box::pin(handler(HandlerContext { client, ..context }, request)));
            let result = task.await.map_err(Error::from).flatten();
            result.unwrap_or_else(|error| problem_response(error.into()))
        };
        let method_router = if R::ROUTE.method == Method::GET { get(respond) } else { post(respond) };
        self.router = self.router.route(R::ROUTE.path, method_router);
        self.describers.push(OpenApiBuilder::add::<R>);
        self
    }

    pub(super) fn into_router(self, context: HandlerContext) -> Router {
        self.router.fallback(no_such_route).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)).with_state(context)
    }

    pub(super) fn into_openapi_document(self) -> Value {
        let mut builder = OpenApiBuilder::new();
        for describe_route in self.describers {
            describe_route(&mut builder);
        }
        builder.finish()
    }
}

async fn no_such_route() -> Response {
    let problem = Problem::bad_input("there is no such route", "see `hone help daemon`");
    (StatusCode::NOT_FOUND, Json(problem)).into_response()
}

fn problem_response(problem: Problem) -> Response {
    (status_of(&problem), Json(problem)).into_response()
}
