//! What a failed request means: who is at fault, what it cost, and whether to send it again.

use std::error::Error;
use std::sync::LazyLock;
use std::time::Duration;

use async_openai::error::OpenAIError;
use regex::Regex;
use reqwest::StatusCode;

use super::Charge;
use crate::config::Model;
use crate::error::Outage;
use crate::money::Usage;
use crate::text::pattern;

/// An HTTP error, caught before the client library parses the body and loses the status.
#[derive(Debug, thiserror::Error)]
#[error("HTTP {status}: {body}")]
pub(super) struct Refusal {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    pub body: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Unreachable,
    KeyRefused,
    Overflow,
    Garbled,
    /// The provider will not answer this prompt, whatever the state of its server.
    Filtered,
    /// Sending the same request again cannot help.
    Rejected,
    Unavailable,
}

/// A prompt that the server found too long, by the most tokens that it can have needed.
#[derive(Clone, Copy)]
pub(crate) struct Overflow(pub(super) Usage);

impl Overflow {
    /// For a prompt that cannot be shortened. If it fits the model's context, the fault is the server's and no evidence.
    pub(crate) fn check_is_the_agents(self, model: &Model) -> Result<(), Outage> {
        let fits = self.0.tokens() <= model.context.into();
        if fits { Err(Outage::Cramped { model: model.alias.clone(), context: model.context }) } else { Ok(()) }
    }
}

pub(super) struct Fault {
    pub kind: Kind,
    pub charge: Charge,
    pub retry_after: Option<Duration>,
    pub detail: String,
}

static OVERFLOW: LazyLock<Regex> = LazyLock::new(|| {
    let wordings = "context[ _](length|size|window|limit)|prompt is too long|maximum (model|prompt) length|input (is )?too long\
                    |exceeds the maximum number of tokens|reduce the length";
    pattern(&format!("(?i){wordings}"))
});

static GARBLED: LazyLock<Regex> = LazyLock::new(|| {
    let wordings =
        "tool_use_failed|failed to parse (tool call|input)|error parsing tool call|model produced output that";
    pattern(&format!("(?i){wordings}"))
});

static FILTERED: LazyLock<Regex> =
    LazyLock::new(|| pattern("(?i)content[ _](filter|policy|management)|usage policy|invalid_prompt|moderation"));

impl Refusal {
    pub(super) fn within(error: &OpenAIError) -> Option<&Self> {
        let OpenAIError::Boxed(error) = error else { return None };
        error.downcast_ref()
    }
}

impl Fault {
    /// A stream has had its status by the time that it fails, so only its words can tell why.
    pub(super) fn in_a_stream(detail: String) -> Self {
        let kinds = [(&OVERFLOW, Kind::Overflow), (&FILTERED, Kind::Filtered), (&GARBLED, Kind::Garbled)];
        let kind = kinds
            .into_iter()
            .find(|(wordings, _)| wordings.is_match(&detail))
            .map_or(Kind::Unavailable, |(_, kind)| kind);
        Self { kind, ..Self::unavailable(detail, Charge::Unknown) }
    }

    pub(super) fn unavailable(detail: String, charge: Charge) -> Self {
        Self { kind: Kind::Unavailable, charge, retry_after: None, detail }
    }
}

impl From<&Refusal> for Fault {
    fn from(refusal: &Refusal) -> Self {
        let kind = match refusal.status.as_u16() {
            400 | 403 | 422 if FILTERED.is_match(&refusal.body) => Kind::Filtered,
            401 | 403 => Kind::KeyRefused,
            429 if refusal.body.contains("insufficient_quota") => Kind::Rejected,
            408 | 409 | 429 => Kind::Unavailable,
            400 | 422 | 500 if GARBLED.is_match(&refusal.body) => Kind::Garbled,
            400 | 422 if OVERFLOW.is_match(&refusal.body) => Kind::Overflow,
            500 if refusal.body.contains("too large to process") => Kind::Overflow,
            413 => Kind::Overflow,
            ..500 => Kind::Rejected,
            _ => Kind::Unavailable,
        };
        let charge = if refusal.status.is_server_error() { Charge::Unknown } else { Charge::Nothing };
        Self { kind, charge, retry_after: refusal.retry_after, detail: refusal.to_string() }
    }
}

impl From<OpenAIError> for Fault {
    fn from(error: OpenAIError) -> Self {
        match error {
            OpenAIError::Boxed(error) => match error.downcast_ref::<Refusal>() {
                Some(refusal) => refusal.into(),
                None => Self::unavailable(error.to_string(), Charge::Unknown),
            },
            OpenAIError::Reqwest(error) => {
                let root = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
                let detail = root.map(ToString::to_string).unwrap_or_default();
                if error.is_connect() {
                    Self { kind: Kind::Unreachable, ..Self::unavailable(detail, Charge::Nothing) }
                } else {
                    Self::unavailable(detail, Charge::Unknown)
                }
            }
            OpenAIError::JSONDeserialize(_, body) => {
                Self::unavailable(format!("its reply is not JSON: {body}"), Charge::Unknown)
            }
            other => Self::unavailable(other.to_string(), Charge::Unknown),
        }
    }
}
