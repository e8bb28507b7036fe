//! The headings that each field goes by. Every name here is in the form that `heading_key` gives.

use crate::task::answer_key::{ASSERTIONS, MODEL_LABELLED};
use crate::text;

pub(super) struct KnownField {
    pub name: &'static str,
    aliases: &'static [&'static str],
    /// These count only where the table has none of the field's usual names. The likeliest comes first.
    pub rare_aliases: &'static [&'static str],
}

pub(super) const PROMPT_FIELD: KnownField = KnownField {
    name: "prompt",
    aliases: &["question", "instruction", "instructions", "input", "problem", "query", "task"],
    rare_aliases: &["problemstatement", "messages", "conversations", "ctx"],
};

const ANSWER_FIELD: KnownField = KnownField {
    name: "answer",
    aliases: &["target", "expected", "expectedanswer", "expectedoutput", "finalanswer", "groundtruth"],
    rare_aliases: &["ideal", "answerkey", "correctanswer"],
};

pub(super) const CHOICES_FIELD: KnownField =
    KnownField::new("choices", &["options", "endings", "targetscores", "mc1targets"]);

/// The fields are given their columns in this order.
pub(super) const KNOWN_FIELDS: &[KnownField] = &[
    PROMPT_FIELD,
    KnownField::new("id", &["taskid", "uid", "questionid", "instanceid"]),
    KnownField::new("domain", &[]),
    KnownField::new("files", &["file", "filename", "attachment", "attachments"]),
    KnownField::new("revision", &["basecommit"]),
    KnownField::new("outputs", &[]),
    KnownField::new("check", &[]),
    KnownField::new("timeout", &[]),
    ANSWER_FIELD,
    KnownField::new("grader", &[]),
    KnownField::new("rubric", &["criteria"]),
    KnownField::new("relevant", &[]),
    KnownField::new("gold", &[]),
    CHOICES_FIELD,
    KnownField::new(ASSERTIONS, &[]),
    KnownField::new(MODEL_LABELLED, &["modellabelled"]),
];

/// These name the answer only beside choices. Elsewhere they often hold a class, or a verdict on some other reply.
pub(super) const CHOICE_ANSWER_NAMES: [&str; 3] = ["label", "correct", "answerindex"];

impl KnownField {
    const fn new(name: &'static str, aliases: &'static [&'static str]) -> Self {
        Self { name, aliases, rare_aliases: &[] }
    }

    /// Returns the field's own name, and then its aliases.
    pub(super) fn usual_names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }
}

/// Returns a heading without its case, its spacing and its punctuation. One that is all punctuation is only trimmed.
pub(super) fn heading_key(heading: &str) -> String {
    let key: String =
        text::composed(heading).chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    if key.is_empty() { heading.trim().into() } else { key }
}

pub(crate) fn is_choice_answer_heading(heading: &str) -> bool {
    CHOICE_ANSWER_NAMES.contains(&heading_key(heading).as_str())
}
