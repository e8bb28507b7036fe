//! Builds an agent's trajectory from its requests and their replies.
//!
//! Each reply is a step. Each request repeats its conversation, perhaps trimmed or rewritten, so only what is new in it
//! is kept, in the form in which the model first saw it.
//!
//! Invariant: after the opening prompt, every text that the agent shows its model becomes a call's result or an
//! observation, which is where the screens for leaks and verdicts look. Only system prompts, and the opening of a
//! subagent, are kept as messages.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use regex::Regex;
use serde_json::{Value, json};

use crate::model::{AgentPrompt, AssistantTurn, ExchangeObserver, Message};
use crate::money::Usage;
use crate::text::json::strings;
use crate::text::pattern;
use crate::trajectory::{RecordedCall, StepSource, Trajectory, TrajectoryStep};

const NO_RESULT: &str = "[the agent showed its model no result of this call]";

/// An agent without tool calls has its model write each command in a block such as this.
static SHELL_BLOCK: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)```(?:sh|shell|\w*bash\w*)[ \t]*\n(.*?)\n```"));
/// OpenAI's APIs cannot mark a result as an error, but many agents begin a result with the command's exit code.
static FAILED_COMMAND: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\A\W*(?:return|exit).?code\W{1,4}[1-9]"));

#[derive(Default)]
pub(super) struct TrajectoryRecorder(Mutex<RecordedRun>);

#[derive(Default)]
struct RecordedRun {
    /// The steps of all conversations are listed in the order in which they happened.
    steps: Vec<RecordedStep>,
    conversations: Vec<RecordedConversation>,
    /// This is the latest text that opened a conversation.
    last_opening: String,
}

struct RecordedStep {
    step: TrajectoryStep,
    conversation: usize,
    call_ids: Vec<String>,
    /// The calls at these positions have no result yet.
    unanswered: Vec<usize>,
    /// This is true once a request has gone on from this step.
    is_continued: bool,
}

#[derive(Default)]
struct RecordedConversation {
    /// This is the hash of the conversation's first user message.
    opening: u64,
    /// These are the hashes of the messages that its requests have held.
    seen: HashSet<u64>,
    /// The conversation is a subagent's if one of the agent's calls started it.
    started_by: Option<StartingCall>,
    has_tools: bool,
}

/// This is where the call that started a subagent lies: in which of all the steps, and in which place there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct StartingCall {
    step: usize,
    call: usize,
}

impl TrajectoryRecorder {
    fn run(&self) -> MutexGuard<'_, RecordedRun> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn finish(&self) -> Trajectory {
        let RecordedRun { mut steps, conversations, .. } = std::mem::take(&mut *self.run());
        let mut trajectory = Trajectory { version: "unknown".into(), ..Trajectory::default() };
        let mut subagent_numbers = BTreeMap::new();
        for position in conversations.iter().filter_map(|conversation| conversation.started_by) {
            subagent_numbers.entry(position).or_insert_with(|| {
                let call = &mut steps[position.step].step.calls[position.call];
                call.subagent = Some(trajectory.subagents.len());
                let subagent =
                    Trajectory { agent: call.name.clone(), version: "unknown".into(), ..Trajectory::default() };
                trajectory.subagents.push(subagent);
                trajectory.subagents.len() - 1
            });
        }
        for RecordedStep { mut step, conversation, .. } in steps {
            let conversation = &conversations[conversation];
            if !conversation.has_tools {
                record_command_in_text(&mut step);
            }
            match conversation.started_by {
                Some(position) => trajectory.subagents[subagent_numbers[&position]].steps.push(step),
                None => trajectory.steps.push(step),
            }
        }
        trajectory
    }
}

impl ExchangeObserver for TrajectoryRecorder {
    fn on_request(&self, prompt: &AgentPrompt) -> usize {
        self.run().add_request(prompt)
    }

    fn on_reply(&self, conversation: usize, turn: &AssistantTurn, usage: Option<Usage>) {
        let calls = turn.calls.iter().map(|call| RecordedCall {
            name: call.name.clone(),
            arguments: arguments_object(&call.arguments),
            result: NO_RESULT.into(),
            ..RecordedCall::default()
        });
        let step = TrajectoryStep {
            reasoning: turn.reasoning.clone().filter(|reasoning| !reasoning.is_empty()),
            calls: calls.collect(),
            usage,
            ..TrajectoryStep::from_message(StepSource::Agent, &turn.text)
        };
        self.run().push_step(conversation, step, turn.calls.iter().map(|call| call.id.clone()).collect());
    }
}

