//! Gathers all that a reviewer reads about a task or a rollout: diffs, aligned calls and deliverables.

use serde::Serialize;

use super::deliverable::{DeliverableView, deliverable_view};
use super::diff::masked_diff;
use super::show::{task_view, unit_summary};
use crate::api::show::{TaskView, UnitSummary};
use crate::error::{Problem, Result, bail};
use crate::ledger::{Stream, StreamId, TaskRow};
use crate::library::Branch;
use crate::method::contrast::{AlignedRow, Contrast};
use crate::method::{Edit, Grading, History, Plan, Selection, StreamConfig};
use crate::records::checks::check_not_collected;
use crate::records::history::history_of;
use crate::records::reader::ProjectReader;
use crate::records::task_config::config_of_task;
use crate::store::{Blob, Stored, Tree};
use crate::text;
use crate::unit::{Mode, Unit};

const MAX_QUOTED_NAME_CHARS: usize = 100;

#[derive(Serialize)]
pub(crate) struct TaskDetail {
    pub task: TaskView,
    pub stream: StreamId,
    pub plan: Plan,
    pub experiment: Option<String>,
    /// This is true once `hone gc` has freed the task's trajectories and losing deliverables.
    pub collected: bool,
    /// This is the whole change from the base. It is given only if the adopted harness took several edits to make.
    pub adopted_diff: Option<String>,
    pub candidates: Vec<CandidateView>,
    pub choice: Option<Selection>,
    pub grading: Option<Grading>,
    pub delivery: Option<DeliverableView>,
}

/// A candidate is a harness that an editor or a composer wrote.
#[derive(Serialize)]
pub(crate) struct CandidateView {
    /// This rollout runs the candidate.
    pub unit: Unit,
    /// This session wrote the candidate.
    pub author: Unit,
    pub edit: Edit,
    pub diff: String,
    /// The contrast is known only once the rollout has run.
    pub contrast: Option<Contrast>,
}

#[derive(Serialize)]
pub(crate) struct RolloutDetail {
    /// This is `STREAM/DOMAIN/TASK`.
    pub task: String,
    /// The domain and the task's name are given as they were typed.
    pub domain: String,
    pub name: String,
    pub stream: StreamId,
    pub unit: UnitSummary,
    /// These are all of the task's recorded rollouts, including this one.
    pub siblings: Vec<Unit>,
    pub candidate: Option<CandidateView>,
    /// This is true if the rollout left a trajectory.
    pub traced: bool,
    pub rows: Vec<AlignedRow>,
    pub delivery: DeliverableView,
    /// This is the deliverable of the rollout that this one is contrasted with.
    pub reference: Option<DeliverableView>,
}

/// What the ledger holds about a task, besides the task's own row.
struct TaskRecords {
    stream: Stream,
    config: StreamConfig,
    history: History,
}

impl TaskRecords {
    async fn load(reader: &ProjectReader, task: &TaskRow) -> Result<Self> {
        let stream = reader.ledger.stream(task.stream).await?;
        let config = config_of_task(&reader.config(&stream)?, task)?.into_owned();
        let history = history_of(&reader.ledger, task.id).await?;
        Ok(Self { stream, config, history })
    }
}

pub(crate) async fn task_detail(reader: &ProjectReader, task: &TaskRow) -> Result<TaskDetail> {
    let TaskRecords { stream, config, history } = TaskRecords::load(reader, task).await?;
    let view = task_view(reader, task).await?;
    let base = config.domain(&task.visible.domain).harness;
    let adopted_diff = whole_adopted_diff(reader, base, &history)?;
    let mut candidates = Vec::new();
    for unit in units_in_reading_order(config.plan, &history) {
        candidates.extend(candidate_view(reader, unit, &history)?);
    }
    let delivery = match &view.summary.delivered {
        Some(delivered) => Some(deliverable_view(reader, delivered.rollout, &history, stream.collected)?),
        None => None,
    };
    Ok(TaskDetail {
        task: view,
        stream: stream.id,
        plan: config.plan,
        experiment: stream.branch.and_then(|branch| Branch(branch).experiment().map(String::from)),
        collected: stream.collected,
        adopted_diff,
        candidates,
        choice: history.selection().cloned(),
        grading: history.grading().cloned(),
        delivery,
    })
}

/// The winner comes first. In parallel mode every composition cites every probe, so the probes come before the finals.
fn units_in_reading_order(plan: Plan, history: &History) -> Vec<Unit> {
    let winner = history.selection().map(|selection| selection.winner);
    let mut units = plan.units();
    units.sort_by_key(|&unit| {
        let is_not_winner = Some(unit) != winner;
        let is_parallel_final = plan.mode == Mode::Parallel && matches!(unit, Unit::Final(_));
        (is_not_winner, is_parallel_final)
    });
    units
}

