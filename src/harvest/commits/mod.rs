//! Makes a task of each commit for which some test steadily fails before it and passes after.
//!
//! `step.rs` tells the story. `candidate.rs` splits a commit into its tests and its fix, `verify.rs` runs the tests,
//! and `prompt.rs` has a model write the request, which `prompt_screen.rs` checks. `journal.rs` keeps each result.
//!
//! Invariant: a task shows neither its commit's fix, nor the names of its hidden tests, nor any later history.

mod candidate;
mod commands;
mod journal;
mod prompt;
mod prompt_screen;
mod step;
mod verify;

pub(crate) use self::step::harvest_commits;
