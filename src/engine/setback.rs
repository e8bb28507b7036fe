//! Why a step gave no result, and so what the foreman does next.

use serde::{Deserialize, Serialize};

use crate::error::{Outage, Problem};
use crate::ledger::{AttemptEnding, Pause, PausedBy};

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub(super) enum Setback {
    /// By a pause or a cancel.
    #[error("it was stopped")]
    Cut,
    #[error("no worker can take its next unit: {0}")]
    Unstaffed(String),
    /// An outage that another attempt may not meet.
    #[error("{0}")]
    Passing(Pause),
    #[error("{0}")]
    Pause(Pause),
    /// Something about this task that hone cannot handle.
    #[error("{0}")]
    Fault(String),
}

impl Setback {
    pub(super) fn of_unit(error: anyhow::Error) -> Self {
        let error = match error.downcast::<Self>().or_else(|error| error.downcast().map(Self::Pause)) {
            Ok(setback) => return setback,
            Err(error) => error,
        };
        let passing = error.downcast_ref::<Outage>().is_some_and(Outage::may_pass);
        let of_the_world =
            error.is::<Outage>() || error.is::<Problem>() || error.chain().any(|cause| cause.is::<std::io::Error>());
        let pause = Pause::for_problem(&error.into());
        match (passing, of_the_world) {
            (true, _) => Self::Passing(pause),
            (_, true) => Self::Pause(pause),
            _ => Self::Fault(pause.cause),
        }
    }

    /// Opening and closing a task are hone's own work, so no fault there is the task's.
    pub(super) fn of_upkeep(error: anyhow::Error) -> Self {
        Self::Pause(Pause::for_problem(&error.into()))
    }

    /// What is wrong with one machine need not be wrong with the next.
    pub(super) fn on_worker(error: anyhow::Error, worker: &str) -> Self {
        match Self::of_unit(error) {
            Self::Pause(Pause { by, cause, hint }) | Self::Passing(Pause { by, cause, hint }) => Self::Passing(Pause {
                by,
                cause: format!("on the worker {worker}, {cause}"),
                hint: hint.map(|hint| format!("on that worker, {hint}")),
            }),
            other => other,
        }
    }

    pub(super) fn ending(&self) -> AttemptEnding {
        match self {
            Self::Passing(_) | Self::Pause(Pause { by: PausedBy::Outage, .. }) => AttemptEnding::Outage,
            Self::Cut | Self::Unstaffed(_) | Self::Pause(_) => AttemptEnding::Cut,
            Self::Fault(_) => AttemptEnding::Error,
        }
    }
}
