//! Writes the message of an exported branch, which also serves as the description of its pull request.
//!
//! Invariant: the message leaves the project, so it quotes no task's prompt and holds no secret.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use super::export_merge::ExportOrder;
use super::export_source::ExportSource;

use crate::error::Result;
use crate::library::Branch;
use crate::library::experience::Lesson;
use crate::method::History;
use crate::records::history::history_of;
use crate::records::reader::ProjectReader;
use crate::store::{Store, Tree, TreeChanges, TreePath, added_lines};
use crate::text::{self, count, pattern};
use crate::unit::Unit;
use crate::views::entries::{entry_view, locate_entry};

const SUBJECT: &str = "Improve the coding agent's instructions";
const LINE_WIDTH: usize = 72;
const MAX_LESSON_CHARS: usize = 1500;
const MAX_QUOTE_CHARS: usize = 300;
const MAX_OBSERVATIONS: usize = 3;
const MAX_ENTRIES: usize = 20;

/// A code host would notify the person, or link and even close the issue, that a model's words happen to name.
static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|[\s(])(@[\w/-]+|(?:[\w.-]+/[\w.-]+)?#\d+)"));

pub(super) struct CommitMessage<'a> {
    pub order: &'a ExportOrder<'a>,
    /// `before` and `after` are the repository's harness without the commit and with it.
    pub before: &'a Tree,
    pub after: &'a Tree,
    pub changes: &'a TreeChanges,
    /// These are the repository's files without the commit.
    pub committed: &'a Tree,
}

/// What the commit's change was learned from.
#[derive(Default)]
struct ChangeSources {
    /// Each entry is given with the name of its branch in the library.
    entries: BTreeSet<(String, String)>,
    /// Each of these says how a part of the change did on tasks that it was not learned from.
    trials: Vec<String>,
    has_untried_part: bool,
}

impl CommitMessage<'_> {
    pub(super) async fn write(&self, store: &Store) -> Result<String> {
        let reader = self.order.reader;
        let sources = self.find_sources(store).await?;
        let mut lessons = Vec::new();
        let mut evidence = Vec::new();
        for (branch, id) in sources.entries.iter().take(MAX_ENTRIES) {
            let branch = Branch(branch.clone());
            // An entry may have been removed from the library by hand since.
            if let Ok(entry) = entry_view(reader, id, branch.experiment()).await
                && let Some(lesson) = describe_lesson(&entry.listed.experience.lesson)
                && !lessons.contains(&lesson)
            {
                lessons.push(lesson);
            }
            evidence.extend(evidence_of_entry(reader, &branch, id).await?);
        }
        if sources.entries.len() > MAX_ENTRIES {
            evidence
                .push(item(0, &format!("{} taught it too.", count(sources.entries.len() - MAX_ENTRIES, "more task"))));
        }
        evidence.splice(..0, sources.trials.iter().map(|trial| item(0, trial)));

        let mut sections = vec![SUBJECT.to_owned(), wrap(&opening(&sources), "", "")];
        for (heading, items) in [("Changes", self.describe_files()), ("Lessons", lessons), ("Evidence", evidence)] {
            if !items.is_empty() {
                sections.push(format!("{heading}:\n\n{}", items.join("\n")));
            }
        }
        let mut secrets = reader.secrets();
        secrets.add_env_files(self.after, store)?;
        Ok(format!("{}\n", secrets.mask(&sections.join("\n\n"))))
    }

    /// A promotion counts if the commit adds or removes one of the lines that it added or removed.
    async fn find_sources(&self, store: &Store) -> Result<ChangeSources> {
        let ExportOrder { reader, source, harness_folder, .. } = self.order;
        let committed_lines = changed_lines(self.before, self.after, store)?;
        let mut sources = ChangeSources::default();
        for promotion in reader.promotions_in_force().await? {
            let proposal = promotion.proposal;
            let lines = changed_lines(&store.get(proposal.before)?, &store.get(proposal.after)?, store)?;
            if *harness_folder == proposal.change.folder && !lines.is_disjoint(&committed_lines) {
                let branch = &proposal.change.branch;
                sources.entries.extend(proposal.change.entries.iter().map(|id| (branch.clone(), id.clone())));
                sources.has_untried_part |= proposal.trial.is_none() && proposal.change.duels.is_empty();
                let held_out = "On held-out tasks, solved without the change and with it";
                sources.trials.extend(proposal.trial.map(|trial| format!("{held_out}: {}", trial.gain)));
                sources.trials.extend(proposal.change.duels);
            }
        }
        if let ExportSource::Entry { id, experiment, .. } = source {
            let (branch, id) = locate_entry(reader, id, experiment.as_deref())?;
            sources.has_untried_part |= sources.entries.insert((branch.0, id));
        }
        Ok(sources)
    }

    fn describe_files(&self) -> Vec<String> {
        let describe =
            |path: &TreePath, change: &str| format!("- `{}`: {change}", text::one_line(path, MAX_QUOTE_CHARS));
        let written = self.changes.written.keys();
        let written =
            written.map(|path| describe(path, if self.committed.contains_key(path) { "edited" } else { "new" }));
        written.chain(self.changes.removed.iter().map(|path| describe(path, "removed"))).collect()
    }
}

