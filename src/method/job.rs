//! A job is all that one unit needs. It names content by hash and holds no path of the host, so it can run anywhere.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::history::History;
use super::outcome::Deliverable;
use super::stream_config::StreamConfig;
use crate::library::experience::ServedEntry;
use crate::store::{Stored, Tree};
use crate::task::{AnswerKey, Task};
use crate::unit::Unit;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub config: Stored<StreamConfig>,
    pub task: Task,
    pub unit: Unit,
    pub history: History,
    pub library: Vec<ServedEntry>,
    /// The user has written these notes to the domain's editors.
    pub notes: String,
    /// The task was given these harnesses to choose among. Each is listed under the id of its entry.
    pub candidates: BTreeMap<String, Stored<Tree>>,
    /// In a duel, this harness is tried against the base.
    pub challenger: Option<Stored<Tree>>,
    /// Where two streams are compared, this is what the other one delivered for the same task.
    pub rival: Option<Deliverable>,
    /// This is set only where the plan opens the answer key. It is never serialised, so no worker can be sent it.
    #[serde(skip)]
    pub answer_key: Option<AnswerKey>,
}

impl Job {
    /// Makes a job that sees nothing but its task.
    pub(crate) fn new(config: Stored<StreamConfig>, task: Task, unit: Unit) -> Self {
        Self {
            config,
            task,
            unit,
            history: History::default(),
            library: Vec::new(),
            notes: String::new(),
            candidates: BTreeMap::new(),
            challenger: None,
            rival: None,
            answer_key: None,
        }
    }
}
