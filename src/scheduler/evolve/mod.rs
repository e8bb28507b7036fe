//! Connects the planner of `hone evolve` to the ledger, the store and the library.
//!
//! `assign.rs` gives a task its plan as it opens, and `settle.rs` decides after its first rollout whether it is
//! refined. `results.rs` reads what came of a task, `conclude.rs` takes in a stream's last results, and `history.rs`
//! commits each new champion. `verdict.rs` takes the user's own verdict on a duel.
//!
//! Invariant: only a step that holds `SchedulerState::evolution_lock` reads a domain's state in order to change it.

mod assign;
mod conclude;
mod entries;
mod history;
mod results;
mod settle;
mod verdict;

pub(super) use self::conclude::conclude_stream;
pub(crate) use self::verdict::record_verdict;
