//! Reads the result of a duel from its task's outcomes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::method::{History, SelectorAnswer};
use crate::unit::Unit;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DuelResult {
    /// The challenger's score was this much above the champion's, from -1 to 1.
    Scored(f64),
    /// The deliverables differ, and the selector preferred another in each order.
    Undecided,
}

/// What gave a duel its result.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DuelDecider {
    Key,
    /// One side missed the task's `outputs`, failed its `check` or was not run.
    Check,
    Selector,
    SameDeliverable,
    /// The user gave their own verdict.
    User,
}

impl DuelResult {
    /// The task's key decides if it graded both sides, and otherwise its `outputs` and `check`, and then the selector.
    /// Returns `None` if it came to the selector, and that gave no valid answer.
    pub(crate) fn of(history: &History) -> Option<(Self, DuelDecider)> {
        let grade = |unit: Unit| history.grading()?.marks.get(&unit)?.score;
        if let Some((challenger, champion)) = grade(Unit::Challenger).zip(grade(Unit::Reference(1))) {
            return Some((Self::Scored(challenger - champion), DuelDecider::Key));
        }
        let selection = history.selection()?;
        let score_of_winner = if selection.winner == Unit::Challenger { 1.0 } else { -1.0 };
        if !selection.dropped.is_empty() {
            return Some((Self::Scored(score_of_winner), DuelDecider::Check));
        }
        if selection.questions.is_empty() {
            return Some((Self::Scored(0.0), DuelDecider::SameDeliverable));
        }
        if selection.questions.iter().any(|answer| answer.choice.is_none()) {
            return None;
        }
        let result = match SelectorAnswer::best_in_all(&selection.questions)[..] {
            [] => Self::Undecided,
            [_] => Self::Scored(score_of_winner),
            _ => Self::Scored(0.0),
        };
        Some((result, DuelDecider::Selector))
    }

    pub(super) fn score(self) -> f64 {
        match self {
            Self::Scored(score) => score,
            Self::Undecided => 0.0,
        }
    }
}

/// This says whose deliverable was the better one.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum DuelWinner {
    Champion,
    Challenger,
    Tie,
}

impl DuelWinner {
    pub(super) fn result(self) -> DuelResult {
        DuelResult::Scored(match self {
            Self::Champion => -1.0,
            Self::Challenger => 1.0,
            Self::Tie => 0.0,
        })
    }
}
