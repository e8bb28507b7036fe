//! The changes that make a request acceptable to a server that refuses an optional field.
//!
//! Invariant: no change lifts the bound on a reply, lets the provider store it, or undoes a field of `extra`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::VariantArray;

use super::failure::RequestFailure;

use crate::text::pattern;

const REASONING_FIELDS: [&str; 3] = ["reasoning", "reasoning_content", "reasoning_details"];

/// Adaptations are tried and applied in the order of these variants, and stored under their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "snake_case")]
pub(super) enum Adaptation {
    MaxCompletionTokens,
    NoSeed,
    NoTemperature,
    NoToolChoice,
    NoSchema,
    NoInclude,
    NoStreamOptions,
    NoStream,
    NoReasoningFields,
    NoCacheControl,
    NoUserAfterTool,
    NoTopP,
    NoTopK,
    NoMinP,
    NoRepetitionPenalty,
    NoTokenIds,
    NoLogprobs,
}

pub(super) type Adaptations = BTreeSet<Adaptation>;

impl Adaptation {
    /// Returns the adaptations that might avoid a rejection.
    pub(super) fn suggested_by(failure: &RequestFailure) -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied().filter(move |adaptation| adaptation.is_suggested_by(failure))
    }

    fn is_suggested_by(self, failure: &RequestFailure) -> bool {
        let says = |wordings: &str| pattern(&format!("(?i){wordings}")).is_match(&failure.message);
        match self {
            // A server that only finds the number too large may ignore the other field, leaving replies unbounded.
            Self::MaxCompletionTokens => failure.names_field("max_tokens") && says("use .{0,2}max_completion_tokens"),
            Self::NoSeed => says(r"\bseed\b"),
            Self::NoTemperature => says(r"\btemperature\b"),
            Self::NoToolChoice => says("tool.choice|function calling with a response mime type"),
            Self::NoSchema => says(r"response_format|json_schema|text\.format|output_config\.format|response_schema"),
            Self::NoInclude => failure.names_field("include") || says("encrypted content is not supported"),
            Self::NoStreamOptions => failure.names_field("stream_options"),
            Self::NoStream => failure.names_field("stream") || says("streaming is not supported|not support streaming"),
            Self::NoReasoningFields => {
                REASONING_FIELDS.iter().any(|field| failure.names_field(field)) && !says("must be passed back")
            }
            Self::NoCacheControl => failure.names_field("cache_control"),
            Self::NoUserAfterTool => says("role .{0,2}user.{0,2} after role .{0,2}tool"),
            Self::NoTopP => says(r"\btop_p\b"),
            Self::NoTopK => says(r"\btop_k\b"),
            Self::NoMinP => says(r"\bmin_p\b"),
            Self::NoRepetitionPenalty => says(r"\brepetition_penalty\b"),
            Self::NoTokenIds => says(r"\breturn_token_ids\b"),
            Self::NoLogprobs => says("logprobs"),
        }
    }

    pub(super) fn apply(self, body: &mut Value) {
        let Value::Object(fields) = body else { return };
        match self {
            Self::MaxCompletionTokens => {
                if let Some(limit) = fields.shift_remove("max_tokens") {
                    fields.insert("max_completion_tokens".into(), limit);
                }
            }
            Self::NoSeed => remove_fields(fields, &["seed"]),
            Self::NoTemperature => remove_fields(fields, &["temperature"]),
            Self::NoToolChoice => {
                // hone sets `tool_choice` only to forbid calls, and offering no tool does that too.
                if fields.get("tool_choice").is_some_and(|choice| !choice.is_null()) {
                    remove_fields(fields, &["tool_choice", "tools"]);
                }
            }
            Self::NoSchema => remove_fields(fields, &["response_format", "text"]),
            Self::NoInclude => remove_fields(fields, &["include"]),
            Self::NoStreamOptions => remove_fields(fields, &["stream_options"]),
            Self::NoStream => remove_fields(fields, &["stream", "stream_options"]),
            Self::NoTopP => remove_fields(fields, &["top_p"]),
            Self::NoTopK => remove_fields(fields, &["top_k"]),
            Self::NoMinP => remove_fields(fields, &["min_p"]),
            Self::NoRepetitionPenalty => remove_fields(fields, &["repetition_penalty"]),
            Self::NoTokenIds => remove_fields(fields, &["return_token_ids"]),
            Self::NoLogprobs => remove_fields(fields, &["logprobs", "top_logprobs"]),
            Self::NoReasoningFields => {
                for message in objects_in(fields.get_mut("messages")) {
                    remove_fields(message, &REASONING_FIELDS);
                }
            }
            Self::NoCacheControl => for_each_content_block(fields, |block| remove_fields(block, &["cache_control"])),
            Self::NoUserAfterTool => {
                if let Some(Value::Array(messages)) = fields.get_mut("messages") {
                    messages.dedup_by(merge_user_into_tool_result);
                }
            }
        }
    }

    /// Returns words that complete "the server of model `NAME` ...".
    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::MaxCompletionTokens => "refuses `max_tokens`, so hone sends `max_completion_tokens`",
            Self::NoSeed => "refuses `seed`, so hone leaves it out, and a seed does not repeat this model's replies",
            Self::NoTemperature => "refuses `temperature`, so hone leaves it out, and the model samples at its own",
            Self::NoToolChoice => {
                "does not honour `tool_choice: none`, so hone lists no tools on a session's last turn"
            }
            Self::NoSchema => {
                "refuses a reply's schema, so hone gives that in the prompt alone, and checks the reply itself"
            }
            Self::NoInclude => "refuses `include`, so hone does not ask for encrypted reasoning",
            Self::NoStreamOptions => "refuses `stream_options`, so hone leaves it out",
            Self::NoStream => "cannot stream a reply with its usage, so hone asks for whole replies",
            Self::NoReasoningFields => "refuses the model's own reasoning, so hone does not send it back",
            Self::NoTopP => "refuses `top_p`, so hone leaves it out",
            Self::NoTopK => "refuses `top_k`, so hone leaves it out",
            Self::NoMinP => "refuses `min_p`, so hone leaves it out",
            Self::NoRepetitionPenalty => "refuses `repetition_penalty`, so hone leaves it out",
            Self::NoTokenIds => "refuses `return_token_ids`, so hone leaves it out",
            Self::NoLogprobs => "refuses `logprobs`, so hone does not ask for them",
            Self::NoCacheControl => "refuses `cache_control`, so hone marks nothing for its cache",
            Self::NoUserAfterTool => {
                "refuses a user's turn after a tool's, so hone adds such text to the tool's result"
            }
        }
    }
}

