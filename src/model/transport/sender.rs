//! Sends one HTTP request, and reads its reply within the limits on size and time.
#![expect(clippy::disallowed_methods, reason = "this is where model requests are made")]

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_openai::error::OpenAIError;
use async_openai::middleware::HttpRequestFactory;
use reqwest::header::{HeaderMap, LOCATION, SERVER};
use reqwest::{Request, Response};

use super::events::event_stream_lines;
use crate::config::ModelSettings;
use crate::error::Result;
use crate::model::failure::RequestFailure;

pub(in crate::model) const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// After a stream's last event, the server gets this long to end the body.
const END_OF_BODY_TIMEOUT: Duration = Duration::from_secs(1);

/// This also replaces the OpenAI library's own transport, which retries unseen and reads replies of any size.
#[derive(Clone)]
pub(super) struct HttpSender {
    pub http: reqwest::Client,
    /// These headers come from the model's settings, and go with every request.
    headers: HeaderMap,
    pub max_reply_bytes: usize,
    /// The first successful reply sets this, by whether the server names itself as llama.cpp.
    pub is_llama_cpp: Arc<OnceLock<bool>>,
}

impl HttpSender {
    pub(super) fn new(settings: &ModelSettings, headers: HeaderMap, max_reply_bytes: usize) -> Result<Self> {
        let mut builder = reqwest::Client::builder()
            .retry(reqwest::retry::never())
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(settings.idle_timeout().0)
            .timeout(settings.request_timeout().0);
        let url = reqwest::Url::parse(&settings.url).map_err(|error| error.to_string())?;
        if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            builder = builder.no_proxy();
        }
        Ok(Self { http: builder.build()?, headers, max_reply_bytes, is_llama_cpp: Arc::default() })
    }

    /// Sends a request of the OpenAI library, reads the whole reply, and hands it back as a stream of events.
    pub(super) async fn send_for_library(self, request: HttpRequestFactory) -> Result<Response, OpenAIError> {
        let boxed = |failure: RequestFailure| OpenAIError::Boxed(Box::new(failure));
        let request = request.build().await?;
        let response = self.send(request).await.map_err(boxed)?;
        let body = self.read_body(response).await.map_err(boxed)?;
        let events = reqwest::Body::wrap_stream(event_stream_lines(body));
        Ok(http::Response::new(events).into())
    }

    /// Returns once a reply with a successful status has begun. Any other status is a failure.
    pub(super) async fn send(&self, mut request: Request) -> Result<Response, RequestFailure> {
        for (name, value) in &self.headers {
            // This header is a list, and a tool behind the gateway may have put its own entries in it.
            if name == "anthropic-beta" {
                request.headers_mut().append(name, value.clone());
            } else {
                request.headers_mut().insert(name, value.clone());
            }
        }
        let response = self.http.execute(request).await?;
        let status = response.status();
        if status.is_success() {
            self.is_llama_cpp
                .get_or_init(|| response.headers().get(SERVER).is_some_and(|server| server == "llama.cpp"));
            return Ok(response);
        }
        let headers = response.headers().clone();
        let message = match headers.get(LOCATION) {
            Some(location) if status.is_redirection() => {
                format!("it has moved to {}", String::from_utf8_lossy(location.as_bytes()))
            }
            _ => self.read_body(response).await?,
        };
        Err(RequestFailure::from_status(status, &headers, message))
    }

    pub(super) async fn read_body(&self, mut response: Response) -> Result<String, RequestFailure> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            body.extend(chunk);
            if body.len() > self.max_reply_bytes {
                return Err(RequestFailure::reply_too_large(self.max_reply_bytes));
            }
            if body.trim_ascii_end().ends_with(b"\ndata: [DONE]") {
                // The reply is whole. Its connection is reusable if the body ends here, but some servers hold it open.
                let _ = tokio::time::timeout(END_OF_BODY_TIMEOUT, response.chunk()).await;
                break;
            }
        }
        // A reply that is cut in the middle of a character is still a reply.
        Ok(String::from_utf8_lossy(&body).into_owned())
    }
}
