//! Reads the result of a duel from its task's outcomes.

use crate::method::History;
use crate::unit::Unit;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DuelResult {
    /// The challenger's score was this much above the champion's, from -1 to 1.
    Scored(f64),
    /// The deliverables differ, and the selector preferred another in each order.
    Undecided,
}

impl DuelResult {
    /// The task's key decides if it graded both sides, and otherwise its `outputs` and `check`, and then the selector.
    /// Returns `None` if it came to the selector, and that gave no valid answer.
    pub(crate) fn of(history: &History) -> Option<Self> {
        let grade = |unit: Unit| history.grading()?.marks.get(&unit)?.score;
        if let Some((challenger, champion)) = grade(Unit::Challenger).zip(grade(Unit::Reference(1))) {
            return Some(Self::Scored(challenger - champion));
        }
        let selection = history.selection()?;
        let score_of_winner = if selection.winner == Unit::Challenger { 1.0 } else { -1.0 };
        if !selection.dropped.is_empty() {
            return Some(Self::Scored(score_of_winner));
        }
        let choices: Vec<_> = selection.questions.iter().map(|answer| answer.chosen()).collect::<Option<_>>()?;
        Some(match choices[..] {
            [] => Self::Scored(0.0),
            [first, second] if first == second => Self::Scored(score_of_winner),
            _ => Self::Undecided,
        })
    }

    pub(super) fn score(self) -> f64 {
        match self {
            Self::Scored(score) => score,
            Self::Undecided => 0.0,
        }
    }
}
