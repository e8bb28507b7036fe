//! The trait that each API's format implements, and what the formats share.

use serde_json::{Value, json};

use crate::model::gateway::bridge::request::AgentRequest;
use crate::model::message::AssistantTurn;
use crate::money::Usage;

/// Every `body` is a JSON object, and its fields may hold anything.
pub(in crate::model::gateway::bridge) trait AgentFormat: Sync {
    /// Returns the API's name for a message to the user.
    fn name(&self) -> &'static str;

    /// Adds a text to the end of the system prompt, and makes a system prompt if there is none.
    fn inject(&self, body: &mut Value, text: &str);

    fn read(&self, body: &Value) -> AgentRequest;

    /// Returns the fields by which a server of this API is given the options of a request in another API.
    fn option_fields(&self, request: &AgentRequest) -> Value;

    fn whole_reply(&self, reply: &OutgoingReply<'_>) -> Value;

    fn reply_events(&self, reply: &OutgoingReply<'_>) -> Vec<Value>;
}

pub(in crate::model::gateway::bridge) struct OutgoingReply<'a> {
    /// The reply's ids are made from this number, which is unique within the run.
    pub number: u32,
    pub model: &'a str,
    pub turn: &'a AssistantTurn,
    pub cut_short: bool,
    /// This is the agent's stop sequence that ended the reply, if that is known.
    pub stop_sequence: Option<&'a str>,
    pub usage: Usage,
}

/// Writes server-sent events. Those of Chat Completions alone have no type, and are followed by an end mark.
pub(in crate::model::gateway::bridge) fn event_stream(events: &[Value]) -> String {
    let mut stream = String::new();
    for event in events {
        if let Some(event_type) = event["type"].as_str() {
            stream += &format!("event: {event_type}\n");
        }
        stream += &format!("data: {event}\n\n");
    }
    if events.iter().all(|event| event["type"].is_null()) {
        stream += "data: [DONE]\n\n";
    }
    stream
}

/// Adds a text to a content, which is a string or a list of parts whose texts have the type `part_type`.
pub(super) fn append_to_content(content: &mut Value, text: &str, part_type: &str) {
    match content {
        Value::Array(parts) => parts.push(json!({"type": part_type, "text": text})),
        Value::String(own) if !own.is_empty() => *own = format!("{own}\n\n{text}"),
        other => *other = text.into(),
    }
}

/// Returns the content of the first message of a list, if that message is a system prompt.
pub(super) fn system_content(messages: &mut Value) -> Option<&mut Value> {
    let first = messages.get_mut(0)?;
    if is_system(first) { Some(&mut first["content"]) } else { None }
}

pub(super) fn is_system(message: &Value) -> bool {
    message["role"] == "system" || message["role"] == "developer"
}
