//! Writes a task's library entry to the store: `EXPERIENCE.md`, `adoption.json` and the adopted harness.
//!
//! Invariant: no time and no cost enters an entry, so a resumed run writes the same one.

use std::fmt::Write;

use super::reply::{EditReview, ReflectorReply};
use crate::error::Result;
use crate::library::experience::{self, ATTEMPTS_HEADING, Experience, Lesson, REVIEWS_HEADING};
use crate::method::context::JobContext;
use crate::method::memory::memorised_lines;
use crate::method::outcome::{Edit, Reflection, Selection};
use crate::store::{Store, Stored, Tree};
use crate::text;

const MAX_NAME_CHARS: usize = 1100;
const MAX_CUE_CHARS: usize = 200;
const MAX_LESSON_CHARS: usize = 1500;
const MAX_EVIDENCE_CHARS: usize = 1000;
const MAX_CONFIDENCE_CHARS: usize = 20;
const MAX_REFUSAL_CHARS: usize = 300;
const MAX_DIFF_CHARS: usize = 4000;
const MAX_REVIEWS: usize = 100;
const MAX_REVIEW_CHARS: usize = 1000;

// These limits apply to each edit in the list of what was tried.
const MAX_EDIT_SUMMARY_CHARS: usize = 500;
const MAX_DECISIONS: usize = 100;
const MAX_DECISION_CHARS: usize = 400;
const MAX_OBSERVATIONS: usize = 5;
const MAX_OBSERVATION_CHARS: usize = 300;

/// The harness that a task adopted, with its secrets concealed.
struct AdoptedHarness {
    files: Tree,
    diff_from_base: String,
    /// The library commits the base too, as the parent of the adopted harness. This is set if the base holds a secret.
    concealed_base: Option<Stored<Tree>>,
}

/// `refusal` says why the reflector's reply was refused, in which case `reply` is empty.
pub(super) fn write(
    context: &JobContext<'_>,
    selection: &Selection,
    reply: ReflectorReply,
    refusal: Option<String>,
) -> Result<Reflection> {
    let store = context.services.store;
    let mut experience = Experience {
        task: context.task_summary(),
        name: original_task_name(context),
        adopted: selection.adopted,
        lesson: mask_lesson(context, &reply.lesson.unwrap_or_default()),
        memorised: Vec::new(),
    };
    let mut files = Tree::default();
    let mut concealed_base = None;

    let mut body = opening(context, selection, refusal.as_deref())?;
    if selection.adopted {
        let adopted = load_adopted_harness(context, selection)?;
        let diff = text::clip(&adopted.diff_from_base, MAX_DIFF_CHARS);
        writeln!(body, "\n{}", text::fence(&text::printable(&diff)))?;
        files.insert_under("harness", &adopted.files);
        experience.memorised = memorised_lines(context, &adopted.files, store)?;
        concealed_base = adopted.concealed_base;
    }
    if !experience.memorised.is_empty() {
        writeln!(body, "\nThe lines under `memorised` above are true of this task alone. Do not copy them.")?;
    }
    write_edit_reviews(&mut body, context, &reply.edits)?;
    write_what_was_tried(&mut body, context)?;

    let adoption = serde_json::to_string_pretty(selection)? + "\n";
    let document = experience.document(body.trim())?;
    for (name, text) in [(experience::FILE, document), ("adoption.json", adoption)] {
        files.insert(name.parse()?, store.put_bytes(context.secrets.mask(&text).as_bytes())?);
    }
    Ok(Reflection { experience, entry: store.put(&files)?, concealed_base, fallback: refusal })
}

/// Returns the task's name as the user wrote it, or `None` if its slug says the same.
fn original_task_name(context: &JobContext<'_>) -> Option<String> {
    let task = &context.job.task;
    let name = format!("{}/{}", task.domain, task.id);
    if name == task.slug() { None } else { Some(context.masked_line(&name, MAX_NAME_CHARS)) }
}

