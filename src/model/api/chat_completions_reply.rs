//! Parses a reply of OpenAI's Chat Completions API, and works out its charge.
//!
//! The parser is lenient, since the servers that speak this API agree on little but its outline.

use serde_json::{Map, Value};

use super::fields::{append_text, arguments_text, items_of, text_of, token_count};
use super::interface::ReplyParser;
use super::{finish_reason, think_tags};
use crate::model::failure::{ErrorTiming, RequestFailure};
use crate::model::message::{AssistantTurn, ToolCall};
use crate::model::meter::Charge;
use crate::model::reply::ModelReply;
use crate::model::sampling::SampledTokens;
use crate::money::{MicroUsd, Usage};

/// Servers put reasoning text in one of these fields. It is sent back under the name that it came with.
const REASONING_TEXT_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];
/// OpenRouter puts reasoning with its signatures in this field.
pub(super) const REASONING_DETAILS: &str = "reasoning_details";
/// Gemini puts its signatures in this field, on a call or on a message.
pub(super) const EXTRA_CONTENT: &str = "extra_content";

#[derive(Default)]
pub(super) struct ChatCompletionsParser {
    content: String,
    refusal: String,
    /// These fields of the message are sent back with it in later requests.
    native_fields: Map<String, Value>,
    reasoning_details: Vec<Value>,
    calls: Vec<PartialToolCall>,
    finish_reason: Option<String>,
    stop_sequence: Option<String>,
    charge: Charge,
    error: Option<Value>,
    was_streamed: bool,
    tokens: SampledTokens,
    /// This is true once a whole message has come, or the count of usage that closes a stream.
    is_closed: bool,
    /// This is the latest event, if that was no part of a reply. It is quoted if no reply comes.
    unrecognised_event: Option<Value>,
}

#[derive(Default)]
struct PartialToolCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: Value,
    extra_content: Value,
}

#[derive(Clone, Copy, PartialEq)]
enum MessageForm {
    /// The message is a piece of a stream, so its calls and reasoning may continue earlier ones.
    Delta,
    Whole,
}

impl ReplyParser for ChatCompletionsParser {
    fn add_event(&mut self, event: Value) {
        let choice = &event["choices"][0];
        if let Some(error) = [&event["error"], &choice["error"]].into_iter().find(|error| !error.is_null()) {
            self.error = Some(error.clone());
        }
        let reason = text_of(&choice["finish_reason"]);
        if !reason.is_empty() {
            self.finish_reason = Some(reason.into());
            // The first of these fields is vLLM's, and the second is SGLang's.
            self.stop_sequence = choice["stop_reason"].as_str().or(choice["matched_stop"].as_str()).map(String::from);
        }
        if choice["delta"].is_object() {
            self.was_streamed = true;
            self.add_message(&choice["delta"], MessageForm::Delta);
        } else if choice["message"].is_object() {
            self.is_closed = true;
            self.tokens = SampledTokens::of(&event);
            self.add_message(&choice["message"], MessageForm::Whole);
        }
        // Some servers count as they go, so the latest count stands.
        if let Some(usage) = parse_usage(&event) {
            self.charge = match billed_amount(&event["usage"]) {
                Some(amount) => Charge::Billed(usage, amount),
                None => Charge::Used(usage),
            };
            if self.was_streamed && choice.is_null() {
                self.is_closed = true;
            }
        }
        self.unrecognised_event = if choice.is_null() { Some(event) } else { None };
    }

    fn finish(mut self: Box<Self>) -> Result<ModelReply, RequestFailure> {
        if let Some(error) = &self.error {
            let mut failure = RequestFailure::from_error_in_reply(error, self.error_timing());
            // A reply that counts its tokens was not free. A hold that stays charged whole covers them already.
            if matches!(failure.charge, Charge::Nothing) && self.charge.usage().is_some() {
                failure.charge = self.charge;
            }
            return Err(failure);
        }
        let reason = self.take_finish_reason()?;
        let charge = self.charge;
        let was_streamed = self.was_streamed;
        let stop_sequence = self.stop_sequence.take();
        let tokens = std::mem::take(&mut self.tokens);
        let reply =
            ModelReply { turn: self.into_turn(), tokens, charge, was_streamed, stop_sequence, ..ModelReply::default() };
        finish_reason::check(&reason, reply)
    }
}

impl ChatCompletionsParser {
    fn add_message(&mut self, message: &Value, form: MessageForm) {
        match &message["content"] {
            Value::Array(parts) => self.content.extend(parts.iter().map(|part| text_of(&part["text"]))),
            content => self.content.push_str(text_of(content)),
        }
        self.refusal.push_str(text_of(&message["refusal"]));
        for field in REASONING_TEXT_FIELDS {
            if let Some(piece) = message[field].as_str() {
                append_text(self.native_fields.entry(field).or_insert(Value::Null), piece);
            }
        }
        if !message[EXTRA_CONTENT].is_null() {
            self.native_fields.insert(EXTRA_CONTENT.into(), message[EXTRA_CONTENT].clone());
        }
        for detail in items_of(&message[REASONING_DETAILS]) {
            self.add_reasoning_detail(detail, form);
        }
        for call in items_of(&message["tool_calls"]) {
            self.add_call(call, form);
        }
    }

    /// A block of reasoning is streamed in pieces, and its signature comes last.
    fn add_reasoning_detail(&mut self, detail: &Value, form: MessageForm) {
        if form == MessageForm::Delta
            && let Some(text_field) = streamed_text_field(detail)
            && let Some(last) = self.reasoning_details.last_mut()
            && continues_reasoning(detail, last)
        {
            append_text(&mut last[text_field], text_of(&detail[text_field]));
            for late_field in ["signature", "format", "id"] {
                if !text_of(&detail[late_field]).is_empty() {
                    last[late_field] = detail[late_field].clone();
                }
            }
        } else {
            self.reasoning_details.push(detail.clone());
        }
    }

