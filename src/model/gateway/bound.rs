//! Bounds a tool's request, so that it can neither cost more than its hold nor lead out of the sandbox.

use axum::http::HeaderValue;
use serde_json::{Map, Value, json};

use crate::config::{Api, Model};
use crate::model::worst_case::is_anthropic_client_tool;
use crate::text::json::one_or_many;

/// The caller runs tools of these types. The provider runs any other type, with its own network and at its own price.
const CLIENT_TOOL_TYPES: [&str; 7] =
    ["function", "custom", "namespace", "local_shell", "shell", "apply_patch", "tool_search"];
/// Each of these fields makes the provider read or do more than the request's size can tell.
const UNBOUNDED_FIELDS: [&str; 8] = [
    "previous_response_id",
    "conversation",
    "prompt",
    "background",
    "mcp_servers",
    "container",
    "web_search_options",
    "plugins",
];
/// Each of these fields can ask for several replies, where a hold covers one.
const REPLY_COUNT_FIELDS: [&str; 2] = ["n", "best_of"];
/// Each of these fields chooses another model, or another price, than the settings name.
const PRICE_CHANGING_FIELDS: [&str; 6] =
    ["service_tier", "speed", "inference_geo", "models", "fallbacks", "prediction"];
/// This beta of Anthropic's admits longer prompts, at a higher price.
const LONG_CONTEXT_BETA: &str = "context-1m";
const OUTPUT_LIMIT_FIELDS: [&str; 4] = ["max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict"];
/// These JSON pointers lead to where a content block gives a file's URL or id.
const FILE_REFERENCE_POINTERS: [&str; 9] = [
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

/// Returns the request as it may be sent, or the reason to give the tool for refusing it.
pub(super) fn bound_request(api: Api, body: &[u8], model: &Model) -> Result<Value, String> {
    let Ok(Value::Object(mut fields)) = serde_json::from_slice(body) else {
        return Err("it is not a JSON object".into());
    };
    check_can_be_bounded(&fields)?;
    let max_output = take_output_limit(&mut fields, model);
    fields.retain(|name, _| !PRICE_CHANGING_FIELDS.contains(&name.as_str()));
    remove_cache_lifetimes(&mut fields);
    let mut body = Value::Object(fields);
    body["model"] = model.name.as_str().into();
    let limit_field = if api == Api::Responses { "max_output_tokens" } else { "max_tokens" };
    body[limit_field] = max_output.into();
    // A stream without its usage would stay charged at its worst case.
    if api == Api::Openai && body["stream"] == true {
        body["stream_options"] = json!({"include_usage": true});
    }
    // The budget for thinking must stay below the limit on output.
    if let Some(budget) = body.pointer_mut("/thinking/budget_tokens")
        && budget.as_u64().is_some_and(|tokens| tokens >= max_output)
    {
        *budget = (max_output - 1).into();
    }
    Ok(body)
}

/// Returns what may be sent of an `anthropic-beta` header, which is a list, or `None` if that is nothing.
pub(super) fn without_price_changing_betas(header: &HeaderValue) -> Option<HeaderValue> {
    let betas = header.to_str().ok()?.split(',').map(str::trim);
    let kept = Vec::from_iter(betas.filter(|beta| !beta.to_ascii_lowercase().starts_with(LONG_CONTEXT_BETA)));
    if kept.is_empty() { None } else { kept.join(",").parse().ok() }
}

/// A longer life in the cache has a higher price than `cache_write`. It can be asked for on the whole request, on a
/// tool, on a message, or on a content block at any depth.
fn remove_cache_lifetimes(fields: &mut Map<String, Value>) {
    if let Some(Value::Object(cache_control)) = fields.get_mut("cache_control") {
        cache_control.shift_remove("ttl");
    }
    for name in ["system", "tools", "messages", "content"] {
        let Some(Value::Array(items)) = fields.get_mut(name) else { continue };
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            remove_cache_lifetimes(item);
        }
    }
}

