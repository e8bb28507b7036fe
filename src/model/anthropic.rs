//! Anthropic's Messages format, made from a chat and read back as one.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::chat::{Call, Chat, Reply, with_extra};
use crate::money::Usage;

pub(super) const VERSION: &str = "2023-06-01";
/// Signed reasoning, which has to come back with the turn that it led to.
const THOUGHTS: &str = "thinking_blocks";
/// Sibling sessions share their prompt up to here.
const ROLE_HEADING: &str = "\n# Your part";

/// A reply's schema is in the prompt alone, since the API takes only a part of JSON Schema.
pub(super) fn body(chat: &Chat<'_>) -> Value {
    let (mut system, mut turns) = (Vec::new(), Vec::<(&str, Vec<Value>)>::new());
    for message in &chat.messages {
        let role = if message["role"] == "assistant" { "assistant" } else { "user" };
        match (blocks(message, turns.is_empty()), turns.last_mut()) {
            (blocks, _) if message["role"] == "system" => system.extend(blocks),
            (blocks, _) if blocks.is_empty() => {}
            (blocks, Some(turn)) if turn.0 == role => turn.1.extend(blocks),
            (blocks, _) => turns.push((role, blocks)),
        }
    }
    // A lone reply is never continued, so caching its end would only cost.
    let latest = turns.last_mut().filter(|_| !chat.tools.is_empty()).and_then(|turn| turn.1.last_mut());
    system.last_mut().into_iter().chain(latest).for_each(cache_up_to);

    let define = |tool: &Value| {
        let tool = &tool["function"];
        json!({"name": tool["name"], "description": tool["description"].as_str().unwrap_or_default(), "input_schema": tool["parameters"]})
    };
    let mut tools = Vec::from_iter(chat.tools.iter().map(define));
    let called =
        turns.iter().flat_map(|turn| &turn.1).filter(|_| tools.is_empty()).filter_map(|block| block["name"].as_str());
    // A history that holds calls needs their tools, even where no more may be made.
    let past = Vec::from_iter(
        BTreeSet::from_iter(called).into_iter().map(|name| json!({"name": name, "input_schema": {"type": "object"}})),
    );
    let choice = (!past.is_empty()).then(|| json!({"type": "none"}));
    tools.extend(past);
    let body = json!({
        "model": chat.model.name,
        "max_tokens": chat.model.max_output,
        "system": (!system.is_empty()).then_some(system),
        "messages": Vec::from_iter(turns.into_iter().map(|(role, content)| json!({"role": role, "content": content}))),
        "tools": (!tools.is_empty()).then_some(tools),
        "tool_choice": choice,
        "temperature": chat.temperature,
    });
    with_extra(body, chat.model)
}

fn blocks(message: &Value, opens: bool) -> Vec<Value> {
    let parts = message["content"].as_array().map_or(&[][..], Vec::as_slice);
    let content = message["content"].as_str().or(message["content"][0]["text"].as_str()).unwrap_or_default();
    if message["role"] == "tool" {
        return vec![json!({"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content})];
    }
    let text = |text: &str| (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}));
    let (shared, own) = content.split_at(content.rfind(ROLE_HEADING).filter(|_| opens).unwrap_or(0));
    let mut shared = text(shared);
    shared.iter_mut().for_each(cache_up_to);
    let calls = message["tool_calls"].as_array().into_iter().flatten().map(|call| {
        let input: Value =
            serde_json::from_str(call["function"]["arguments"].as_str().unwrap_or_default()).unwrap_or(json!({}));
        json!({"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": input})
    });
    message[THOUGHTS]
        .as_array()
        .into_iter()
        .flatten()
        .cloned()
        .chain(shared)
        .chain(text(own))
        .chain(parts.iter().skip(1).map(part))
        .chain(calls)
        .collect()
}

fn part(part: &Value) -> Value {
    let picture = part["image_url"]["url"].as_str().and_then(|url| url.strip_prefix("data:")?.split_once(";base64,"));
    picture.map_or_else(
        || part.clone(),
        |(kind, data)| json!({"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}),
    )
}

fn cache_up_to(block: &mut Value) {
    block["cache_control"] = json!({"type": "ephemeral"});
}

pub(super) fn reply(body: &Value, elapsed: Duration) -> Option<Reply> {
    let blocks = body["content"].as_array()?;
    let joined = |field: &str| blocks.iter().filter_map(|block| block[field].as_str()).collect::<String>();
    let of_kind = |kind: &'static str| {
        blocks.iter().filter(move |block| block["type"].as_str().is_some_and(|own| own.ends_with(kind)))
    };
    let calls = of_kind("tool_use").map(|block| Call {
        id: block["id"].as_str().map(String::from),
        name: block["name"].as_str().unwrap_or_default().into(),
        arguments: block["input"].to_string(),
        extra_content: None,
    });
    let thoughts = Vec::from_iter(of_kind("thinking").cloned());
    Some(Reply {
        text: joined("text"),
        reasoning: Some(joined("thinking")).filter(|thinking| !thinking.is_empty()),
        calls: calls.collect(),
        cut_short: body["stop_reason"] == "max_tokens",
        usage: usage(body),
        echo: (!thoughts.is_empty()).then(|| (THOUGHTS.into(), thoughts.into())).into_iter().collect(),
        elapsed,
    })
}

/// Its `input_tokens` leave out those that were read from the cache or written to it.
pub(super) fn usage(body: &Value) -> Option<Usage> {
    let count = |name: &str| u32::try_from(body["usage"][name].as_u64()?).ok();
    let [cached_input, cache_write] =
        ["cache_read_input_tokens", "cache_creation_input_tokens"].map(|name| count(name).unwrap_or(0));
    let input =
        count("input_tokens")?.checked_add(cached_input)?.checked_add(cache_write).filter(|&tokens| tokens > 0)?;
    Some(Usage { input, cached_input, cache_write, output: count("output_tokens")? })
}
