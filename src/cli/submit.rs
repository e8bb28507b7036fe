//! Submits tasks as a new stream and runs it in the foreground, or only estimates its cost.

use super::connection::OwnerConnection;
use super::current_project::find_project;
use super::describe::{FieldList, describe_forecast, describe_outcome};
use super::follow::{Verbosity, follow_and_report};
use super::options::NewStreamArgs;
use super::print::{self, OutputFormat};
use crate::api::report::{StreamReport, StreamSummary};
use crate::api::submit::{CostBasis, CostPart, Estimate, SubmitRequest, TaskLines, UnitClass};
use crate::config::Limits;
use crate::error::{Context, PausedBy, Problem, Result, ensure};
use crate::ledger::StreamId;
use crate::method::Goal;
use crate::money::MicroUsd;
use crate::project::Project;
use crate::records::reader::ProjectReader;
use crate::streams::estimate::estimate_submission;
use crate::task;
use crate::text::count;

const FLOOR_NOTE: &str = "\
A floor counts one request a unit, from the sizes of the executor's own prompt, the harness and the tasks.
An agent sends all that again at every step. Run one task first, with --limit 1, to get a likely cost.
";
/// Standard input is sent as one request, and the owner takes no larger one.
const MAX_STDIN_MIB: usize = 128;
const MAX_STDIN_BYTES: usize = MAX_STDIN_MIB << 20;

pub(super) async fn run_or_estimate(
    mut request: SubmitRequest,
    stream_args: &NewStreamArgs,
    format: OutputFormat,
) -> Result<()> {
    let project = find_project()?;
    if stream_args.reads_stdin() {
        request.lines = Some(task_lines_from_stdin(&project)?);
    }
    if stream_args.dry_run {
        let estimate = estimate_submission(&ProjectReader::open(&project).await?, &request).await?;
        print::warnings(&estimate.notices);
        return format.print(&estimate, describe_estimate);
    }
    let report = OwnerConnection::with(&project, async |connection| {
        submit_and_follow(connection, &request, Verbosity::Stream.unless_verbose()).await
    })
    .await?;
    finish_with_report(&report, &project, format)
}

pub(super) async fn submit_and_follow(
    connection: &mut OwnerConnection,
    request: &SubmitRequest,
    verbosity: Verbosity,
) -> Result<StreamReport> {
    let stream = connection.submit(request).await?.stream;
    let reader = ProjectReader::open(&connection.project).await?;
    mention_interrupted_streams(&reader, stream).await?;
    follow_and_report(connection, reader, stream, 0, verbosity).await
}

/// A user who repeats a command after an interruption may expect it to resume the earlier stream.
async fn mention_interrupted_streams(reader: &ProjectReader, new_stream: StreamId) -> Result<()> {
    for stream in reader.ledger.streams().await? {
        let id = stream.id;
        if stream.paused_by == Some(PausedBy::Interruption) && id < new_stream {
            print::progress(format!(
                "note: stream {id} was interrupted, and this is a new one; `hone resume {id}` carries that one on"
            ));
        }
    }
    Ok(())
}

/// Prints the report, and then fails if the stream did not succeed.
pub(super) fn finish_with_report(report: &StreamReport, project: &Project, format: OutputFormat) -> Result<()> {
    format.print(report, |report| describe_outcome(report, project))?;
    check_stream_outcome(&report.summary)
}

/// Fails if the stream failed, paused or was cancelled. The error carries the exit code for that outcome.
pub(super) fn check_stream_outcome(summary: &StreamSummary) -> Result<()> {
    match summary.problem() {
        Some(problem) => Err(problem.into()),
        None => Ok(()),
    }
}

fn task_lines_from_stdin(project: &Project) -> Result<TaskLines> {
    let text = read_all_stdin(&project.settings()?.limits).map_err(|error| {
        let hint = "see `hone help tasks`; `hone enqueue -` takes tasks as they come";
        Problem::bad_input("the input cannot be read", hint).because(error)
    })?;
    Ok(TaskLines { text, after: 0, folder: std::env::current_dir()? })
}

