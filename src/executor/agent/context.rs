//! The messages that the model is sent, and how they are made to fit.

use serde_json::{Value, json};

use crate::config::Model;
use crate::document::Image;
use crate::model::Reply;
use crate::text;

/// The system prompt and the task.
const OPENING: usize = 2;
/// A result is not cut below this many characters.
const STUB: usize = 200;
/// A message's own field: the places of its pictures, which are kept apart since their size says nothing of their tokens.
const PICTURES: &str = "pictures";
/// What a picture counts as.
const PICTURE_BYTES: usize = 6000;

pub(super) struct Context {
    messages: Vec<Value>,
    pictures: Vec<Image>,
    tool_bytes: usize,
    tokens_allowed: f64,
    /// Learned from the server's own counts.
    bytes_per_token: f64,
    /// A session's evidence can be cut. A task cannot.
    may_cut_prompt: bool,
    calls: usize,
}

impl Context {
    pub(super) fn new(model: &Model, system: &str, prompt: &str, tools: &[Value], may_cut_prompt: bool) -> Self {
        Self {
            messages: vec![json!({"role": "system", "content": system}), json!({"role": "user", "content": prompt})],
            pictures: Vec::new(),
            tool_bytes: tools.iter().map(|tool| tool.to_string().len()).sum(),
            tokens_allowed: f64::from(model.context - model.max_output),
            bytes_per_token: 4.0,
            may_cut_prompt,
            calls: 0,
        }
    }

    pub(super) fn messages(&self) -> Vec<Value> {
        let mut messages = self.messages.clone();
        for message in &mut messages {
            let parts = pictures(message).map(|place| &self.pictures[place]).flat_map(|Image { name, url }| {
                [
                    json!({"type": "text", "text": format!("The picture {name}:")}),
                    json!({"type": "image_url", "image_url": {"url": url}}),
                ]
            });
            let parts = Vec::from_iter(parts);
            if drop_pictures(message) {
                message["content"] =
                    [json!({"type": "text", "text": content(message)})].into_iter().chain(parts).collect();
            }
        }
        messages
    }

    /// Only a user's turn can hold pictures.
    pub(super) fn show(&mut self, shown: Vec<Image>) {
        if shown.is_empty() {
            return;
        }
        self.tell(&format!("[{}]", text::count(shown.len(), "picture")));
        let first = self.pictures.len();
        self.pictures.extend(shown);
        if let Some(last) = self.messages.last_mut() {
            last[PICTURES] = pictures(last).chain(first..self.pictures.len()).collect();
        }
    }

    /// Some chat templates refuse two user turns in a row.
    pub(super) fn tell(&mut self, text: &str) {
        match self.messages.last_mut().filter(|last| last["role"] == "user") {
            Some(last) => last["content"] = format!("{}\n\n{text}", content(last)).into(),
            None => self.messages.push(json!({"role": "user", "content": text})),
        }
    }

    /// Takes in a reply, and returns the id under which to answer each of its calls.
    pub(super) fn hear(&mut self, reply: &Reply) -> Vec<String> {
        if let Some(usage) = reply.usage {
            self.bytes_per_token = (self.bytes() as f64 / f64::from(usage.input)).clamp(1.0, 6.0);
        }
        let (mut ids, mut calls) = (Vec::new(), Vec::new());
        for call in &reply.calls {
            self.calls += 1;
            let id = call.id.clone().filter(|id| !ids.contains(id)).unwrap_or_else(|| format!("call{:05}", self.calls));
            // Servers parse the history, and would refuse every later request over one malformed call.
            let is_object = serde_json::from_str::<Value>(&call.arguments).is_ok_and(|value| value.is_object());
            let arguments =
                if is_object { call.arguments.clone() } else { json!({"malformed": call.arguments}).to_string() };
            let name = if call.name.is_empty() { "unnamed" } else { &call.name };
            let mut echo = json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
            if let Some(extra) = &call.extra_content {
                echo["extra_content"] = extra.clone();
            }
            ids.push(id);
            calls.push(echo);
        }
        let mut message = reply.echo.clone();
        message.extend([("role".into(), "assistant".into()), ("content".into(), reply.text.as_str().into())]);
        message.extend((!calls.is_empty()).then(|| ("tool_calls".into(), calls.into())));
        self.messages.push(message.into());
        ids
    }

