//! A task that has been checked, and whose files have not been read yet.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::fields::TaskFields;
use crate::store::Tree;
use crate::task::answer_key::AnswerKey;

/// This name stands in where a source gives a task no domain, or a folder has no name.
pub(crate) const DEFAULT_NAME: &str = "default";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct TaskDraft {
    pub domain: String,
    pub id: String,
    /// This is true if the id was made up from the task's position.
    pub unnamed: bool,
    /// This is the number of the task's line or, where it has no line, its position from 1.
    pub place: i64,
    /// This tells where the task was written, as in "row 3", for messages.
    pub(in crate::task) origin: String,
    pub(in crate::task) prompt: String,
    pub(in crate::task) fields: TaskFields,
    /// This is an index into `CollectedDrafts::input_specs`.
    #[serde(rename = "wanted")]
    pub(in crate::task) input_spec_index: usize,
    /// The row is kept as it was written only if it is to be handed back.
    pub(in crate::task) row: Option<Box<Map<String, Value>>>,
}

impl TaskDraft {
    /// Returns the answer key without its files, which have not been read yet.
    pub(crate) fn answer_key_without_files(&self) -> AnswerKey {
        AnswerKey { fields: self.fields.hidden.clone(), files: Tree::default() }
    }

    pub(crate) fn prompt_bytes(&self) -> usize {
        self.prompt.len()
    }

    pub(crate) fn has_environment(&self) -> bool {
        self.fields.environment.is_some()
    }

    pub(crate) fn check(&self) -> Option<&str> {
        self.fields.check.as_deref()
    }

    /// Hashes the domain and the id, so that repeated ids can be found without holding every id in memory.
    pub(in crate::task) fn name_hash(&self) -> u64 {
        self.seeded_hash("name", 0)
    }

    /// Of the task, only the domain and the id are hashed, so the result does not depend on the order of the source.
    pub(in crate::task) fn seeded_hash(&self, purpose: &str, seed: u32) -> u64 {
        let hash = blake3::hash(format!("{purpose}\0{seed}\0{}\0{}", self.domain, self.id).as_bytes());
        let first_bytes = std::array::from_fn(|index| hash.as_bytes()[index]);
        u64::from_be_bytes(first_bytes)
    }
}
