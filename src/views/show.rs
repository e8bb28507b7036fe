//! Gives one stream, task, unit or entry in full, for `hone show`.

use super::bills::task_bill;
use super::diff::masked_diff;
use super::entries::entry_view;
use super::report::stream_report;
use super::task_summary::task_summary;
use crate::api::show::{ShowResponse, TaskView, UnitSummary, UnitView};
use crate::error::{Problem, Result, bail};
use crate::ledger::{Bill, BillScope, StreamId, TaskRow, UnitRow};
use crate::method::{Outcome, Plan, StreamConfig};
use crate::records::history::load_history;
use crate::records::reader::ProjectReader;
use crate::records::task_config::config_of_task;

use crate::text;
use crate::unit::{Role, Unit};

const MAX_QUOTED_ID_CHARS: usize = 100;

/// The number of an id's parts, and whether the first is a number, tell what kind of thing it names.
pub(crate) async fn show_by_id(reader: &ProjectReader, id: &str, experiment: Option<&str>) -> Result<ShowResponse> {
    let parts: Vec<&str> = id.trim_end_matches('/').split('/').collect();
    match (parts[0].parse::<StreamId>(), &parts[1..]) {
        (Ok(stream), []) => {
            let report = stream_report(reader, stream).await?;
            Ok(ShowResponse::Stream(Box::new(report)))
        }
        (Ok(stream), [domain, name]) => {
            let task = reader.task(stream, &format!("{domain}/{name}")).await?;
            let view = task_view(reader, &task).await?;
            Ok(ShowResponse::Task(Box::new(view)))
        }
        (Ok(stream), [domain, name, unit]) => {
            let task = reader.task(stream, &format!("{domain}/{name}")).await?;
            let view = unit_view(reader, &task, unit).await?;
            Ok(ShowResponse::Unit(Box::new(view)))
        }
        (_, [_, ..]) => {
            let view = entry_view(reader, id, experiment).await?;
            Ok(ShowResponse::Entry(Box::new(view)))
        }
        _ => {
            let what = format!("`{}` is not an id", text::one_line(id, MAX_QUOTED_ID_CHARS));
            let hint =
                "name a stream (1), a task (1/DOMAIN/TASK), a unit (1/DOMAIN/TASK/final1) or an entry (DOMAIN/TASK)";
            bail!(Problem::bad_input(what, hint))
        }
    }
}

pub(super) async fn task_view(reader: &ProjectReader, task: &TaskRow) -> Result<TaskView> {
    let stream = reader.ledger.stream(task.stream).await?;
    let rows = reader.ledger.units(task.id).await?;
    let config = config_of_task(&reader.config(&stream)?, task)?.into_owned();
    let mut units = Vec::new();
    for unit in config.plan.units() {
        units.push(unit_summary(reader, task, &config, unit, &rows).await?);
    }
    let history = load_history(&rows)?;
    Ok(TaskView {
        summary: task_summary(reader, &stream, &config, task, &rows, &history).await?,
        prompt: config.secrets().mask(&task.visible.prompt).into(),
        library_commit: task.library_commit.clone(),
        bill: task_bill(reader, task, &config).await?,
        units,
    })
}

/// `rows` are the task's rows in the ledger. A unit that has not been started may have none.
pub(super) async fn unit_summary(
    reader: &ProjectReader,
    task: &TaskRow,
    config: &StreamConfig,
    unit: Unit,
    rows: &[UnitRow],
) -> Result<UnitSummary> {
    let needs = config.plan.needs(unit);
    let Some(row) = rows.iter().find(|row| row.unit == unit) else {
        return Ok(UnitSummary {
            unit,
            state: "waiting",
            needs,
            summary: None,
            attempts: Vec::new(),
            bill: Bill::default(),
            stamp: None,
            outcome: None,
        });
    };
    let state = unit_state(reader, row);
    let outcome: Option<Outcome> = row.outcome()?;
    let unmetered = unit.role() == Role::Rollout && task_bill(reader, task, config).await?.unmetered;
    let summary = match &outcome {
        Some(outcome) => Some(outcome.summary(&reader.store)?),
        None => None,
    };
    Ok(UnitSummary {
        unit,
        state,
        needs,
        summary,
        attempts: reader.ledger.attempts(row.id).await?,
        bill: Bill { unmetered, ..reader.ledger.bill(BillScope::Unit(row.id)).await? },
        stamp: row.stamp.clone(),
        outcome,
    })
}

/// A unit that the ledger has in flight is running only if some process owns the project.
fn unit_state(reader: &ProjectReader, row: &UnitRow) -> &'static str {
    if row.reused {
        "reused"
    } else if row.is_recorded() {
        "recorded"
    } else if row.in_flight && reader.project.has_owner() {
        "running"
    } else {
        "waiting"
    }
}

async fn unit_view(reader: &ProjectReader, task: &TaskRow, name: &str) -> Result<UnitView> {
    let stream = reader.ledger.stream(task.stream).await?;
    let config = config_of_task(&reader.config(&stream)?, task)?.into_owned();
    let unit = find_planned_unit(task, name, config.plan)?;
    let rows = reader.ledger.units(task.id).await?;
    let mut view = UnitView {
        id: format!("{}/{unit}", task.address()),
        summary: unit_summary(reader, task, &config, unit, &rows).await?,
        collected: stream.collected,
        answer: None,
        files: Vec::new(),
        diff: None,
        trajectory: None,
    };
    match &view.summary.outcome {
        Some(Outcome::Rollout(rollout)) if !stream.collected => {
            view.answer = Some(rollout.shown.message(&reader.store)?);
            view.files = reader.store.get(rollout.shown.files)?.keys().map(ToString::to_string).collect();
            if let Some(trajectory) = rollout.trajectory {
                view.trajectory = Some(reader.store.get(trajectory)?);
            }
        }
        Some(Outcome::Edit(edit)) => view.diff = Some(masked_diff(reader, edit.start, edit.harness)?),
        _ => {}
    }
    Ok(view)
}

fn find_planned_unit(task: &TaskRow, name: &str, plan: Plan) -> Result<Unit> {
    if let Ok(unit) = name.parse()
        && plan.units().contains(&unit)
    {
        return Ok(unit);
    }
    let what = format!("the task has no unit {}", text::one_line(name, MAX_QUOTED_ID_CHARS));
    bail!(Problem::bad_input(what, format!("`hone show {}` lists its units", task.address())))
}
