//! What each provider refuses, with the source of each rule.
//!
//! No provider was asked. A source is marked [P] if it is the maker's own SDK, source or documentation, and [S] if it
//! is second-hand, such as an error that its users have reported. The errors' wordings are the providers'.
//! An error in parentheses stands for a request that the real server would accept, with a harmful result.

use serde_json::{Value, json};

use super::signatures::{claude_signatures_are_valid, encrypted_content, gemini_signature};
use super::{CONTEXT_TOKENS, MAX_OUTPUT_TOKENS, Provider};
use crate::support::model::Request;
use crate::support::wire::items;

pub(in crate::support) struct Refusal {
    pub status: u16,
    pub body: Value,
}

/// A rule that a request broke.
struct Violation {
    message: String,
    /// Some providers name the offending field in their error.
    field: Option<&'static str>,
}

type RuleResult = Result<(), Violation>;

fn refuse_if(is_broken: bool, message: impl ToString) -> RuleResult {
    if is_broken {
        return Err(Violation { message: message.to_string(), field: None });
    }
    Ok(())
}

/// Refuses a request that has the field. The field's name replaces `FIELD` in the message.
fn refuse_field(body: &Value, field: &'static str, message: &str) -> RuleResult {
    if body.get(field).is_some() {
        return Err(Violation { message: message.replace("FIELD", field), field: Some(field) });
    }
    Ok(())
}

impl Provider {
    /// Refuses the request if the provider would. `tokens` is the length of the request's prompt.
    pub(in crate::support) fn check(self, request: &Request, tokens: u64) -> Result<(), Refusal> {
        let Request { route, body, headers, .. } = request;
        let refusal = |status, message: &str, field| Refusal { status, body: self.error_body(status, message, field) };
        let header = if self == Self::Anthropic { "x-api-key" } else { "authorization" };
        if self.key_variable().is_some() && (request.key != Self::KEY || !headers.contains_key(header)) {
            // [S] Gemini alone answers a bad key with 400.
            if self == Self::Gemini {
                return Err(refusal(400, "API key not valid.", None));
            }
            return Err(refusal(401, "Incorrect API key provided.", None));
        }
        if body["model"] != self.model() {
            let message = format!("The model `{}` does not exist.", body["model"].as_str().unwrap());
            return Err(refusal(404, &message, None));
        }
        let own_rules = match (self, route.as_str()) {
            (Self::Openai | Self::Azure, "responses") => check_responses(body),
            (Self::Openai | Self::Azure, "chat/completions") => check_openai_chat(body),
            (Self::Anthropic, "messages") => check_anthropic(request),
            (Self::Gemini, "chat/completions") => check_gemini(body),
            (Self::Openrouter, "chat/completions") => check_openrouter(body),
            (Self::Deepseek, "chat/completions") => check_deepseek(body),
            (Self::Zai, "chat/completions") => check_zai(body),
            (Self::Ollama, "chat/completions") => check_ollama(body, tokens),
            (Self::Vllm, "chat/completions") => check_vllm(body),
            (Self::LlamaCpp, "chat/completions") => check_llama_cpp(body),
            _ => return Err(refusal(404, "Not Found", None)),
        };
        let bad_request = |violation: Violation| refusal(400, &violation.message, violation.field);
        own_rules.map_err(bad_request)?;
        if route == "chat/completions" {
            check_calls_are_answered(body).map_err(bad_request)?;
        }
        refuse_if(tokens > CONTEXT_TOKENS, self.overflow_message()).map_err(bad_request)
    }

    fn error_body(self, status: u16, message: &str, field: Option<&str>) -> Value {
        match self {
            Self::Anthropic => json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}}),
            Self::Gemini => json!([{"error": {"code": status, "message": message, "status": "INVALID_ARGUMENT"}}]),
            Self::Openrouter | Self::Vllm | Self::LlamaCpp => json!({"error": {"code": status, "message": message}}),
            Self::Zai => json!({"error": {"code": "1210", "message": message}}),
            _ => json!({"error": {"message": message, "type": "invalid_request_error", "param": field, "code": null}}),
        }
    }

    /// [S] The wordings come from users' reports, except for [P] vllm 0.36.0, renderers/params.py,
    /// and the real llama.cpp.
    fn overflow_message(self) -> &'static str {
        match self {
            Self::Openai | Self::Azure => "Your input exceeds the context window of this model.",
            Self::Anthropic => "prompt is too long: 213462 tokens > 200000 maximum",
            Self::Gemini => "The input token count exceeds the maximum number of tokens allowed.",
            Self::Zai => "Prompt exceeds max length",
            Self::LlamaCpp => {
                "request (9214 tokens) exceeds the available context size (8192 tokens), try increasing it"
            }
            _ => "This model's maximum context length is 40000 tokens.",
        }
    }
}

