//! Decides, for `hone evolve`, what each task buys and when a domain's harness changes.
//!
//! Start at `planner.rs`, which gives each task its plan, and `learning.rs`, which takes in what came of it. `state.rs`
//! is what they share. `gate.rs` decides a trial, and `allowance.rs` keeps all learning within `--learn`.
//! `scheduler/evolve/` connects them to the ledger and the library.
//!
//! Invariant: a decision is a function of the state and of recorded results alone, so a resumed stream decides the
//! same.

mod allowance;
mod betting;
mod duel;
mod forecast;
mod gate;
mod learning;
mod planner;
mod removal;
mod revocation;
mod saving;
#[cfg(test)]
mod simulation;
mod spend;
mod state;
mod trouble;
mod verdict;

pub(crate) use self::duel::{DuelResult, DuelWinner};
pub(crate) use self::forecast::TrialForecast;
pub(crate) use self::gate::DuelTally;
pub(crate) use self::learning::{Learning, Saving, TaskResult};
pub(crate) use self::planner::{DEFAULT_SHARE, MIN_WINDOW, NextTask};
pub(crate) use self::removal::{choose_removal, unused_parts};
pub(crate) use self::saving::cheaper_final;
pub(crate) use self::spend::{Measure, Spend};
pub(crate) use self::state::{Challenger, ChampionChange, ChangeKind, Evolution, Place};
pub(crate) use self::trouble::trouble_in;
