//! Lines up the tool calls of two rollouts, as a diff lines up the lines of two files.

use std::ops::Range;

use similar::{Algorithm, DiffTag, TextDiff, capture_diff_slices};

use super::comparison::ComparedRollout;
use super::normalise::normalise;
use super::observation::MAX_QUOTE_CHARS;
use crate::text::{clip, one_line};
use crate::trajectory::Trajectory;

/// Two calls count as one call that changed if they share at least this much of their words.
const MIN_SIMILARITY: f32 = 0.6;
/// Only this much of each call's input is compared for similarity.
const MAX_COMPARED_CHARS: usize = 2000;
/// The changed form of a call is looked for only this many calls ahead, which keeps the search linear.
const LOOKAHEAD_CALLS: usize = 8;
const MAX_TOOL_NAME_CHARS: usize = 40;

/// A tool call whose input and result have their clocks, ids and temporary paths masked.
pub(super) struct NormalisedCall {
    pub step: usize,
    pub tool: String,
    pub input: String,
    pub result: String,
    pub failed: bool,
}

/// A link between calls of the old rollout and calls of the new one, which it gives by their indices.
pub(super) enum CallLink {
    /// Both rollouts made this call. Its results may still differ.
    Same { old: usize, new: usize },
    /// The two calls use the same tool, with similar inputs.
    Changed { old: usize, new: usize },
    /// Only the old rollout made the `old` calls, and only the new one made the `new` calls in their place. One of the
    /// ranges may be empty.
    Unmatched { old: Range<usize>, new: Range<usize> },
}

pub(super) struct Alignment {
    pub old: Vec<NormalisedCall>,
    pub new: Vec<NormalisedCall>,
    pub links: Vec<CallLink>,
}

impl Alignment {
    pub(super) fn of(old: &ComparedRollout, new: &ComparedRollout) -> Self {
        Self::of_calls(normalised_calls(old), normalised_calls(new))
    }

    pub(super) fn of_trajectories(old: &Trajectory, new: &Trajectory) -> Self {
        Self::of_calls(calls_of(old), calls_of(new))
    }

    fn of_calls(old: Vec<NormalisedCall>, new: Vec<NormalisedCall>) -> Self {
        let mut alignment = Self { old, new, links: Vec::new() };
        let operations = capture_diff_slices(Algorithm::Myers, &diff_keys(&alignment.old), &diff_keys(&alignment.new));
        for operation in operations {
            let (tag, old_range, new_range) = operation.as_tag_tuple();
            if tag == DiffTag::Equal {
                alignment.links.extend(old_range.zip(new_range).map(|(old, new)| CallLink::Same { old, new }));
            } else {
                alignment.link_similar_calls(old_range, new_range);
            }
        }
        alignment
    }

    /// Returns the number of calls that were changed, dropped or added.
    pub(super) fn distance(&self) -> usize {
        let cost = |link: &CallLink| match link {
            CallLink::Same { .. } => 0,
            CallLink::Changed { .. } => 1,
            CallLink::Unmatched { old, new } => old.len() + new.len(),
        };
        self.links.iter().map(cost).sum()
    }

    pub(super) fn has_same_result(&self, old: usize, new: usize) -> bool {
        self.old[old].result == self.new[new].result
    }

    /// Links a stretch in which no two calls are the same.
    fn link_similar_calls(&mut self, mut unlinked_old: Range<usize>, mut unlinked_new: Range<usize>) {
        for old in unlinked_old.clone() {
            let mut candidates = unlinked_new.clone().take(LOOKAHEAD_CALLS);
            if let Some(new) = candidates.find(|&new| self.old[old].is_similar_to(&self.new[new])) {
                self.link_unmatched(unlinked_old.start..old, unlinked_new.start..new);
                self.links.push(CallLink::Changed { old, new });
                unlinked_old.start = old + 1;
                unlinked_new.start = new + 1;
            }
        }
        self.link_unmatched(unlinked_old, unlinked_new);
    }

    fn link_unmatched(&mut self, old: Range<usize>, new: Range<usize>) {
        if !old.is_empty() || !new.is_empty() {
            self.links.push(CallLink::Unmatched { old, new });
        }
    }
}

impl CallLink {
    pub(super) fn old_calls(&self) -> Range<usize> {
        match self {
            Self::Same { old, .. } | Self::Changed { old, .. } => *old..*old + 1,
            Self::Unmatched { old, .. } => old.clone(),
        }
    }

    pub(super) fn new_calls(&self) -> Range<usize> {
        match self {
            Self::Same { new, .. } | Self::Changed { new, .. } => *new..*new + 1,
            Self::Unmatched { new, .. } => new.clone(),
        }
    }
}

impl NormalisedCall {
    /// Describes the call on one line.
    pub(super) fn summary(&self) -> String {
        let tool = one_line(&self.tool, MAX_TOOL_NAME_CHARS);
        format!("step {}, {tool}: {}", self.step, one_line(&self.input, MAX_QUOTE_CHARS))
    }

    fn is_similar_to(&self, other: &Self) -> bool {
        self.tool == other.tool
            && TextDiff::from_lines(self.one_word_per_line(), other.one_word_per_line()).ratio() >= MIN_SIMILARITY
    }

    fn one_word_per_line(&self) -> String {
        clip(&self.input, MAX_COMPARED_CHARS).split_whitespace().map(|word| format!("{word}\n")).collect()
    }
}

/// Returns the agent's own calls in order, without those of its subagents.
pub(super) fn normalised_calls(rollout: &ComparedRollout) -> Vec<NormalisedCall> {
    rollout.trajectory.as_ref().map(calls_of).unwrap_or_default()
}

fn calls_of(trajectory: &Trajectory) -> Vec<NormalisedCall> {
    let mut calls = Vec::new();
    for (turn, step) in trajectory.turns().zip(1..) {
        for call in &turn.calls {
            calls.push(NormalisedCall {
                step,
                tool: call.name.clone(),
                input: normalise(&call.input()),
                result: normalise(&call.result),
                failed: call.failed,
            });
        }
    }
    calls
}

/// Two calls are the same if they have the same tool and the same input.
fn diff_keys(calls: &[NormalisedCall]) -> Vec<(String, String)> {
    calls.iter().map(|call| (call.tool.clone(), call.input.clone())).collect()
}