/// Returns `None` if nothing was adopted, or if the winner's own diff starts at the base and so shows everything.
fn whole_adopted_diff(reader: &ProjectReader, base: Stored<Tree>, history: &History) -> Result<Option<String>> {
    let Some(selection) = history.selection().filter(|selection| selection.adopted) else { return Ok(None) };
    let Some(author) = selection.winner.author() else { return Ok(None) };
    let last_edit = history.edit(author)?;
    if last_edit.start == base {
        return Ok(None);
    }
    Ok(Some(masked_diff(reader, base, last_edit.harness)?))
}

/// Returns the whole change from the base to the harness that the task adopted, if it adopted one.
pub(crate) async fn adopted_change(reader: &ProjectReader, task: &TaskRow) -> Result<Option<String>> {
    let TaskRecords { config, history, .. } = TaskRecords::load(reader, task).await?;
    let Some(selection) = history.selection().filter(|selection| selection.adopted) else { return Ok(None) };
    let base = config.domain(&task.visible.domain).harness;
    Ok(Some(masked_diff(reader, base, history.rollout(selection.winner)?.harness)?))
}

pub(crate) async fn rollout_detail(reader: &ProjectReader, task: &TaskRow, unit_name: &str) -> Result<RolloutDetail> {
    let TaskRecords { stream, config, history } = TaskRecords::load(reader, task).await?;
    check_not_collected(&stream)?;
    let unit = find_recorded_rollout(task, unit_name, &history)?;
    let rollout = history.rollout(unit)?;
    let comparison = history.comparison(config.plan, unit, rollout, &reader.store)?;
    let contrasted_with: Option<Unit> = match &rollout.contrast {
        Some(contrast) => Some(contrast.against.parse()?),
        None => None,
    };
    let unit_rows = reader.ledger.units(task.id).await?;
    Ok(RolloutDetail {
        task: task.address(),
        domain: task.visible.domain.clone(),
        name: task.visible.id.clone(),
        stream: stream.id,
        unit: unit_summary(reader, task, &config, unit, &unit_rows).await?,
        siblings: history.rollouts().into_iter().map(|(unit, _)| unit).collect(),
        candidate: candidate_view(reader, unit, &history)?,
        traced: comparison.probe.trajectory.is_some(),
        rows: comparison.aligned_rows(&reader.store)?,
        delivery: deliverable_view(reader, unit, &history, stream.collected)?,
        reference: match contrasted_with {
            Some(reference) => Some(deliverable_view(reader, reference, &history, stream.collected)?),
            None => None,
        },
    })
}

/// Returns an unmasked file of a rollout's deliverable or, if `path` is `None`, its final message. Also returns the
/// path that it has among the delivered files.
pub(crate) async fn delivered_file(
    reader: &ProjectReader,
    task: &TaskRow,
    unit_name: &str,
    path: Option<&str>,
) -> Result<(String, Blob)> {
    let TaskRecords { stream, history, .. } = TaskRecords::load(reader, task).await?;
    let unit = find_recorded_rollout(task, unit_name, &history)?;
    if unit != history.winner() {
        check_not_collected(&stream)?;
    }
    let deliverable = history.rollout(unit)?.deliverable;
    let Some(path) = path else { return Ok((deliverable.message_path(&reader.store)?, deliverable.message)) };
    let files = reader.store.get(deliverable.files)?;
    let Some(&file) = files.get(path) else {
        let what = format!("{unit} delivered no file {}", text::one_line(path, MAX_QUOTED_NAME_CHARS));
        bail!(Problem::bad_input(what, format!("`hone show {}/{unit}` lists its files", task.address())));
    };
    Ok((path.into(), file))
}

/// Returns `None` if the unit runs no edited harness, or if that harness has not been written yet.
fn candidate_view(reader: &ProjectReader, unit: Unit, history: &History) -> Result<Option<CandidateView>> {
    let Some(author) = unit.author() else { return Ok(None) };
    let Ok(edit) = history.edit(author) else { return Ok(None) };
    Ok(Some(CandidateView {
        unit,
        author,
        edit: edit.clone(),
        diff: masked_diff(reader, edit.start, edit.harness)?,
        contrast: history.rollout(unit).ok().and_then(|rollout| rollout.contrast.clone()),
    }))
}

fn find_recorded_rollout(task: &TaskRow, name: &str, history: &History) -> Result<Unit> {
    if let Ok(unit) = name.parse()
        && history.rollout(unit).is_ok()
    {
        return Ok(unit);
    }
    let what = format!("the task has no finished rollout {}", text::one_line(name, MAX_QUOTED_NAME_CHARS));
    bail!(Problem::bad_input(what, format!("`hone show {}` lists its units", task.address())))
}
