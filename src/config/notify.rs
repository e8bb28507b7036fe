//! The setting `notify`: the command that tells a person that a stream needs them.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Result, ensure};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "notify must be a shell command, or a list of a program and its arguments in quotes")]
pub(crate) enum NotifyCommand {
    Shell(String),
    Program(Vec<String>),
}

impl NotifyCommand {
    /// Returns the program and its arguments.
    pub(crate) fn argv(&self) -> Vec<String> {
        match self {
            Self::Shell(line) => vec!["sh".into(), "-c".into(), line.clone()],
            Self::Program(words) => words.clone(),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure!(self.argv().iter().any(|word| !word.is_empty()), "notify is empty");
        Ok(())
    }
}
