//! Connects the planner of `hone evolve` to the ledger, the store and the library.
//!
//! `assign.rs` gives a task its plan as it opens, and `settle.rs` decides after its first rollout whether it is
//! refined.
//! `results.rs` reads what came of a task, and `history.rs` commits each new champion.
//!
//! Invariant: only a step that holds `SchedulerState::evolution_lock` reads a domain's state in order to change it.

mod assign;
mod entries;
mod history;
mod results;
mod settle;