fn changed_lines(before: &Tree, after: &Tree, store: &Store) -> Result<HashSet<(TreePath, String)>> {
    Ok(added_lines(store, before, after)?.into_iter().chain(added_lines(store, after, before)?).collect())
}

fn opening(sources: &ChangeSources) -> String {
    if sources.entries.is_empty() && !sources.trials.is_empty() {
        return "hone tried these edits by running the agent with and without them.".into();
    }
    if sources.entries.is_empty() {
        return "These edits were made in hone's copy of the agent's files. None comes from a task that hone ran."
            .into();
    }
    let tasks = count(sources.entries.len(), "task");
    let caveat = match (sources.trials.is_empty(), sources.has_untried_part) {
        (true, _) => " They have not been tried on other tasks, so review them as suggestions.",
        (false, true) => " Only some of them have been tried on other tasks.",
        (false, false) => "",
    };
    format!("hone learned these edits on {tasks}, by running the agent with and without them.{caveat}")
}

fn describe_lesson(lesson: &Lesson) -> Option<String> {
    let Lesson { cue, lesson, confidence, .. } = lesson;
    if lesson.is_empty() {
        return None;
    }
    let cue = text::one_line(cue.trim_end_matches(['.', ':']), MAX_QUOTE_CHARS);
    let confidence = text::one_line(confidence, MAX_QUOTE_CHARS);
    Some(item(0, &format!("{cue}: {} (Confidence: {confidence}.)", text::one_line(lesson, MAX_LESSON_CHARS))))
}

/// Says how the runs of the task that wrote the entry differed. An entry that was written by hand has no such task.
async fn evidence_of_entry(reader: &ProjectReader, branch: &Branch, id: &str) -> Result<Vec<String>> {
    let Some(task) = reader.ledger.entry_author(&branch.0, id).await? else { return Ok(Vec::new()) };
    let has_check = reader.ledger.task(task).await?.visible.check.is_some();
    let history = history_of(&reader.ledger, task).await?;
    let Some(selection) = history.selection().filter(|selection| selection.adopted) else {
        return Ok(vec![item(0, &format!("Task `{id}`: no edit did better than the old instructions."))]);
    };
    let mut items = vec![item(0, &format!("Task `{id}`: {}", describe_outcomes(&history, has_check)?))];
    let answers = selection.questions.iter().filter(|answer| answer.as_good.is_empty());
    let mut preferring =
        answers.filter(|answer| answer.chosen().is_some_and(|units| units.contains(&selection.winner)));
    if let Some(answer) = preferring.next() {
        let reason = text::one_line(&answer.reason, MAX_QUOTE_CHARS);
        let letter = answer.choice.as_deref().unwrap_or_default();
        items.push(item(
            1,
            &format!("A model that was not told which was which chose the new result, as {letter}: {reason}"),
        ));
    }
    let observations = history.delivered()?.contrast.iter().flat_map(|contrast| &contrast.observations);
    let telling = observations.filter(|observation| !observation.noise && !observation.text.starts_with("edited "));
    for observation in telling.take(MAX_OBSERVATIONS) {
        items.push(item(1, &format!("With the edits: {}", text::one_line(&observation.text, MAX_QUOTE_CHARS))));
    }
    Ok(items)
}

fn describe_outcomes(history: &History, has_check: bool) -> Result<String> {
    let describe = |unit: Unit| -> Result<String> {
        let shortfalls = &history.rollout(unit)?.shortfalls;
        let without_fault = if has_check { "the check passed" } else { "the work was delivered" };
        Ok(if shortfalls.is_empty() { without_fault.into() } else { shortfalls.join(" and ") })
    };
    Ok(format!("without the edits {}; with them {}.", describe(Unit::Reference(1))?, describe(history.winner())?))
}

/// Returns an item of a Markdown list, at this depth.
fn item(depth: usize, text: &str) -> String {
    let indent = "  ".repeat(depth);
    wrap(&MENTION.replace_all(text, "$1`$2`"), &format!("{indent}- "), &format!("{indent}  "))
}

fn wrap(text: &str, first_indent: &str, indent: &str) -> String {
    let options = textwrap::Options::new(LINE_WIDTH).initial_indent(first_indent).subsequent_indent(indent);
    textwrap::fill(text, options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation))
}
