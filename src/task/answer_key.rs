//! The hidden part of a task, which is kept for grading.
//!
//! Invariant: no rollout or session is given any of it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::visible::Task;
use crate::screen::leaks::LeakScreen;
use crate::store::Tree;
use crate::text::json::{strings, to_text};

/// This hidden field holds the `answer` as its spreadsheet cell showed it.
pub(crate) const ANSWER_AS_SHOWN: &str = "answer as shown";

/// This hidden field holds a list of `{type, value}`.
pub(crate) const ASSERTIONS: &str = "assert";

/// This hidden field marks a task whose labels a model wrote.
pub(crate) const MODEL_LABELLED: &str = "model_labelled";

/// A task is graded by these fields, so none of them may be put into its prompt.
pub(super) const HIDDEN_FIELDS: [&str; 7] =
    ["answer", "grader", "rubric", ASSERTIONS, "relevant", "gold", MODEL_LABELLED];

/// These fields only say how work is graded. Any other may hold the result, which a good agent arrives at by itself.
const GRADING_FIELDS: [&str; 2] = ["rubric", "grader"];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct AnswerKey {
    pub(super) fields: Map<String, Value>,
    pub files: Tree,
}

impl AnswerKey {
    pub(crate) fn field(&self, name: &str) -> &Value {
        self.fields.get(name).unwrap_or(&Value::Null)
    }

    /// Returns the answer as text, for a grader or a judge to go by.
    pub(crate) fn answer(&self) -> Option<String> {
        match self.field("answer") {
            Value::Null => None,
            answer => Some(to_text(answer)),
        }
    }

    /// Returns a screen for the words of this key that must never reach an agent.
    pub(crate) fn leak_screen<'a>(&'a self, task: &'a Task) -> LeakScreen<'a> {
        let hidden_texts = GRADING_FIELDS.into_iter().flat_map(|name| strings(self.field(name))).collect();
        let mut known_texts = strings(self.field("answer"));
        known_texts.push(&task.prompt);
        known_texts.extend(task.check.as_deref());
        LeakScreen::new(hidden_texts, &self.files, known_texts).with_image_files(task.environment.build_files())
    }
}