fn mask_lesson(context: &JobContext<'_>, lesson: &Lesson) -> Lesson {
    Lesson {
        cue: context.masked_line(&lesson.cue, MAX_CUE_CHARS),
        lesson: context.masked_line(&lesson.lesson, MAX_LESSON_CHARS),
        evidence: context.masked_line(&lesson.evidence, MAX_EVIDENCE_CHARS),
        confidence: context.masked_line(&lesson.confidence, MAX_CONFIDENCE_CHARS),
    }
}

/// Starts the entry's body with what was decided, and with any reply that was refused.
fn opening(context: &JobContext<'_>, selection: &Selection, reflector_refusal: Option<&str>) -> Result<String> {
    let heading = if selection.adopted { "Adopted" } else { "Kept the base" };
    let mut body = format!("# {heading}\n\n{}\n", selection.why);
    if let Some(refusal) = &selection.fallback {
        let refusal = context.masked_line(refusal, MAX_REFUSAL_CHARS);
        writeln!(body, "\nThe selector's reply was refused: {refusal}")?;
    }
    if let Some(refusal) = reflector_refusal {
        let refusal = context.masked_line(refusal, MAX_REFUSAL_CHARS);
        writeln!(body, "\nThere is no lesson, since the reflector's reply was refused: {refusal}")?;
    }
    Ok(body)
}

fn load_adopted_harness(context: &JobContext<'_>, selection: &Selection) -> Result<AdoptedHarness> {
    let store = context.services.store;
    let concealment = context.concealment()?;
    let base = concealment.conceal(&store.get(context.domain.harness)?, store)?;
    let winner = context.job.history.rollout(selection.winner)?;
    let files = concealment.conceal(&store.get(winner.harness)?, store)?;
    let diff_from_base = store.diff(&base, &files)?;
    let stored_base = store.put(&base)?;
    let concealed_base = if stored_base == context.domain.harness { None } else { Some(stored_base) };
    Ok(AdoptedHarness { files, diff_from_base, concealed_base })
}

fn write_edit_reviews(body: &mut String, context: &JobContext<'_>, reviews: &[EditReview]) -> Result<()> {
    if !reviews.is_empty() {
        writeln!(body, "\n{REVIEWS_HEADING}\n")?;
    }
    for EditReview { candidate, component, change, observed, verdict } in reviews.iter().take(MAX_REVIEWS) {
        let review = format!("{candidate}, {component}: {change} Observed: {observed} Verdict: {verdict}.");
        writeln!(body, "- {}", context.masked_line(&review, MAX_REVIEW_CHARS))?;
    }
    Ok(())
}

fn write_what_was_tried(body: &mut String, context: &JobContext<'_>) -> Result<()> {
    writeln!(body, "\n{ATTEMPTS_HEADING}\n")?;
    for (unit, rollout) in context.job.history.rollouts() {
        let Some(author) = unit.author() else { continue };
        let edit = context.job.history.edit(author)?;
        let summary = summarise_edit(edit, context.services.store)?;
        writeln!(body, "- {unit} {}", context.masked_line(&summary, MAX_EDIT_SUMMARY_CHARS))?;
        for decision in edit.decisions.iter().take(MAX_DECISIONS) {
            writeln!(body, "  - decided: {}", context.masked_line(&decision.to_string(), MAX_DECISION_CHARS))?;
        }
        let Some(contrast) = &rollout.contrast else { continue };
        let observations = contrast.observations.iter().filter(|observation| !observation.noise);
        for observation in observations.take(MAX_OBSERVATIONS) {
            let line = context.masked_line(&observation.text, MAX_OBSERVATION_CHARS);
            writeln!(body, "  - {}: {line}", observation.id)?;
        }
    }
    Ok(())
}

fn summarise_edit(edit: &Edit, store: &Store) -> Result<String> {
    let changed = edit.describe_changed_files(store)?;
    Ok(match &edit.fallback {
        Some(why) => format!("fell back to the harness it started from: {why}"),
        None => format!("{changed}. {}", edit.notes),
    })
}