/// Removes every limit on output from the request, and returns the lowest of those and the model's `max_output`. A
/// limit that is not a positive whole number is ignored.
fn take_output_limit(fields: &mut Map<String, Value>, model: &Model) -> u64 {
    let mut lowest = u64::from(model.max_output);
    for name in OUTPUT_LIMIT_FIELDS {
        let requested = fields.shift_remove(name).and_then(|limit| limit.as_u64());
        if let Some(tokens) = requested
            && tokens > 0
        {
            lowest = lowest.min(tokens);
        }
    }
    lowest
}

fn check_can_be_bounded(fields: &Map<String, Value>) -> Result<(), String> {
    if let Some(field) = find_unbounded_field(fields) {
        return Err(format!("the cost of a request with `{field}` cannot be bounded"));
    }
    if let Some(tool_type) = find_hosted_tool(fields) {
        return Err(format!("the provider's own tool `{tool_type}` would be a way out of the sandbox"));
    }
    if fields.iter().any(|(name, value)| name != "tools" && refers_to_remote_file(value)) {
        return Err("the provider may not fetch a file by its address; send its content".into());
    }
    Ok(())
}

fn find_unbounded_field(fields: &Map<String, Value>) -> Option<&'static str> {
    let is_enabled = |name: &&str| fields.get(*name).is_some_and(|value| !value.is_null() && *value != false);
    let is_not_one = |name: &&str| fields.get(*name).is_some_and(|value| !value.is_null() && *value != 1);
    let enabled_field = UNBOUNDED_FIELDS.into_iter().find(is_enabled);
    enabled_field.or_else(|| REPLY_COUNT_FIELDS.into_iter().find(is_not_one))
}

/// Returns the type of the first tool that the provider would run. Tools are listed at the top of a request, but also
/// in the items of its input, in content blocks, and inside a namespace.
fn find_hosted_tool(fields: &Map<String, Value>) -> Option<&str> {
    for tool in fields.get("tools").into_iter().flat_map(one_or_many) {
        if let Some(tool_type) = tool["type"].as_str()
            && !is_client_tool(tool_type)
        {
            return Some(tool_type);
        }
    }
    // A call's input and a tool's schema are the caller's own data, so they are not searched.
    if fields.get("type").is_some_and(|block_type| block_type == "tool_use") {
        return None;
    }
    let lists = ["tools", "input", "messages", "system", "content"].into_iter().filter_map(|name| fields.get(name));
    lists.flat_map(one_or_many).filter_map(Value::as_object).find_map(find_hosted_tool)
}

fn is_client_tool(tool_type: &str) -> bool {
    CLIENT_TOOL_TYPES.contains(&tool_type)
        || tool_type.starts_with("tool_search")
        || is_anthropic_client_tool(tool_type)
}

