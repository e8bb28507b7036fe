//! A task as the ledger keeps it. `new_tasks.rs` adds tasks, `task_queries.rs` reads them, and `task_changes.rs` takes
//! them from the queue to their end.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sqlx::FromRow;

use super::{EventKind, NewEvent, StreamId, TaskId};
use crate::error::Result;
use crate::library::experience::ServedEntry;
use crate::store::{Hash, Stored, Tree};
use crate::task::Task;
use crate::text;

const MAX_TITLE_LENGTH: usize = 1100;

#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, sqlx::Type, strum::Display, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[sqlx(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum TaskState {
    Queued,
    Running,
    Done,
    Failed,
    Cancelled,
}

/// The library entries that a task's creator chose for it, in place of those that it would be served.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AssignedEntries {
    pub entries: Vec<ServedEntry>,
    pub notes: String,
    /// Each candidate is the base harness with one entry's change, and is keyed by that entry's id.
    pub candidates: BTreeMap<String, Stored<Tree>>,
}

/// What a task of a grade stream grades.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct GradingSubject {
    pub task: TaskId,
    /// A judge compares the task with this one, where neither has an answer key.
    pub rival: Option<TaskId>,
}

/// A task without its answer key.
#[derive(Clone, FromRow)]
pub(crate) struct TaskRow {
    pub id: TaskId,
    pub stream: StreamId,
    /// `domain` and `name` are slugs. `visible` has them as they were typed.
    pub domain: String,
    pub name: String,
    /// The turn is the task's place among its stream's tasks of the same domain, counted from 1.
    pub turn: u32,
    #[sqlx(try_from = "String")]
    pub hash: Hash,
    pub state: TaskState,
    pub cause: Option<String>,
    pub library_commit: Option<String>,
    /// The served entries are `None` until the task is opened.
    #[sqlx(json(nullable))]
    pub served: Option<Vec<ServedEntry>>,
    pub notes: String,
    /// In a grade stream, `subject` and `rival` hold the task's `GradingSubject`.
    pub subject: Option<TaskId>,
    pub rival: Option<TaskId>,
    #[sqlx(json(nullable))]
    pub assigned: Option<AssignedEntries>,
    /// In a stream of `hone evolve`, this is the JSON of the task's own plan, once that has been chosen.
    assignment: Option<String>,
    #[sqlx(json)]
    pub visible: Task,
}

impl TaskRow {
    pub(crate) fn assignment<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        Ok(self.assignment.as_deref().map(serde_json::from_str).transpose()?)
    }

    pub(crate) fn has_ended(&self) -> bool {
        !matches!(self.state, TaskState::Queued | TaskState::Running)
    }

    pub(crate) fn event(&self, kind: EventKind, text: impl Into<String>) -> NewEvent {
        NewEvent { task: Some(self.id), ..NewEvent::on_stream(self.stream, kind, text) }
    }

    /// Returns `STREAM/DOMAIN/TASK` for a person to read, with the names as they were typed.
    pub(crate) fn title(&self) -> String {
        let title = format!("{}/{}/{}", self.stream, self.visible.domain, self.visible.id);
        text::one_line(&title, MAX_TITLE_LENGTH)
    }

    /// Returns `STREAM/DOMAIN/TASK` for a command or a link, with the names as slugs.
    pub(crate) fn address(&self) -> String {
        format!("{}/{}/{}", self.stream, self.domain, self.name)
    }
}
