//! Gets one reply to a chat. It adapts the request until the server accepts it, and names the cause if it never does.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::adaptation::{Adaptation, Adaptations};
use super::chat::{ChatRequest, EarlierReasoning};
use super::client::ModelClient;
use super::failure::{FailureKind, RequestFailure};
use super::message::Message;
use super::meter::Meter;
use super::ping::PingTemplate;
use super::remedy;
use super::reply::{Completion, ModelReply, Overflow};
use super::retry::{ChargedReply, RequestRetrier};

use super::worst_case::worst_case_usage;
use crate::error::{Error, Outage, Result, bail};
use crate::text::pattern;

const ONLY_THINKING_REMINDER: &str = "Your last reply held only thinking. Think briefly, then answer or call a tool.";

/// Servers use these words to refuse reasoning that they do not accept as their own.
static STALE_REASONING: LazyLock<Regex> = LazyLock::new(|| {
    let wordings = "invalid .?signature|bound to a different conversation|thinking.{0,60}cannot be modified\
        |invalid_encrypted_content|item with id 'rs_|type 'reasoning' was provided|required 'reasoning' item";
    pattern(&format!("(?i){wordings}"))
});

impl ModelClient {
    /// Asks for one reply, and pays for every attempt. A reply that comes back is whole, or was cut short after it
    /// said something. A model that only thinks is reminded once, and asked again.
    pub(crate) async fn chat(&self, chat: &ChatRequest<'_>, meter: &dyn Meter) -> Result<Completion> {
        let _turn = self.siblings.wait_for_turn(chat, &self.transport).await;
        match self.send_with_adaptations(chat, meter).await? {
            Completion::Reply(reply) if reply.is_all_thinking() => {}
            completion => return Ok(completion),
        }
        let mut messages = chat.messages.to_vec();
        Message::push_user_text(&mut messages, ONLY_THINKING_REMINDER);
        let with_reminder = ChatRequest { messages: &messages, ..*chat };
        match self.send_with_adaptations(&with_reminder, meter).await? {
            Completion::Reply(reply) if reply.is_all_thinking() && reply.cut_short => {
                bail!(Outage::OutputLimit { model: self.alias.clone(), max_output: chat.model.max_output })
            }
            Completion::Reply(reply) if reply.is_all_thinking() => {
                bail!(
                    "the model `{}` twice gave a reply that was all thinking, with no answer or tool call",
                    self.alias
                )
            }
            completion => Ok(completion),
        }
    }

    /// Sends the request, and after each rejection sends it again with one more change, until no change is left.
    pub(super) async fn send_with_adaptations(&self, chat: &ChatRequest<'_>, meter: &dyn Meter) -> Result<Completion> {
        // A new adaptation is remembered only if the request then succeeds, so a misread error teaches nothing.
        let mut adaptations = self.adaptation_store.known();
        let mut reasoning = EarlierReasoning::Send;
        loop {
            let body = self.request_body(self.api(), chat, &adaptations, reasoning);
            let failure = match self.send_with_retries(chat, &body, meter).await? {
                Ok(mut reply) => {
                    // Some servers ignore `tool_choice`, where others refuse it.
                    let calls_forbidden_tool = chat.forbids_listed_tools() && !reply.turn.calls.is_empty();
                    if calls_forbidden_tool && !adaptations.contains(&Adaptation::NoToolChoice) {
                        adaptations.insert(Adaptation::NoToolChoice);
                        continue;
                    }
                    if reply.was_streamed {
                        let streams_lack_usage = self.adaptation_store.record_streamed_reply(reply.usage());
                        // Without its usage, every reply would stay charged at its worst case.
                        if streams_lack_usage {
                            adaptations.insert(Adaptation::NoStream);
                        }
                    }
                    self.remember_adaptations(&adaptations, meter);
                    self.check_prompt_not_truncated(chat.messages.iter().map(Message::text), reply.usage())?;
                    chat.bind_turn(&mut reply.turn, reasoning);
                    reply.request = body;
                    return Ok(Completion::Reply(reply));
                }
                Err(failure) => failure,
            };
            match failure.kind {
                FailureKind::Overflow => {
                    let worst_case = worst_case_usage(&body, chat.model)?;
                    return Ok(Completion::Overflow(Overflow { worst_case }));
                }
                FailureKind::Garbled => return Ok(Completion::Garbled),
                FailureKind::Rejected => {}
                _ => return Err(self.error_for(&failure, chat.model)),
            }
            if STALE_REASONING.is_match(&failure.message) {
                reasoning = EarlierReasoning::Omit;
            } else if let Some(adaptation) = self.next_adaptation(&failure, chat, &adaptations, reasoning) {
                adaptations.insert(adaptation);
            }
            let is_unchanged = self.request_body(self.api(), chat, &adaptations, reasoning) == body;
            if is_unchanged {
                let error = self.diagnose_rejection(&failure, chat, &adaptations, meter).await?;
                return Err(error);
            }
        }
    }

    /// Returns the first adaptation that a rejection suggests, and that would change the request. They are tried one
    /// at a time, since an error that quotes the request names fields that the server has nothing against.
    fn next_adaptation(
        &self,
        failure: &RequestFailure,
        chat: &ChatRequest<'_>,
        applied: &Adaptations,
        reasoning: EarlierReasoning,
    ) -> Option<Adaptation> {
        let rejected_body = self.request_body(self.api(), chat, applied, reasoning);
        let changes_body = |adaptation: &Adaptation| {
            let mut extended = applied.clone();
            extended.insert(*adaptation);
            self.request_body(self.api(), chat, &extended, reasoning) != rejected_body
        };
        Adaptation::suggested_by(failure).find(changes_body)
    }

    /// Finds out whether the server rejected this task or the settings, and returns the error for that. If the server's
    /// words do not tell, it pays for a control request of the same shape that holds nothing of the task.
    async fn diagnose_rejection(
        &self,
        failure: &RequestFailure,
        chat: &ChatRequest<'_>,
        adaptations: &Adaptations,
        meter: &dyn Meter,
    ) -> Result<Error> {
        if remedy::specific_hint(failure, chat.model).is_some() {
            return Ok(self.error_for(failure, chat.model));
        }
        let mut messages = Vec::new();
        if chat.messages.iter().any(|message| matches!(message, Message::System(_))) {
            messages.push(Message::System("Be brief.".into()));
        }
        messages.push(Message::user("Reply with as little as you can."));
        let control = ChatRequest { messages: &messages, ..*chat };
        let body = self.request_body(self.api(), &control, adaptations, EarlierReasoning::Send);
        match self.send_with_retries(&control, &body, meter).await? {
            Ok(_) => Ok(self.task_rejected_error(failure)),
            Err(_) => Ok(self.error_for(failure, chat.model)),
        }
    }

    /// The two results mean the same as those of `RequestRetrier::send`.
    async fn send_with_retries(
        &self,
        chat: &ChatRequest<'_>,
        body: &Value,
        meter: &dyn Meter,
    ) -> Result<Result<ModelReply, RequestFailure>> {
        let send_once = || async {
            let reply = self.send_once(self.api(), body).await?;
            Ok(ChargedReply { charge: reply.charge, reply })
        };
        let mut retrier = RequestRetrier::new(self, chat.model, meter, PingTemplate::Chat(self.api()));
        let worst_case = worst_case_usage(body, chat.model)?;
        let result = retrier.send(worst_case, send_once).await?;
        Ok(result.map(|timed| ModelReply { elapsed: timed.elapsed, ..timed.reply }))
    }
}