fn turns_of<'a>(body: &'a Value, role: &'a str) -> impl Iterator<Item = &'a Value> {
    items(&body["messages"]).iter().filter(move |turn| turn["role"] == role)
}

/// Requires the output limit in the field that the server reads. Without it, a reply could cost more than its hold.
fn check_output_limit(body: &Value, field: &str) -> RuleResult {
    refuse_if(!body[field].is_u64(), format!("(the real server would not bound this reply, which lacks {field})"))?;
    refuse_if(body[field].as_u64() > Some(MAX_OUTPUT_TOKENS), format!("{field} is too large"))
}

/// [S] OpenAI and DeepSeek refuse a call that has no result, and Gemini one whose result comes late.
fn check_calls_are_answered(body: &Value) -> RuleResult {
    let mut unanswered_ids: Vec<&Value> = Vec::new();
    for turn in items(&body["messages"]) {
        if turn["role"] == "tool" {
            let answers_next_call = unanswered_ids.first() == Some(&&turn["tool_call_id"]);
            refuse_if(!answers_next_call, "A tool's message must answer a call.")?;
            unanswered_ids.remove(0);
        } else {
            refuse_if(!unanswered_ids.is_empty(), "A message with 'tool_calls' must be followed by tool messages.")?;
            unanswered_ids = items(&turn["tool_calls"]).iter().map(|call| &call["id"]).collect();
        }
    }
    Ok(())
}

fn check_openai_chat(body: &Value) -> RuleResult {
    // [S] Users' reports, for every reasoning model.
    let use_other_field =
        "Unsupported parameter: 'FIELD' is not supported with this model. Use 'max_completion_tokens' instead.";
    refuse_field(body, "max_tokens", use_other_field)?;
    refuse_field(body, "temperature", "Unsupported value: 'FIELD' does not support 0 with this model.")?;
    // [S] github.com/BerriAI/litellm/pull/34569, for GPT-5.6 and later.
    let message = "Function tools with reasoning_effort are not supported for gpt-6.2-sol in /v1/chat/completions. \
                   To use function tools, use /v1/responses or set reasoning_effort to 'none'.";
    refuse_if(body.get("tools").is_some(), message)
}

fn check_responses(body: &Value) -> RuleResult {
    // [P] openai 3.76.1, types/responses/response_create_params.py has none of these.
    for field in ["seed", "messages", "max_tokens", "response_format", "stream_options"] {
        refuse_field(body, field, "Unknown parameter: 'FIELD'.")?;
    }
    // [S] Users' reports, for every reasoning model.
    refuse_field(body, "temperature", "Unsupported parameter: 'FIELD' is not supported with this model.")?;
    check_output_limit(body, "max_output_tokens")?;
    // [P] The same file: unless told not to, OpenAI stores each response for 30 days.
    refuse_if(body["store"] != false, "(the real server would store this)")?;
    // [S] Users' reports.
    let has_no_tools = items(&body["tools"]).is_empty();
    refuse_if(
        has_no_tools && body.get("tool_choice").is_some(),
        "'tool_choice' is only allowed when 'tools' are specified.",
    )?;
    for tool in items(&body["tools"]) {
        // [P] types/responses/function_tool_param.py: a tool is flat.
        refuse_if(!tool["name"].is_string(), "Missing required parameter: 'tools[0].name'.")?;
        // [P] OpenAI's guide to function calling: unless `strict` is false, OpenAI makes every argument required.
        // A tool that asks to be strict must have a closed schema.
        let is_meant_to_be_strict = tool["strict"] == true && tool["parameters"]["additionalProperties"] == false;
        refuse_if(tool["strict"] != false && !is_meant_to_be_strict, "(the real server would make this tool strict)")?;
    }
    // [P] types/responses/response_format_text_json_schema_config_param.py: the format is flat too.
    let format = &body["text"]["format"];
    refuse_if(!format.is_null() && !format["name"].is_string(), "Missing required parameter: 'text.format.name'.")?;
    let input = items(&body["input"]);
    for index in 0..input.len() {
        check_input_item(input, index)?;
    }
    Ok(())
}