impl RecordedRun {
    fn add_request(&mut self, prompt: &AgentPrompt) -> usize {
        let messages = &prompt.messages;
        let opening = hash_of(&messages.iter().find(|message| matches!(message, Message::User { .. })));
        let last_turn = messages.iter().rposition(|message| message.turn().is_some());
        let last_step = last_turn.and_then(|index| self.step_quoted_by(&messages[index], opening));
        let any_step =
            last_step.or_else(|| messages.iter().rev().find_map(|message| self.step_quoted_by(message, opening)));
        let known_conversation = match any_step {
            Some(step) => Some(self.steps[step].conversation),
            None => self.conversations.iter().rposition(|conversation| conversation.opening == opening),
        };
        let conversation = known_conversation.unwrap_or_else(|| self.begin_conversation(messages, opening));
        self.conversations[conversation].has_tools |= !prompt.tools.is_empty();

        // What follows the newest reply is new even if it has been said before, as `ok` often has.
        let is_first_after_step =
            last_step.is_some_and(|step| !std::mem::replace(&mut self.steps[step].is_continued, true));
        for (index, message) in messages.iter().enumerate() {
            let follows_last_turn = last_turn.is_some_and(|last_turn| index > last_turn);
            let is_unseen = self.conversations[conversation].seen.insert(hash_of(message));
            let is_new = is_unseen || (is_first_after_step && follows_last_turn);
            match message {
                Message::System(text) if is_new => self.add_system_prompt(conversation, text),
                Message::User { text, .. } if is_new => {
                    let is_opening = known_conversation.is_none() && last_turn.is_none();
                    let text = if is_opening { self.new_part_of_opening(conversation, text) } else { text };
                    self.add_observation(conversation, last_step, text);
                }
                Message::ToolResult { call_id, text } if is_new => {
                    let failed = prompt.failed_calls.contains(call_id) || FAILED_COMMAND.is_match(text);
                    let is_placed = self.add_result(conversation, call_id, text, failed);
                    // An earlier result that has changed was shortened by the agent, and the whole one is kept.
                    let is_shortened = !follows_last_turn && self.has_call(conversation, call_id);
                    if !is_placed && !is_shortened {
                        self.add_observation(conversation, last_step, text);
                    }
                }
                _ => {}
            }
        }
        conversation
    }

    /// Returns the step whose reply a message quotes. A short reply may have been given in several conversations, so
    /// the one with this opening is preferred.
    fn step_quoted_by(&self, message: &Message, opening: u64) -> Option<usize> {
        let turn = message.turn()?;
        let is_quoted = |recorded: &RecordedStep| {
            let has_same_calls = turn.calls.iter().map(|call| &call.id).eq(&recorded.call_ids);
            let has_same_text = recorded.step.message.trim() == turn.text.trim();
            recorded.step.source == StepSource::Agent && has_same_calls && (has_same_text || !turn.calls.is_empty())
        };
        let has_opening = |recorded: &RecordedStep| self.conversations[recorded.conversation].opening == opening;
        let preferred = self.steps.iter().rposition(|recorded| has_opening(recorded) && is_quoted(recorded));
        preferred.or_else(|| self.steps.iter().rposition(is_quoted))
    }

    fn begin_conversation(&mut self, messages: &[Message], opening: u64) -> usize {
        // A subagent's own subagents count as part of it, which keeps the trajectory shallow.
        let started_by = self.call_that_started(messages).map(|position| {
            let caller = &self.conversations[self.steps[position.step].conversation];
            caller.started_by.unwrap_or(position)
        });
        self.conversations.push(RecordedConversation { opening, started_by, ..RecordedConversation::default() });
        self.conversations.len() - 1
    }

    /// Returns the call that is still running and whose longest argument a new conversation quotes, if there is one.
    fn call_that_started(&self, messages: &[Message]) -> Option<StartingCall> {
        let is_quoted = |argument: &str| {
            messages.iter().any(|message| matches!(message, Message::User { text, .. } if text.contains(argument)))
        };
        for (step, recorded) in self.steps.iter().enumerate().rev().filter(|(_, recorded)| !recorded.is_continued) {
            for &call in &recorded.unanswered {
                let recorded_call = &recorded.step.calls[call];
                let longest =
                    strings(&recorded_call.arguments).into_iter().map(str::trim).max_by_key(|text| text.len());
                // A summary of the conversation may quote a command too, and a shell starts no subagent.
                if recorded_call.command().is_none() && longest.is_some_and(|text| !text.is_empty() && is_quoted(text))
                {
                    return Some(StartingCall { step, call });
                }
            }
        }
        None
    }

