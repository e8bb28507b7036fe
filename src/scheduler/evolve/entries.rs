//! Gathers the library entries that a challenger is distilled from.

use std::collections::BTreeMap;

use tokio::task::block_in_place;

use crate::error::{Context, Result};
use crate::harness::generalise_change;
use crate::ledger::{AssignedEntries, TaskId, TaskRow};
use crate::library::experience::ServedEntry;
use crate::library::{self, Branch};
use crate::method::Assignment;
use crate::records::history::history_of;
use crate::scheduler::state::SchedulerState;
use crate::scheduler::step::StepRunner;
use crate::store::{Stored, Tree};

impl StepRunner {
    /// `refined` are the tasks that wrote the entries. Each adopted change is fitted to `champion`, as a candidate.
    pub(super) async fn entries_to_distil(
        &self,
        task: &TaskRow,
        refined: &[TaskId],
        champion: Stored<Tree>,
    ) -> Result<AssignedEntries> {
        let SchedulerState { ledger, library, store, .. } = &*self.state;
        let branch = Branch::of(None);
        let champion = store.get(champion)?;
        let mut entries = Vec::new();
        let mut candidates = BTreeMap::new();
        for &author in refined {
            let history = history_of(ledger, author).await?;
            let (Some(entry), Some(reflection)) = (ledger.entry_of(author).await?, history.reflection()) else {
                continue;
            };
            let id = format!("{}/{}", task.domain, entry.name);
            if block_in_place(|| library.is_revoked(&branch, &id))? {
                continue;
            }
            let experience = &reflection.experience;
            let cue = experience.lesson.cue.clone();
            entries.push(ServedEntry { id: id.clone(), cue, files: reflection.entry, repeats: 0, rivals: Vec::new() });
            if !experience.adopted {
                continue;
            }
            let assignment: Assignment = ledger.task(author).await?.assignment()?.context("the task has no plan")?;
            let base = store.get(assignment.champion)?;
            let adopted = store.get(history.delivered()?.harness)?;
            let change =
                generalise_change(&self.config.secrets(), &base, &adopted, &experience.memorised, &champion, store)?;
            // An entry that does not merge is still read, but is no candidate.
            if let Ok(merged) = library::merge(store, &change.base, &champion, &change.tree)? {
                candidates.insert(id, store.put(&merged)?);
            }
        }
        let notes = self.serve_from_library(task, &branch).await?.notes;
        Ok(AssignedEntries { entries, notes, candidates })
    }
}
