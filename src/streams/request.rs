//! Interprets a `SubmitRequest`: reads the tasks that it names, and answers questions about its options.

use std::path::{Path, PathBuf};

use crate::api::submit::{SubmitRequest, TaskLines};
use crate::config::Settings;
use crate::error::{Problem, Result, bail};
use crate::ledger::Caps;
use crate::method::Goal;
use crate::project::Project;
use crate::records::table::is_table;
use crate::task::{Intake, ReadOptions};

/// The tasks of a submission, read but not yet stored.
pub(super) struct SubmittedTasks {
    pub intake: Intake,
    /// This is the folder or file that the tasks came from. Tasks that were sent as lines have none.
    pub source: Option<PathBuf>,
}

impl SubmitRequest {
    pub(super) fn read_tasks(&self, project: &Project, settings: &Settings) -> Result<SubmittedTasks> {
        let keep_rows = self.table_file().is_some() || self.to.is_some();
        let needs_solution = self.goal == Some(Goal::ORACLE);
        let options = ReadOptions { keep_rows, needs_solution, ..self.read.for_project(project) };
        match (&self.tasks, &self.lines) {
            (Some(path), None) => {
                let path = project.root.join(path);
                let intake = Intake::read(&path, &options, settings)?;
                Ok(SubmittedTasks { intake, source: path.canonicalize().ok() })
            }
            (None, Some(TaskLines { text, after, folder })) => {
                let first_line = i64::from(*after) + 1;
                let intake = Intake::from_lines(text, first_line, &project.root.join(folder), &options, settings)?;
                Ok(SubmittedTasks { intake, source: None })
            }
            _ => bail!(Problem::bad_input(
                "a submission needs `tasks` or `lines`, and not both",
                "see `hone help daemon`"
            )),
        }
    }

    /// Returns `out` if it names a table rather than a folder.
    pub(super) fn table_file(&self) -> Option<&Path> {
        self.out.as_deref().filter(|out| is_table(out))
    }

    pub(crate) fn caps(&self) -> Caps {
        Caps::new(self.max_usd, self.max_tokens)
    }

    /// Returns true if the request sets any option that only a new stream can take.
    pub(super) fn has_stream_options(&self) -> bool {
        let stream_options =
            Self { tasks: None, lines: None, read: ReadOptions::default(), key: None, to: None, ..self.clone() };
        stream_options != Self::default()
    }
}
