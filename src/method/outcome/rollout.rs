//! The outcome of running a harness on a task.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::deliverable::Deliverable;
use crate::error::Result;
use crate::executor::Ending;
use crate::method::contrast::Contrast;
use crate::sandbox::SandboxLevel;
use crate::store::{Blob, Store, Stored, Tree, TreeChanges};
use crate::task::Task;
use crate::trajectory::Trajectory;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Rollout {
    pub harness: Stored<Tree>,
    pub ending: Ending,
    pub deliverable: Deliverable,
    /// This is the deliverable as sessions and reports show it, with any verdict or secret masked.
    pub shown: Deliverable,
    /// This is all that the run changed in the task's files. It is stored only where the deliverable does not say that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Stored<TreeChanges>>,
    /// A rollout that version 0.1.0 stored has, in place of `changes`, all the files as the run left them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patched: Option<Stored<Tree>>,
    /// This archive holds all that the run changed in its container, if its environment keeps that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container_changes: Option<Blob>,
    /// The trajectory is in ATIF, with any verdict or secret masked.
    pub trajectory: Option<Stored<Value>>,
    /// This is a search agent's record of each prompt and reply. Nothing in it is masked, and no session is shown it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turns: Option<Blob>,
    /// This is true if `turns` holds a secret, or what looks like one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub turns_hold_secret: bool,
    /// This is true if a grader's verdict had to be masked.
    pub flagged: bool,
    /// These say how the run fell short of the task's `outputs` and `check`.
    pub shortfalls: Vec<String>,
    /// This is true if one of the task's `outputs` is missing, or nothing at all was delivered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_output: bool,
    pub check_output: String,
    /// These name the files that the run left but that could not be delivered, each with the reason.
    pub undelivered: Vec<String>,
    pub seconds: f64,
    pub sandbox: SandboxLevel,
    pub contrast: Option<Contrast>,
    /// In sequential mode, these are the parts that earlier steps edited and that the run is known not to have used.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unused_of_earlier_steps: Vec<String>,
    /// This is true if the agent's program failed to import a module, or if it exited with an error and left no
    /// message, file or trajectory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed_to_start: bool,
}

impl Rollout {
    pub(crate) fn has_run(&self) -> bool {
        !matches!(self.ending, Ending::NotRun(_))
    }

    /// Returns whether the run used an edited part of its harness, or `None` if that is not known.
    pub(crate) fn used(&self, part: &str) -> Option<bool> {
        self.contrast.as_ref()?.used.get(part).copied()
    }

    pub(crate) fn lacks_output(&self) -> bool {
        self.lacks_output
    }

    /// Lists the edited parts of the harness that the run is known not to have used.
    pub(crate) fn unused_parts(&self) -> Vec<String> {
        let of_this_step = self.contrast.iter().flat_map(|contrast| &contrast.unused);
        of_this_step.chain(&self.unused_of_earlier_steps).cloned().collect()
    }

    /// Returns the task's files as the run left them.
    pub(crate) fn files_left(&self, task: &Task, store: &Store) -> Result<Tree> {
        if let Some(patched) = self.patched {
            return store.get(patched);
        }
        let changes = match self.changes {
            Some(changes) => store.get(changes)?,
            None => TreeChanges { written: store.get(self.deliverable.files)?, ..TreeChanges::default() },
        };
        Ok(changes.applied_to(&store.get_tree(task.files)?))
    }

    /// Returns `None` if the executor left no trajectory that can be read.
    pub(crate) fn load_trajectory(&self, store: &Store) -> Result<Option<Trajectory>> {
        let Some(atif) = self.trajectory else { return Ok(None) };
        Ok(Trajectory::from_atif(&store.get(atif)?))
    }

    pub(super) fn log_line(&self) -> String {
        let mut parts = vec![self.ending.to_string()];
        parts.extend_from_slice(&self.shortfalls);
        if self.flagged {
            parts.push("it showed a grader's verdict, which was masked".into());
        }
        parts.join("; ")
    }
}