/// [S] Every rule here comes from users' reports.
fn check_input_item(input: &[Value], index: usize) -> RuleResult {
    let item = &input[index];
    let earlier = &input[..index];
    let id = item["id"].as_str().unwrap_or_default();
    // The items of one reply have ids such as `rs_3` and `fc_3`, which end in the same number.
    let reply_number = |item: &Value| Some(item["id"].as_str()?.split_once('_')?.1.to_owned());
    let is_of_same_reply = |other: &Value| reply_number(other) == reply_number(item);
    match item["type"].as_str() {
        Some("reasoning") => {
            refuse_if(item.get("status").is_some(), format!("Unknown parameter: 'input[{index}].status'."))?;
            refuse_if(!item["summary"].is_array(), format!("Missing required parameter: 'input[{index}].summary'."))?;
            let not_found =
                format!("Item with id '{id}' not found. Items are not persisted when `store` is set to false.");
            refuse_if(item["encrypted_content"].is_null(), not_found)?;
            refuse_if(
                item["encrypted_content"] != encrypted_content(id),
                format!("The encrypted content for item {id} could not be verified."),
            )?;
            let is_followed = input.get(index + 1).is_some_and(is_of_same_reply);
            refuse_if(
                !is_followed,
                format!("Item '{id}' of type 'reasoning' was provided without its required following item."),
            )
        }
        Some("function_call" | "message") if !id.is_empty() => {
            let has_reasoning = earlier.iter().any(|other| other["type"] == "reasoning" && is_of_same_reply(other));
            refuse_if(!has_reasoning, format!("Item '{id}' was provided without its required 'reasoning' item."))
        }
        Some("function_call_output") => {
            let is_called =
                earlier.iter().any(|call| call["type"] == "function_call" && call["call_id"] == item["call_id"]);
            refuse_if(!is_called, "No tool call found for function call output.")
        }
        _ => Ok(()),
    }
}

fn check_anthropic(request: &Request) -> RuleResult {
    let body = &request.body;
    // [P] anthropic 2.25.0, _client.py.
    refuse_if(!request.headers.contains_key("anthropic-version"), "anthropic-version: header is required")?;
    // [P] types/message_create_params.py has none of these.
    for field in ["seed", "response_format", "stream_options", "max_completion_tokens"] {
        refuse_field(body, field, "FIELD: Extra inputs are not permitted")?;
    }
    // [P] The same file; [S] for the wording, from Opus 4.7 and Sonnet 5 on.
    refuse_field(body, "temperature", "`FIELD` is deprecated for this model.")?;
    check_output_limit(body, "max_tokens")?;
    // [P] anthropic/_base_client.py: the SDK will not wait for so long a reply unstreamed.
    refuse_if(body["stream"] != true && body["max_tokens"].as_u64() > Some(21_333), "Streaming is required.")?;
    let turns = items(&body["messages"]);
    let blocks = || turns.iter().flat_map(|turn| items(&turn["content"])).chain(items(&body["system"]));
    // [S] The next four rules come from users' reports.
    let has_empty_turn = turns.iter().any(|turn| items(&turn["content"]).is_empty());
    refuse_if(has_empty_turn, "all messages must have non-empty content")?;
    let has_blank_text = blocks().any(|block| block["text"].as_str().is_some_and(|text| text.trim().is_empty()));
    refuse_if(has_blank_text, "text content blocks must be non-empty")?;
    let cache_marks = blocks().filter(|block| block["cache_control"].is_object()).count();
    refuse_if(cache_marks > 4, "A maximum of 4 blocks with cache_control may be provided.")?;
    let ids = |turn: &Value, kind: &str, field: &str| -> Vec<Value> {
        let blocks_of_kind = items(&turn["content"]).iter().filter(|block| block["type"] == kind);
        blocks_of_kind.map(|block| block[field].clone()).collect()
    };
    for pair in turns.windows(2) {
        let are_paired = ids(&pair[0], "tool_use", "id") == ids(&pair[1], "tool_result", "tool_use_id");
        refuse_if(!are_paired, "`tool_use` ids were found without `tool_result` blocks immediately after")?;
    }
    check_thinking_signatures(body)
}

/// [P] platform.claude.com/docs/en/build-with-claude/preserved-thinking, for accounts made since 2026-08-31.
fn check_thinking_signatures(body: &Value) -> RuleResult {
    refuse_if(
        !claude_signatures_are_valid(body),
        "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
    )
}

