//! The three wire formats that pass through the gateway: what bounds a request, and where a reply says what it cost.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use crate::config::Model;
use crate::json::one_or_many;
use crate::model::{anthropic, chat};
use crate::money::Usage;

/// Tools that the caller runs. The provider runs any other kind, with its own network and at its own price.
const OWN_TOOLS: [&str; 7] = ["function", "custom", "namespace", "local_shell", "shell", "apply_patch", "tool_search"];
/// Each has the provider read or do more than the request's size can tell.
const UNBOUNDED: [&str; 8] = [
    "previous_response_id",
    "conversation",
    "prompt",
    "background",
    "mcp_servers",
    "container",
    "web_search_options",
    "plugins",
];
/// Each chooses another model, or another price, than the settings name.
const DEARER: [&str; 5] = ["service_tier", "speed", "models", "fallbacks", "prediction"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Protocol {
    Chat,
    Responses,
    Messages,
}

#[derive(Default)]
pub(super) struct Receipt {
    pub usage: Option<Usage>,
    /// Whether the reply came to its own end.
    pub whole: bool,
    pub error: Option<String>,
}

impl Protocol {
    pub(super) const ALL: [Self; 3] = [Self::Chat, Self::Responses, Self::Messages];

    pub(super) fn route(self) -> &'static str {
        match self {
            Self::Chat => "chat/completions",
            Self::Responses => "responses",
            Self::Messages => "messages",
        }
    }

    /// The request as it may be sent, or why it may not.
    pub(super) fn bound(self, body: &[u8], model: &Model, chat_field: &str) -> Result<Value, String> {
        let Ok(Value::Object(mut fields)) = serde_json::from_slice(body) else {
            return Err("it is not a JSON object".into());
        };
        let is_set = |name: &&&str| fields.get(**name).is_some_and(|value| !value.is_null() && *value != false);
        let is_many = |name: &&&str| fields.get(**name).is_some_and(|value| !value.is_null() && *value != 1);
        if let Some(field) = UNBOUNDED.iter().find(is_set).or(["n", "best_of"].iter().find(is_many)) {
            return Err(format!("the cost of a request with `{field}` cannot be bounded"));
        }
        let kinds = fields
            .get("tools")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(|tool| tool["type"].as_str());
        if let Some(kind) = kinds.into_iter().find(|kind| !OWN_TOOLS.contains(kind) && !kind.starts_with("tool_search"))
        {
            return Err(format!("the provider's own tool `{kind}` would be a way out of the sandbox"));
        }
        if fields.iter().any(|(name, value)| name != "tools" && names_remote_file(value)) {
            return Err("the provider may not fetch a file by its address; send its content".into());
        }
        let limits = ["max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict"];
        let asked =
            limits.iter().filter_map(|name| fields.shift_remove(*name)?.as_u64().filter(|&tokens| tokens > 0)).min();
        let most = asked.unwrap_or(u64::MAX).min(model.max_output.into());
        fields.retain(|name, _| !DEARER.contains(&name.as_str()));
        let mut body = Value::Object(fields);
        body["model"] = model.name.as_str().into();
        match self {
            Self::Chat if body["stream"] == true => {
                (body[chat_field], body["stream_options"]) = (most.into(), json!({"include_usage": true}))
            }
            Self::Chat => body[chat_field] = most.into(),
            Self::Responses => body["max_output_tokens"] = most.into(),
            Self::Messages => body["max_tokens"] = most.into(),
        }
        if let Some(budget) = body.pointer_mut("/thinking/budget_tokens").filter(|budget| budget.as_u64() >= Some(most))
        {
            *budget = (most - 1).into();
        }
        Ok(chat::with_extra(body, model))
    }

    /// Of a stream of events, or of one JSON reply.
    pub(super) fn receipt(self, reply: &[u8]) -> Receipt {
        if let Ok(reply) = serde_json::from_slice::<Value>(reply) {
            let error = Some(&reply["error"]).filter(|error| !error.is_null()).map(Value::to_string);
            return Receipt { usage: self.usage(&reply), whole: error.is_none(), error };
        }
        let (mut receipt, mut counts) = (Receipt::default(), serde_json::Map::new());
        for data in String::from_utf8_lossy(reply).lines().filter_map(|line| line.strip_prefix("data:")) {
            let event: Value = serde_json::from_str(data).unwrap_or_default();
            let kind = event["type"].as_str().unwrap_or_default();
            let error = [&event["error"], &event["response"]["error"]].into_iter().find(|error| !error.is_null());
            receipt.error = error.or((kind == "error").then_some(&event)).map(Value::to_string).or(receipt.error);
            receipt.whole |= data.trim() == "[DONE]"
                || event["choices"][0]["finish_reason"].is_string()
                || matches!(kind, "response.completed" | "response.incomplete" | "message_stop");
            // Anthropic counts the prompt at the start and the output at the end. Each count is a running total.
            let given =
                [&event["message"]["usage"], &event["usage"]].into_iter().filter_map(Value::as_object).flatten();
            counts
                .extend(given.filter(|(_, count)| !count.is_null()).map(|(name, count)| (name.clone(), count.clone())));
            let usage = match (self, kind) {
                (Self::Chat, _) => self.usage(&event),
                (Self::Responses, _) => self.usage(&event["response"]),
                (Self::Messages, "message_delta") => self.usage(&json!({"usage": counts})),
                (Self::Messages, _) => None,
            };
            receipt.usage = usage.or(receipt.usage);
        }
        // Some servers count as they go, so the last count of a stream that was cut is not the bill.
        receipt.usage = receipt.usage.filter(|_| receipt.whole || self == Self::Responses);
        Receipt { whole: receipt.whole && receipt.error.is_none(), ..receipt }
    }

    fn usage(self, reply: &Value) -> Option<Usage> {
        let count = |pointer: &str| u32::try_from(reply["usage"].pointer(pointer)?.as_u64()?).ok();
        match self {
            Self::Chat => chat::usage(reply),
            Self::Messages => anthropic::usage(reply),
            Self::Responses => Some(Usage {
                input: count("/input_tokens").filter(|&tokens| tokens > 0)?,
                cached_input: count("/input_tokens_details/cached_tokens").unwrap_or(0),
                cache_write: count("/input_tokens_details/cache_write_tokens").unwrap_or(0),
                output: count("/output_tokens")?,
            }),
        }
    }
}

