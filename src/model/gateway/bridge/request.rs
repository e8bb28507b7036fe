//! An agent's request, in a form that belongs to no API.

use std::mem;

use serde_json::{Value, json};

use crate::model::message::{AssistantTurn, Message, Picture, ToolCall};
use crate::text::json::{one_or_many, without_nulls};

/// This is what a request shows the model.
#[derive(Default)]
pub(crate) struct AgentPrompt {
    pub messages: Vec<Message>,
    /// Each tool is described in the format of Chat Completions.
    pub tools: Vec<Value>,
    /// The agent marked the results of the calls with these ids as errors.
    pub failed_calls: Vec<String>,
}

#[derive(Default)]
pub(super) struct AgentRequest {
    pub prompt: AgentPrompt,
    pub tool_choice: ToolChoice,
    pub forbids_parallel_calls: bool,
    /// The model's final text must satisfy this JSON Schema.
    pub schema: Option<Value>,
    pub stop_sequences: Vec<String>,
    /// This names the first thing in the request that the other fields cannot hold.
    pub untranslatable: Option<String>,
    /// No tool's result can hold a picture, so these wait for the end of a run of results.
    pictures_of_results: Vec<Picture>,
    picture_count: usize,
}

#[derive(Default)]
pub(super) enum ToolChoice {
    #[default]
    Auto,
    None,
    Any,
    Named(String),
}

#[derive(Default)]
pub(super) struct MessageContent {
    pub text: String,
    pictures: Vec<Picture>,
}

impl AgentRequest {
    pub(super) fn cannot_translate(&mut self, what: String) {
        self.untranslatable.get_or_insert(what);
    }

    /// Reads a text, or a list of parts. The APIs name their parts differently, so one reader serves all three.
    pub(super) fn read_content<'a>(&mut self, parts: impl IntoIterator<Item = &'a Value>) -> MessageContent {
        let mut texts = Vec::new();
        let mut pictures = Vec::new();
        for part in parts {
            if let Some(text) = part.as_str().or(part["text"].as_str()).or(part["refusal"].as_str()) {
                texts.push(text);
            } else if let Some(url) = picture_url(part) {
                self.picture_count += 1;
                pictures.push(Picture { name: self.picture_count.to_string(), url });
            } else if !part.is_null() {
                self.cannot_translate(format!("content of the type {}", part["type"]));
            }
        }
        MessageContent { text: texts.join("\n\n"), pictures }
    }

    /// Adjacent system messages become one, since many chat templates take no more.
    pub(super) fn push_system(&mut self, content: &Value) {
        let text = self.read_content(one_or_many(content)).text;
        match self.prompt.messages.last_mut() {
            _ if text.is_empty() => {}
            Some(Message::System(earlier)) => *earlier = format!("{earlier}\n\n{text}"),
            _ => self.push(Message::System(text)),
        }
    }

    pub(super) fn push_user(&mut self, MessageContent { text, pictures }: MessageContent) {
        if !text.is_empty() || !pictures.is_empty() {
            self.push(Message::User { text, pictures, shared_prefix_bytes: 0 });
        }
    }

    /// Adjacent texts and calls of the model make one turn.
    pub(super) fn push_assistant(&mut self, text: String, calls: Vec<ToolCall>) {
        let Some(Message::Assistant(turn)) = self.prompt.messages.last_mut() else {
            self.push(Message::Assistant(AssistantTurn::new(text, calls)));
            return;
        };
        if !turn.text.is_empty() && !text.is_empty() {
            turn.text += "\n\n";
        }
        turn.text += &text;
        turn.calls.extend(calls);
    }

    pub(super) fn push_result(&mut self, call_id: &Value, content: &Value) {
        let MessageContent { text, pictures } = self.read_content(one_or_many(content));
        self.prompt.messages.push(Message::ToolResult { call_id: text_of(call_id), text });
        self.pictures_of_results.extend(pictures);
    }

    pub(super) fn push_tool(&mut self, name: &Value, description: &Value, parameters: &Value) {
        let no_parameters = json!({"type": "object", "properties": {}});
        let parameters = if parameters.is_object() { parameters } else { &no_parameters };
        let function = without_nulls(json!({"name": name, "description": description, "parameters": parameters}));
        self.prompt.tools.push(json!({"type": "function", "function": function}));
    }

    /// Reads `tool_choice` as either of OpenAI's APIs writes it.
    pub(super) fn read_openai_tool_choice(&mut self, body: &Value) {
        self.forbids_parallel_calls = body["parallel_tool_calls"] == false;
        let choice = &body["tool_choice"];
        let name = choice["name"].as_str().or(choice["function"]["name"].as_str());
        match (choice.as_str(), name) {
            (Some("none"), _) => self.tool_choice = ToolChoice::None,
            (Some("required"), _) => self.tool_choice = ToolChoice::Any,
            (_, Some(name)) => self.tool_choice = ToolChoice::Named(name.into()),
            _ if choice.is_object() => self.cannot_translate(format!("a `tool_choice` of the type {}", choice["type"])),
            _ => {}
        }
    }

    pub(super) fn read_reply_format(&mut self, format_type: &Value, schema: &Value) {
        if schema.is_object() {
            self.schema = Some(schema.clone());
        } else if format_type == "json_object" {
            self.schema = Some(json!({"type": "object"}));
        }
    }

    pub(super) fn read_stop_sequences(&mut self, sequences: &Value) {
        let texts = one_or_many(sequences).iter().map(text_of);
        self.stop_sequences = texts.filter(|text| !text.is_empty()).collect();
    }

    pub(super) fn finish(mut self) -> Self {
        self.push_pictures_of_results();
        if let Some(Message::Assistant(_)) = self.prompt.messages.last() {
            self.cannot_translate("a reply that the agent has begun for the model".into());
        }
        self
    }

    fn push(&mut self, message: Message) {
        self.push_pictures_of_results();
        self.prompt.messages.push(message);
    }

    fn push_pictures_of_results(&mut self) {
        let pictures = mem::take(&mut self.pictures_of_results);
        if !pictures.is_empty() {
            let text = "The tool returned these pictures.".into();
            self.prompt.messages.push(Message::User { text, pictures, shared_prefix_bytes: 0 });
        }
    }
}

/// Any value but a string reads as an empty text.
pub(super) fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

/// Any value but an array reads as an empty list.
pub(super) fn items_of(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn picture_url(part: &Value) -> Option<String> {
    if part["type"] == "image" {
        let source = &part["source"];
        return Some(format!("data:{};base64,{}", source["media_type"].as_str()?, source["data"].as_str()?));
    }
    let url = &part["image_url"];
    url.as_str().or(url["url"].as_str()).map(String::from)
}
