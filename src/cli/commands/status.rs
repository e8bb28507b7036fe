//! `hone status` lists the streams, workflows and workers, or summarises one stream.

use clap::Args;

use crate::api::report::{ProjectStatus, StreamSummary};
use crate::api::workflows::WorkflowView;
use crate::cli::current_project::open_reader;
use crate::cli::describe::{describe_stream, table_with_heading};
use crate::cli::print::OutputFormat;
use crate::error::Result;
use crate::ledger::{StreamId, StreamState, WorkerStatus};
use crate::views::report::{project_status, stream_summary};

#[derive(Args)]
pub(super) struct StatusArgs {
    /// Only this stream, in more detail
    stream: Option<StreamId>,
    #[command(flatten)]
    format: OutputFormat,
}

impl StatusArgs {
    pub(super) async fn run(self) -> Result<()> {
        let reader = open_reader().await?;
        match self.stream {
            Some(stream) => self.format.print(&stream_summary(&reader, stream).await?, describe_stream),
            None => self.format.print(&project_status(&reader).await?, describe_project),
        }
    }
}

fn describe_project(status: &ProjectStatus) -> String {
    let mut text = streams_table(&status.streams);
    text += &describe_stopped_streams(&status.streams);
    text += &describe_waiting_streams(&status.streams);
    for workflow in &status.workflows {
        text += &describe_workflow(workflow, status);
    }
    if status.owned
        && let Some(workers) = &status.workers
    {
        text += &describe_workers(workers);
    }
    if let Some(error) = &status.settings_error {
        text += &format!("\nwarning: {error}\n");
    }
    text += &format!("\nToday (UTC): {}", status.today.spending());
    if let Some(cap) = status.max_usd_per_day {
        text += &format!(", of a daily cap of {}", cap.exactly());
    }
    let owner = if status.owned { "hone is running." } else { "No daemon is running." };
    format!("{text}. {owner}")
}

fn streams_table(streams: &[StreamSummary]) -> String {
    if streams.is_empty() {
        return "No stream yet.\n".into();
    }
    let heading = ["stream", "state", "plan", "tasks", "units", "spent", "projected"];
    table_with_heading(heading, streams.iter().map(stream_row))
}

fn stream_row(summary: &StreamSummary) -> [String; 7] {
    [
        summary.stream.to_string(),
        summary.state_label(),
        summary.plan.to_string(),
        format!("{}/{}", summary.task_counts.tasks_done, summary.task_counts.tasks_total),
        format!("{}/{}", summary.unit_counts.total(), summary.units_planned),
        summary.bill.spending(),
        summary.projection().unwrap_or_default(),
    ]
}

/// Says how to carry on with each stream that failed or paused. One that the user cancelled needs no advice.
fn describe_stopped_streams(streams: &[StreamSummary]) -> String {
    let mut text = String::new();
    for summary in streams {
        if summary.state != StreamState::Cancelled
            && let Some(problem) = summary.problem()
        {
            text += &format!("\n{}\n  next: {}\n", problem.message(), problem.hint);
        }
    }
    text
}

fn describe_waiting_streams(streams: &[StreamSummary]) -> String {
    let mut text = String::new();
    for StreamSummary { stream, waiting, .. } in streams {
        if let Some(reason) = waiting {
            text += &format!("\nstream {stream}: {reason}\n");
            text += &format!("  hone tries again by itself; `hone resume {stream}` tries at once\n");
        }
    }
    text
}

fn describe_workflow(workflow: &WorkflowView, status: &ProjectStatus) -> String {
    let mut text = format!("\nworkflow {}: {}", workflow.workflow, workflow.subject);
    if let Some(stream) = workflow.latest_stream() {
        text += &format!(" waits for stream {stream}, and");
    }
    let waits_for_a_resume = |summary: &StreamSummary| {
        Some(summary.stream) == workflow.latest_stream() && summary.state == StreamState::Paused
    };
    let outlook = if !status.owned {
        "goes on under a daemon, or when its command is run again"
    } else if status.streams.iter().any(waits_for_a_resume) {
        "goes on once that is resumed"
    } else {
        "goes on by itself"
    };
    format!("{text} {outlook}\n")
}

fn describe_workers(workers: &[WorkerStatus]) -> String {
    if workers.is_empty() {
        return "\nNo worker is heard from, so no unit runs. Start `hone worker`, or check the NATS server.\n".into();
    }
    let heading = ["worker", "units", "models", "refuses units because"];
    format!("\n{}", table_with_heading(heading, workers.iter().map(worker_row)))
}

fn worker_row(worker: &WorkerStatus) -> [String; 4] {
    let WorkerStatus { row, in_flight } = worker;
    let units = if row.jobs == 0 { format!("{in_flight}, stopping") } else { format!("{in_flight}/{}", row.jobs) };
    [row.name.clone(), units, row.models.join(", "), row.refusals.join("; ")]
}
