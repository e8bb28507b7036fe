//! Turns a session's events into its first prompt and the prompts that followed.
//!
//! Invariant: every text of a `SessionPrompts` is masked, and is cut only after that, so no part of a secret is left.

use std::collections::HashSet;
use std::time::{SystemTime, UNIX_EPOCH};

use super::logs::{SavedSession, SessionEvent, TypedText};
use crate::screen::secrets::Secrets;
use crate::text;

const KEY_DIGITS: usize = 10;
const MAX_LATER_PROMPT_CHARS: usize = 4000;
const MAX_REPLY_CHARS: usize = 600;
const MAX_REQUEST_CHARS: usize = 200;
/// A prompt that is only one of these tells the agent to carry on, and so corrects nothing.
const CARRY_ON: [&str; 14] = [
    "continue",
    "please continue",
    "continue please",
    "carry on",
    "go on",
    "go ahead",
    "keep going",
    "proceed",
    "resume",
    "retry",
    "try again",
    "ok",
    "yes",
    "implement the plan",
];

pub(super) struct SessionPrompts {
    /// This names the session by the time and the text of its first prompt, which a fork of it shares.
    pub key: String,
    pub first: TypedText,
    pub is_first_masked: bool,
    /// This is true if a slash command or a `!command` had run before the first prompt.
    pub follows_a_command: bool,
    pub later: Vec<LaterPrompt>,
    pub interruptions: usize,
    /// These are the times from which and until which the agent stood stopped by the user, waiting for a prompt.
    waits_after_stops: Vec<(SystemTime, Option<SystemTime>)>,
}

pub(super) struct LaterPrompt {
    pub text: String,
    /// This is true for the next prompt after an interruption or a refusal, and for one typed during a turn.
    pub has_sign_of_correction: bool,
    /// This is what the agent had last written.
    pub reply_before: String,
    /// If the user had made another request since the first prompt, this is the start of the latest.
    pub request_before: Option<String>,
}

impl SessionPrompts {
    /// Takes the events out of the session. Returns `None` if the user typed no prompt in it.
    pub(super) fn take_from(session: &mut SavedSession, secrets: &Secrets) -> Option<Self> {
        let events = std::mem::take(&mut session.events);
        let withdrawals = events.iter().filter(|event| matches!(event, SessionEvent::Withdrawn)).count();
        let mut events = without_withdrawn_prompts(events).into_iter();
        let mut follows_a_command = false;
        let mut first = loop {
            match events.next()? {
                SessionEvent::Prompt(prompt) => break prompt,
                _ => follows_a_command = true,
            }
        };
        let key = key_of(session, &first);
        let is_first_masked = secrets.first_in(first.text.as_bytes()).is_some();
        secrets.mask_in_place(&mut first.text);
        let mut prompts = Self {
            key,
            first,
            is_first_masked,
            follows_a_command,
            later: Vec::new(),
            interruptions: withdrawals,
            waits_after_stops: Vec::new(),
        };
        prompts.add_later_events(events, secrets);
        Some(prompts)
    }

    fn add_later_events(&mut self, events: impl Iterator<Item = SessionEvent>, secrets: &Secrets) {
        let mut stopped_since = None;
        let mut reply = String::new();
        let mut request_before = None;
        let mut later = Vec::new();
        for event in events {
            match event {
                SessionEvent::Reply(text) => reply = text,
                SessionEvent::Stopped(time) => {
                    self.interruptions += 1;
                    stopped_since.get_or_insert(time);
                }
                SessionEvent::Prompt(prompt) => {
                    let has_sign_of_correction = prompt.is_during_turn || stopped_since.is_some();
                    self.waits_after_stops.extend(stopped_since.take().map(|since| (since, Some(prompt.time))));
                    let text = secrets.mask(&prompt.text).into_owned();
                    let reply_before = text::clip(&secrets.mask(&reply), MAX_REPLY_CHARS).into_owned();
                    reply.clear();
                    let request = request_before.clone();
                    if !has_sign_of_correction && self.says_something_new(&text) {
                        request_before = Some(text::one_line(&text, MAX_REQUEST_CHARS));
                    }
                    later.push(LaterPrompt { text, has_sign_of_correction, reply_before, request_before: request });
                }
                SessionEvent::Withdrawn => {}
            }
        }
        self.waits_after_stops.extend(stopped_since.map(|since| (since, None)));
        self.add_new_prompts(later);
    }

    /// Adds what the user said in a fork of this session.
    pub(super) fn add_fork(&mut self, fork: Self) {
        if fork.key == self.key {
            // The fork is a copy of this session up to some point, so both count the same early interruptions.
            self.interruptions = self.interruptions.max(fork.interruptions);
        } else {
            self.interruptions += fork.interruptions;
            let has_sign_of_correction = self.was_stopped_at(fork.first.time);
            let text = fork.first.text;
            let first = LaterPrompt { text, has_sign_of_correction, reply_before: String::new(), request_before: None };
            self.add_new_prompts(vec![first]);
        }
        self.waits_after_stops.extend(fork.waits_after_stops);
        self.add_new_prompts(fork.later);
    }

    fn was_stopped_at(&self, time: SystemTime) -> bool {
        self.waits_after_stops.iter().any(|&(since, until)| since <= time && until.is_none_or(|until| time < until))
    }

    fn add_new_prompts(&mut self, prompts: Vec<LaterPrompt>) {
        let identity = |prompt: &LaterPrompt| (prompt.text.clone(), prompt.has_sign_of_correction);
        let mut known: HashSet<_> = self.later.iter().map(identity).collect();
        for mut prompt in prompts {
            if self.says_something_new(&prompt.text) {
                prompt.text = text::clip(&prompt.text, MAX_LATER_PROMPT_CHARS).into_owned();
                if known.insert(identity(&prompt)) {
                    self.later.push(prompt);
                }
            }
        }
    }

    fn says_something_new(&self, prompt: &str) -> bool {
        let words = prompt.trim_end_matches(['.', '!']);
        prompt != self.first.text && !CARRY_ON.iter().any(|phrase| phrase.eq_ignore_ascii_case(words))
    }
}

fn without_withdrawn_prompts(events: Vec<SessionEvent>) -> Vec<SessionEvent> {
    let mut kept = Vec::new();
    for event in events {
        match event {
            SessionEvent::Withdrawn => drop(kept.pop()),
            event => kept.push(event),
        }
    }
    kept
}

/// Only letters and digits count, since a fork's copy of a prompt may differ in its quotes.
fn key_of(session: &SavedSession, first: &TypedText) -> String {
    let milliseconds = first.time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
    let letters: String = first.text.chars().filter(|character| character.is_alphanumeric()).collect();
    let hash = blake3::hash(format!("{} {milliseconds} {letters}", session.tool).as_bytes());
    hash.to_hex()[..KEY_DIGITS].to_owned()
}
