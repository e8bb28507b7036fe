//! A request for the next reply in a conversation, and which of the model's earlier reasoning may be sent with it.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::message::{AssistantTurn, Message, ToolCall};
use crate::config::Model;

#[derive(Clone, Copy)]
pub(crate) struct ChatRequest<'a> {
    pub model: &'a Model,
    pub messages: &'a [Message],
    /// Each tool is described in the format of Chat Completions.
    pub tools: &'a [Value],
    /// A schema asks for a reply that satisfies it, and so calls no tool. The tools are still listed, since a change
    /// to them would invalidate the provider's cache and the model's signed reasoning.
    pub schema: Option<&'a Value>,
    pub temperature: Option<f64>,
    pub seed: u32,
    /// The reply is sampled from the model's whole distribution, and its tokens are asked for with their probabilities.
    pub is_training_sample: bool,
}

/// Says whether a request carries the reasoning of the model's earlier turns.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum EarlierReasoning {
    /// Each turn's reasoning is sent if its `ReasoningStatus` allows.
    Send,
    /// No reasoning is sent, since the server has just refused it.
    Omit,
}

/// Says whether the server will still accept one turn's reasoning.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReasoningStatus {
    Intact,
    /// The conversation has been edited since the turn. Reasoning that is bound to the conversation, as Claude's is,
    /// is invalid.
    Edited,
    Refused,
}

impl ChatRequest<'_> {
    /// Pairs each message with the status of its reasoning. A provider accepts recent reasoning without the earlier,
    /// but none with a gap in it. So when a turn is edited or refused, all earlier turns count as such too.
    pub(super) fn messages_with_status(
        &self,
        reasoning: EarlierReasoning,
    ) -> impl Iterator<Item = (&Message, ReasoningStatus)> {
        let mut hasher = self.hasher_with_tools();
        let mut first_intact = 0;
        let mut first_accepted = match reasoning {
            EarlierReasoning::Send => 0,
            EarlierReasoning::Omit => self.messages.len(),
        };
        for (index, message) in self.messages.iter().enumerate() {
            message.hash(&mut hasher);
            let Message::Assistant(turn) = message else { continue };
            if turn.fingerprint != hasher.finish() {
                first_intact = index + 1;
            }
            if turn.follows_refusal {
                first_accepted = first_accepted.max(index);
            }
        }
        self.messages.iter().enumerate().map(move |(index, message)| {
            let status = if index < first_accepted {
                ReasoningStatus::Refused
            } else if index < first_intact {
                ReasoningStatus::Edited
            } else {
                ReasoningStatus::Intact
            };
            (message, status)
        })
    }

    /// Prepares a reply's turn to continue this conversation. It gives the turn's calls unique ids, and records what
    /// `messages_with_status` needs. `reasoning` is what the request for this turn was sent with.
    pub(super) fn bind_turn(&self, turn: &mut AssistantTurn, reasoning: EarlierReasoning) {
        self.assign_unique_ids(&mut turn.calls);
        let mut hasher = self.hasher_with_tools();
        for message in self.messages {
            message.hash(&mut hasher);
        }
        Message::Assistant(turn.clone()).hash(&mut hasher);
        turn.fingerprint = hasher.finish();
        turn.follows_refusal = reasoning == EarlierReasoning::Omit;
    }

    /// Returns whether the request lists tools that the reply must not call.
    pub(super) fn forbids_listed_tools(&self) -> bool {
        !self.tools.is_empty() && self.schema.is_some()
    }

    fn hasher_with_tools(&self) -> DefaultHasher {
        let mut hasher = DefaultHasher::new();
        self.tools.hash(&mut hasher);
        hasher
    }

    /// Some servers give a call no id, or the same id to every call.
    fn assign_unique_ids(&self, calls: &mut [ToolCall]) {
        let earlier_calls = self.messages.iter().filter_map(Message::turn).flat_map(|turn| &turn.calls);
        let mut used_ids: HashSet<String> = earlier_calls.map(|call| call.id.clone()).collect();
        let mut number = used_ids.len();
        for call in calls {
            while call.id.is_empty() || used_ids.contains(&call.id) {
                number += 1;
                // Mistral accepts only ids of nine characters.
                call.id = format!("call{number:05}");
            }
            used_ids.insert(call.id.clone());
        }
    }
}