/// Visits the content blocks of the system prompt, the tools and the messages, as Anthropic's API has them.
fn for_each_content_block(body: &mut Map<String, Value>, mut visit: impl FnMut(&mut Map<String, Value>)) {
    for field in ["system", "tools"] {
        for block in objects_in(body.get_mut(field)) {
            visit(block);
        }
    }
    for message in objects_in(body.get_mut("messages")) {
        for block in objects_in(message.get_mut("content")) {
            visit(block);
        }
    }
}

fn objects_in(list: Option<&mut Value>) -> impl Iterator<Item = &mut Map<String, Value>> {
    let items = list.and_then(Value::as_array_mut).into_iter().flatten();
    items.filter_map(Value::as_object_mut)
}

fn remove_fields(fields: &mut Map<String, Value>, names: &[&str]) {
    fields.retain(|name, _| !names.contains(&name.as_str()));
}

/// Appends a user's message to the tool result just before it. Returns whether it did, so that `message` can go.
fn merge_user_into_tool_result(message: &mut Value, previous: &mut Value) -> bool {
    if previous["role"] != "tool" || message["role"] != "user" {
        return false;
    }
    let Some(tool_result) = previous["content"].as_str() else { return false };
    let Some(user_text) = message["content"].as_str() else { return false };
    previous["content"] = format!("{tool_result}\n\n{user_text}").into();
    true
}
