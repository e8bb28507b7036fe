//! The fake provider's three wire formats. Behaviours read and write only the chat one.

use serde_json::{Value, json};

fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks
            .iter()
            .map(|block| text_of(block.get("text").unwrap_or(&block["content"])))
            .collect::<Vec<_>>()
            .join("\n"),
        _ => String::new(),
    }
}

/// Each with its role, and its content as one text.
pub(super) fn messages(body: &Value) -> Vec<Value> {
    let system =
        body.get("system").or(body.get("instructions")).map(|text| json!({"role": "system", "content": text_of(text)}));
    let turns = body.get("messages").unwrap_or(&body["input"]).as_array().unwrap().iter().map(|turn| {
        let role = turn["role"].as_str().unwrap_or(if turn["type"] == "function_call" { "assistant" } else { "tool" });
        json!({"role": role, "content": text_of(turn.get("content").unwrap_or(&turn["output"]))})
    });
    system.into_iter().chain(turns).collect()
}

/// The whole reply, and the events that stream it.
pub(super) fn reply(route: &str, message: &Value, number: usize, (input, output): (u64, u64)) -> (Value, Vec<Value>) {
    let (id, text, call) =
        (format!("id{number}"), &message["content"], message["tool_calls"].get(0).map(|call| &call["function"]));
    match route {
        "responses" => {
            let item = call.map_or(json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}), |call| {
                let (namespace, name) = call["name"].as_str().unwrap().split_once('.').unzip();
                json!({"type": "function_call", "call_id": id, "namespace": namespace, "name": name.map_or(call["name"].clone(), Value::from), "arguments": call["arguments"]})
            });
            let whole = json!({"id": id, "output": [item], "usage": {"input_tokens": input, "output_tokens": output, "total_tokens": input + output}});
            let events = vec![
                json!({"type": "response.created", "response": {"id": id}}),
                json!({"type": "response.output_item.done", "item": item}),
                json!({"type": "response.completed", "response": whole}),
            ];
            (whole, events)
        }
        "messages" => {
            let (block, opening, delta) = match call {
                Some(call) => (
                    json!({"type": "tool_use", "id": id, "name": call["name"], "input": serde_json::from_str::<Value>(call["arguments"].as_str().unwrap()).unwrap()}),
                    json!({"type": "tool_use", "id": id, "name": call["name"], "input": {}}),
                    json!({"type": "input_json_delta", "partial_json": call["arguments"]}),
                ),
                None => (
                    json!({"type": "text", "text": text}),
                    json!({"type": "text", "text": ""}),
                    json!({"type": "text_delta", "text": text}),
                ),
            };
            let stop = if call.is_some() { "tool_use" } else { "end_turn" };
            let with = |content: Value, output: u64| {
                let usage = json!({"input_tokens": input - 5, "cache_read_input_tokens": 3, "cache_creation_input_tokens": 2, "output_tokens": output});
                json!({"id": id, "type": "message", "role": "assistant", "model": "fake", "content": content, "usage": usage})
            };
            let events = vec![
                json!({"type": "message_start", "message": with(json!([]), 1)}),
                json!({"type": "content_block_start", "index": 0, "content_block": opening}),
                json!({"type": "content_block_delta", "index": 0, "delta": delta}),
                json!({"type": "content_block_stop", "index": 0}),
                json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": output}}),
                json!({"type": "message_stop"}),
            ];
            (with(json!([block]), output), events)
        }
        _ => {
            let usage = json!({"prompt_tokens": input, "completion_tokens": output});
            let delta = call.map_or(
                json!({"content": text}),
                |call| json!({"tool_calls": [{"index": 0, "id": id, "type": "function", "function": call}]}),
            );
            let events = vec![
                json!({"choices": [{"index": 0, "delta": delta}]}),
                json!({"choices": [{"index": 0, "delta": {}, "finish_reason": if call.is_some() { "tool_calls" } else { "stop" }}]}),
                json!({"choices": [], "usage": usage}),
            ];
            (json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}), events)
        }
    }
}

pub(super) fn event(event: &Value) -> String {
    format!("{}data: {event}\n\n", event["type"].as_str().map(|kind| format!("event: {kind}\n")).unwrap_or_default())
}
