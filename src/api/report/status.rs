//! Defines the status of the project and of each stream: its state, its progress and its spending.

use std::collections::BTreeSet;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use crate::api::workflows::WorkflowView;
use crate::config::Network;
use crate::error::{Exit, PausedBy, Problem, SuggestedCap};
use crate::ledger::{Bill, Caps, StreamId, StreamState, TaskCounts, UnitCounts, WorkerStatus};
use crate::method::Plan;
use crate::money::MicroUsd;
use crate::sandbox::SandboxLevel;
use crate::text;

#[derive(Serialize, JsonSchema)]
pub(crate) struct ProjectStatus {
    /// This is true while a daemon or a command is running the project.
    pub owned: bool,
    /// This is what the project has spent today.
    pub today: Bill,
    pub max_usd_per_day: Option<MicroUsd>,
    /// This says what is wrong with `hone.yaml`. Until the file is mended, an owner keeps the last valid settings.
    pub settings_error: Option<String>,
    pub streams: Vec<StreamSummary>,
    /// This is null if the project has no fleet of workers.
    pub workers: Option<Vec<WorkerStatus>>,
    /// These are the workflows that have not ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workflows: Vec<WorkflowView>,
}

/// A summary gives one stream's state, plan, progress and spending.
#[derive(Serialize, JsonSchema)]
pub(crate) struct StreamSummary {
    pub stream: StreamId,
    pub state: StreamState,
    /// This says what paused the stream. If the stream is still running, it is about to pause.
    pub paused_by: Option<PausedBy>,
    /// This says why the stream stopped.
    pub cause: Option<String>,
    /// This says what to do about the cause.
    pub hint: Option<String>,
    /// If the stream is held up by something that will pass by itself, this says what that is.
    pub waiting: Option<String>,
    #[serde(skip)]
    pub resume_hint: String,
    #[serde(skip)]
    pub suggested_cap: Option<SuggestedCap>,
    #[serde(flatten)]
    pub plan: Plan,
    /// These are the names of the models that run the stream's rollouts.
    pub models: BTreeSet<String>,
    /// Every unit's seed derives from this one.
    pub seed: u32,
    /// A unit whose task has an image runs in a container, whatever this says.
    pub sandbox: SandboxLevel,
    /// This is true if any of the first thousand units of the stream's finished tasks ran in a container.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub containers: bool,
    pub network: Network,
    /// This is the git branch of the library that the stream uses. It is null if the stream runs without the library.
    pub branch: Option<String>,
    /// This is the earlier stream whose references this one reuses.
    pub same_base: Option<StreamId>,
    /// The deliverables are written into this folder.
    pub out: PathBuf,
    /// The tasks' rows are written into this file, with their answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<PathBuf>,
    #[serde(flatten)]
    pub task_counts: TaskCounts,
    #[serde(flatten)]
    pub unit_counts: UnitCounts,
    /// This counts the units that the plan calls for, over all of the stream's tasks.
    pub units_planned: i64,
    /// These are the units that are running, each in the form `DOMAIN/TASK/UNIT`.
    pub in_flight: Vec<String>,
    /// For each unit of `in_flight`, this gives its task's domain and name as they were typed.
    pub in_flight_titles: Vec<String>,
    #[serde(flatten)]
    pub bill: Bill,
    #[serde(flatten)]
    pub caps: Caps,
    /// The stream will have cost this much at its end, if the remaining tasks cost what the finished ones did.
    pub usd_projected: Option<MicroUsd>,
    /// The stream will have used this many tokens at its end, if the remaining tasks use what the finished ones did.
    pub tokens_projected: Option<i64>,
    /// The stream was created at this Unix time, in seconds.
    pub created_at: i64,
    /// The stream ended at this Unix time, in seconds.
    pub ended_at: Option<i64>,
}

impl StreamSummary {
    /// Returns the word that is shown for the stream's state. A running stream may be shown as pausing or waiting.
    pub(crate) fn state_label(&self) -> String {
        if self.state == StreamState::Running && self.paused_by.is_some() {
            "pausing".into()
        } else if self.waiting.is_some() {
            "waiting".into()
        } else if self.is_incomplete() {
            "incomplete".into()
        } else {
            self.state.to_string()
        }
    }

    /// Returns whether the stream has run all that it was left to run, while some of its tasks stay cancelled.
    pub(crate) fn is_incomplete(&self) -> bool {
        self.state == StreamState::Done && self.task_counts.tasks_cancelled > 0
    }

    /// Describes the dollars spent so far. While units run, their requests are reserved for and not yet in doubt.
    pub(crate) fn spending(&self) -> String {
        let reserved = self.bill.usd_uncertain;
        if self.in_flight.is_empty() || reserved.0 == 0 || !self.bill.is_priced() {
            return self.bill.spending();
        }
        let settled = Bill { usd_uncertain: MicroUsd(0), ..self.bill };
        format!("{} + {reserved} reserved", settled.spending())
    }

    /// Returns the projected total as text: in dollars if those are known, and otherwise in tokens.
    pub(crate) fn projection(&self) -> Option<String> {
        let tokens = self.tokens_projected.filter(|&tokens| tokens > 0)?;
        match self.usd_projected {
            Some(usd) => Some(usd.to_string()),
            None => Some(text::count(tokens, "token")),
        }
    }

    /// Says why the stream stopped before it was done, and how to carry on. Returns `None` if it is running or done.
    pub(crate) fn problem(&self) -> Option<Problem> {
        let id = self.stream;
        let problem = match self.state {
            StreamState::Running | StreamState::Done => return None,
            StreamState::Cancelled => {
                let what = format!("stream {id} was cancelled");
                Problem::new(what, format!("`hone retry {id}` runs its remaining tasks"))
            }
            StreamState::Failed => {
                let what =
                    format!("stream {id} ended with {}", text::count(self.task_counts.tasks_failed, "failed task"));
                Problem::new(what, format!("`hone retry {id}` runs them again"))
            }
            StreamState::Paused => {
                let what = format!("stream {id} is paused, with all finished work kept");
                Problem::new(what, self.resume_hint.clone())
            }
        };
        let exit = match self.paused_by {
            Some(PausedBy::Cap | PausedBy::DailyCap) => Exit::Capped,
            _ => Exit::Unfinished,
        };
        Some(Problem { cause: self.cause.clone(), exit, ..problem })
    }
}
