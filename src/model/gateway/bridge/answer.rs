//! Answers one request of an agent, and shows the exchange to an observer.

use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::direct::{ServerAnswer, ask_directly};
use super::formats::format_of;
use super::hang_up::HangUpMeter;
use super::references::ReplyItems;
use super::request::{AgentPrompt, AgentRequest};
use super::translate::{TranslatedRequest, Translator};
use crate::config::Api;
use crate::error::{Outage, Result};
use crate::model::failure::{FailureKind, RequestFailure};
use crate::model::gateway::listener::GatewayRequest;
use crate::model::gateway::relay::GatewayRelay;
use crate::model::message::AssistantTurn;
use crate::money::Usage;

/// An agent that hangs up sooner than this has lost interest in the reply. It has not run out of patience.
const MIN_TIMEOUT: Duration = Duration::from_secs(1);

/// An observer sees each request and each reply, in the order in which the agent sent and got them.
pub(crate) trait ExchangeObserver: Sync {
    /// Returns a number for the request's conversation, which comes back with the reply if there is one.
    fn on_request(&self, prompt: &AgentPrompt) -> usize;

    fn on_reply(&self, conversation: usize, turn: &AssistantTurn, usage: Option<Usage>);
}

pub(crate) struct BridgeSpec<'a> {
    /// This text is added to the system prompt of every request, unless it is empty.
    pub injected_text: &'a str,
    pub observer: &'a dyn ExchangeObserver,
    pub seed: u32,
}

pub(in crate::model::gateway) struct Bridge<'a> {
    spec: BridgeSpec<'a>,
    translator: Translator,
    reply_items: ReplyItems,
    requests_begun: AtomicU32,
}

/// A request that the observer has seen.
pub(in crate::model::gateway) struct ObservedRequest {
    content: AgentRequest,
    conversation: usize,
}

impl<'a> Bridge<'a> {
    pub(in crate::model::gateway) fn new(spec: BridgeSpec<'a>) -> Self {
        Self {
            translator: Translator::new(spec.seed),
            spec,
            reply_items: ReplyItems::default(),
            requests_begun: 0.into(),
        }
    }

    /// Fails, with the reason to give the agent, if the request refers to an item that no reply of this run held.
    pub(in crate::model::gateway) fn expand_references(&self, api: Api, body: &mut Value) -> Result<(), String> {
        if api == Api::Responses { self.reply_items.expand_references(body) } else { Ok(()) }
    }

    pub(in crate::model::gateway) fn inject(&self, api: Api, body: &mut Value) {
        if !self.spec.injected_text.is_empty() {
            format_of(api).inject(body, self.spec.injected_text);
        }
    }

    /// Shows a request to the observer. Fails, with the reason to give the agent, if its server cannot be sent it.
    pub(in crate::model::gateway) fn observe(
        &self,
        api: Api,
        server_api: Api,
        body: &Value,
    ) -> Result<ObservedRequest, String> {
        let content = format_of(api).read(body);
        let conversation = self.spec.observer.on_request(&content.prompt);
        match &content.untranslatable {
            Some(what) if api != server_api => Err(format!(
                "{what} cannot be translated from {} to {}; only a model with `api: {api}` can be sent it",
                format_of(api).name(),
                format_of(server_api).name()
            )),
            _ => Ok(ObservedRequest { content, conversation }),
        }
    }

    /// Pays for a reply, and gives it to the agent. An error from here ends the run.
    pub(in crate::model::gateway) async fn answer(
        &self,
        relay: &GatewayRelay<'_>,
        mut request: GatewayRequest,
        body: &Value,
        observed: ObservedRequest,
    ) -> Result<()> {
        // The responder is taken out, so that it can be watched while the rest of the request is in use.
        let mut responder = std::mem::replace(&mut request.responder, oneshot::channel().0);
        let meter = HangUpMeter::new(relay);
        let started_at = Instant::now();
        let deliveries_before = relay.state().deliveries;
        let mut asking = pin!(self.ask(relay, &request, body, observed.content, &meter));
        let answer = tokio::select! {
            biased;
            answer = &mut asking => answer,
            () = responder.closed() => {
                meter.record_hang_up();
                if started_at.elapsed() >= MIN_TIMEOUT {
                    relay.state().record_hang_up(deliveries_before, meter.is_held_back());
                }
                let has_used_up_time = meter.has_open_attempt() && relay.state().is_out_of_time;
                // Only the end of a reply says what it cost.
                let answer = asking.await;
                if has_used_up_time && answer.is_err() {
                    let detail = "the agent's time ran out during a request that then failed".into();
                    relay.state().end_run(Outage::Unavailable { model: relay.model.alias.clone(), detail }.into());
                }
                answer
            }
        };
        let response = match answer {
            Err(_) if meter.has_refused_hold() => return Ok(()),
            Err(error) => return Err(error),
            Ok(ServerAnswer::Reply { reply, response, items }) => {
                relay.state().timer.reply_time += reply.elapsed;
                relay.record_reply(request.api, body, &reply)?;
                if responder.is_closed() {
                    return Ok(());
                }
                relay.state().record_delivery();
                self.reply_items.remember(&items);
                self.spec.observer.on_reply(observed.conversation, &reply.turn, reply.usage());
                response
            }
            Ok(ServerAnswer::Failure { mut failure, worst_case }) => {
                let response = failure_response(relay, &mut failure);
                relay.record_failure(body, worst_case, &failure)?;
                response
            }
        };
        // The agent may have hung up, and then it needs no answer.
        let _ = responder.send(response);
        Ok(())
    }

    async fn ask(
        &self,
        relay: &GatewayRelay<'_>,
        request: &GatewayRequest,
        body: &Value,
        content: AgentRequest,
        meter: &HangUpMeter<'_>,
    ) -> Result<ServerAnswer> {
        if request.api == relay.client.api() {
            return ask_directly(relay, request, body, meter).await;
        }
        let number = self.requests_begun.fetch_add(1, Ordering::Relaxed);
        self.translator.ask(relay, TranslatedRequest { api: request.api, body, request: content, number }, meter).await
    }
}

/// Tells the agent of a failure under an error status, even if the server gave it under status 200.
fn failure_response(relay: &GatewayRelay<'_>, failure: &mut RequestFailure) -> Response {
    let error =
        |status: StatusCode, error: Value| (status, Json(json!({"type": "error", "error": error}))).into_response();
    match failure.kind {
        FailureKind::Overflow => {
            failure.status = Some(StatusCode::BAD_REQUEST);
            // An agent knows an overflow by OpenAI's code, or by the words of OpenAI or Anthropic, so all are given.
            let context = relay.model.context;
            let message = format!("prompt is too long: This model's maximum context length is {context} tokens.");
            let fields =
                json!({"type": "invalid_request_error", "code": "context_length_exceeded", "message": message});
            error(StatusCode::BAD_REQUEST, fields)
        }
        FailureKind::Garbled => {
            // Without a status, the failure ends the run as unparsable unless the agent gets past it.
            failure.status = None;
            let message = "hone's gateway: the model wrote a tool call that its server could not parse";
            error(StatusCode::INTERNAL_SERVER_ERROR, json!({"type": "api_error", "message": message}))
        }
        _ => {
            failure.status.get_or_insert(StatusCode::BAD_REQUEST);
            relay.failure_response(failure)
        }
    }
}
