//! Writes and sends requests in OpenAI's Chat Completions API.

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use super::chat_completions_reply::{ChatCompletionsParser, EXTRA_CONTENT, REASONING_DETAILS};
use super::fields::{items_of, text_of};
use super::interface::{ModelApi, ReplyParser};
use crate::model::adaptation::Adaptation;
use crate::model::chat::{ChatRequest, EarlierReasoning, ReasoningStatus};
use crate::model::failure::RequestFailure;
use crate::model::message::{AssistantTurn, Message, Picture, ToolCall};
use crate::model::sampling::sample_whole_distribution;
use crate::model::transport::{ReplyEvents, Transport, events_from_library};
use crate::text::json::without_nulls;

pub(super) struct ChatCompletionsApi;

#[async_trait]
impl ModelApi for ChatCompletionsApi {
    fn route(&self) -> &'static str {
        "chat/completions"
    }

    fn request_body(&self, chat: &ChatRequest<'_>, reasoning: EarlierReasoning) -> Value {
        let mut messages = Vec::new();
        for (message, status) in chat.messages_with_status(reasoning) {
            messages.push(message_json(message, status));
        }
        fill_in_reasoning_content(&mut messages);
        let has_tools = !chat.tools.is_empty();
        let mut body = json!({
            "model": chat.model.name,
            "messages": messages,
            "tools": has_tools.then_some(chat.tools),
            "tool_choice": chat.forbids_listed_tools().then_some("none"),
            "response_format": chat.schema.map(response_format),
            "temperature": chat.temperature,
            "seed": chat.seed,
            "max_tokens": chat.model.max_output,
            "stream": true,
            "stream_options": {"include_usage": true},
        });
        if chat.is_training_sample {
            sample_whole_distribution(&mut body);
            body["logprobs"] = true.into();
            // llama.cpp gives no log-probabilities with 0 here, and refuses to stream them beside tools.
            body["top_logprobs"] = 1.into();
            Adaptation::NoStream.apply(&mut body);
        }
        body
    }

    async fn send(&self, transport: &Transport, body: &Value) -> Result<ReplyEvents, RequestFailure> {
        let events = transport.openai.chat().create_stream_byot(body).await?;
        Ok(events_from_library(events))
    }

    fn reply_parser(&self) -> Box<dyn ReplyParser> {
        Box::new(ChatCompletionsParser::default())
    }
}

/// Writes messages for any model to read, so what only their own provider understands is left out.
pub(crate) fn chat_completions_messages(messages: &[Message]) -> Vec<Value> {
    let mut written = Vec::new();
    for message in messages {
        let mut json = message_json(message, ReasoningStatus::Refused);
        if let Some(reasoning) = message.turn().and_then(|turn| turn.reasoning.as_deref()) {
            json["reasoning_content"] = reasoning.into();
        }
        written.push(json);
    }
    written
}

fn response_format(schema: &Value) -> Value {
    json!({"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}})
}

fn message_json(message: &Message, status: ReasoningStatus) -> Value {
    match message {
        Message::System(text) => json!({"role": "system", "content": text}),
        Message::User { text, pictures, .. } if pictures.is_empty() => json!({"role": "user", "content": text}),
        Message::User { text, pictures, .. } => {
            let mut parts = vec![json!({"type": "text", "text": text})];
            parts.extend(pictures.iter().flat_map(picture_parts));
            json!({"role": "user", "content": parts})
        }
        Message::Assistant(turn) => assistant_json(turn, status),
        Message::ToolResult { call_id, text } => json!({"role": "tool", "tool_call_id": call_id, "content": text}),
    }
}

fn picture_parts(picture: &Picture) -> [Value; 2] {
    [
        json!({"type": "text", "text": picture.caption()}),
        json!({"type": "image_url", "image_url": {"url": picture.url}}),
    ]
}

fn assistant_json(turn: &AssistantTurn, status: ReasoningStatus) -> Value {
    let keeps_reasoning = match status {
        ReasoningStatus::Intact => true,
        // Behind a router, Claude's reasoning is bound to the conversation just as it is at Anthropic.
        ReasoningStatus::Edited => !has_claude_reasoning(turn),
        ReasoningStatus::Refused => false,
    };
    let mut fields = match &turn.native {
        Value::Object(native_fields) if keeps_reasoning => native_fields.clone(),
        _ => Map::new(),
    };
    fields.insert("role".into(), "assistant".into());
    fields.insert("content".into(), turn.text.as_str().into());
    if !turn.calls.is_empty() {
        fields.insert("tool_calls".into(), turn.calls.iter().map(tool_call_json).collect());
    }
    fields.into()
}

fn has_claude_reasoning(turn: &AssistantTurn) -> bool {
    items_of(&turn.native[REASONING_DETAILS]).iter().any(|detail| text_of(&detail["format"]).starts_with("anthropic"))
}

fn tool_call_json(call: &ToolCall) -> Value {
    without_nulls(json!({
        "id": call.id,
        "type": "function",
        "function": {"name": call.name_to_send(), "arguments": call.arguments_to_send()},
        EXTRA_CONTENT: call.native,
    }))
}

/// Gives every assistant message a `reasoning_content` if any message has one. DeepSeek refuses a conversation in which
/// a turn lacks the field, even a turn in which the model did not think.
fn fill_in_reasoning_content(messages: &mut [Value]) {
    if messages.iter().all(|message| message["reasoning_content"].is_null()) {
        return;
    }
    for message in messages {
        if message["role"] == "assistant" && message["reasoning_content"].is_null() {
            message["reasoning_content"] = "".into();
        }
    }
}