fn check_gemini(body: &Value) -> RuleResult {
    // [S] github.com/mcpchecker/mcpchecker/pull/188; github.com/Vali-98/ChatterUI/issues/227.
    for field in ["seed", "store"] {
        refuse_field(body, field, "Invalid JSON payload received. Unknown name \"FIELD\": Cannot find field.")?;
    }
    check_output_limit(body, "max_tokens")?;
    // [S] Users' reports. Which models still refuse this is not known.
    let has_both = body.get("tools").is_some() && body.get("response_format").is_some();
    refuse_if(has_both, "Function calling with a response mime type: 'application/json' is unsupported")?;
    // [P] ai.google.dev/gemini-api/docs/thought-signatures.
    let is_unsigned = |call: &Value| call["extra_content"]["google"]["thought_signature"] != gemini_signature(call);
    let mut first_calls = turns_of(body, "assistant").filter_map(|turn| turn["tool_calls"].get(0));
    refuse_if(first_calls.any(is_unsigned), "Function call is missing a thought_signature in functionCall parts.")
}

/// [P] openrouter.ai/docs: OpenRouter ignores what a model does not take, and passes the model's own errors on.
fn check_openrouter(body: &Value) -> RuleResult {
    check_output_limit(body, "max_tokens")?;
    check_thinking_signatures(body)
}

fn check_deepseek(body: &Value) -> RuleResult {
    // [P] api-docs.deepseek.com, "Create chat completion".
    check_output_limit(body, "max_tokens")?;
    // [S] github.com/llm-exe/llm-exe/issues/662.
    refuse_if(body["response_format"]["type"] == "json_schema", "This response_format type is unavailable now")?;
    // [P] api-docs.deepseek.com/guides/thinking_mode.
    let lacks_reasoning = turns_of(body, "assistant").any(|turn| !turn["reasoning_content"].is_string());
    let message = "The `reasoning_content` in the thinking mode must be passed back to the API.";
    refuse_if(body.get("tools").is_some() && lacks_reasoning, message)
}

/// [P] docs.z.ai lists the values that each field takes. This profile takes the stricter reading, in which other
/// values are refused and not ignored. The first wording is [S] github.com/vectorize-io/hindsight/issues/4246.
fn check_zai(body: &Value) -> RuleResult {
    refuse_if(body.get("tool_choice").is_some_and(|choice| choice != "auto"), "Tool choice must be auto")?;
    refuse_if(body["response_format"]["type"] == "json_schema", "Invalid API parameter: response_format")?;
    // [S] github.com/simstudioai/sim/issues/5569: Z.ai ignores max_completion_tokens.
    check_output_limit(body, "max_tokens")
}

/// [P] Ollama's source: openai/openai.go and server/prompt.go.
fn check_ollama(body: &Value, tokens: u64) -> RuleResult {
    check_output_limit(body, "max_tokens")?;
    let is_null = |turn: &Value| turn["content"].is_null() && turn["tool_calls"].is_null();
    refuse_if(items(&body["messages"]).iter().any(is_null), "invalid message content type: <nil>")?;
    refuse_if(tokens > CONTEXT_TOKENS, "(the real server would drop messages in silence)")
}

/// [P] vllm 0.36.0, entrypoints/openai/chat_completion/protocol.py.
fn check_vllm(body: &Value) -> RuleResult {
    let has_options_alone = body.get("stream_options").is_some() && body["stream"] != true;
    refuse_if(has_options_alone, "Stream options can only be defined when `stream=True`.")?;
    check_arguments_are_json(body)
}

/// [P] llama.cpp's source, tools/server/server-common.cpp.
fn check_llama_cpp(body: &Value) -> RuleResult {
    let is_empty = |turn: &Value| turn.get("content").is_none() && turn.get("tool_calls").is_none();
    refuse_if(
        turns_of(body, "assistant").any(is_empty),
        "Assistant message must contain either 'content' or 'tool_calls'!",
    )?;
    check_arguments_are_json(body)
}

/// A server that fills a chat template parses each call's arguments first.
fn check_arguments_are_json(body: &Value) -> RuleResult {
    let mut calls = turns_of(body, "assistant").flat_map(|turn| items(&turn["tool_calls"]));
    let is_malformed =
        |call: &Value| serde_json::from_str::<Value>(call["function"]["arguments"].as_str().unwrap()).is_err();
    refuse_if(calls.any(is_malformed), "Expecting value: line 1 column 1 (char 0)")
}