    fn add_call(&mut self, piece: &Value, form: MessageForm) {
        let index = piece["index"].as_u64();
        let id = text_of(&piece["id"]);
        let name = text_of(&piece["function"]["name"]);
        // Gemini gives no index, so there a name starts a new call. Some servers give every call the same index, so
        // there a new id together with a name starts one.
        let is_continued = |call: &PartialToolCall| match index {
            Some(_) => call.index == index && (id.is_empty() || id == call.id || name.is_empty()),
            None => name.is_empty(),
        };
        let continued_position = match form {
            MessageForm::Delta => self.calls.iter().rposition(is_continued),
            MessageForm::Whole => None,
        };
        let position = match continued_position {
            Some(position) => position,
            None => {
                self.calls.push(PartialToolCall { index, id: id.into(), ..PartialToolCall::default() });
                self.calls.len() - 1
            }
        };
        let call = &mut self.calls[position];
        if call.name.is_empty() {
            call.name = name.into();
        }
        match &piece["function"]["arguments"] {
            Value::String(text) => append_text(&mut call.arguments, text),
            Value::Null => {}
            whole => call.arguments = whole.clone(),
        }
        if !piece[EXTRA_CONTENT].is_null() {
            call.extra_content = piece[EXTRA_CONTENT].clone();
        }
    }

    fn error_timing(&self) -> ErrorTiming {
        let has_reasoning = self.native_fields.values().any(|field| field != "") || !self.reasoning_details.is_empty();
        let has_output = has_reasoning || !self.content.is_empty() || !self.calls.is_empty();
        if has_output { ErrorTiming::AfterOutput } else { ErrorTiming::BeforeOutput }
    }

    /// Fails if nothing shows that the reply is whole.
    fn take_finish_reason(&mut self) -> Result<String, RequestFailure> {
        if !self.refusal.is_empty() {
            return Ok("refusal".into());
        }
        if let Some(reason) = self.finish_reason.take() {
            return Ok(reason);
        }
        if self.was_streamed && self.is_closed {
            Err(RequestFailure::stream_without_finish_reason(self.charge))
        } else if self.was_streamed {
            Err(RequestFailure::reply_broke_off())
        } else if self.is_closed {
            Ok("stop".into())
        } else {
            Err(RequestFailure::reply_without_message(&self.unrecognised_event.take().unwrap_or_default()))
        }
    }

    fn into_turn(mut self) -> AssistantTurn {
        let calls = self.calls.into_iter().map(|call| ToolCall {
            id: call.id,
            name: call.name,
            arguments: arguments_text(&call.arguments),
            native: call.extra_content,
        });
        let mut turn = AssistantTurn::new(self.content + &self.refusal, calls.collect());
        let mut reasoning_texts =
            REASONING_TEXT_FIELDS.iter().filter_map(|field| self.native_fields.get(*field)?.as_str());
        match reasoning_texts.find(|text| !text.is_empty()) {
            Some(text) => turn.reasoning = Some(text.into()),
            None => think_tags::move_to_reasoning(&mut turn),
        }
        if !self.reasoning_details.is_empty() {
            self.native_fields.insert(REASONING_DETAILS.into(), self.reasoning_details.into());
        }
        turn.native = self.native_fields.into();
        turn
    }
}

/// Returns the field that holds a reasoning detail's text, or `None` for a type of detail that always comes whole.
fn streamed_text_field(detail: &Value) -> Option<&'static str> {
    match text_of(&detail["type"]) {
        "reasoning.text" => Some("text"),
        "reasoning.summary" => Some("summary"),
        _ => None,
    }
}

fn continues_reasoning(detail: &Value, previous: &Value) -> bool {
    let is_unsigned = text_of(&previous["signature"]).is_empty();
    is_unsigned && previous["type"] == detail["type"] && previous["index"] == detail["index"]
}

/// Returns `None` unless the reply counts both its input and its output.
pub(in crate::model) fn parse_usage(reply: &Value) -> Option<Usage> {
    let count = |pointer| token_count(&reply["usage"], pointer);
    // No prompt has zero tokens, so a server that says so is not counting.
    let input = count("/prompt_tokens").filter(|&tokens| tokens > 0)?;
    let cached_input = count("/prompt_tokens_details/cached_tokens").or(count("/prompt_cache_hit_tokens"));
    // Some providers bill reasoning, but show it only in the total.
    let total_beyond_input = count("/total_tokens").unwrap_or(0).saturating_sub(input);
    Some(Usage {
        input,
        cached_input: cached_input.unwrap_or(0),
        cache_write: count("/prompt_tokens_details/cache_write_tokens").unwrap_or(0),
        output: count("/completion_tokens")?.max(total_beyond_input),
    })
}

/// Returns what OpenRouter says that the request cost. If the user has their own key for the provider behind it, its
/// `cost` is only a fee, so that provider's bill is added. Returns `None` if any part of the sum is missing.
fn billed_amount(usage: &Value) -> Option<MicroUsd> {
    let uses_own_provider_key = usage["is_byok"].as_bool()?;
    let provider_usd =
        if uses_own_provider_key { usage["cost_details"]["upstream_inference_cost"].as_f64()? } else { 0.0 };
    let router_usd = usage["cost"].as_f64()?;
    (router_usd + provider_usd).try_into().ok()
}
