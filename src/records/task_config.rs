//! Gives the configuration that one task runs under.

use std::borrow::Cow;

use crate::error::Result;
use crate::ledger::TaskRow;
use crate::method::{Assignment, StreamConfig};

/// Only a task of `hone evolve` differs from its stream, by its plan and its base harness.
pub(crate) fn config_of_task<'a>(stream_config: &'a StreamConfig, task: &TaskRow) -> Result<Cow<'a, StreamConfig>> {
    Ok(match task.assignment::<Assignment>()? {
        Some(assignment) => Cow::Owned(assignment.apply_to(stream_config, &task.visible.domain)),
        None => Cow::Borrowed(stream_config),
    })
}
