//! Runs one harness on the task, as a reference, a probe or a final.
//!
//! `run.rs` runs the executor, and `check.rs` the task's check. `record.rs` then makes a `Rollout` of the run, with the
//! deliverable that `deliver.rs` collects.
//!
//! Invariant: all that a run said, did and made is masked here, before any session or report can read it.

mod check;
mod deliver;
mod own_changes;
mod record;
mod replace_imported;
mod run;

pub(super) use self::run::{roll_out, roll_out_with};
