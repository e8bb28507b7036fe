//! The Chat Completions wire format, read leniently: servers differ in everything but the outline.

use std::time::Duration;

use serde_json::{Value, json};

use super::Overflow;
use crate::config::Model;
use crate::money::Usage;

pub(crate) struct Chat<'a> {
    pub model: &'a Model,
    pub messages: Vec<Value>,
    pub tools: &'a [Value],
    /// Asks the server to constrain the reply to this JSON Schema.
    pub schema: Option<&'a Value>,
    pub temperature: Option<f64>,
    pub seed: u32,
}

impl Chat<'_> {
    pub(super) fn body(&self, max_output_field: &str) -> Value {
        let format = |schema| json!({"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}});
        let body = json!({
            "model": self.model.name,
            "messages": self.messages,
            "tools": (!self.tools.is_empty()).then_some(self.tools),
            "response_format": self.schema.map(format),
            "temperature": self.temperature,
            "seed": self.seed,
            max_output_field: self.model.max_output,
        });
        with_extra(body, self.model)
    }
}

pub(super) fn with_extra(mut body: Value, model: &Model) -> Value {
    if let Value::Object(fields) = &mut body {
        fields.extend(model.extra.clone());
    }
    crate::json::without_nulls(body)
}

pub(crate) enum Completion<T = Reply> {
    Reply(T),
    Overflow(Overflow),
    /// The model wrote a tool call that its own server could not parse.
    Garbled,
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

#[derive(Default)]
pub(crate) struct Reply {
    pub text: String,
    pub reasoning: Option<String>,
    pub calls: Vec<Call>,
    /// It stopped at `max_output`, not at its own end.
    pub cut_short: bool,
    pub usage: Option<Usage>,
    /// Fields that some providers want back with the message, such as signed reasoning.
    pub echo: serde_json::Map<String, Value>,
    /// The time of the one request that succeeded.
    pub elapsed: Duration,
}

pub(crate) struct Call {
    pub id: Option<String>,
    pub name: String,
    /// As the model wrote them, which need not be JSON.
    pub arguments: String,
    pub extra_content: Option<Value>,
}

impl Reply {
    pub(super) fn parse(body: &Value, elapsed: Duration) -> Option<Self> {
        let choice = &body["choices"][0];
        let message = &choice["message"];
        if !message.is_object() || matches!(choice["finish_reason"].as_str(), Some("error" | "abort")) {
            return None;
        }
        let string = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
        let text = match &message["content"] {
            Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
            content => string(content).or_else(|| string(&message["refusal"])).unwrap_or_default(),
        };
        let calls = message["tool_calls"].as_array().into_iter().flatten().map(|call| Call {
            id: string(&call["id"]),
            name: string(&call["function"]["name"]).unwrap_or_default(),
            arguments: match &call["function"]["arguments"] {
                Value::String(text) if !text.trim().is_empty() => text.clone(),
                Value::String(_) | Value::Null => "{}".into(),
                other => other.to_string(),
            },
            extra_content: call.get("extra_content").cloned(),
        });
        let echoed = ["reasoning_content", "reasoning_details"].into_iter().filter(|field| !message[field].is_null());
        Some(Self {
            text,
            reasoning: string(&message["reasoning_content"]).or_else(|| string(&message["reasoning"])),
            calls: calls.collect(),
            cut_short: choice["finish_reason"] == "length",
            usage: usage(body),
            echo: echoed.map(|field| (field.into(), message[field].clone())).collect(),
            elapsed,
        })
    }
}

pub(super) fn usage(body: &Value) -> Option<Usage> {
    let count = |pointer: &str| body["usage"].pointer(pointer)?.as_u64().and_then(|tokens| u32::try_from(tokens).ok());
    // No prompt has zero tokens: such a server is not counting.
    let input = count("/prompt_tokens").filter(|&tokens| tokens > 0)?;
    Some(Usage {
        input,
        cached_input: count("/prompt_tokens_details/cached_tokens").unwrap_or(0),
        cache_write: count("/prompt_tokens_details/cache_write_tokens").unwrap_or(0),
        // Some providers bill reasoning but show it only in the total.
        output: count("/completion_tokens")?.max(count("/total_tokens").unwrap_or(0).saturating_sub(input)),
    })
}
