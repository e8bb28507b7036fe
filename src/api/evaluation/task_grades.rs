//! Defines the grades of one task, as an evaluation lists them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use crate::ledger::{Bill, TaskId};
use crate::method::{Deliverable, Mark};
use crate::search::metrics::SearchScore;
use crate::store::Hash;
use crate::unit::Unit;

pub(crate) type Marks = BTreeMap<Unit, Mark>;

/// A task's identity is its domain, its name and the hash of what it asks. It is the same in each stream that ran
/// the task.
pub(crate) type TaskIdentity = (String, String, String);

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct TaskGrades {
    /// The id has the form `STREAM/DOMAIN/TASK`.
    pub id: String,
    /// The title names the task with its domain and name as they were typed.
    pub title: String,
    /// This gives the mark of each rollout.
    pub marks: Marks,
    /// This names the rollout that was delivered.
    pub delivered: Option<Unit>,
    /// If the task has no marks, this says why.
    pub ungraded: Option<String>,
    /// This gives a judge's preference for this task over each task of the other side that it was compared with.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub preferences: BTreeMap<String, Mark>,
    /// This is true if a judge's preference stands in for the task's grade.
    pub compared: bool,
    #[serde(skip)]
    pub(crate) facts: TaskFacts,
}

/// An evaluation is worked out from these facts about a task. They are never sent to a client.
#[derive(Default)]
pub(crate) struct TaskFacts {
    pub task: TaskId,
    pub identity: TaskIdentity,
    /// This is the domain's name as it was typed.
    pub domain: String,
    /// This is the hash of the task's answer key.
    pub answer_key_hash: Option<Hash>,
    pub has_answer_key: bool,
    pub is_model_labelled: bool,
    pub why_ungraded: Option<WhyUngraded>,
    /// This is what the task delivered. It is set only if the task is done and has nothing to be graded by.
    pub keyless_deliverable: Option<Deliverable>,
    pub search_scores: Vec<(Unit, SearchScore)>,
    pub bill: Bill,
}

/// This says why a task lacks a grade, in words that many tasks share and that quote nothing of an answer key.
#[derive(Clone, Copy)]
pub(crate) struct WhyUngraded {
    pub reason: &'static str,
    /// `STREAM` stands for the task's stream.
    pub next_step: &'static str,
}

impl WhyUngraded {
    pub(crate) const NOT_DONE: Self =
        Self { reason: "it is not done", next_step: "wait for it, or run `hone resume STREAM` or `hone retry STREAM`" };
    pub(crate) const TAINTED: Self = Self {
        reason: "a tool showed words of its answer key",
        next_step: "take the key out of the task's files, and run the task again",
    };
    pub(crate) const NO_KEY: Self = Self {
        reason: "it has no `answer`, `grader`, `rubric` or `relevant`",
        next_step: "add one to the task, and run `hone eval STREAM --keys TASKS`",
    };
    pub(crate) const BROKEN_KEY: Self = Self {
        reason: "its answer key cannot be used",
        next_step: "mend the key, and run `hone eval STREAM --keys TASKS`",
    };
    pub(crate) const NOT_GRADED: Self =
        Self { reason: "it has not been graded", next_step: "`hone eval STREAM` runs the graders and the judge" };
    pub(crate) const NO_SCORE: Self = Self {
        reason: "its grader or the judge gave no score",
        next_step: "mend the grader or name a `judge`, and run `hone eval STREAM --keys TASKS`",
    };
}
