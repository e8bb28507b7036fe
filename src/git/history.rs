//! Lists a repository's commits, and what each of them changed.

use std::iter::successors;

use git2::{DiffFile, FileMode, Oid, Sort};

use super::repository::UserRepository;
use crate::error::Result;
use crate::store::{Blob, Store};

#[derive(Clone)]
pub(crate) struct CommitSummary {
    pub id: String,
    /// The first commit of a history has no parent.
    pub parent: Option<String>,

    pub message: String,
}

#[derive(Clone)]
pub(crate) struct ChangedFile {
    pub path: String,
    /// This is false for a link, a submodule, or a path that is not UTF-8.
    pub is_plain: bool,
    is_executable: bool,
    /// This is `None` if the commit removed the file.
    content: Option<Oid>,
}

/// Returns the digits by which messages name a commit.
pub(crate) fn short_id(commit: &str) -> &str {
    const DIGITS: usize = 7;
    commit.get(..DIGITS).unwrap_or(commit)
}

impl UserRepository {
    /// Lists the newest commits that lead to `HEAD`, newest first. Merges are passed over.
    pub(crate) fn recent_commits(&self, count: usize) -> Result<Vec<CommitSummary>> {
        let mut walk = self.git.revwalk()?;
        walk.set_sorting(Sort::TOPOLOGICAL | Sort::TIME)?;
        walk.push_head()?;
        let mut commits = Vec::new();
        for id in walk {
            if commits.len() == count {
                break;
            }
            let commit = self.git.find_commit(id?)?;
            if commit.parent_count() <= 1 {
                commits.push(CommitSummary {
                    id: commit.id().to_string(),
                    parent: commit.parent_ids().next().map(|parent| parent.to_string()),

                    message: String::from_utf8_lossy(commit.message_bytes()).trim().into(),
                });
            }
        }
        Ok(commits)
    }

    /// Returns the commit's time or, if need be, a later one, so that it is after the times of the commits before it.
    /// A rebase gives many commits the same time, and a wrong clock gives them the wrong order.
    pub(crate) fn time_after_ancestors(&self, commit: &str) -> Result<i64> {
        const MAX_ANCESTORS: i64 = 1000;
        let lineage = successors(Some(self.commit(commit)?), |commit| commit.parent(0).ok());
        let times =
            (0..MAX_ANCESTORS).zip(lineage).map(|(steps, commit)| commit.time().seconds().saturating_add(steps));
        Ok(times.max().unwrap_or_default())
    }

    /// A renamed file is listed twice, as removed and as added.
    pub(crate) fn changed_files(&self, parent: &str, commit: &str) -> Result<Vec<ChangedFile>> {
        let before = self.commit(parent)?.tree()?;
        let after = self.commit(commit)?.tree()?;
        let diff = self.git.diff_tree_to_tree(Some(&before), Some(&after), None)?;
        let mut files = Vec::new();
        for delta in diff.deltas() {
            let new = delta.new_file();
            let path = new.path_bytes().unwrap_or_default();
            files.push(ChangedFile {
                path: String::from_utf8_lossy(path).into_owned(),
                is_plain: is_plain(&delta.old_file()) && is_plain(&new) && str::from_utf8(path).is_ok(),
                is_executable: new.mode() == FileMode::BlobExecutable,
                content: new.exists().then(|| new.id()),
            });
        }
        Ok(files)
    }

    /// Puts the file's new content into the store. Returns `None` if the commit removed the file.
    pub(crate) fn store_changed_file(&self, file: &ChangedFile, store: &Store) -> Result<Option<Blob>> {
        let Some(id) = file.content else { return Ok(None) };
        let blob = store.put_bytes(self.git.find_blob(id)?.content())?;
        Ok(Some(Blob { executable: file.is_executable, ..blob }))
    }
}

fn is_plain(file: &DiffFile<'_>) -> bool {
    !matches!(file.mode(), FileMode::Link | FileMode::Commit)
}