/// The same for each request of one agent, and another for each of its subagents: by what it was told before it first spoke.
pub(super) fn conversation(request: &Value) -> u64 {
    let turns = request.get("messages").unwrap_or(&request["input"]).as_array().into_iter().flatten();
    let opening = turns
        .take_while(|turn| turn["role"].is_string() && turn["role"] != "assistant")
        .filter(|turn| turn["role"] == "user");
    let mut hasher = DefaultHasher::new();
    for content in opening.map(|turn| &turn["content"]) {
        let blocks = one_or_many(content);
        blocks
            .iter()
            .filter_map(|block| block.as_str().or(block["text"].as_str()))
            .for_each(|text| text.hash(&mut hasher));
    }
    hasher.finish()
}

fn names_remote_file(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(names_remote_file),
        Value::Object(fields) if value["type"] != "tool_use" => {
            let places = [
                "/image_url",
                "/image_url/url",
                "/video_url/url",
                "/audio_url/url",
                "/file_url",
                "/source/url",
                "/file_id",
                "/file/file_id",
                "/source/file_id",
            ];
            let mut addresses = places.iter().filter_map(|place| value.pointer(place)?.as_str());
            addresses.any(|address| !address.starts_with("data:")) || fields.values().any(names_remote_file)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_changed_only_to_bound_it_and_refused_where_it_cannot_be() {
        let model = Model {
            alias: "a".into(),
            name: "m".into(),
            context: 9000,
            max_output: 2000,
            sees: false,
            extra: Default::default(),
        };
        let bound = |protocol: Protocol, body: Value| protocol.bound(body.to_string().as_bytes(), &model, "max_tokens");
        assert_eq!(
            bound(
                Protocol::Chat,
                json!({"model": "dear", "stream": true, "max_completion_tokens": 50, "n": 1, "x": [1]})
            ),
            Ok(
                json!({"model": "m", "stream": true, "n": 1, "x": [1], "max_tokens": 50, "stream_options": {"include_usage": true}})
            )
        );
        assert_eq!(
            bound(Protocol::Responses, json!({"service_tier": "priority"})),
            Ok(json!({"model": "m", "max_output_tokens": 2000}))
        );
        assert_eq!(
            bound(Protocol::Messages, json!({"max_tokens": 32000, "thinking": {"budget_tokens": 31999}})),
            Ok(json!({"model": "m", "max_tokens": 2000, "thinking": {"budget_tokens": 1999}}))
        );
        for body in [
            json!([]),
            json!({"n": 5}),
            json!({"previous_response_id": "r"}),
            json!({"tools": [{"type": "web_search_20250305"}]}),
            json!({"messages": [{"content": [{"type": "image_url", "image_url": {"url": "http://127.0.0.1:1/a"}}]}]}),
        ] {
            assert!(bound(Protocol::Chat, body.clone()).is_err(), "{body}");
        }
    }

    #[test]
    fn only_a_stream_that_came_to_its_end_has_a_known_cost() {
        let start = r#"data: {"type": "message_start", "message": {"usage": {"input_tokens": 5, "cache_read_input_tokens": 90, "output_tokens": 1}}}"#;
        let end = "data: {\"type\": \"message_delta\", \"usage\": {\"input_tokens\": null, \"output_tokens\": 7}}\r\n\r\ndata:{\"type\": \"message_stop\"}";
        let whole = Protocol::Messages.receipt(format!("{start}\n\n{end}").as_bytes());
        assert_eq!(
            (whole.usage, whole.whole),
            (Some(Usage { input: 95, cached_input: 90, cache_write: 0, output: 7 }), true)
        );
        let broken = Protocol::Messages
            .receipt(format!("{start}\n\ndata: {{\"type\": \"error\", \"error\": \"overloaded\"}}").as_bytes());
        assert_eq!((broken.usage, broken.whole, broken.error.as_deref()), (None, false, Some("\"overloaded\"")));
    }
}
