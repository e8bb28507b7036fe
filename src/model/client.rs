//! The client of one model's server. It holds what all requests to that server share, and turns their failures into
//! errors. `ask` and `retrieval` add the methods that make paid requests.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::adaptation::{Adaptation, Adaptations};
use super::adaptation_store::AdaptationStore;
use super::chat::{ChatRequest, EarlierReasoning};
use super::failure::{FailureKind, RequestFailure};
use super::health::ServerHealth;
use super::meter::Meter;
use super::pacer::{Pacer, Slot};
use super::reply::ModelReply;
use super::siblings::SiblingQueues;
use super::transport::{CONNECT_TIMEOUT, Transport};
use super::{api, remedy};
use crate::config::{Api, Model, ModelSettings};
use crate::error::{Error, Outage, Result, format_error};
use crate::money::Usage;
use crate::text;

/// A prompt of at most this many words is too short to show whether the server truncated it.
const SHORT_PROMPT_WORDS: usize = 200;
const MAX_DETAIL_LENGTH: usize = 400;

pub(crate) struct ModelClient {
    pub(super) alias: String,
    pub settings: ModelSettings,
    pub(super) transport: Transport,
    pub(super) pacer: Arc<Pacer>,
    pub(super) health: Arc<ServerHealth>,
    pub(super) adaptation_store: Arc<AdaptationStore>,
    pub(super) siblings: SiblingQueues,
}

/// No slot is available, since the server's rate limit lets nothing through.
pub(crate) struct RateLimitOutage {
    pub outage: Outage,
    /// A caller that does not wait out outages gives up on a long one.
    pub is_long: bool,
}

impl ModelClient {
    /// The client keeps the adaptations that the server needs in `adaptations_folder`.
    pub(crate) fn new(
        alias: &str,
        settings: &ModelSettings,
        max_reply_bytes: usize,
        adaptations_folder: &Path,
    ) -> Result<Self> {
        Ok(Self {
            alias: alias.into(),
            settings: settings.clone(),
            transport: Transport::new(alias, settings, max_reply_bytes)?,
            pacer: Pacer::new(settings.concurrency()),
            health: Arc::default(),
            siblings: SiblingQueues::default(),
            adaptation_store: Arc::new(AdaptationStore::open(adaptations_folder, settings)),
        })
    }

    /// Takes over the state that still applies after the settings are edited. `previous` is the client that was made
    /// from the old settings, and its requests may still be running.
    pub(crate) fn inherit_state(&mut self, previous: &Self) {
        if self.pacer.concurrency == previous.pacer.concurrency {
            self.pacer = previous.pacer.clone();
        }
        if self.settings.has_same_server(&previous.settings) {
            self.health = previous.health.clone();
            if self.settings.name == previous.settings.name {
                self.adaptation_store = previous.adaptation_store.clone();
            }
        } else {
            self.try_now();
        }
    }

    pub(crate) fn api(&self) -> Api {
        self.settings.api
    }

    /// Waits until the model's pace allows another request. Fails if its rate limit lets nothing through.
    pub(crate) async fn slot(&self) -> Result<Slot, RateLimitOutage> {
        tokio::select! {
            biased;
            slot = self.pacer.slot() => Ok(slot),
            stall = self.pacer.until_stalled() => Err(RateLimitOutage {
                outage: Outage::RateLimited { model: self.alias.clone(), detail: stall.detail },
                is_long: stall.is_long,
            }),
        }
    }

    /// Waits, after `slot` has failed, until the server is worth another request.
    pub(crate) async fn until_worth_trying(&self) {
        self.pacer.until_worth_trying().await;
    }

    /// Ends the present wait for the server, for a user who knows that it is back.
    pub(crate) fn try_now(&self) {
        self.health.try_now();
        self.pacer.try_now();
    }

    /// Forgets which fields the server refused, since it may have come to accept them.
    pub(crate) fn forget_adaptations(&self) {
        self.adaptation_store.forget();
    }

