//! Closes a task whose units are all recorded: delivers its result, commits its library entry, and only then marks it
//! done.
//!
//! Invariant: closing a task again after a crash writes nothing twice.

use std::fs::{self, File};
use std::path::Path;

use tokio::task::block_in_place;

use super::runner::StepRunner;
use crate::error::{Context, Result};
use crate::ledger::TaskRow;
use crate::library::{Branch, NewEntry};
use crate::method::{Deliverable, Goal, Reflection};
use crate::records::history::load_history;
use crate::scheduler::state::SchedulerState;
use crate::store::Store;
use crate::system::crash;
use crate::text;

impl StepRunner {
    pub(super) async fn close(&self, task: &TaskRow) -> Result<()> {
        let SchedulerState { project, ledger, store, .. } = &*self.state;
        if !self.config.plan.goal.delivers() {
            return ledger.finish_task(task, None, "done".into()).await;
        }
        let rows = ledger.units(task.id).await?;
        let history = load_history(&rows)?;
        let is_tainted = rows.iter().any(|row| row.tainted);

        let folder = project.root.join(&self.stream.out).join(&task.domain).join(&task.name);
        let deliverable = history.delivered()?.deliverable;
        block_in_place(|| deliver(store, deliverable, &folder))
            .with_context(|| format!("cannot deliver to {}", folder.display()))?;
        crash::boundary("delivery");

        let commit = match (&self.stream.branch, history.reflection()) {
            (Some(branch), Some(reflection)) if !is_tainted => {
                Some(self.commit_entry(task, &Branch(branch.clone()), reflection).await?)
            }
            _ => None,
        };
        let verdict = match history.reflection() {
            Some(_) if is_tainted => ", and is tainted, so the library gets nothing of it",
            Some(reflection) if reflection.experience.adopted => ", and adopted its harness",
            Some(_) => ", and kept the base",
            None => "",
        };
        let finish = ledger.finish_task(task, commit, format!("done: delivered {}{verdict}", history.winner()));
        if self.config.plan.goal == Goal::EVOLVE { self.end_evolving_task(task, finish).await } else { finish.await }
    }

    /// Returns the library's commit that holds the task's entry.
    async fn commit_entry(&self, task: &TaskRow, branch: &Branch, reflection: &Reflection) -> Result<String> {
        let SchedulerState { ledger, library, store, library_lock, .. } = &*self.state;
        let _library_guard = library_lock.lock().await;
        let name = match ledger.entry_of(task.id).await? {
            // An earlier try named the entry, and may have committed it too.
            Some(entry) => {
                let id = format!("{}/{}", task.domain, entry.name);
                let commit = block_in_place(|| library.find_entry_commit(branch, &id, task.library_commit.as_deref()))?;
                if let Some(commit) = commit {
                    return Ok(commit);
                }
                entry.name
            }
            None => self.name_entry(task, branch).await?,
        };
        let config = self.config_of(task)?;
        let domain = config.domain(&task.visible.domain);
        let entry = NewEntry {
            branch,
            domain: &task.domain,
            name: &name,
            files: store.get(reflection.entry)?,
            experience: &reflection.experience,
            base_name: domain.base_name(),
            base: store.get(reflection.concealed_base.unwrap_or(domain.harness))?,
            recent: ledger.recent_entries(&branch.0, &task.domain, NewEntry::MAX_INDEXED).await?,
        };
        block_in_place(|| library.commit_entry(&entry, store)).context("the entry cannot be committed to the library")
    }

    /// Records a free name for the task's entry. The entry of a task that is run again gets the suffix `--2`, and so
    /// on.
    async fn name_entry(&self, task: &TaskRow, branch: &Branch) -> Result<String> {
        let mut name = task.name.clone();
        let mut run_number = 1;
        while self.is_entry_name_taken(branch, &task.domain, &name).await? {
            run_number += 1;
            name = text::slug(&format!("{}--{run_number}", task.name));
        }
        self.state.ledger.name_entry(task, &branch.0, &name).await?;
        Ok(name)
    }

    async fn is_entry_name_taken(&self, branch: &Branch, domain: &str, name: &str) -> Result<bool> {
        let SchedulerState { ledger, library, .. } = &*self.state;
        if ledger.entry_author_on_branch(&branch.0, domain, name).await?.is_some() {
            return Ok(true);
        }
        library.is_id_taken(branch, &format!("{domain}/{name}"))
    }
}

/// Writes the deliverable beside `folder` and then renames it, so that the folder appears whole or not at all.
fn deliver(store: &Store, deliverable: Deliverable, folder: &Path) -> Result<()> {
    if folder.exists() {
        return Ok(());
    }
    let draft = folder.with_extension("part");
    if draft.exists() {
        fs::remove_dir_all(&draft)?;
    }
    store.check_out(&deliverable.as_folder(store)?, &draft)?;
    for written in walkdir::WalkDir::new(&draft) {
        let written = written?;
        if !written.file_type().is_symlink() {
            File::open(written.path())?.sync_all()?;
        }
    }
    fs::rename(draft, folder)?;
    // The rename is durable only once the parent folder is synced.
    File::open(folder.join(".."))?.sync_all()?;
    Ok(())
}
