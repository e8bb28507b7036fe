//! Makes the record of a turn: what was sent and what came back, and the same in the forms of the other wires.

use serde_json::{Map, Value, json};

use super::chat;

use super::harmony::{harmony_tokens, render_harmony_action};
use crate::config::{Api, SearchWire};
use crate::model::{self, AssistantTurn, Message, ModelReply};
use crate::search::harmony::{HarmonyPrompt, HarmonyReply};
use crate::search::harness1::prompt::SearchPrompt;
use crate::search::harness1::turn::{SearchCall, SearchTurn};
use crate::search::turns::{PromptAndAction, RecordedTurn};

/// A request holds its prompt in one of these fields, by its API.
const PROMPT_FIELDS: [&str; 3] = ["messages", "input", "prompt"];

/// Takes the body of a request apart.
pub(super) fn as_sent(request: Value) -> PromptAndAction {
    let Value::Object(mut fields) = request else { return PromptAndAction::default() };
    let take = |fields: &mut Map<String, Value>, names: &[&str]| {
        names.iter().find_map(|name| fields.shift_remove(*name)).unwrap_or_default()
    };
    let prompt = take(&mut fields, &PROMPT_FIELDS);
    let tools = take(&mut fields, &["tools"]);
    PromptAndAction { prompt, tools, request: Some(fields), ..PromptAndAction::default() }
}

pub(super) fn chat_as_sent(reply: &mut ModelReply) -> PromptAndAction {
    let tokens = std::mem::take(&mut reply.tokens);
    PromptAndAction {
        action: assistant_message(reply.turn.clone()),
        prompt_tokens: reply.usage().map(|usage| usage.input),
        prompt_ids: tokens.prompt_ids,
        action_ids: tokens.ids,
        logprobs: tokens.logprobs,
        ..as_sent(reply.request.take())
    }
}

/// A prompt holds a malformed call in a form that servers accept, but an action is what the model wrote.
fn assistant_message(turn: AssistantTurn) -> Value {
    let calls = turn.calls.clone();
    let mut message = model::chat_completions_messages(&[Message::Assistant(turn)]).pop().unwrap_or_default();
    for (index, call) in calls.into_iter().enumerate() {
        message["tool_calls"][index]["function"] = json!({"name": call.name, "arguments": call.arguments});
    }
    message
}

pub(in crate::search::harness1) struct TurnToRecord<'a> {
    pub wire: SearchWire,
    pub api: Api,
    pub prompt: &'a SearchPrompt<'a>,
    pub tools: &'a [Value],
    pub content: &'a HarmonyReply,
    pub chat_turn: Option<&'a AssistantTurn>,
    pub calls: &'a [SearchCall],
}

impl TurnToRecord<'_> {
    pub(in crate::search::harness1) fn with(&self, sent: PromptAndAction) -> RecordedTurn {
        let turn = SearchTurn {
            reasoning: self.reasoning(),
            calls: self.calls.to_vec(),
            chat_turn: self.chat_turn.cloned(),
            ..SearchTurn::default()
        };
        let is_chat_completions = self.wire == SearchWire::Chat && self.api == Api::Openai;
        RecordedTurn {
            is_readable: !self.calls.is_empty() || self.content.answer.is_some(),
            wire: self.wire,
            sent,
            as_chat: (!is_chat_completions).then(|| self.as_chat(&turn)),
            as_harmony: (self.wire != SearchWire::Harmony).then(|| self.as_harmony(&turn)),
        }
    }

    /// The chat wire counts an answer as reasoning too, and it must not be written twice.
    fn reasoning(&self) -> String {
        let content = self.content;
        let texts = content.reasoning.iter().filter(|&text| Some(text) != content.answer.as_ref());
        texts.cloned().collect::<Vec<_>>().join("\n")
    }

    fn as_chat(&self, turn: &SearchTurn) -> PromptAndAction {
        let mut action = chat::assistant_turn(turn, self.prompt.turns.len());
        if let Some(answer) = &self.content.answer {
            action.text.clone_from(answer);
        }
        PromptAndAction {
            prompt: model::chat_completions_messages(&chat::messages(self.prompt)).into(),
            tools: chat::offered_tools(self.tools).into(),
            action: assistant_message(action),
            ..PromptAndAction::default()
        }
    }

    fn as_harmony(&self, turn: &SearchTurn) -> PromptAndAction {
        let mut action = HarmonyPrompt::default();
        render_harmony_action(turn, &mut action);
        if let Some(answer) = &self.content.answer {
            action.answer(answer);
        }
        let prompt = json!(harmony_tokens(self.prompt, self.tools));
        PromptAndAction { prompt, action: json!(action.0), ..PromptAndAction::default() }
    }
}