    /// Describes each adaptation that the server needs, in words that complete "its server ...".
    pub(crate) fn describe_adaptations(&self) -> Vec<&'static str> {
        self.adaptation_store.known().into_iter().map(Adaptation::describe).collect()
    }

    /// Detects an absent server or a refused key, at no cost. Other failures pass, since a server need not list its
    /// models.
    pub(crate) async fn check_connection(&self) -> Result<(), Outage> {
        let Ok(listing) = tokio::time::timeout(2 * CONNECT_TIMEOUT, self.transport.get("models")).await else {
            return Err(Outage::Unavailable { model: self.alias.clone(), detail: "it does not answer".into() });
        };
        let Err(failure) = listing else { return Ok(()) };
        // A valid key can be limited to completions, and so lack the permission to list models.
        if failure.message.contains("api.model.read") {
            return Ok(());
        }
        match failure.kind {
            FailureKind::Unreachable => Err(self.unreachable_outage(&failure)),
            FailureKind::KeyRefused => Err(self.key_refused_outage(&failure)),
            _ => Ok(()),
        }
    }

    /// Returns whether the server has finished starting.
    pub(crate) async fn is_ready(&self) -> bool {
        let is_ready = async {
            if self.transport.get("models").await.is_err() {
                return false;
            }
            // llama.cpp lists its model while it is still loading it.
            let health = self.transport.get("../health").await;
            let is_loading = health.is_err_and(|failure| failure.status.is_some_and(|status| status.is_server_error()));
            !is_loading
        };
        tokio::time::timeout(CONNECT_TIMEOUT, is_ready).await.unwrap_or(false)
    }

    /// Writes a request in its API's format, adapts it to the server, and last adds the user's `extra` fields.
    pub(super) fn request_body(
        &self,
        api: Api,
        chat: &ChatRequest<'_>,
        adaptations: &Adaptations,
        reasoning: EarlierReasoning,
    ) -> Value {
        let mut body = api::implementation(api).request_body(chat, reasoning);
        self.apply_adaptations(api, &mut body, adaptations);
        api::with_extra_fields(body, chat.model)
    }

    /// Applies the given adaptations, and then the one that the setting `max_output_field` may ask for.
    pub(super) fn apply_adaptations(&self, api: Api, body: &mut Value, adaptations: &Adaptations) {
        let mut apply = |adaptation: Adaptation| {
            // Anthropic's API has a `max_tokens` too, and no other name for it.
            if api == Api::Openai || adaptation != Adaptation::MaxCompletionTokens {
                adaptation.apply(body);
            }
        };
        for &adaptation in adaptations {
            apply(adaptation);
        }
        if self.settings.max_output_field() == "max_completion_tokens" {
            apply(Adaptation::MaxCompletionTokens);
        }
    }

    /// Sends one request. The caller must have a hold for it.
    pub(super) async fn send_once(&self, api: Api, body: &Value) -> Result<ModelReply, RequestFailure> {
        let events = api::implementation(api).send(&self.transport, body).await?;
        api::parse_reply(api, events).await
    }

    /// Remembers the adaptations that a request has succeeded with, and tells the user of those that are new.
    pub(super) fn remember_adaptations(&self, adaptations: &Adaptations, meter: &dyn Meter) {
        for adaptation in self.adaptation_store.remember(adaptations) {
            meter.warn(format!("the server of model `{}` {}", self.alias, adaptation.describe()));
        }
    }

    /// Fails if the server silently dropped part of the prompt. No tokenizer makes far fewer tokens than there are
    /// words, so a server that counts so few has not read them all.
    pub(super) fn check_prompt_not_truncated<'a>(
        &self,
        texts: impl Iterator<Item = &'a str>,
        usage: Option<Usage>,
    ) -> Result<(), Outage> {
        let words = texts.flat_map(str::split_whitespace).filter(|word| word.contains(char::is_alphanumeric)).count();
        let min_plausible_tokens = words * 4 / 5;
        if let Some(usage) = usage
            && usage.input > 0
            && words > SHORT_PROMPT_WORDS
            && (usage.input as usize) < min_plausible_tokens
        {
            return Err(Outage::TruncatesPrompts { model: self.alias.clone(), read: usage.input, words });
        }
        Ok(())
    }

    /// Turns a failure into the error of the work that made the request. An `Outage` stops the stream, and any other
    /// error fails one task.
    pub(super) fn error_for(&self, failure: &RequestFailure, model: &Model) -> Error {
        let alias = self.alias.clone();
        let detail = self.redacted_detail(failure);
        match failure.kind {
            FailureKind::Unreachable => self.unreachable_outage(failure).into(),
            FailureKind::KeyRefused => self.key_refused_outage(failure).into(),
            FailureKind::Unavailable | FailureKind::Overloaded | FailureKind::TimedOut => {
                Outage::Unavailable { model: alias, detail }.into()
            }
            FailureKind::RateLimited => Outage::RateLimited { model: alias, detail }.into(),
            FailureKind::QuotaSpent => Outage::QuotaSpent { model: alias, detail }.into(),
            FailureKind::Filtered => {
                Error::declined(format!("the content filter of model `{alias}` stopped it: {detail}"))
            }
            FailureKind::ModelRefused => Error::declined(format!("the model `{alias}` refused to answer: {detail}")),
            FailureKind::UnknownFinishReason => {
                format_error!("the model `{alias}` stopped for a reason that hone does not know: {detail}")
            }
            FailureKind::Rejected | FailureKind::Overflow | FailureKind::Garbled => {
                let hint = remedy::specific_hint(failure, model).unwrap_or_else(|| remedy::general_hint(model));
                Outage::Rejected { model: alias, detail, hint }.into()
            }
        }
    }

    /// Makes the error for a server that rejects something in one task, but accepts other requests of the same shape.
    /// It is no outage, so it fails only that task.
    pub(super) fn task_rejected_error(&self, failure: &RequestFailure) -> Error {
        format_error!(
            "the server of model `{}` takes other requests, but rejected this one: {}",
            self.alias,
            self.redacted_detail(failure)
        )
    }

    /// Describes a failure in one line that holds no secret, so that it may be stored and shown.
    pub(super) fn redacted_detail(&self, failure: &RequestFailure) -> String {
        text::one_line(&self.transport.redact_secrets(&failure.to_string()), MAX_DETAIL_LENGTH)
    }

    fn unreachable_outage(&self, failure: &RequestFailure) -> Outage {
        let url = self.settings.url.clone();
        Outage::Unreachable { model: self.alias.clone(), url, detail: self.redacted_detail(failure) }
    }

    fn key_refused_outage(&self, failure: &RequestFailure) -> Outage {
        let key_env = self.settings.key_env.clone();
        Outage::KeyRefused { model: self.alias.clone(), key_env, detail: self.redacted_detail(failure) }
    }
}
