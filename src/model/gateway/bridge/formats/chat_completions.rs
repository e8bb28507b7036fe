//! Reads an agent's requests in OpenAI's Chat Completions API, and writes its replies.

use serde_json::{Value, json};

use super::interface::{AgentFormat, OutgoingReply, append_to_content, is_system, system_content};
use crate::model::gateway::bridge::request::{AgentRequest, ToolChoice, items_of, text_of};
use crate::model::message::ToolCall;
use crate::text::json::{one_or_many, to_text, without_nulls};

const UNTRANSLATABLE_FIELDS: [&str; 3] = ["functions", "logprobs", "audio"];

pub(super) struct ChatCompletionsFormat;

impl AgentFormat for ChatCompletionsFormat {
    fn name(&self) -> &'static str {
        "Chat Completions"
    }

    fn inject(&self, body: &mut Value, text: &str) {
        if let Some(content) = system_content(&mut body["messages"]) {
            append_to_content(content, text, "text");
        } else if let Value::Array(messages) = &mut body["messages"] {
            messages.insert(0, json!({"role": "system", "content": text}));
        }
    }

    fn read(&self, body: &Value) -> AgentRequest {
        let mut request = AgentRequest::default();
        for message in items_of(&body["messages"]) {
            read_message(message, &mut request);
        }
        for tool in items_of(&body["tools"]) {
            let function = &tool["function"];
            if !function.is_object() {
                request.cannot_translate(format!("a tool of the type {}", tool["type"]));
            }
            request.push_tool(&function["name"], &function["description"], &function["parameters"]);
        }
        for field in UNTRANSLATABLE_FIELDS {
            if !body[field].is_null() && body[field] != false {
                request.cannot_translate(format!("`{field}`"));
            }
        }
        let format = &body["response_format"];
        request.read_reply_format(&format["type"], &format["json_schema"]["schema"]);
        request.read_openai_tool_choice(body);
        request.read_stop_sequences(&body["stop"]);
        request.finish()
    }

    fn option_fields(&self, request: &AgentRequest) -> Value {
        let tool_choice = match &request.tool_choice {
            ToolChoice::Auto => Value::Null,
            ToolChoice::None => "none".into(),
            ToolChoice::Any => "required".into(),
            ToolChoice::Named(name) => json!({"type": "function", "function": {"name": name}}),
        };
        json!({
            "tool_choice": tool_choice,
            "parallel_tool_calls": request.forbids_parallel_calls.then_some(false),
            "stop": (!request.stop_sequences.is_empty()).then_some(&request.stop_sequences),
        })
    }

    fn whole_reply(&self, reply: &OutgoingReply<'_>) -> Value {
        let choice = json!({"index": 0, "message": message_json(reply), "finish_reason": finish_reason(reply)});
        completion(reply, "chat.completion", choice, usage_json(reply))
    }

    fn reply_events(&self, reply: &OutgoingReply<'_>) -> Vec<Value> {
        let mut delta = message_json(reply);
        for (index, call) in delta.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten().enumerate()
        {
            call["index"] = index.into();
        }
        let content = json!({"index": 0, "delta": delta, "finish_reason": null});
        let ending = json!({"index": 0, "delta": {}, "finish_reason": finish_reason(reply)});
        // The usage comes with the ending, since an agent that did not ask for it may expect a choice in every chunk.
        vec![
            completion(reply, "chat.completion.chunk", content, Value::Null),
            completion(reply, "chat.completion.chunk", ending, usage_json(reply)),
        ]
    }
}

fn read_message(message: &Value, request: &mut AgentRequest) {
    let content = &message["content"];
    if is_system(message) {
        request.push_system(content);
    } else if message["role"] == "tool" {
        request.push_result(&message["tool_call_id"], content);
    } else if message["role"] == "assistant" {
        let text = request.read_content(one_or_many(content)).text;
        request.push_assistant(text, items_of(&message["tool_calls"]).iter().map(read_call).collect());
    } else {
        let content = request.read_content(one_or_many(content));
        request.push_user(content);
    }
}

fn read_call(call: &Value) -> ToolCall {
    let function = &call["function"];
    ToolCall::new(text_of(&call["id"]), text_of(&function["name"]), to_text(&function["arguments"]))
}

fn completion(reply: &OutgoingReply<'_>, object: &str, choice: Value, usage: Value) -> Value {
    json!({
        "id": format!("chatcmpl-{}", reply.number),
        "object": object,
        "created": 0,
        "model": reply.model,
        "choices": [choice],
        "usage": usage,
    })
}

fn message_json(reply: &OutgoingReply<'_>) -> Value {
    let turn = reply.turn;
    let call_json = |call: &ToolCall| json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}});
    let calls = (!turn.calls.is_empty()).then(|| Vec::from_iter(turn.calls.iter().map(call_json)));
    let mut message = without_nulls(json!({"role": "assistant", "tool_calls": calls}));
    message["content"] = json!((!turn.text.is_empty() || turn.calls.is_empty()).then_some(&turn.text));
    message
}

fn finish_reason(reply: &OutgoingReply<'_>) -> &'static str {
    if reply.cut_short {
        "length"
    } else if reply.turn.calls.is_empty() {
        "stop"
    } else {
        "tool_calls"
    }
}

fn usage_json(reply: &OutgoingReply<'_>) -> Value {
    let usage = reply.usage;
    json!({
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.tokens(),
        "prompt_tokens_details": {"cached_tokens": usage.cached_input},
    })
}
