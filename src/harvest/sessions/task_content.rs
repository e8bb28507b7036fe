//! Decides what a session's task holds, from the session and from what an earlier harvest wrote.
//!
//! Invariant: a text that was masked stays masked, even once its secret has left the `.env` file.

use std::sync::LazyLock;

use regex::Regex;

use super::corrections::SessionRubric;
use super::survey::UsableSession;
use crate::api::harvest_sessions::SessionMark;
use crate::harvest::task_folder::prompt_file_text;
use crate::screen::secrets::Secrets;
use crate::text::pattern;

/// A rubric that is longer than this could not be graded.
const MAX_CRITERIA: usize = 1000;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[secret: [^\]\n]*\]"));

pub(super) struct TaskContent {
    /// This is the text of `task.md`.
    pub prompt: String,
    pub revision: String,
    pub check: Option<String>,
    pub rubric: SessionRubric,
    /// The rubric was made from this many later prompts.
    pub later_prompts: usize,
    pub marks: Vec<SessionMark>,
}

impl TaskContent {
    pub(super) fn of(usable: &UsableSession, models_rubric: Option<SessionRubric>, check: Option<String>) -> Self {
        let prompts = &usable.prompts;
        let mut rubric = models_rubric.unwrap_or_else(|| SessionRubric::from_signs(prompts));
        rubric.criteria.truncate(MAX_CRITERIA);
        Self {
            // A file with a NUL would not be read as text.
            prompt: prompt_file_text(&prompts.first.text.replace('\0', "\u{fffd}")),
            revision: usable.start.commit.to_string(),
            check,
            rubric,
            later_prompts: prompts.later.len(),
            marks: usable.marks(),
        }
    }

    /// Keeps what this harvest could not make again: a model's rubric, the corrections of a log that has since lost
    /// them, an earlier `--test`, and earlier masks.
    pub(super) fn keep_from(&mut self, mut written: Self, secrets: &Secrets) {
        written.mask(secrets);
        if written.prompt != self.prompt && is_masked_form(&written.prompt, &self.prompt) {
            self.prompt = written.prompt;
            self.add_mark(SessionMark::Masked);
        }
        self.check = self.check.take().or(written.check);
        let is_poorer = written.rubric.is_reviewed || self.rubric.criteria.len() < written.rubric.criteria.len();
        if is_poorer && !self.rubric.is_reviewed {
            self.rubric = written.rubric;
            self.later_prompts = written.later_prompts;
        } else {
            keep_masks(&mut self.rubric.criteria, written.rubric.criteria);
        }
    }

    /// Prepares the content of a task that the user has edited for the report, which never shows a secret.
    pub(super) fn for_report_of_edited(mut self, secrets: &Secrets) -> Self {
        self.marks.retain(|&mark| mark != SessionMark::Masked);
        let has_placeholder = PLACEHOLDER.is_match(&self.prompt);
        if self.mask(secrets) {
            self.add_mark(SessionMark::Unmasked);
        } else if has_placeholder {
            self.add_mark(SessionMark::Masked);
        }
        self
    }

    /// Returns whether there was anything to mask.
    fn mask(&mut self, secrets: &Secrets) -> bool {
        let mut has_changed = false;
        for text in self.rubric.criteria.iter_mut().chain([&mut self.prompt]) {
            let masked = secrets.mask(text).into_owned();
            has_changed |= masked != *text;
            *text = masked;
        }
        has_changed
    }

    fn add_mark(&mut self, mark: SessionMark) {
        self.marks.push(mark);
        self.marks.sort();
        self.marks.dedup();
    }
}

/// Each written criterion stands for at most one of the new ones.
fn keep_masks(criteria: &mut [String], mut written: Vec<String>) {
    for criterion in criteria {
        let same = written.iter().position(|old| old == criterion);
        if let Some(position) = same.or_else(|| written.iter().position(|old| is_masked_form(old, criterion))) {
            *criterion = written.remove(position);
        }
    }
}

/// Returns whether `masked` is `text` with one or more stretches replaced by placeholders.
fn is_masked_form(masked: &str, text: &str) -> bool {
    let pieces = Vec::from_iter(PLACEHOLDER.split(masked));
    let [first, middle @ .., last] = &pieces[..] else { return false };
    let Some(inner) = text.strip_prefix(*first).and_then(|rest| rest.strip_suffix(*last)) else { return false };
    middle.iter().try_fold(inner, |rest, piece| Some(rest.split_once(*piece)?.1)).is_some()
}
