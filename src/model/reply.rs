//! What a request to a model returns, in a form that belongs to no API.

use std::time::Duration;

use serde_json::Value;

use super::message::AssistantTurn;
use super::meter::Charge;
use super::sampling::SampledTokens;
use crate::config::Model;
use crate::error::Outage;
use crate::money::Usage;

/// A reply with nothing in it still counts the few tokens that end it, but no more than this.
const MAX_EMPTY_REPLY_TOKENS: u32 = 32;

#[derive(Default)]
pub(crate) struct ModelReply {
    pub turn: AssistantTurn,
    /// This is true if the reply stopped at `max_output`, before its natural end.
    pub cut_short: bool,
    /// This is the stop sequence that ended the reply, if a server of Chat Completions names it.
    pub(super) stop_sequence: Option<String>,
    /// This counts only the attempt that succeeded.
    pub elapsed: Duration,
    pub tokens: SampledTokens,
    /// This is the body of the request that got the reply, just as it was sent.
    pub request: Value,
    pub(super) charge: Charge,
    pub(super) was_streamed: bool,
}

/// A request ends with a reply, or with one of the two failures that its caller can recover from.
pub(crate) enum Completion<T = ModelReply> {
    Reply(T),
    Overflow(Overflow),
    /// The model wrote a tool call that its own server could not parse.
    Garbled,
}

/// The server found the prompt too long.
#[derive(Clone, Copy)]
pub(crate) struct Overflow {
    /// The request cannot have needed more tokens than this.
    pub(super) worst_case: Usage,
}

impl ModelReply {
    pub(crate) fn usage(&self) -> Option<Usage> {
        self.charge.usage()
    }

    /// Returns whether the model thought, or reached its limit, and then neither said anything nor called a tool.
    pub(super) fn is_all_thinking(&self) -> bool {
        let is_empty = self.turn.text.trim().is_empty() && self.turn.calls.is_empty();
        // Some providers show thinking only in the count of tokens.
        let has_hidden_thinking = self.usage().is_some_and(|usage| usage.output > MAX_EMPTY_REPLY_TOKENS);
        is_empty && (self.cut_short || self.turn.reasoning.is_some() || has_hidden_thinking)
    }
}

impl<T> Completion<T> {
    pub(crate) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Completion<U> {
        match self {
            Self::Reply(reply) => Completion::Reply(convert(reply)),
            Self::Overflow(overflow) => Completion::Overflow(overflow),
            Self::Garbled => Completion::Garbled,
        }
    }
}

impl Overflow {
    /// Checks that a prompt which cannot be shortened may really pass the model's context. If it surely fits, the
    /// server is at fault, so the overflow is an outage and no evidence about the agent.
    pub(crate) fn check_may_exceed_context(self, model: &Model) -> Result<(), Outage> {
        let fits_context = self.worst_case.tokens() <= model.context.into();
        if fits_context {
            return Err(Outage::ContextTooSmall { model: model.alias.clone(), context: model.context });
        }
        Ok(())
    }
}
