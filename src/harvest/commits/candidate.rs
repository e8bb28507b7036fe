//! Splits a commit into its tests and its fix, or says why it can give no task.

use super::journal::{CommitState, LeftOutReason};
use crate::error::Result;
use crate::git::{ChangedFile, CommitSummary, UserRepository};
use crate::store::{Hash, Store, Tree, TreeChanges, TreePath};
use crate::test_suite::FileKind;
use crate::text;

/// No prompt could describe a change to more files of code than this.
const MAX_CODE_FILES: usize = 30;
const ID_HASH_DIGITS: usize = 4;

/// A commit that changes both tests and code.
pub(super) struct CommitCandidate {
    pub commit: CommitSummary,
    pub parent: String,
    time: i64,
    files: Vec<ChangedFile>,
}

pub(super) struct CommitChanges {
    pub tests: TreeChanges,
    /// The fix is all that the commit changed besides its tests.
    pub fix: TreeChanges,
}

impl CommitCandidate {
    /// The inner error says why the commit is left out. The harness was imported from `imported_files`.
    pub(super) fn of(
        repository: &UserRepository,
        commit: &CommitSummary,
        imported_files: &Tree,
    ) -> Result<Result<Self, CommitState>> {
        let Some(parent) = commit.parent.clone() else {
            return Ok(Err(CommitState::left_out(LeftOutReason::NoParent)));
        };
        let files = repository.changed_files(&parent, &commit.id)?;
        let count = |kind: FileKind| files.iter().filter(|file| FileKind::of(&file.path) == kind).count();
        let code_files = count(FileKind::Code);
        let unusable = files.iter().find(|file| !file.is_plain || file.path.parse::<TreePath>().is_err());
        // A run lays today's version of such a file over the task, and that version holds the fix.
        let is_imported_code = |path: &str| FileKind::of(path) == FileKind::Code && imported_files.contains_key(path);
        let of_harness = files.iter().find(|file| is_imported_code(&file.path));
        Ok(if count(FileKind::Test) == 0 {
            Err(CommitState::left_out(LeftOutReason::NoTests))
        } else if code_files == 0 {
            Err(CommitState::left_out(LeftOutReason::NoCode))
        } else if code_files > MAX_CODE_FILES {
            let detail = format!("it changes {code_files} files of code, and the limit is {MAX_CODE_FILES}");
            Err(CommitState::left_out_because(LeftOutReason::TooLarge, detail))
        } else if let Some(file) = of_harness {
            Err(CommitState::left_out_because(LeftOutReason::ChangesHarness, &file.path))
        } else if let Some(file) = unusable {
            let detail = format!("{} is a link or a submodule, or has a name that no task can hold", file.path);
            Err(CommitState::left_out_because(LeftOutReason::UnusableFiles, detail))
        } else {
            Ok(Self { commit: commit.clone(), parent, time: repository.time_after_ancestors(&commit.id)?, files })
        })
    }

    pub(super) fn store_changes(&self, repository: &UserRepository, store: &Store) -> Result<CommitChanges> {
        let mut changes = CommitChanges { tests: TreeChanges::default(), fix: TreeChanges::default() };
        for file in &self.files {
            let side = if FileKind::of(&file.path) == FileKind::Test { &mut changes.tests } else { &mut changes.fix };
            let path = file.path.parse()?;
            if let Some(blob) = repository.store_changed_file(file, store)? {
                side.written.insert(path, blob);
            } else {
                side.removed.insert(path);
            }
        }
        Ok(changes)
    }

    pub(super) fn date(&self) -> String {
        // Git lets a commit claim any time, and a date can be written only up to the year 9999.
        const LAST_TIME: i64 = 253_402_300_799;
        text::format_time(self.time.clamp(0, LAST_TIME))
    }

    /// The id begins with the commit's time, so that tasks run from the oldest to the newest. It does not give the
    /// commit's own id away, by which an agent with a network could look the fix up.
    pub(super) fn task_id(&self) -> String {
        let time = self.date().replace('T', "-").replace([':', 'Z'], "");
        let hash = Hash::of(self.commit.id.as_bytes()).to_string();
        format!("{time}-{}", &hash[..ID_HASH_DIGITS])
    }
}