fn refers_to_remote_file(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(refers_to_remote_file),
        Value::Object(fields) if value["type"] != "tool_use" => {
            let mut references = FILE_REFERENCE_POINTERS.iter().filter_map(|pointer| value.pointer(pointer)?.as_str());
            references.any(|reference| !reference.starts_with("data:")) || fields.values().any(refers_to_remote_file)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::model::worst_case::worst_case_usage;
    use crate::text::json::tests::mangled;

    fn model() -> Model {
        let extra = Default::default();
        Model { alias: "a".into(), name: "m".into(), context: 9000, max_output: 2000, sees: false, extra }
    }

    fn bounded(api: Api, body: &Value) -> Result<Value, String> {
        bound_request(api, body.to_string().as_bytes(), &model())
    }

    #[test]
    fn a_request_is_changed_only_to_bound_it() {
        let usage = json!({"include_usage": true});
        for (api, requested, sent) in [
            (
                Api::Openai,
                json!({"model": "dear", "stream": true, "max_completion_tokens": 50, "n": 1, "x": [1]}),
                json!({"model": "m", "stream": true, "n": 1, "x": [1], "max_tokens": 50, "stream_options": usage}),
            ),
            (Api::Responses, json!({"service_tier": "priority"}), json!({"model": "m", "max_output_tokens": 2000})),
            (
                Api::Anthropic,
                json!({"max_tokens": 32000, "thinking": {"budget_tokens": 31999}}),
                json!({"model": "m", "max_tokens": 2000, "thinking": {"budget_tokens": 1999}}),
            ),
            (
                Api::Anthropic,
                json!({"system": [{"cache_control": {"type": "ephemeral", "ttl": "1h"}}]}),
                json!({"model": "m", "max_tokens": 2000, "system": [{"cache_control": {"type": "ephemeral"}}]}),
            ),
        ] {
            assert_eq!(bounded(api, &requested), Ok(sent));
        }
    }

    #[test]
    fn a_tool_that_anthropic_defines_and_the_agent_runs_passes_under_a_larger_hold() {
        let request_with = |tool_type: &str| bounded(Api::Anthropic, &json!({"tools": [{"type": tool_type}]}));
        let hold_with = |tool_type| worst_case_usage(&request_with(tool_type).unwrap(), &model()).unwrap().input;
        for tool_type in ["bash_20250124", "text_editor_20250728", "memory_20250818", "computer_20251124"] {
            assert!(hold_with(tool_type) > hold_with("custom") + 2000, "{tool_type}");
        }
        for tool_type in ["bash_code_execution", "text_editor_code_execution_20250825", "code_execution_20250825"] {
            assert!(request_with(tool_type).is_err(), "{tool_type}");
        }
    }

    #[test]
    fn a_longer_life_in_the_cache_is_removed_at_any_depth() {
        let cache_control = json!({"type": "ephemeral", "ttl": "1h"});
        let result = json!({"type": "tool_result", "content": [{"type": "text", "cache_control": cache_control}]});
        let request = json!({"cache_control": cache_control, "messages": [{"content": [result]}]});
        let sent = bounded(Api::Anthropic, &request).unwrap().to_string();
        assert_eq!(sent.matches("ephemeral").count(), 2);
        assert!(!sent.contains("ttl"), "{sent}");
    }

    #[test]
    fn a_request_that_cannot_be_bounded_is_refused() {
        for body in [
            json!([]),
            json!({"n": 5}),
            json!({"previous_response_id": "r"}),
            json!({"tools": [{"type": "web_search_20250305"}]}),
            json!({"messages": [{"content": [{"type": "image_url", "image_url": {"url": "http://127.0.0.1:1/a"}}]}]}),
        ] {
            assert!(bounded(Api::Openai, &body).is_err(), "{body}");
        }
    }

    #[test]
    fn a_hosted_tool_is_refused_in_every_list_of_tools() {
        let requests_listing = |tool_type: &str| {
            let tools = json!([{"type": tool_type}]);
            [
                json!({"input": [{"type": "additional_tools", "tools": tools}]}),
                json!({"input": [{"type": "tool_search_output", "tools": [{"type": "namespace", "tools": tools}]}]}),
                json!({"tools": [{"type": "namespace", "tools": tools}]}),
            ]
        };
        for body in requests_listing("web_search") {
            assert!(bounded(Api::Responses, &body).unwrap_err().contains("`web_search`"), "{body}");
        }
        let call = json!({"type": "tool_use", "input": {"tools": [{"type": "hammer"}]}});
        for body in requests_listing("function").into_iter().chain([json!({"messages": [{"content": [call]}]})]) {
            assert!(bounded(Api::Responses, &body).is_ok(), "{body}");
        }
    }

    #[test]
    fn whatever_a_tool_sends_is_bounded_or_refused() {
        let request = json!({
            "model": "dear", "stream": true, "stream_options": {}, "n": 1, "max_tokens": 9000, "max_output_tokens": 50,
            "thinking": {"budget_tokens": 8000}, "tools": [{"type": "function"}],
            "messages": [{"role": "user", "content": [{"text": "Hi."}, {"image_url": {"url": "data:,"}}]}],
        });
        let mut accepted = 0;
        for (seed, api) in (0..1000).zip(Api::ALL.into_iter().cycle()) {
            let Ok(body) = bounded(api, &mangled(&request, &mut Rng::with_seed(seed))) else { continue };
            let limits = Vec::from_iter(OUTPUT_LIMIT_FIELDS.iter().filter_map(|name| body[name].as_u64()));
            assert!(matches!(limits[..], [1..=2000]));
            assert_eq!(body["model"], "m");
            assert!(body["n"].is_null() || body["n"] == 1);
            accepted += 1;
        }
        assert!((500..900).contains(&accepted), "{accepted}");
    }
}
