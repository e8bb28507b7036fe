//! Defines a stream's report, which says what each of its tasks delivered and learned.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::evolution::EvolutionReport;
use super::method_stats::MethodStats;
use super::status::StreamSummary;
use crate::ledger::TaskState;
use crate::library::experience::Lesson;
use crate::method::Goal;
use crate::unit::Unit;

/// A report gives a stream's summary, statistics on the method, and what came of each task.
#[derive(Serialize, JsonSchema)]
pub(crate) struct StreamReport {
    #[serde(flatten)]
    pub summary: StreamSummary,
    #[serde(flatten)]
    pub method_stats: MethodStats,
    /// Only a stream of `hone evolve` has these fields.
    #[serde(flatten)]
    pub evolution: Option<EvolutionReport>,
    pub tasks: Vec<TaskSummary>,
    /// This is true if `hone eval` has something to grade a task by.
    #[serde(skip)]
    pub has_answer_keys: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct TaskSummary {
    /// The id has the form `STREAM/DOMAIN/TASK`.
    pub id: String,
    /// The title names the task with its domain and name as they were typed.
    pub title: String,
    pub domain: String,
    pub name: String,
    pub state: TaskState,
    /// In a stream of `hone evolve`, this names the task's own plan, once it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Goal>,
    /// If the task failed, this says why.
    pub cause: Option<String>,
    /// These are the ids of the library entries that the task's editors were given.
    pub served: Vec<String>,
    /// For each session whose reply was not used, this says why.
    pub fallbacks: BTreeMap<Unit, String>,
    /// These rollouts showed a grader's verdict, which was masked.
    pub flagged: Vec<Unit>,
    /// A tool showed these units words from the task's answer key. If there are any, the task has no library entry.
    pub tainted: Vec<Unit>,
    /// The task's units connected to these hosts. Each has the form `HOST:PORT`.
    pub hosts_reached: Vec<String>,
    /// The task's units were refused a connection to these hosts. Each has the form `HOST:PORT`.
    pub hosts_refused: Vec<String>,
    /// This is null until the task is done.
    pub delivered: Option<Delivered>,
    /// This is null until the task is done. It stays null if the task is tainted, or its plan has no reflection.
    pub learned: Option<Learned>,
}

/// This describes the rollout that a task delivered.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Delivered {
    pub rollout: Unit,
    /// This says how the rollout ended.
    pub ending: String,
    #[serde(skip)]
    pub has_finished: bool,
    /// This is the start of the rollout's final message.
    pub answer: String,
    /// This is the start of the first reference's final message.
    pub reference_answer: String,
    /// These are the paths of the delivered files.
    pub files: Vec<String>,
    /// These are the task's input files that the rollout removed.
    pub removed: Vec<String>,
    /// The deliverable is written into this folder.
    pub folder: PathBuf,
    /// These say how the rollout fell short of the task's `outputs` and `check`, and what could not be delivered.
    pub shortfalls: Vec<String>,
}

/// This says whether a task adopted an edited harness, and what lesson it drew.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Learned {
    /// This is true if an edited harness was adopted, and false if the base was kept.
    pub adopted: bool,
    /// This gives the reason for that choice.
    pub why: String,
    /// These files of the adopted harness differ from the base.
    pub changed: Vec<String>,
    /// The winning rollout never used these changed files.
    pub unused: Vec<String>,
    /// This counts the lines of the change that are true of this task alone.
    pub memorised: usize,
    /// This is the id of the library entry that the task wrote.
    pub entry: Option<String>,
    /// This is the git branch of the library that holds the entry.
    pub branch: Option<String>,
    /// This is the git branch that holds the adopted harness.
    pub adopted_branch: Option<String>,
    #[serde(flatten)]
    pub lesson: Lesson,
}
