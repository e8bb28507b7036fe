//! Reads an agent's requests in OpenAI's Responses API, and writes its replies.

use serde_json::{Value, json};

use super::interface::{AgentFormat, OutgoingReply, append_to_content, is_system, system_content};
use crate::model::gateway::bridge::request::{AgentRequest, ToolChoice, items_of, text_of};
use crate::model::message::ToolCall;
use crate::text::json::{one_or_many, strings, to_text};

pub(super) struct ResponsesFormat;

impl AgentFormat for ResponsesFormat {
    fn name(&self) -> &'static str {
        "Responses"
    }

    fn inject(&self, body: &mut Value, text: &str) {
        if !body["instructions"].is_string()
            && let Some(content) = system_content(&mut body["input"])
        {
            append_to_content(content, text, "input_text");
        } else {
            append_to_content(&mut body["instructions"], text, "input_text");
        }
    }

    fn read(&self, body: &Value) -> AgentRequest {
        let mut request = AgentRequest::default();
        request.push_system(&body["instructions"]);
        for item in one_or_many(&body["input"]) {
            read_item(item, &mut request);
        }
        for tool in items_of(&body["tools"]) {
            if tool["type"] != "function" {
                request.cannot_translate(format!("a tool of the type {}", tool["type"]));
            }
            request.push_tool(&tool["name"], &tool["description"], &tool["parameters"]);
        }
        let format = &body["text"]["format"];
        request.read_reply_format(&format["type"], &format["schema"]);
        request.read_openai_tool_choice(body);
        request.finish()
    }

    /// This API has no stop sequences.
    fn option_fields(&self, request: &AgentRequest) -> Value {
        let tool_choice = match &request.tool_choice {
            ToolChoice::Auto => Value::Null,
            ToolChoice::None => "none".into(),
            ToolChoice::Any => "required".into(),
            ToolChoice::Named(name) => json!({"type": "function", "name": name}),
        };
        json!({"tool_choice": tool_choice, "parallel_tool_calls": request.forbids_parallel_calls.then_some(false)})
    }

    fn whole_reply(&self, reply: &OutgoingReply<'_>) -> Value {
        let usage = reply.usage;
        json!({
            "id": format!("resp_{}", reply.number),
            "object": "response",
            "created_at": 0,
            "model": reply.model,
            "status": status(reply),
            "error": null,
            "incomplete_details": reply.cut_short.then(|| json!({"reason": "max_output_tokens"})),
            "output": output_items(reply),
            "parallel_tool_calls": true,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": usage.input,
                "input_tokens_details": {"cached_tokens": usage.cached_input, "cache_write_tokens": usage.cache_write},
                "output_tokens": usage.output,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.tokens(),
            },
        })
    }

    fn reply_events(&self, reply: &OutgoingReply<'_>) -> Vec<Value> {
        let whole = self.whole_reply(reply);
        let mut begun = whole.clone();
        begun["status"] = "in_progress".into();
        begun["output"] = json!([]);
        begun["usage"] = Value::Null;
        let mut events = vec![
            json!({"type": "response.created", "response": begun}),
            json!({"type": "response.in_progress", "response": begun}),
        ];
        for (index, item) in items_of(&whole["output"]).iter().enumerate() {
            events.extend(item_events(index, item));
        }
        events.push(json!({"type": format!("response.{}", status(reply)), "response": whole}));
        for (number, event) in events.iter_mut().enumerate() {
            event["sequence_number"] = number.into();
        }
        events
    }
}

/// Returns the calls in a reply's output whose tools are not functions, such as `shell` and `apply_patch`.
pub(in crate::model::gateway::bridge) fn other_calls(output: &Value) -> impl Iterator<Item = ToolCall> {
    items_of(output).iter().filter_map(read_other_call)
}

