//! The hidden tests of a task that was made from a commit, and that commit's own fix, as its answer key holds them.

use serde::{Deserialize, Serialize};

use super::answer_key::AnswerKey;
use crate::config::Timeout;
use crate::error::{Context, Result, ensure};
use crate::store::{TreeChanges, TreePath};
use crate::test_suite::{TestCommand, TestRunner};

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct HiddenTests {
    pub command: String,
    pub runner: TestRunner,
    pub timeout: Timeout,
    /// These tests fail on the task's files as they are given, and must pass afterwards.
    pub fail_to_pass: Vec<String>,
    /// These tests pass already, and must still pass.
    #[serde(default)]
    pub pass_to_pass: Vec<String>,
    /// These files are removed before the tests run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<TreePath>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CommitFix {
    pub commit: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<TreePath>,
}

impl HiddenTests {
    /// The files in this folder of the task are laid over the agent's work.
    pub(crate) const FOLDER: &str = "key/tests";

    /// Returns `None` if the task has none. A table's column that happens to be called `tests` is not taken for them.
    pub(crate) fn of(answer_key: &AnswerKey) -> Result<Option<Self>> {
        let field = answer_key.field("tests");
        if !field["fail_to_pass"].is_array() {
            return Ok(None);
        }
        let tests: Self = serde_json::from_value(field.clone()).context("`tests`")?;
        ensure!(!tests.fail_to_pass.is_empty(), "`tests.fail_to_pass` is empty, so any work would pass");
        Ok(Some(tests))
    }

    pub(crate) fn test_command(&self) -> TestCommand {
        TestCommand { command: self.command.clone(), runner: self.runner }
    }

    pub(crate) fn changes(&self, answer_key: &AnswerKey) -> TreeChanges {
        TreeChanges { written: answer_key.files.subtree(Self::FOLDER), removed: self.removed.iter().cloned().collect() }
    }
}

impl CommitFix {
    /// This folder of the task holds the files that the commit wrote, other than its tests.
    pub(crate) const FOLDER: &str = "key/solution";
    pub(super) const FIELD: &str = "fix";

    /// Returns `None` if the task was not made from a commit.
    pub(crate) fn of(answer_key: &AnswerKey) -> Option<Self> {
        serde_json::from_value(answer_key.field(Self::FIELD).clone()).ok()
    }
}
