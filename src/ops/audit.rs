//! Checks the ledger, the store and the library against each other.

use anyhow::Result;
use tokio::task::block_in_place;

use super::Records;
use crate::engine::history_of;
use crate::ledger::{Stream, TaskId};

impl Records {
    /// Reads back every file that the ledger names.
    pub(super) async fn store_breaches(&self) -> Result<Vec<String>> {
        let contents = self.contents(&[]).await?;
        let damaged = contents.hashes.iter().filter_map(|&hash| self.store.copy(hash, &mut std::io::sink()).err());
        let mut breaches: Vec<String> =
            block_in_place(|| damaged.map(|error| format!("{error:#}")).chain(contents.unreadable.clone()).collect());
        breaches.sort();
        breaches.dedup();
        Ok(breaches)
    }

    /// Each entry's commit must hold what its reflection recorded. Later commits are the user's to make.
    pub(super) async fn library_breaches(&self) -> Result<Vec<String>> {
        let mut breaches = Vec::new();
        for stream in self.ledger.streams().await?.iter().filter(|stream| stream.branch.is_some()) {
            for task in self.ledger.task_ids(stream.id).await? {
                breaches.extend(self.entry_breach(stream, task).await?);
            }
        }
        Ok(breaches)
    }

    async fn entry_breach(&self, stream: &Stream, task: TaskId) -> Result<Option<String>> {
        let Some((name, commit)) =
            self.ledger.entry_of(task).await?.and_then(|entry| Some((entry.name, entry.commit_id?)))
        else {
            return Ok(None);
        };
        let (task, history) = (self.ledger.task(task).await?, history_of(&self.ledger, task).await?);
        let (id, folder) = (format!("{}/{name}", task.domain), tempfile::tempdir()?);
        let draft = self.store.draft(folder.path().into());
        let in_git = self.library.files_at(&commit, &id, &draft, &self.limits()).and_then(|files| draft.put(&files));
        Ok(match in_git {
            Ok(files) if Some(files) == history.reflection().map(|reflection| reflection.entry) => None,
            Ok(_) => {
                Some(format!("commit {commit:.12} does not hold the entry {id} as stream {} recorded it", stream.id))
            }
            Err(error) => Some(format!(
                "the entry {id} of stream {} cannot be read from commit {commit:.12}: {error:#}",
                stream.id
            )),
        })
    }
}
