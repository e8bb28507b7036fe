//! Grades finished work against a task's answer key, and says what a set of grades shows.
//!
//! `key.rs` chooses how a task is graded: by a benchmark's verifier (`verifier.rs`), a command (`grader.rs`), hidden
//! tests (`hidden_tests.rs`), a rubric (`rubric.rs`), a known answer (`answer/`) or assertions (`assertions.rs`).
//! `job.rs` runs the grading, and `gain.rs` compares two sets of grades.
//! The leak screen is in `crate::screen`, and the metrics of search tasks are in `crate::search`.
//!
//! Invariant: no grade flows back into the loop that improves the harness.

mod answer;
mod assertion_check;
mod assertions;
mod gain;
mod grader;
mod grader_output;
mod hidden_tests;
mod job;
mod key;
mod printed_score;
mod reply;
mod reward;
mod rubric;
mod score_range;
mod statistics;
mod verifier;

pub(crate) use self::answer::ExpectedAnswer;
pub(crate) use self::gain::{Gain, GainVerdict};
pub(crate) use self::job::{grade, ungraded};
pub(crate) use self::key::GradingKey;
pub(crate) use self::score_range::ScoreRange;
pub(crate) use self::statistics::mean;

#[cfg(test)]
mod properties;
