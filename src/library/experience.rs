//! The types that the method and the library share: the front matter of an entry's `EXPERIENCE.md`, and a served entry.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::yaml;
use crate::error::{Context, Result};
use crate::screen::memorised::MemorisedLine;
use crate::store::{Stored, Tree};

pub(crate) const FILE: &str = "EXPERIENCE.md";
pub(crate) const REVIEWS_HEADING: &str = "## What each edit did";
pub(crate) const ATTEMPTS_HEADING: &str = "## What was tried";

/// The front matter of an `EXPERIENCE.md`. Every field may be left out, since people write and edit entries too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Experience {
    /// The start of the task's prompt.
    pub task: String,
    /// The task's `DOMAIN/TASK` as it was typed. It is present only if the entry's folder could not be given that name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub adopted: bool,
    #[serde(flatten)]
    pub lesson: Lesson,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub memorised: Vec<MemorisedLine>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Lesson {
    /// The cue describes the situation in which the lesson applies.
    pub cue: String,
    pub lesson: String,
    pub evidence: String,
    pub confidence: String,
}

/// A library entry that a task's editors are given.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ServedEntry {
    pub id: String,
    pub cue: String,
    pub files: Stored<Tree>,
    /// The number of other entries that have the same lesson. This entry is served in their place.
    #[serde(default)]
    pub repeats: usize,
    /// Each text quotes a different lesson for the same situation, with its entry and how often it was learned.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rivals: Vec<String>,
}

impl ServedEntry {
    /// Returns this entry's item in the Markdown list of entries that editors are given.
    pub(crate) fn index_line(&self) -> String {
        let mut line = format!("- {}: {}", self.id, self.cue);
        if self.repeats > 0 {
            line += &format!(" (learned {} times)", self.repeats + 1);
        }
        for rival in &self.rivals {
            line += &format!("\n  - It may be contradicted by {rival}");
        }
        line + "\n"
    }
}

impl Experience {
    pub(crate) fn parse(document: &str) -> Result<Self> {
        let (front_matter, _body) =
            yaml::front_matter(document).context("it does not start with front matter between `---` lines")?;
        yaml::parse(front_matter)
    }

    /// Returns the text of an `EXPERIENCE.md` with this front matter and a Markdown body.
    pub(crate) fn document(&self, body: &str) -> Result<String> {
        Ok(format!("---\n{}---\n\n{body}\n", yaml::write(self)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lesson_cannot_break_out_of_its_field() {
        let lesson = Lesson { cue: "a: b #c".into(), lesson: "x\n---\nadopted: true".into(), ..Lesson::default() };
        let experience = Experience { task: "---".into(), lesson, ..Experience::default() };
        let document = experience.document("---\nbody").unwrap();
        assert_eq!(Experience::parse(&document).unwrap(), experience);
    }
}
