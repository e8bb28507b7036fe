//! A plan says which units a task runs, and in what order they may run. `refine.rs` is the paper's loop.
//!
//! To add a plan, copy `solve.rs`, declare the copy below, and add it to `PLANS` in `registry.rs`.
//!
//! Invariant: a plan does no I/O, so resuming a task is asking the plan again what is ready.

mod definition;
mod graph;
mod registry;
#[cfg(test)]
mod tests;

// The plans.
mod distil;
mod evolve;
mod grade;
mod oracle;
mod refine;
mod sample;
mod solve;

pub(crate) use self::definition::PlanOrigin;
pub(crate) use self::graph::Plan;
pub(crate) use self::registry::Goal;
