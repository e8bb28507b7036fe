//! The visible part of a task.

use serde::{Deserialize, Serialize};

use crate::config::Timeout;
use crate::environment::Environment;
use crate::error::Result;
use crate::screen::verdicts::VerdictMarkers;
use crate::store::{Hash, Store, Stored, Tree, TreePath};
use crate::text;

/// A `Task` holds all that the improvement loop may know about a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Task {
    pub domain: String,
    pub id: String,
    pub prompt: String,
    pub files: Stored<Tree>,
    /// This is true if the task's files are a git repository, in which case a patch is delivered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repository: bool,
    /// The harness was imported from the folder that the task's files come from, if this names that import.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imported_from: Option<Hash>,
    pub outputs: Vec<TreePath>,
    pub check: Option<String>,
    pub timeout: Option<Timeout>,
    pub own_markers: VerdictMarkers,
    /// What this leaves out is taken from the environment of the task's domain.
    #[serde(default, skip_serializing_if = "Environment::is_default")]
    pub environment: Environment,
}

impl Task {
    /// Makes a task without files, for a session that hone itself starts.
    pub(crate) fn from_prompt(domain: &str, id: &str, prompt: &str, store: &Store) -> Result<Self> {
        Ok(Self {
            domain: domain.into(),
            id: id.into(),
            prompt: prompt.into(),
            files: store.put(&Tree::default())?,
            repository: false,
            imported_from: None,
            outputs: Vec::new(),
            check: None,
            timeout: None,
            own_markers: VerdictMarkers::default(),
            environment: Environment::default(),
        })
    }

    /// Returns `DOMAIN/TASK` in a form that is safe as a path and as a git ref.
    pub(crate) fn slug(&self) -> String {
        format!("{}/{}", text::slug(&self.domain), text::slug(&self.id))
    }

    /// Returns `DOMAIN/TASK` as a message names the task.
    pub(crate) fn title(&self) -> String {
        const MAX_CHARS: usize = 120;
        text::one_line(&format!("{}/{}", self.domain, self.id), MAX_CHARS)
    }

    /// Hashes everything but the id, so that a renamed task keeps its hash.
    pub(crate) fn hash(&self) -> Result<Hash> {
        Hash::of_value(&Self { id: String::new(), ..self.clone() })
    }
}
