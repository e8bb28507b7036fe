//! Names the steps that a task goes through, and what a finished step has achieved.

use std::collections::BTreeSet;

use crate::ledger::{StreamId, TaskId};
use crate::method::Plan;
use crate::unit::Unit;

/// The queues rely on the order of the variants: `Open` is a task's first step, and `Close` its last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Step {
    /// Serves the task its library entries, and writes a row for each unit of its plan.
    Open,
    Run(Unit),
    /// Delivers the task's result, and commits its library entry.
    Close,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StepId {
    pub stream: StreamId,
    pub task: TaskId,
    pub step: Step,
}

pub(crate) enum StepProgress {
    /// The task is open under this plan, and some of its units may be recorded already. Closing a task has this result
    /// too, if the task turns out to need a larger plan.
    Opened {
        plan: Plan,
        recorded: BTreeSet<Unit>,
    },
    Recorded(Unit),
    /// The task is done or has failed.
    TaskEnded,
    /// The step achieved nothing, and is queued again.
    None,
}
