//! Describes a stream: its plan, its progress and its spending.

use super::evolution::describe_evolution;
use super::layout::FieldList;
use super::task::describe_task;
use crate::api::report::{StreamReport, StreamSummary};
use crate::config::Network;
use crate::ledger::{Caps, TaskCounts, TaskState};
use crate::method::Goal;
use crate::project::Project;
use crate::sandbox::SandboxLevel;
use crate::text::{count, one_line};

const MAX_WAITING_CHARS: usize = 200;

/// Describes each task that has begun, and then the stream as a whole.
pub(crate) fn describe_report(report: &StreamReport, project: &Project) -> String {
    let mut text = String::new();
    for task in &report.tasks {
        if task.state != TaskState::Queued {
            text += &describe_task(task, project);
            text += "\n";
        }
    }
    text + &describe_stream(&report.summary) + &report.evolution.as_ref().map(describe_evolution).unwrap_or_default()
}

/// Returns the one line that shows a running stream's progress.
pub(crate) fn describe_progress(summary: &StreamSummary) -> String {
    let tasks = describe_task_counts(&summary.task_counts);
    let units = format!("{} of {}", summary.unit_counts.total(), count(summary.units_planned, "unit"));
    let activity = match &summary.waiting {
        Some(reason) => one_line(reason, MAX_WAITING_CHARS),
        None => format!("{} running", summary.in_flight.len()),
    };
    format!("tasks: {tasks}; {units}; spent: {}; {activity}", summary.spending())
}

pub(crate) fn describe_stream(summary: &StreamSummary) -> String {
    let mut fields = stream_fields(summary);
    if let Some(cause) = summary.cause.as_ref().or(summary.waiting.as_ref()) {
        fields.add("cause", cause);
    }
    if let Some(problem) = summary.problem() {
        fields.add("next", problem.hint);
    } else if summary.plan.goal == Goal::ORACLE && summary.task_counts.tasks_done == summary.task_counts.tasks_total {
        let stream = summary.stream;
        fields.add("next", format!("`hone eval {stream}` shows whether each solution scores 1, as it should"));
    }
    format!("stream {}: {}\n{fields}", summary.stream, summary.state_label())
}

pub(super) fn stream_fields(summary: &StreamSummary) -> FieldList {
    let mut fields = FieldList::default();
    fields.add("plan", format!("{}, seed {}", summary.plan, summary.seed));
    fields.add("tasks", describe_task_counts(&summary.task_counts));
    fields.add("units", summary.unit_counts);
    fields.add("spent", summary.bill);
    fields.add_unless_empty("cap", &describe_caps(&summary.caps));
    if let Some(projection) = summary.projection() {
        fields.add("projected", projection);
    }
    fields.add("sandbox", describe_sandbox(summary));
    fields.add_unless_empty("running", &describe_running_units(summary));
    fields
}

fn describe_task_counts(counts: &TaskCounts) -> String {
    let mut text = format!("{} of {} done", counts.tasks_done, counts.tasks_total);
    if counts.tasks_failed > 0 {
        text += &format!(", {} failed", counts.tasks_failed);
    }
    if counts.tasks_cancelled > 0 {
        text += &format!(", {} cancelled", counts.tasks_cancelled);
    }
    text
}

fn describe_caps(caps: &Caps) -> String {
    let mut parts = Vec::new();
    if let Some(usd) = caps.max_usd {
        parts.push(usd.exactly());
    }
    if let Some(tokens) = caps.max_tokens {
        parts.push(count(tokens, "token"));
    }
    parts.join(", ")
}

fn describe_sandbox(summary: &StreamSummary) -> String {
    let mut level = summary.sandbox.to_string();
    if summary.containers && summary.sandbox != SandboxLevel::Container {
        level += " and containers";
    }
    match &summary.network {
        Network::None => level,
        Network::Open => format!("{level}, with the network open"),
        Network::Hosts(hosts) => format!("{level}, with network to {}", count(hosts.len(), "host")),
    }
}

/// Names each running unit by its task's title, which is easier to recognise than the task's id.
fn describe_running_units(summary: &StreamSummary) -> String {
    let mut names = Vec::new();
    for (unit_id, task_title) in summary.in_flight.iter().zip(&summary.in_flight_titles) {
        let unit = unit_id.rsplit('/').next().unwrap_or_default();
        names.push(format!("{task_title}/{unit}"));
    }
    names.join(" ")
}
