//! How a run ended, and what it replied.

use schemars::JsonSchema;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::trajectory::Trajectory;

pub(crate) struct RunResult {
    pub ending: Ending,
    pub message: String,
    pub trajectory: Option<Trajectory>,
    /// The time that the run spent waiting for hone is not counted.
    pub elapsed: Duration,
    pub failed_to_start: Option<StartFailure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    Finished,
    OutOfSteps,
    OutOfTime,
    OutOfContext,
    /// A session's final reply, or several replies of a rollout in a row, reached the model's `max_output`.
    OutOfOutput,
    /// Several replies in a row held no tool call that could be read.
    Unparsable,
    Blocked(String),
    Crashed(String),
    /// A rollout that `hone evolve` had added to its task failed, as when the provider declined it. Unlike the other
    /// endings, this one is no evidence: the rollout is never delivered, and no session learns of the cause.
    NotRun(String),
}

impl Ending {
    /// Returns the text in the ending that the run itself wrote, so that the caller can mask it.
    pub(crate) fn detail_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Blocked(detail) | Self::Crashed(detail) | Self::NotRun(detail) => Some(detail),
            _ => None,
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Finished => write!(f, "finished"),
            Self::OutOfSteps => write!(f, "out of steps"),
            Self::OutOfTime => write!(f, "out of time"),
            Self::OutOfContext => write!(f, "out of context"),
            Self::OutOfOutput => write!(f, "its reply was cut at the model's max_output"),
            Self::Unparsable => write!(f, "it made no tool call that could be read"),
            Self::Blocked(reason) => write!(f, "blocked by a hook: {reason}"),
            Self::Crashed(detail) => write!(f, "crashed: {detail}"),
            Self::NotRun(detail) => write!(f, "not run: {detail}"),
        }
    }
}

/// A sign that a user's program exited with an error before it began its work.
#[derive(Clone, Copy)]
pub(crate) enum StartFailure {
    /// The program gave no message and no trajectory.
    Silent,
    /// The program could not import a module.
    Import,
    /// The program has a model, and sent it no request.
    BeforeRequest,
}
