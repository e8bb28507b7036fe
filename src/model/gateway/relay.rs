//! Pays for one of a tool's requests, passes it to the provider, and passes the reply back as it comes.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use reqwest::Method;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::bound::without_price_changing_betas;
use super::listener::GatewayRequest;
use super::state::GatewayState;
use crate::config::{Api, Model};
use crate::error::{Error, Outage, Result, bail};
use crate::model::adaptation::{Adaptation, Adaptations};
use crate::model::client::ModelClient;
use crate::model::failure::{FailureKind, RequestFailure};
use crate::model::meter::Meter;
use crate::model::ping::PingTemplate;
use crate::model::reply::ModelReply;
use crate::model::retry::RequestRetrier;
use crate::model::worst_case::worst_case_usage;
use crate::model::{api, remedy, transport};
use crate::money::Usage;

/// These headers choose a version of the format, and carry no secret.
const FORWARDED_HEADERS: [&str; 3] = ["anthropic-version", "openai-beta", "user-agent"];
/// These adaptations change fields that the gateway writes. The tool must correct any other field itself.
const GATEWAY_ADAPTATIONS: [Adaptation; 2] = [Adaptation::MaxCompletionTokens, Adaptation::NoStreamOptions];

pub(super) struct GatewayRelay<'a> {
    pub client: &'a ModelClient,
    pub model: &'a Model,
    pub meter: &'a dyn Meter,
    state: Mutex<GatewayState>,
}

