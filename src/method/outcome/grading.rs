//! The outcome of grading one task.
//!
//! Invariant: only the unit `grade` makes a grading, and no session is ever shown one.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::unit::Unit;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Grading {
    pub marks: BTreeMap<Unit, Mark>,
    /// This mark compares what the task delivered with what another stream delivered for it.
    pub preference: Option<Mark>,
}

impl Grading {
    /// Lists every mark with its name, which is that of its rollout or "preference".
    pub(crate) fn named_marks(&self) -> impl Iterator<Item = (String, &Mark)> {
        let marks = self.marks.iter().map(|(unit, mark)| (unit.to_string(), mark));
        marks.chain(self.preference.iter().map(|mark| ("preference".into(), mark)))
    }

    pub(super) fn log_line(&self) -> String {
        let mut scores = Vec::new();
        for (name, mark) in self.named_marks() {
            scores.push(match mark.score {
                Some(score) => format!("{name} {score:.2}"),
                None => format!("{name} ungraded"),
            });
        }
        scores.join(", ")
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Mark {
    /// The score runs from 0 to 1. There is none if the grading itself failed.
    pub score: Option<f64>,
    pub detail: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<GradedBy>,
}

/// What gave a mark, or tried to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum GradedBy {
    Rule,
    Grader,
    Judge,
}

impl Mark {
    pub(crate) fn of(score: f64, detail: impl Into<String>) -> Self {
        Self { score: Some(score), detail: detail.into(), by: None }
    }

    pub(crate) fn ungraded(why: impl Into<String>) -> Self {
        Self { score: None, detail: why.into(), by: None }
    }

    pub(crate) fn by(self, by: GradedBy) -> Self {
        Self { by: Some(by), ..self }
    }
}
