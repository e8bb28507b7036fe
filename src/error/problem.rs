//! An error as a user sees it: what failed, why, and what to type next.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) const FREE_SPACE_HINT: &str = "free some space on the disk; `hone gc` frees old work";

/// An error that says what failed, why, and what to type next.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{what}")]
pub(crate) struct Problem {
    pub what: String,
    pub cause: Option<String>,
    pub hint: String,
    pub exit: Exit,
    /// This is true if the fault lies in one line of the tasks that were sent, so that later lines may still be taken.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_in_line: bool,
    /// If a change conflicts with the user's files, this is a diff from the user's lines to those of the change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conflict: Option<Box<str>>,
}

/// The status with which a command exits because of a problem.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Exit {
    Error = 1,
    BadInput = 2,
    NoDaemon = 3,
    Unfinished = 4,
    Capped = 5,
}

impl Problem {
    pub(crate) fn new(what: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { what: what.into(), cause: None, hint: hint.into(), exit: Exit::Error, is_in_line: false, conflict: None }
    }

    pub(crate) fn bad_input(what: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(what, hint).with_exit(Exit::BadInput)
    }

    pub(crate) fn because(self, cause: impl std::fmt::Display) -> Self {
        Self { cause: Some(format!("{cause:#}")), ..self }
    }

    pub(crate) fn with_exit(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }

    /// Returns what failed and why, as one sentence.
    pub(crate) fn message(&self) -> String {
        match &self.cause {
            Some(cause) => format!("{}: {cause}", self.what),
            None => self.what.clone(),
        }
    }
}
