//! Builds the text that more than one command prints. Nothing here writes to the terminal.

mod evaluation;
mod event;
mod evolution;
mod layout;
mod outcome;
mod stream;
mod task;

pub(super) use self::evaluation::{describe_difference, describe_gains};
pub(super) use self::event::describe_event;
pub(super) use self::evolution::{describe_forecast, describe_trial};
pub(super) use self::layout::{FieldList, table, table_with_heading};
pub(super) use self::outcome::describe_outcome;
pub(super) use self::stream::{describe_progress, describe_report, describe_stream};
pub(super) use self::task::{describe_shortfalls, describe_task};