    pub(super) fn answer(&mut self, id: &str, result: &str) {
        self.messages.push(json!({"role": "tool", "tool_call_id": id, "content": result}));
    }

    /// Some servers cut a long prompt without a word, so we do not wait for them to refuse it.
    pub(super) fn make_room(&mut self) {
        while self.bytes() as f64 / self.bytes_per_token > self.tokens_allowed && self.shrink() {}
    }

    /// Gives up about a third, the oldest and least telling parts first. `false` if nothing more can go.
    pub(super) fn shrink(&mut self) -> bool {
        let before = self.bytes();
        let mut excess = before / 3;
        let latest = self.turns().last().unwrap_or(self.messages.len());
        if self.messages[..latest].iter_mut().any(drop_pictures) {
            return true;
        }
        for message in self.messages[..latest].iter_mut().filter(|message| message["role"] == "tool") {
            excess = excess.saturating_sub(if excess > 0 { cut(message, STUB) } else { 0 });
        }
        for message in self.messages[latest..].iter_mut().filter(|message| message["role"] == "tool") {
            let keep = content(message).len().saturating_sub(excess).max(10 * STUB);
            excess = excess.saturating_sub(cut(message, keep));
        }
        while let Some(second) = self.turns().nth(1).filter(|_| excess > 0) {
            excess = excess
                .saturating_sub(self.messages.drain(OPENING..second).map(|message| message.to_string().len()).sum());
        }
        let cuttable = if self.may_cut_prompt { OPENING - 1 } else { OPENING };
        for message in self.messages[cuttable..].iter_mut().rev() {
            let keep = content(message).chars().count().saturating_sub(excess).max(STUB);
            excess = excess.saturating_sub(cut(message, keep));
        }
        self.bytes() < before || self.messages.iter_mut().any(drop_pictures)
    }

    /// Where each of the model's own messages stands.
    fn turns(&self) -> impl Iterator<Item = usize> + use<> {
        let places = self.messages.iter().enumerate().filter(|(_, message)| message["role"] == "assistant");
        places.map(|(place, _)| place).collect::<Vec<_>>().into_iter()
    }

    fn bytes(&self) -> usize {
        self.tool_bytes
            + self
                .messages
                .iter()
                .map(|message| message.to_string().len() + PICTURE_BYTES * pictures(message).count())
                .sum::<usize>()
    }
}

fn content(message: &Value) -> &str {
    message["content"].as_str().unwrap_or_default()
}

fn pictures(message: &Value) -> impl Iterator<Item = usize> {
    message[PICTURES].as_array().into_iter().flatten().filter_map(|place| usize::try_from(place.as_u64()?).ok())
}

/// Says whether it had any.
fn drop_pictures(message: &mut Value) -> bool {
    message.as_object_mut().and_then(|fields| fields.shift_remove(PICTURES)).is_some()
}

/// Cuts a message to about `keep` characters, if that is worth it, and returns the bytes saved.
fn cut(message: &mut Value, keep: usize) -> usize {
    let short = text::clip(content(message), keep).into_owned();
    let saved = content(message).len().saturating_sub(short.len());
    if saved < STUB / 2 {
        return 0;
    }
    message["content"] = short.into();
    saved
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Call;

    #[test]
    fn shrinking_ends_keeps_the_task_and_never_parts_a_call_from_its_result() {
        let model = Model {
            alias: "m".into(),
            name: "m".into(),
            context: 100,
            max_output: 10,
            sees: false,
            extra: Default::default(),
        };
        let task = "task ".repeat(500);
        let mut context = Context::new(&model, "system", &task, &[], false);
        for _ in 0..5 {
            let call = Call { id: None, name: "shell".into(), arguments: "{broken".into(), extra_content: None };
            let ids = context.hear(&Reply { calls: vec![call], ..Reply::default() });
            context.answer(&ids[0], &"é".repeat(9000));
        }
        while context.shrink() {
            for pair in context.messages[OPENING..].chunks(2) {
                assert_eq!(pair[0]["tool_calls"][0]["id"], pair[1]["tool_call_id"]);
            }
        }
        assert_eq!((context.messages.len(), content(&context.messages[1])), (4, task.as_str()));
        assert_eq!(context.messages[3]["tool_call_id"], "call00005");
    }
}
