//! Reads an agent's requests in Anthropic's Messages API, and writes its replies.

use serde_json::{Value, json};

use super::interface::{AgentFormat, OutgoingReply, append_to_content, is_system};
use crate::model::gateway::bridge::request::{AgentRequest, ToolChoice, items_of, text_of};
use crate::model::message::ToolCall;
use crate::text::json::{one_or_many, without_nulls};

pub(super) struct AnthropicFormat;

impl AgentFormat for AnthropicFormat {
    fn name(&self) -> &'static str {
        "Anthropic Messages"
    }

    fn inject(&self, body: &mut Value, text: &str) {
        append_to_content(&mut body["system"], text, "text");
    }

    fn read(&self, body: &Value) -> AgentRequest {
        let mut request = AgentRequest::default();
        request.push_system(&body["system"]);
        for message in items_of(&body["messages"]) {
            read_message(message, &mut request);
        }
        for tool in items_of(&body["tools"]) {
            if !tool["input_schema"].is_object() {
                request.cannot_translate(format!("a tool of the type {}", tool["type"]));
            }
            request.push_tool(&tool["name"], &tool["description"], &tool["input_schema"]);
        }
        let choice = &body["tool_choice"];
        request.tool_choice = match choice["type"].as_str() {
            Some("none") => ToolChoice::None,
            Some("any") => ToolChoice::Any,
            Some("tool") => ToolChoice::Named(text_of(&choice["name"])),
            _ => ToolChoice::Auto,
        };
        request.forbids_parallel_calls = choice["disable_parallel_tool_use"] == true;
        let format = body["output_config"].get("format").unwrap_or(&body["output_format"]);
        request.read_reply_format(&format["type"], &format["schema"]);
        request.read_stop_sequences(&body["stop_sequences"]);
        request.finish()
    }

    fn option_fields(&self, request: &AgentRequest) -> Value {
        let no_parallel = request.forbids_parallel_calls.then_some(true);
        let tool_choice = match &request.tool_choice {
            ToolChoice::Auto if no_parallel.is_none() => Value::Null,
            ToolChoice::Auto => json!({"type": "auto", "disable_parallel_tool_use": no_parallel}),
            ToolChoice::None => json!({"type": "none"}),
            ToolChoice::Any => json!({"type": "any", "disable_parallel_tool_use": no_parallel}),
            ToolChoice::Named(name) => json!({"type": "tool", "name": name, "disable_parallel_tool_use": no_parallel}),
        };
        // The API refuses a sequence that is all white space.
        let sequences = Vec::from_iter(request.stop_sequences.iter().filter(|text| !text.trim().is_empty()));
        json!({"tool_choice": without_nulls(tool_choice), "stop_sequences": (!sequences.is_empty()).then_some(sequences)})
    }

    fn whole_reply(&self, reply: &OutgoingReply<'_>) -> Value {
        let OutgoingReply { turn, usage, .. } = reply;
        let mut blocks = Vec::new();
        if !turn.text.is_empty() {
            blocks.push(json!({"type": "text", "text": turn.text}));
        }
        for call in &turn.calls {
            blocks.push(
                json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments_as_object()}),
            );
        }
        json!({
            "id": format!("msg_{}", reply.number),
            "type": "message",
            "role": "assistant",
            "model": reply.model,
            "content": blocks,
            "stop_reason": stop_reason(reply),
            "stop_sequence": reply.stop_sequence,
            "usage": {
                "input_tokens": usage.input.saturating_sub(usage.cached_input).saturating_sub(usage.cache_write),
                "cache_read_input_tokens": usage.cached_input,
                "cache_creation_input_tokens": usage.cache_write,
                "output_tokens": usage.output,
            },
        })
    }

    fn reply_events(&self, reply: &OutgoingReply<'_>) -> Vec<Value> {
        let whole = self.whole_reply(reply);
        let mut begun = whole.clone();
        begun["content"] = json!([]);
        begun["stop_reason"] = Value::Null;
        begun["stop_sequence"] = Value::Null;
        begun["usage"]["output_tokens"] = 0.into();
        let mut events = vec![json!({"type": "message_start", "message": begun})];
        for (index, block) in items_of(&whole["content"]).iter().enumerate() {
            let mut opening = block.clone();
            let delta = if block["type"] == "text" {
                opening["text"] = "".into();
                json!({"type": "text_delta", "text": block["text"]})
            } else {
                opening["input"] = json!({});
                json!({"type": "input_json_delta", "partial_json": block["input"].to_string()})
            };
            events.push(json!({"type": "content_block_start", "index": index, "content_block": opening}));
            events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let ending = json!({"stop_reason": whole["stop_reason"], "stop_sequence": reply.stop_sequence});
        events.push(json!({"type": "message_delta", "delta": ending, "usage": whole["usage"]}));
        events.push(json!({"type": "message_stop"}));
        events
    }
}

fn read_message(message: &Value, request: &mut AgentRequest) {
    if is_system(message) {
        request.push_system(&message["content"]);
        return;
    }
    let mut calls = Vec::new();
    let mut other_blocks = Vec::new();
    for block in one_or_many(&message["content"]) {
        match block["type"].as_str() {
            Some("tool_use") => {
                calls.push(ToolCall::new(text_of(&block["id"]), text_of(&block["name"]), block["input"].to_string()));
            }
            Some("tool_result") => {
                request.push_result(&block["tool_use_id"], &block["content"]);
                if block["is_error"] == true {
                    request.prompt.failed_calls.push(text_of(&block["tool_use_id"]));
                }
            }
            Some("thinking" | "redacted_thinking") => {}
            _ => other_blocks.push(block),
        }
    }
    let content = request.read_content(other_blocks);
    if message["role"] == "assistant" {
        request.push_assistant(content.text, calls);
    } else {
        request.push_user(content);
    }
}

fn stop_reason(reply: &OutgoingReply<'_>) -> &'static str {
    if reply.cut_short {
        "max_tokens"
    } else if reply.stop_sequence.is_some() {
        "stop_sequence"
    } else if reply.turn.calls.is_empty() {
        "end_turn"
    } else {
        "tool_use"
    }
}
