//! Reports how streams stand: their counts, their bills, and what came of their tasks.

use std::path::{Path, absolute};

use super::bills::{stream_bill, todays_bill};
use super::evolution::evolution_report;
use super::method_stats::role_stats;
use super::task_summary::task_summary;
use crate::api::report::{MethodStats, ProjectStatus, StreamReport, StreamSummary};
use crate::api::workflows::WorkflowView;
use crate::error::{PausedBy, Problem, Result, ensure};
use crate::grading::GradingKey;
use crate::ledger::{Bill, BillScope, Stream, StreamId, StreamState, TaskCounts};
use crate::method::Goal;
use crate::money::MicroUsd;
use crate::records::checks::check_delivers;
use crate::records::history::load_history;
use crate::records::reader::ProjectReader;
use crate::records::table::{is_table, write_table};
use crate::records::task_config::config_of_task;

/// Writes the stream's tasks, with their answers, to a new table.
pub(crate) async fn export_table(reader: &ProjectReader, stream: StreamId, file: &Path) -> Result<()> {
    let refusal =
        |cause: &str| Problem::bad_input(format!("{} {cause}", file.display()), "name a new .csv or .xlsx file");
    ensure!(is_table(file), refusal("is of no format that hone writes"));
    ensure!(file.symlink_metadata().is_err(), refusal("exists already"));
    let stream = reader.ledger.stream(stream).await?;
    check_delivers(stream.id, &reader.config(&stream)?)?;
    write_table(&stream, &absolute(file)?, &reader.ledger, &reader.store).await
}

pub(crate) async fn project_status(reader: &ProjectReader) -> Result<ProjectStatus> {
    let ids = reader.ledger.streams().await?.iter().map(|stream| stream.id).collect();
    status_of_streams(reader, ids).await
}

/// Gives the project's status with only the given streams in it.
pub(super) async fn status_of_streams(reader: &ProjectReader, ids: Vec<StreamId>) -> Result<ProjectStatus> {
    let mut streams = Vec::new();
    for id in ids {
        streams.push(stream_summary(reader, id).await?);
    }
    let settings = reader.project.settings();
    let max_usd_per_day = settings.as_ref().ok().and_then(|settings| settings.max_usd_per_day);
    let has_fleet = settings.as_ref().is_ok_and(|settings| settings.nats.is_some());
    let owned = reader.project.has_owner();
    let workers = if owned { reader.ledger.workers().await? } else { Vec::new() };
    let workers = if has_fleet || !workers.is_empty() { Some(workers) } else { None };
    let today = todays_bill(reader).await?;
    let mut workflows = Vec::new();
    for row in reader.ledger.running_workflows().await? {
        workflows.push(WorkflowView::try_from(row)?);
    }
    let settings_error = settings.err().map(|problem| problem.message());
    Ok(ProjectStatus { owned, today, max_usd_per_day, settings_error, streams, workers, workflows })
}