/// The limits are checked at each line, so that an input that never ends is refused as soon as it passes one.
fn read_all_stdin(limits: &Limits) -> Result<String> {
    let max_tasks = limits.stream_tasks;
    let mut text = String::new();
    let mut tasks = 0;
    let mut empty_lines = 0;
    for (line, number) in task::lines(std::io::stdin(), limits).zip(1_u64..) {
        let line = line.with_context(|| format!("line {number}"))?;
        if line.is_empty() {
            empty_lines += 1;
        } else {
            ensure!(line.starts_with('{'), "line {number}: it is not one JSON object on one line");
            tasks += 1;
        }
        ensure!(tasks <= max_tasks, "a stream holds at most {max_tasks} tasks (limits.stream_tasks)");
        ensure!(empty_lines <= max_tasks + tasks, "it has more than {max_tasks} empty lines");
        text += &line;
        text += "\n";
        ensure!(text.len() <= MAX_STDIN_BYTES, "it has more than {MAX_STDIN_MIB} MiB; save it as a file");
    }
    Ok(text)
}

fn describe_estimate(estimate: &Estimate) -> String {
    let mut fields = FieldList::default();
    fields.add("plan", format!("{}, {}", count(estimate.tasks, "task"), estimate.plan));
    fields.add("units", estimate.units);
    fields.add("cost", describe_total_cost(estimate));
    if estimate.cost_parts.iter().any(|part| part.basis != CostBasis::Unmetered) {
        for part in &estimate.cost_parts {
            fields.add("", describe_cost_part(part));
        }
    }
    if let Some(share) = estimate.learn {
        fields.add(
            "learning",
            format!("adds about {:.0}% to that, besides what earlier streams left unspent", share * 100.0),
        );
    }
    for forecast in &estimate.forecasts {
        fields.add("", describe_forecast(forecast));
    }
    fields.add("sandbox", estimate.sandbox);
    let note = if estimate.cost_floor.is_some() { FLOOR_NOTE } else { "" };
    format!("Dry run: nothing was run or spent.\n{fields}{note}")
}

fn describe_total_cost(estimate: &Estimate) -> String {
    let is_free = estimate.cost_parts.iter().all(|part| part.basis == CostBasis::Unmetered);
    match (&estimate.cost, &estimate.cost_floor) {
        _ if estimate.plan.goal == Goal::ORACLE => "none, since no model is called".into(),
        _ if is_free => "none that hone meters, since no unit has a model".into(),
        (Some(cost), None) => format!("about {}", describe_amount(cost.usd, cost.tokens)),
        (Some(cost), Some(_)) => {
            format!("about {}, or more, since part is a floor", describe_amount(cost.usd, cost.tokens))
        }
        (None, Some(floor)) => {
            format!("a floor of {}; expect many times that", describe_amount(floor.usd, floor.tokens))
        }
        (None, None) => "unknown".into(),
    }
}

fn describe_cost_part(part: &CostPart) -> String {
    let noun = match part.class {
        UnitClass::Rollout => "rollout",
        UnitClass::Session => "editing session",
        UnitClass::Selection => "selection",
        UnitClass::Reflection => "reflection",
    };
    let units = count(part.units, noun);
    let amount = describe_amount(part.usd, part.tokens);
    let sample = count(part.sampled_units as usize, noun);
    match (part.basis, part.from_stream) {
        (CostBasis::Unmetered, _) => format!("{units}: not metered"),
        (CostBasis::SameExecutor, Some(stream)) => {
            format!("{units}: {amount}, judging by {sample} up to stream {stream}")
        }
        (CostBasis::SameAgent, Some(stream)) => {
            format!("{units}: {amount}, judging by {sample} up to stream {stream}, with other settings too")
        }
        _ => format!("{units}: {amount}, a floor"),
    }
}

fn describe_amount(usd: Option<MicroUsd>, tokens: i64) -> String {
    match usd {
        Some(usd) => format!("{usd} for {}", count(tokens, "token")),
        None => format!("{} (unpriced)", count(tokens, "token")),
    }
}
