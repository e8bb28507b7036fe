//! Gives a rollout on the imported repository the files that an export of its harness would leave there.
//!
//! Invariant: none of those files is part of the rollout's work.

use crate::error::Result;
use crate::executor::{Outputs, WorkspaceSpec};
use crate::harness::layout::FileReplacement;
use crate::method::context::JobContext;
use crate::store::{Skipped, Tree, TreeChanges};
use crate::task::repository;

pub(super) struct ReplacedFiles {
    changes: TreeChanges,
    /// These are all the files of the work folder.
    files: Tree,
}

impl ReplacedFiles {
    /// Returns `None` unless the task's files come from a folder that the harness was imported from.
    pub(super) fn of(context: &JobContext<'_>, harness_files: &Tree) -> Result<Option<Self>> {
        let task = &context.job.task;
        let store = context.services.store;
        let Some(import) = context.domain.imports.iter().find(|import| Some(import.id) == task.imported_from) else {
            return Ok(None);
        };
        let replacement = FileReplacement {
            imported_files: &store.get_tree(import.files)?,
            task_files: &context.task_files,
            executor: context.domain.executor.agent_cli(),
            limits: context.config.limits,
            verdict_filter: context.strict_verdict_filter,
            templates: context.templates,
            store,
        };
        let changes = replacement.for_harness(harness_files)?;
        let mut files = changes.applied_to(&context.task_files);
        if task.repository {
            files = repository::amend_commit(&context.task_files, files, store)?;
        }
        Ok(Some(Self { changes, files }))
    }

    pub(super) fn apply_to(&self, spec: WorkspaceSpec) -> WorkspaceSpec {
        WorkspaceSpec { files: self.files.clone(), has_exported_harness: true, ..spec }
    }

    /// Takes what the agent did to the replaced files out of its work, and names each such file as not delivered.
    pub(super) fn withhold_from(&self, outputs: &mut Outputs) {
        for path in self.changes.written.keys().chain(&self.changes.removed) {
            let was_written = outputs.files.remove(path).is_some();
            let was_removed = outputs.removed.remove(path);
            if was_written || was_removed {
                let reason = "the agent changed it, but it is a file of the harness".into();
                outputs.skipped.push(Skipped { path: path.to_string(), reason });
            }
        }
    }
}