fn read_other_call(item: &Value) -> Option<ToolCall> {
    let tool_type = item["type"].as_str()?.strip_suffix("_call").filter(|&tool_type| tool_type != "function")?;
    let action = &item["action"];
    let arguments = if action["commands"].is_array() {
        json!({"command": strings(&action["commands"]).join("\n")})
    } else if action["command"].is_array() {
        json!({"command": strings(&action["command"]).join(" ")})
    } else {
        let fields = ["input", "operation", "arguments", "action"];
        json!({"input": fields.into_iter().find_map(|field| item.get(field))})
    };
    let name = item["name"].as_str().unwrap_or(tool_type);
    Some(ToolCall::new(text_of(&item["call_id"]), name.into(), arguments.to_string()))
}

fn read_item(item: &Value, request: &mut AgentRequest) {
    match item["type"].as_str().unwrap_or("message") {
        "message" if is_system(item) => request.push_system(&item["content"]),
        "message" => {
            // The whole input may be one string.
            let content = request.read_content(one_or_many(item.get("content").unwrap_or(item)));
            if item["role"] == "assistant" {
                request.push_assistant(content.text, Vec::new());
            } else {
                request.push_user(content);
            }
        }
        "function_call" => {
            let call = ToolCall::new(text_of(&item["call_id"]), text_of(&item["name"]), to_text(&item["arguments"]));
            request.push_assistant(String::new(), vec![call]);
        }
        "function_call_output" => request.push_result(&item["call_id"], &item["output"]),
        "reasoning" => {}
        item_type => {
            request.cannot_translate(format!("an item of the type {}", item["type"]));
            if let Some(call) = read_other_call(item) {
                request.push_assistant(String::new(), vec![call]);
            } else if item_type.ends_with("_output") {
                let call_id = item.get("call_id").unwrap_or(&item["id"]);
                request.push_result(call_id, &strings(&item["output"]).join("\n").into());
            }
        }
    }
}

fn status(reply: &OutgoingReply<'_>) -> &'static str {
    if reply.cut_short { "incomplete" } else { "completed" }
}

fn output_items(reply: &OutgoingReply<'_>) -> Vec<Value> {
    let OutgoingReply { number, turn, .. } = reply;
    let mut items = Vec::new();
    if !turn.text.is_empty() || turn.calls.is_empty() {
        items.push(json!({
            "type": "message",
            "id": format!("msg_{number}"),
            "role": "assistant",
            "status": status(reply),
            "content": [text_part(&turn.text)],
        }));
    }
    for (index, call) in turn.calls.iter().enumerate() {
        items.push(json!({
            "type": "function_call",
            "id": format!("fc_{number}_{index}"),
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
            "status": "completed",
        }));
    }
    items
}

fn text_part(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []})
}

/// An item opens empty, is filled by one delta, and is then given whole.
fn item_events(index: usize, item: &Value) -> Vec<Value> {
    let mut opening = item.clone();
    opening["status"] = "in_progress".into();
    let filling = if item["type"] == "message" {
        opening["content"] = json!([]);
        let part = &item["content"][0];
        vec![
            json!({"type": "response.content_part.added", "content_index": 0, "part": text_part("")}),
            json!({"type": "response.output_text.delta", "content_index": 0, "delta": part["text"], "logprobs": []}),
            json!({"type": "response.output_text.done", "content_index": 0, "text": part["text"], "logprobs": []}),
            json!({"type": "response.content_part.done", "content_index": 0, "part": part}),
        ]
    } else {
        opening["arguments"] = "".into();
        let arguments = &item["arguments"];
        vec![
            json!({"type": "response.function_call_arguments.delta", "delta": arguments}),
            json!({"type": "response.function_call_arguments.done", "name": item["name"], "arguments": arguments}),
        ]
    };
    let mut events = vec![json!({"type": "response.output_item.added", "output_index": index, "item": opening})];
    for mut event in filling {
        event["item_id"] = item["id"].clone();
        event["output_index"] = index.into();
        events.push(event);
    }
    events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
    events
}