    /// Some agents send no history, but one message that grows. The lines that it starts with were recorded before.
    fn new_part_of_opening<'a>(&mut self, conversation: usize, text: &'a str) -> &'a str {
        if self.conversations[conversation].started_by.is_some() {
            return text;
        }
        let line_pairs = text.split_inclusive('\n').zip(self.last_opening.split_inclusive('\n'));
        let same_lines = line_pairs.take_while(|(new, old)| new.trim_end() == old.trim_end());
        let repeated_bytes: usize = same_lines.map(|(line, _)| line.len()).sum();
        self.last_opening = text.into();
        &text[repeated_bytes..]
    }

    /// A system prompt that is the same as the last one beside it is not recorded again.
    fn add_system_prompt(&mut self, conversation: usize, text: &str) {
        let latest = self.latest_step_beside(conversation, StepSource::System);
        if latest.is_none_or(|latest| self.steps[latest].step.message != text) {
            self.push_step(conversation, TrajectoryStep::from_message(StepSource::System, text), Vec::new());
        }
    }

    /// Before the first reply, a text is part of the opening prompt.
    fn add_observation(&mut self, conversation: usize, last_step: Option<usize>, text: &str) {
        match last_step.or_else(|| self.latest_step_beside(conversation, StepSource::Agent)) {
            _ if text.is_empty() => {}
            Some(step) => self.steps[step].step.observed.push(text.into()),
            None => self.push_step(conversation, TrajectoryStep::from_message(StepSource::User, text), Vec::new()),
        }
    }

    /// Returns false if no call of this id is waiting for its result.
    fn add_result(&mut self, conversation: usize, call_id: &str, text: &str, failed: bool) -> bool {
        for recorded in self.steps.iter_mut().rev().filter(|recorded| recorded.conversation == conversation) {
            if let Some(position) = recorded.unanswered.iter().position(|&call| recorded.call_ids[call] == call_id) {
                let call = &mut recorded.step.calls[recorded.unanswered.remove(position)];
                call.result = text.into();
                call.failed = failed;
                return true;
            }
        }
        false
    }

    fn has_call(&self, conversation: usize, call_id: &str) -> bool {
        let steps = self.steps.iter().filter(|recorded| recorded.conversation == conversation);
        steps.flat_map(|recorded| &recorded.call_ids).any(|id| id == call_id)
    }

    /// Looks among the steps that go in the same trajectory as the conversation: the agent's, or one subagent's.
    fn latest_step_beside(&self, conversation: usize, source: StepSource) -> Option<usize> {
        let started_by = self.conversations[conversation].started_by;
        self.steps.iter().rposition(|recorded| {
            recorded.step.source == source && self.conversations[recorded.conversation].started_by == started_by
        })
    }

    fn push_step(&mut self, conversation: usize, step: TrajectoryStep, call_ids: Vec<String>) {
        let unanswered = (0..call_ids.len()).collect();
        self.steps.push(RecordedStep { step, conversation, call_ids, unanswered, is_continued: false });
    }
}

/// Records a reply's one shell block as a call, whose result is what the agent said next. Contrasts compare calls.
fn record_command_in_text(step: &mut TrajectoryStep) {
    let commands = Vec::from_iter(SHELL_BLOCK.captures_iter(&step.message).map(|block| block[1].to_owned()));
    if let [command] = &commands[..]
        && step.calls.is_empty()
        && !step.observed.is_empty()
    {
        let result = step.observed.remove(0);
        let failed = FAILED_COMMAND.is_match(&result);
        let arguments = json!({"command": command});
        step.calls.push(RecordedCall { name: "shell".into(), arguments, result, failed, subagent: None });
    }
}

fn arguments_object(arguments: &str) -> Value {
    let parsed = serde_json::from_str(arguments).ok().filter(Value::is_object);
    parsed.unwrap_or_else(|| json!({"malformed": arguments}))
}

fn hash_of(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
