//! Observes the errors that only one of two rollouts ran into.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::align::{NormalisedCall, normalised_calls};
use super::comparison::ComparedRollout;
use super::observation::{MAX_QUOTE_CHARS, Observation};
use super::pairing::Pairing;
use crate::sandbox::ProcessStatus;
use crate::text::{one_line, pattern};

const ERROR_WORDS: [&str; 5] = ["error", "not found", "no such", "failed", "denied"];

/// The built-in agent, Codex, OpenCode and Claude Code each say in their own words that a hook blocked a call.
static BLOCKED_BY_HOOK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:A hook blocked this call|blocked by PreToolUse hook|(?:Error: )?blocked by a hook|PreToolUse:\S+ hook error)",
    )
});

/// The errors of one rollout.
struct RolloutErrors<'a> {
    label: &'a str,
    /// This maps each error's message to the first call that failed with it.
    first_calls: BTreeMap<String, NormalisedCall>,
}

pub(super) fn changes(pairing: &Pairing<'_>) -> Vec<Observation> {
    let closest = RolloutErrors::of(pairing.closest);
    let probe = RolloutErrors::of(pairing.probe);
    let others: Vec<RolloutErrors<'_>> = pairing.others.iter().map(|other| RolloutErrors::of(other)).collect();

    let mut observations = Vec::new();
    for (verb, with_error, without_error) in [("gained", &probe, &closest), ("lost", &closest, &probe)] {
        for (message, call) in with_error.missing_from(without_error) {
            let text = if BLOCKED_BY_HOOK.is_match(&call.result) {
                format!("a hook's block {verb}: {message}")
            } else {
                format!("error {verb}: {message}")
            };
            let detail = format!("{} {}", with_error.label, call.summary());
            let is_noise = others.iter().any(|other| other.contains(message) != closest.contains(message));
            observations.push(Observation::new(text).with_detail(&detail).noise_if(is_noise));
        }
    }
    observations
}

impl<'a> RolloutErrors<'a> {
    fn of(rollout: &'a ComparedRollout) -> Self {
        let mut first_calls = BTreeMap::new();
        for call in normalised_calls(rollout) {
            if call.failed {
                first_calls.entry(error_message(&call.result)).or_insert(call);
            }
        }
        Self { label: &rollout.label, first_calls }
    }

    fn contains(&self, message: &str) -> bool {
        self.first_calls.contains_key(message)
    }

    /// Returns the errors that `other` does not have, in the order of their steps.
    fn missing_from(&self, other: &Self) -> Vec<(&String, &NormalisedCall)> {
        let mut errors: Vec<_> = self.first_calls.iter().filter(|(message, _)| !other.contains(message)).collect();
        errors.sort_by_key(|(_, call)| call.step);
        errors
    }
}

/// Returns the line of a failed call's result that says what went wrong.
fn error_message(result: &str) -> String {
    let lines_from_the_end = || result.lines().rev().map(str::trim).filter(|line| !line.is_empty());
    let line = lines_from_the_end()
        .find(|line| has_error_word(line))
        .or_else(|| lines_from_the_end().find(|line| !ProcessStatus::is_exit_code_line(line)))
        .or_else(|| lines_from_the_end().next())
        .unwrap_or("a call failed with no message");
    one_line(line, MAX_QUOTE_CHARS)
}

fn has_error_word(line: &str) -> bool {
    let line = line.to_lowercase();
    ERROR_WORDS.iter().any(|word| line.contains(word))
}