pub(crate) async fn stream_summary(reader: &ProjectReader, id: StreamId) -> Result<StreamSummary> {
    let ledger = &reader.ledger;
    let mut stream = reader.current_stream(id).await?;
    let config = reader.config(&stream)?;
    let rollout_models = config.all_domains().flat_map(|domain| domain.executor.models());
    let models = rollout_models.map(|model| model.name.clone()).collect();
    let bill = stream_bill(reader, &stream, &config).await?;
    let counts = ledger.task_counts(id).await?;
    let projection = project_total_cost(reader, &stream, bill, &counts).await?;
    if let Some(cap) = stream.suggested_cap.filter(|_| stream.paused_by == Some(PausedBy::Cap)) {
        let cap = cap.covering(projection.usd, projection.tokens);
        stream.suggested_cap = Some(cap);
        stream.hint = Some(cap.to_command(id));
    }

    let is_running = stream.state == StreamState::Running;
    let units_in_flight = if is_running { ledger.units_in_flight(id).await? } else { Vec::new() };
    let (in_flight, in_flight_titles) = units_in_flight.into_iter().unzip();
    let unit_counts = ledger.unit_counts(id, None).await?;
    let mut units_planned = counts.tasks_total * config.plan.units().len() as i64;
    if config.plan.goal == Goal::EVOLVE {
        // A task has one unit until it is given a plan of its own.
        units_planned = unit_counts.total() + counts.tasks_total - counts.tasks_done;
    }
    let way_to_resume = stream.resume_hint();
    Ok(StreamSummary {
        stream: id,
        state: stream.state,
        paused_by: stream.paused_by,
        cause: stream.cause,
        hint: stream.hint,
        waiting: if is_running { stream.waiting } else { None },
        resume_hint: way_to_resume,
        suggested_cap: stream.suggested_cap,
        plan: config.plan,
        models,
        seed: config.seed,
        sandbox: stream.sandbox,
        containers: ledger.began_with_containers(id).await?,
        network: config.sandbox.network,
        branch: stream.branch,
        same_base: stream.same_base,
        out: reader.project.root.join(stream.out),
        table: stream.table_file.map(|file| reader.project.root.join(file)),
        task_counts: counts,
        unit_counts,
        units_planned,
        in_flight,
        in_flight_titles,
        bill,
        caps: stream.caps,
        usd_projected: projection.usd,
        tokens_projected: projection.tokens,
        created_at: stream.created_at,
        ended_at: stream.ended_at,
    })
}

#[derive(Default)]
struct CostProjection {
    usd: Option<MicroUsd>,
    tokens: Option<i64>,
}

/// Works out what a stream will have cost at its end, if the remaining tasks cost what the finished ones did.
/// There is no projection before the first task is done, or after the stream has ended.
async fn project_total_cost(
    reader: &ProjectReader,
    stream: &Stream,
    bill: Bill,
    counts: &TaskCounts,
) -> Result<CostProjection> {
    if counts.tasks_done == 0 || stream.ended_at.is_some() {
        return Ok(CostProjection::default());
    }
    let unfinished_bill = reader.ledger.bill(BillScope::UnfinishedTasks(stream.id)).await?;
    let finished_cost = bill.worst_case() - unfinished_bill.worst_case();
    let tasks_expected = counts.tasks_total - counts.tasks_failed - counts.tasks_cancelled;
    let extrapolate = |amount: i64| (amount as f64 * tasks_expected as f64 / counts.tasks_done as f64) as i64;

    // A projection is never less than what has been spent already.
    let tokens = extrapolate(finished_cost.tokens).max(bill.tokens);
    let usd = MicroUsd(extrapolate(finished_cost.usd.0).max(bill.usd.0));
    let is_usd_known = bill.is_priced() && !bill.unmetered;
    Ok(CostProjection { usd: is_usd_known.then_some(usd), tokens: Some(tokens) })
}

pub(crate) async fn stream_report(reader: &ProjectReader, id: StreamId) -> Result<StreamReport> {
    let summary = stream_summary(reader, id).await?;
    let stream = reader.ledger.stream(id).await?;
    let config = reader.config(&stream)?;
    let mut tasks = Vec::new();
    let mut method_stats = MethodStats::default();
    let mut has_answer_keys = false;
    for task_id in reader.ledger.task_ids(id).await? {
        let task = reader.ledger.task(task_id).await?;
        let units = reader.ledger.units(task_id).await?;
        let history = load_history(&units)?;
        let config = config_of_task(&config, &task)?;
        if !has_answer_keys {
            let key = GradingKey::of(&reader.ledger.answer_key(task_id).await?, config.searches(&task.visible.domain));
            // A key that cannot be read counts too, since `hone eval` says what is wrong with it.
            has_answer_keys = !matches!(key, Ok(None));
        }
        method_stats.add_task(&task, &history, &config, &reader.store)?;
        tasks.push(task_summary(reader, &stream, &config, &task, &units, &history).await?);
    }
    method_stats.roles = role_stats(reader, id, config.plan).await?;
    Ok(StreamReport { summary, method_stats, evolution: evolution_report(reader, id).await?, tasks, has_answer_keys })
}
