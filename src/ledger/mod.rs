//! The durable record of what was planned, run and paid. All SQL is here and in `migrations/`.
//!
//! Start at `handle.rs`, which defines `Ledger`. Most other files add the methods for one subject to it. A stream has
//! tasks, a task has units, a unit has attempts, and an attempt has model requests.
//!
//! Invariant: a write has reached the disk when it returns, and the schema refuses one that breaks the 4k/3k identity
//! (a task that is refined gets exactly 4k rollouts and 3k editing sessions).

mod amendments;
mod attempts;
mod audit;
mod bill;
mod counts;
mod entries;
mod events;
mod evolutions;
mod handle;
mod ids;
mod new_tasks;
mod open;
mod promotions;
mod requests;
mod stream_changes;
mod streams;
mod task_changes;
mod task_queries;
mod tasks;
mod transaction;
mod units;
mod workers;
mod workflows;
mod writer;

pub(crate) use self::attempts::{Attempt, AttemptEnding, RecordedOutcome};
pub(crate) use self::bill::Bill;
pub(crate) use self::counts::{TaskCounts, UnitCounts};
pub(crate) use self::events::{Event, EventKind, NewEvent};
pub(crate) use self::evolutions::{NewAssignment, UnitSpending};
pub(crate) use self::handle::Ledger;
pub(crate) use self::ids::{StreamId, TaskId};
pub(crate) use self::new_tasks::NewTask;
pub(crate) use self::promotions::{PromotionId, PromotionRow, PromotionState};
pub(crate) use self::requests::{BillScope, Payer, UnitRequest};
pub(crate) use self::streams::{Caps, NewStream, Stream, StreamState};
pub(crate) use self::task_changes::LibraryContext;
pub(crate) use self::task_queries::QueuePosition;
pub(crate) use self::tasks::{AssignedEntries, GradingSubject, TaskRow, TaskState};
pub(crate) use self::units::UnitRow;
pub(crate) use self::workers::{WorkerRow, WorkerStatus};
pub(crate) use self::workflows::{StreamPurpose, WorkflowId, WorkflowRow, WorkflowState, WorkflowStream};
