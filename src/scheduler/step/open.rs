//! Opens a task: serves it its library entries, and writes a row for each unit of its plan.
//!
//! Invariant: a task is served only once. Opening it again, as after a restart, just reads which units are recorded.

use tokio::task::block_in_place;

use super::runner::StepRunner;
use crate::error::Result;
use crate::ledger::{EventKind, LibraryContext, TaskRow};
use crate::library::{Branch, ServeRequest};
use crate::method::{CompiledConfig, Goal};
use crate::scheduler::dispatch::StepProgress;
use crate::scheduler::state::SchedulerState;

/// One task warns of at most this many skipped library entries.
const MAX_SKIPPED_WARNINGS: usize = 10;

impl StepRunner {
    pub(super) async fn open(&self, mut task: TaskRow) -> Result<StepProgress> {
        let ledger = &self.state.ledger;
        if task.served.is_none() {
            if self.config.plan.goal == Goal::EVOLVE {
                self.assign_up_to(&task).await?;
                task = ledger.task(task.id).await?;
            }
            let task = &task;
            let library_context = self.library_context(task).await?;
            let same_base_task = match self.stream.same_base {
                Some(stream) => ledger.task_named(stream, &task.domain, &task.name).await?.map(|other| other.id),
                None => None,
            };
            ledger.open_task(task, &self.config_of(task)?.plan.units(), library_context, same_base_task).await?;
        }
        let rows = ledger.units(task.id).await?;
        let recorded = rows.into_iter().filter(|row| row.is_recorded()).map(|row| row.unit).collect();
        Ok(StepProgress::Opened { plan: self.config_of(&task)?.plan, recorded })
    }

    async fn library_context(&self, task: &TaskRow) -> Result<LibraryContext> {
        if let Some(assigned) = &task.assigned {
            return Ok(LibraryContext {
                commit: None,
                served: assigned.entries.clone(),
                notes: assigned.notes.clone(),
            });
        }
        match &self.stream.branch {
            Some(branch) if self.config_of(task)?.plan.definition().learns => {
                self.serve_from_library(task, &Branch(branch.clone())).await
            }
            _ => Ok(LibraryContext::default()),
        }
    }

    pub(in crate::scheduler) async fn serve_from_library(
        &self,
        task: &TaskRow,
        branch: &Branch,
    ) -> Result<LibraryContext> {
        let SchedulerState { ledger, library, store, library_lock, .. } = &*self.state;
        let library_guard = library_lock.lock().await;
        let commit = block_in_place(|| library.tip_or_fork(branch, self.stream.library_start.as_deref()))?;
        let withheld = ledger.entries_too_new_for(task, self.config.window).await?.into_iter().collect();
        let compiled = CompiledConfig::of(self.stream.config.into(), store)?;
        let request = ServeRequest {
            commit: &commit,
            branch,
            domain: &task.domain,
            prompt: &task.visible.prompt,
            withheld,
            limits: &self.config.limits,
            verdict_filter: &compiled.verdict_filter,
            with_repeats: false,
        };
        let served = block_in_place(|| library.serve(&request, store))?;
        let notes = block_in_place(|| library.served_notes(&request))?;
        drop(library_guard);

        for skipped in served.skipped.iter().take(MAX_SKIPPED_WARNINGS) {
            ledger.record_event(task.event(EventKind::Warning, format!("skipped the library entry {skipped}"))).await?;
        }
        Ok(LibraryContext { commit: Some(commit), served: served.entries, notes })
    }
}