impl<'a> GatewayRelay<'a> {
    pub(super) fn new(client: &'a ModelClient, model: &'a Model, meter: &'a dyn Meter) -> Self {
        Self { client, model, meter, state: Mutex::new(GatewayState::new()) }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, GatewayState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Forwards a request, under one hold for each attempt. Until a reply begins, hone retries as it does for its own
    /// requests. After that, only the tool can retry. An error from here ends the run.
    pub(super) async fn forward(&self, request: GatewayRequest, bounded_body: &Value) -> Result<()> {
        let api = request.api;
        let mut retrier = RequestRetrier::new(self.client, self.model, self.meter, PingTemplate::Chat(api));
        let mut adaptations = self.client.adaptation_store.known();
        adaptations.retain(|adaptation| GATEWAY_ADAPTATIONS.contains(adaptation));
        loop {
            let body = self.adapted_body(api, bounded_body, &adaptations);
            let worst_case = worst_case_usage(&body, self.model)?;
            let attempt = retrier.begin_attempt(worst_case).await?;
            if request.responder.is_closed() {
                // The tool has hung up, and nothing has been sent under this hold.
                return retrier.abandon_attempt(attempt).await;
            }
            let started_at = Instant::now();
            let failure = match self.client.transport.send(self.provider_request(&request, &body)).await {
                Ok(response) => {
                    let result = self.stream_to_tool(response, api, request.responder, started_at).await;
                    // The tool has its reply and may end at any moment, so the result is recorded before any wait. An
                    // error that ends the run is stored and returned last, so that the hold is settled first.
                    if let Err(error) = self.record_result(api, &body, worst_case, result.as_ref()) {
                        self.state().end_run(error);
                    }
                    retrier.settle_attempt(attempt, result.as_ref().map(|reply| reply.charge)).await?;
                    self.client.remember_adaptations(&adaptations, self.meter);
                    return match self.state().fatal_error.take() {
                        Some(error) => Err(error),
                        None => Ok(()),
                    };
                }
                Err(failure) => failure,
            };
            retrier.settle_attempt(attempt, Err(&failure)).await?;
            if failure.kind.is_transient() {
                retrier.wait_before_retry(&failure).await?;
                continue;
            }
            let suggested = Adaptation::suggested_by(&failure);
            adaptations.extend(suggested.filter(|adaptation| GATEWAY_ADAPTATIONS.contains(adaptation)));
            if failure.kind == FailureKind::Rejected && self.adapted_body(api, bounded_body, &adaptations) != body {
                continue;
            }
            // The tool may recover from what is left, by compacting its context or dropping a field.
            self.record_failure(&body, worst_case, &failure)?;
            // The tool may have hung up, and then it needs no answer.
            let _ = request.responder.send(self.failure_response(&failure));
            return Ok(());
        }
    }

    /// Turns a provider's failure that the tool has given up on into an error. A rejection fails only this task if the
    /// server has answered another request of the run, and nothing points at the settings.
    pub(super) fn error_for_unresolved(&self, failure: &RequestFailure, has_had_reply: bool) -> Error {
        let is_caused_by_task = failure.kind == FailureKind::Rejected
            && has_had_reply
            && remedy::specific_hint(failure, self.model).is_none();
        if is_caused_by_task {
            self.client.task_rejected_error(failure)
        } else {
            self.client.error_for(failure, self.model)
        }
    }

    pub(super) fn output_limit_outage(&self) -> Outage {
        Outage::OutputLimit { model: self.model.alias.clone(), max_output: self.model.max_output }
    }

    pub(super) fn adapted_body(&self, api: Api, bounded_body: &Value, adaptations: &Adaptations) -> Value {
        let mut body = bounded_body.clone();
        self.client.apply_adaptations(api, &mut body, adaptations);
        api::with_extra_fields(body, self.model)
    }

    pub(super) fn provider_request(&self, request: &GatewayRequest, body: &Value) -> reqwest::RequestBuilder {
        let query = request.query.as_ref().map(|query| format!("?{query}")).unwrap_or_default();
        let route = format!("{}{query}", api::implementation(request.api).route());
        let mut headers = HeaderMap::new();
        for (name, value) in &request.headers {
            if name == "anthropic-beta" {
                if let Some(betas) = without_price_changing_betas(value) {
                    headers.append(name.clone(), betas);
                }
            } else if FORWARDED_HEADERS.contains(&name.as_str()) {
                headers.append(name.clone(), value.clone());
            }
        }
        self.client.transport.request(Method::POST, &route).headers(headers).json(body)
    }

    pub(super) fn failure_response(&self, failure: &RequestFailure) -> Response {
        let message = self.client.transport.redact_secrets(&failure.message);
        let headers = [(header::CONTENT_TYPE, "application/json")];
        (failure.status.unwrap_or_default(), headers, message).into_response()
    }

    /// Records how a request ended. It fails, and so ends the run, where the tool could only pay for the same again.
    fn record_result(
        &self,
        api: Api,
        body: &Value,
        worst_case: Usage,
        result: Result<&ModelReply, &RequestFailure>,
    ) -> Result<()> {
        match result {
            Ok(reply) => self.record_reply(api, body, reply),
            Err(failure) => self.record_failure(body, worst_case, failure),
        }
    }

    /// Fails unless the tool may recover from the failure.
    pub(super) fn record_failure(&self, body: &Value, worst_case: Usage, failure: &RequestFailure) -> Result<()> {
        let is_recoverable = failure.kind.is_transient()
            || matches!(failure.kind, FailureKind::Overflow | FailureKind::Garbled | FailureKind::Rejected);
        if !is_recoverable {
            return Err(self.client.error_for(failure, self.model));
        }
        self.state().unresolved.record_failure(body, worst_case, failure.clone());
        Ok(())
    }

    /// Fails if two replies in a row were cut while the model was thinking, or if the server truncated the prompt.
    pub(super) fn record_reply(&self, api: Api, body: &Value, reply: &ModelReply) -> Result<()> {
        let mut state = self.state();
        state.unresolved.record_success(body);
        state.has_had_reply = true;
        // A tool also makes small requests of its own, whose low limit no setting can raise.
        let has_full_limit = ["max_tokens", "max_completion_tokens", "max_output_tokens"]
            .iter()
            .any(|field| body[field] == self.model.max_output);
        let is_cut_while_thinking = reply.is_all_thinking() && reply.cut_short && has_full_limit;
        let is_second_in_a_row = is_cut_while_thinking && state.was_cut_while_thinking;
        state.was_cut_while_thinking = is_cut_while_thinking;
        if is_second_in_a_row {
            bail!(self.output_limit_outage());
        }
        if api == Api::Openai {
            let messages = body["messages"].as_array().into_iter().flatten();
            let texts = messages.filter_map(|message| message["content"].as_str());
            self.client.check_prompt_not_truncated(texts, reply.usage())?;
        }
        Ok(())
    }

    /// Passes each chunk of a reply to the tool, and then parses the whole. It reads to the end even if the tool has
    /// hung up, since only the end says what the reply cost. That is why a failure to send to the tool is ignored.
    async fn stream_to_tool(
        &self,
        mut response: reqwest::Response,
        api: Api,
        responder: oneshot::Sender<Response>,
        started_at: Instant,
    ) -> Result<ModelReply, RequestFailure> {
        let (to_tool, chunks) = mpsc::unbounded_channel();
        let _ = responder.send(streamed_response(response.headers(), chunks));
        let max_bytes = self.client.transport.max_reply_bytes();
        let mut received = Vec::new();
        let mut counted_time = Duration::ZERO;
        let read_failure = loop {
            let chunk = match response.chunk().await {
                Ok(Some(chunk)) => chunk,
                Ok(None) => break None,
                Err(error) => break Some(RequestFailure::from(error)),
            };
            if received.len() + chunk.len() > max_bytes {
                break Some(RequestFailure::reply_too_large(max_bytes));
            }
            received.extend(&chunk);
            // Time counts as each chunk arrives, so a reply that trickles uses the tool's time and a stall does not.
            let elapsed = started_at.elapsed();
            self.state().timer.reply_time += elapsed - counted_time;
            counted_time = elapsed;
            let _ = to_tool.send(Ok(chunk));
        };
        let events = transport::events_from_body(String::from_utf8_lossy(&received).into_owned());
        // A reply that parses as whole stands, with its own charge, even if reading failed after its end.
        match api::parse_reply(api, events).await {
            Err(failure) if failure.kind.is_transient() => {
                self.state().timer.reply_time -= counted_time;
                // Without this error, the tool might take half a reply for the whole.
                let _ = to_tool.send(Err(std::io::ErrorKind::UnexpectedEof.into()));
                Err(read_failure.unwrap_or(failure))
            }
            result => result,
        }
    }
}

/// Makes a response whose body is whatever is sent to `chunks`, with the provider's content type.
fn streamed_response(
    provider_headers: &HeaderMap,
    mut chunks: mpsc::UnboundedReceiver<std::io::Result<Bytes>>,
) -> Response {
    let content_type = provider_headers.get(header::CONTENT_TYPE);
    let headers = content_type.map(|value| [(header::CONTENT_TYPE, value.clone())]);
    let body = Body::from_stream(stream::poll_fn(move |context| chunks.poll_recv(context)));
    (headers, body).into_response()
}
