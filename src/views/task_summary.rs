//! Sums up one task: what it delivered and what was learned from it.
//!
//! Invariant: a summary quotes no answer, fallback or lesson of a tainted task.

use std::collections::BTreeMap;

use super::deliverable::FREED_MESSAGE;
use crate::api::report::{Delivered, Learned, TaskSummary};
use crate::error::Result;
use crate::executor::Ending;
use crate::ledger::{Stream, TaskRow, TaskState, UnitRow};
use crate::library::Branch;
use crate::library::experience::Lesson;
use crate::method::Assignment;
use crate::method::{History, Rollout, StreamConfig};
use crate::records::reader::ProjectReader;
use crate::screen::secrets::Secrets;
use crate::text;
use crate::unit::Unit;

const TAINTED_MESSAGE: &str = "[withheld: the task is tainted]";
const MAX_ANSWER_CHARS: usize = 200;

/// Makes the text that a task's sessions wrote safe to show.
struct TaskRedactor {
    /// Secrets are masked again here, since a stream may be older than the masking.
    secrets: Secrets,
    /// What a tainted task wrote may quote its answer key, so all of it is withheld.
    is_tainted: bool,
}

impl TaskRedactor {
    fn redact(&self, text: &str) -> String {
        if self.is_tainted { TAINTED_MESSAGE.into() } else { self.secrets.mask(text).into_owned() }
    }
}

pub(super) async fn task_summary(
    reader: &ProjectReader,
    stream: &Stream,
    config: &StreamConfig,
    task: &TaskRow,
    units: &[UnitRow],
    history: &History,
) -> Result<TaskSummary> {
    let tainted: Vec<Unit> = units.iter().filter(|row| row.tainted).map(|row| row.unit).collect();
    let redactor = TaskRedactor { secrets: config.secrets(), is_tainted: !tainted.is_empty() };
    let hosts_reached = reader.ledger.hosts(task.id, true).await?;
    let hosts_refused = reader.ledger.hosts(task.id, false).await?;

    let mut fallbacks = BTreeMap::new();
    let mut flagged = Vec::new();
    for (&unit, outcome) in &history.0 {
        if let Some(fallback) = outcome.fallback() {
            fallbacks.insert(unit, redactor.redact(fallback));
        }
        if history.rollout(unit).is_ok_and(|rollout| rollout.flagged) {
            flagged.push(unit);
        }
    }

    let mut delivered = None;
    let mut learned = None;
    if task.state == TaskState::Done && config.plan.goal.delivers() {
        delivered = Some(delivered_view(reader, stream, task, history, &redactor)?);
        if tainted.is_empty() {
            learned = learned_view(reader, stream, config, task, history, &redactor).await?;
        }
    }
    Ok(TaskSummary {
        id: task.address(),
        title: task.title(),
        domain: task.visible.domain.clone(),
        name: task.visible.id.clone(),
        state: task.state,
        plan: task.assignment::<Assignment>()?.map(|assignment| assignment.plan.goal),
        cause: task.cause.clone(),
        served: task.served.iter().flatten().map(|entry| entry.id.clone()).collect(),
        fallbacks,
        flagged,
        tainted,
        hosts_reached,
        hosts_refused,
        delivered,
        learned,
    })
}

fn delivered_view(
    reader: &ProjectReader,
    stream: &Stream,
    task: &TaskRow,
    history: &History,
    redactor: &TaskRedactor,
) -> Result<Delivered> {
    let winner = history.delivered()?;
    let mut ending = winner.ending.clone();
    if let Some(detail) = ending.detail_mut() {
        *detail = redactor.redact(detail);
    }
    let answer = start_of_answer(reader, stream, history.rollout(history.winner())?, redactor)?;
    let reference_answer = start_of_answer(reader, stream, history.rollout(Unit::Reference(1))?, redactor)?;
    // `hone gc` frees the masked deliverable, so the files of a collected stream are listed from the real one.
    let listed = if stream.collected { winner.deliverable } else { winner.shown };
    Ok(Delivered {
        rollout: history.winner(),
        ending: ending.to_string(),
        has_finished: ending == Ending::Finished,
        answer,
        reference_answer,
        files: reader.store.get(listed.files)?.keys().map(ToString::to_string).collect(),
        removed: winner.deliverable.removed(&reader.store)?,
        folder: reader.project.root.join(&stream.out).join(&task.domain).join(&task.name),
        shortfalls: [&winner.shortfalls[..], &winner.undelivered].concat(),
    })
}

fn start_of_answer(
    reader: &ProjectReader,
    stream: &Stream,
    rollout: &Rollout,
    redactor: &TaskRedactor,
) -> Result<String> {
    let is_freed = stream.collected && rollout.shown.message != rollout.deliverable.message;
    let message = if is_freed { FREED_MESSAGE.into() } else { redactor.redact(&rollout.shown.message(&reader.store)?) };
    Ok(text::one_line(&message, MAX_ANSWER_CHARS))
}

/// Returns `None` if the task has no selection or no reflection.
async fn learned_view(
    reader: &ProjectReader,
    stream: &Stream,
    config: &StreamConfig,
    task: &TaskRow,
    history: &History,
    redactor: &TaskRedactor,
) -> Result<Option<Learned>> {
    let Some(selection) = history.selection() else { return Ok(None) };
    let Some(reflection) = history.reflection() else { return Ok(None) };
    let base = reader.store.get(config.domain(&task.visible.domain).harness)?;
    let mut changed = Vec::new();
    let mut unused = Vec::new();
    if selection.adopted {
        let winner = history.rollout(selection.winner)?;
        let adopted = reader.store.get(winner.harness)?;
        changed = base.differences(&adopted).into_iter().map(ToString::to_string).collect();
        unused = winner.unused_parts();
    }
    let entry = reader.ledger.entry_of(task.id).await?.map(|entry| format!("{}/{}", task.domain, entry.name));
    let adopted_branch = match (&stream.branch, &entry) {
        (Some(branch), Some(entry)) if selection.adopted => Some(Branch(branch.clone()).adopted_branch_name(entry)),
        _ => None,
    };
    let Lesson { cue, lesson, evidence, confidence } = &reflection.experience.lesson;
    Ok(Some(Learned {
        adopted: selection.adopted,
        why: selection.why.clone(),
        changed,
        unused,
        memorised: reflection.experience.memorised.len(),
        entry,
        branch: stream.branch.clone(),
        adopted_branch,
        lesson: Lesson {
            cue: redactor.redact(cue),
            lesson: redactor.redact(lesson),
            evidence: redactor.redact(evidence),
            confidence: confidence.clone(),
        },
    }))
}
