//! Keeps what is known of each commit in the folder of the tasks, so that a harvest can be stopped at any time.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::commands::TaskCommands;
use crate::error::{Problem, Result, ensure};
use crate::store::Hash;
use crate::system::crash;
use crate::task::HiddenTests;

/// An intake passes over a folder whose name begins with a dot.
const FOLDER: &str = ".harvest";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CommitState {
    LeftOut {
        reason: LeftOutReason,
        detail: Option<String>,
    },
    /// The tests show the commit's change, and the prompt has still to be written.
    Verified(Box<VerifiedTests>),
    Task {
        id: String,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct VerifiedTests {
    pub tests: HiddenTests,
    pub commands: TaskCommands,
    /// This is true if the tests that the agent is given all pass with the commit's fix.
    pub given_tests_pass: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub(super) enum LeftOutReason {
    #[strum(to_string = "it is the first commit")]
    NoParent,
    #[strum(to_string = "it changes no test file")]
    NoTests,
    #[strum(to_string = "it changes tests and no code")]
    NoCode,
    #[strum(to_string = "it is too large for one task")]
    TooLarge,
    #[strum(to_string = "its files cannot be used")]
    UnusableFiles,
    #[strum(to_string = "it changes a file of the harness")]
    ChangesHarness,
    #[strum(to_string = "the setup fails on its parent")]
    SetupFails,
    #[strum(to_string = "no test passes with it")]
    NothingPasses,
    #[strum(to_string = "no test fails before it and passes after")]
    NothingFails,
    #[strum(to_string = "its tests are flaky")]
    Flaky,
    #[strum(to_string = "the model wrote no prompt that passed the screen")]
    NoPrompt,
    #[strum(to_string = "the model declined to describe it")]
    Declined,
    #[strum(to_string = "its task has been deleted")]
    TaskDeleted,
}

impl CommitState {
    pub(super) fn left_out(reason: LeftOutReason) -> Self {
        Self::LeftOut { reason, detail: None }
    }

    pub(super) fn left_out_because(reason: LeftOutReason, detail: impl Into<String>) -> Self {
        Self::LeftOut { reason, detail: Some(detail.into()) }
    }
}

#[derive(Serialize, Deserialize)]
struct JournalEntry {
    commands: Hash,
    state: CommitState,
}

pub(super) struct HarvestJournal {
    out: PathBuf,
    /// This is the hash of the test command, the environment, the model, and the settings of the sandbox and the
    /// limits.
    commands: Hash,
}

impl HarvestJournal {
    /// Writes nothing.
    pub(super) fn at(out: &Path, commands: Hash) -> Self {
        Self { out: out.into(), commands }
    }

    /// Keeps any other harvest out of the folder, for as long as the returned file is open.
    pub(super) fn lock(&self) -> Result<File> {
        fs::create_dir_all(self.folder()).map_err(|error| {
            Problem::bad_input(format!("{} cannot take the tasks", self.out.display()), "name another --out")
                .because(error)
        })?;
        let file = File::create(self.folder().join("lock"))?;
        let what = format!("another harvest is writing to {}", self.out.display());
        ensure!(file.try_lock().is_ok(), Problem::bad_input(what, "wait for it to end"));
        Ok(file)
    }

    pub(super) fn have_tests_passed_at(&self, head: &str) -> bool {
        fs::read_to_string(self.passed_file(head)).is_ok_and(|commands| commands == self.commands.to_string())
    }

    pub(super) fn record_tests_passed_at(&self, head: &str) -> Result<()> {
        Ok(fs::write(self.passed_file(head), self.commands.to_string())?)
    }

    /// Returns `None` if the commit is still to be examined. So it is if it gave no task under other commands.
    pub(super) fn state_of(&self, commit: &str) -> Option<CommitState> {
        let entry: JournalEntry = serde_json::from_slice(&fs::read(self.entry_file(commit)).ok()?).ok()?;
        let still_holds = entry.commands == self.commands || matches!(entry.state, CommitState::Task { .. });
        still_holds.then_some(entry.state)
    }

    /// Has the commit examined anew.
    pub(super) fn forget(&self, commit: &str) -> Result<()> {
        Ok(fs::remove_file(self.entry_file(commit))?)
    }

    pub(super) fn record(&self, commit: &str, state: &CommitState) -> Result<()> {
        crash::boundary("before a commit's state is recorded");
        let temp_file = tempfile::NamedTempFile::new_in(self.folder())?;
        fs::write(&temp_file, serde_json::to_vec(&JournalEntry { commands: self.commands, state: state.clone() })?)?;
        temp_file.persist(self.entry_file(commit))?;
        Ok(())
    }

    fn folder(&self) -> PathBuf {
        self.out.join(FOLDER)
    }

    fn entry_file(&self, commit: &str) -> PathBuf {
        self.folder().join(format!("{commit}.json"))
    }

    fn passed_file(&self, head: &str) -> PathBuf {
        self.folder().join(format!("{head}.passed"))
    }
}
