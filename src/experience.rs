//! What the method and the library both know of an entry: the front matter of its `EXPERIENCE.md`, and its files.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::config::yaml;
use crate::store::{Stored, Tree};
use crate::text;

pub(crate) const FILE: &str = "EXPERIENCE.md";

/// Every field may be left out, since people write and mend entries too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Experience {
    /// The start of the task's prompt.
    pub task: String,
    pub adopted: bool,
    #[serde(flatten)]
    pub lesson: Lesson,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub memorised: Vec<Memorised>,
}

/// A line of an adopted harness that carries its task's own numbers, names or passages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Memorised {
    pub path: String,
    /// By its text and not its number, which a person's edit would shift.
    pub line: String,
    pub holds: String,
}

impl Memorised {
    pub(crate) fn quote(line: &str) -> String {
        text::headline(line, 300)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Lesson {
    /// When the lesson applies.
    pub cue: String,
    pub lesson: String,
    pub evidence: String,
    pub confidence: String,
}

/// A library entry that a task's editors are given.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Served {
    pub id: String,
    pub cue: String,
    pub files: Stored<Tree>,
}

impl Experience {
    pub(crate) fn parse(document: &str) -> Result<Self> {
        yaml::parse(yaml::front_matter(document).context("it does not start with front matter between `---` lines")?.0)
    }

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
        let experience = Experience { task: "---".into(), adopted: false, lesson, memorised: Vec::new() };
        assert_eq!(Experience::parse(&experience.document("---\nbody").unwrap()).unwrap(), experience);
    }
}
