//! Runs streams. One event loop decides and records before it acts. Steps and workers only report to it.
//!
//! `owner.rs` starts the loop in `event_loop/`, which takes the commands of `command.rs`. `dispatch/` chooses the step
//! that starts next, and `step/` runs it.
//!
//! The spending caps are enforced in `budget/`. Every model request, on this machine or on a worker, first takes a hold
//! from `meter.rs`, and the meter gives none until the budget has reserved the most that the request can cost.

mod budget;
mod command;
mod dispatch;
mod event_loop;
mod evolve;
mod meter;
mod overruns;
mod owner;
mod spans;
mod state;
mod step;
mod waits;

pub(crate) use self::command::{SchedulerCommand, owner_is_stopping};
pub(crate) use self::event_loop::Notification;
pub(crate) use self::evolve::record_verdict;
pub(crate) use self::meter::LedgerMeter;
pub(crate) use self::owner::{Owner, Ownership};
