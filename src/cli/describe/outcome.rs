//! Sums up a stream for the command that ran it, and ends with what to do next.

use super::evolution::describe_evolution;
use super::layout::{FieldList, table};
use super::stream::stream_fields;
use super::task::{describe_shortfalls, describe_task};
use crate::api::report::{StreamReport, TaskSummary};
use crate::cli::print::{self, shell_path};
use crate::ledger::{StreamState, TaskState};
use crate::library::Branch;
use crate::method::Goal;
use crate::project::Project;
use crate::text::{count, one_line, shell_word, slug};

/// A stream with more tasks than this is only summed up, unless the user asks for detail.
const MAX_TASKS_DESCRIBED: usize = 3;
const MAX_TASKS_NAMED: usize = 3;
const MAX_TITLE_CHARS: usize = 60;
const MAX_CAUSE_CHARS: usize = 300;

/// Each of these says something about a task that its user should know, and gives the test for such a task.
const CAUTIONS: [(&str, TaskTest); 5] = [
    ("fell back, since a session's reply was not usable", |task| !task.fallbacks.is_empty()),
    ("showed what looks like a grader's verdict", |task| !task.flagged.is_empty()),
    ("showed words of the answer key", |task| !task.tainted.is_empty()),
    ("reached the network", |task| !task.hosts_reached.is_empty()),
    ("tried to reach a host that is not allowed", |task| !task.hosts_refused.is_empty()),
];

type TaskTest = fn(&TaskSummary) -> bool;

pub(crate) fn describe_outcome(report: &StreamReport, project: &Project) -> String {
    let summary = &report.summary;
    let mut text = String::new();
    let mut fields = stream_fields(summary);
    if print::is_verbose() || report.tasks.len() <= MAX_TASKS_DESCRIBED {
        for task in report.tasks.iter().filter(|task| task.state != TaskState::Queued) {
            text += &describe_task(task, project);
            text += "\n";
        }
    } else {
        add_task_totals(&mut fields, &report.tasks);
    }
    if summary.task_counts.tasks_done > 0 {
        fields.add("delivered", shell_path(summary.table.as_ref().unwrap_or(&summary.out)));
    }
    text += &format!("stream {}: {}\n{fields}", summary.stream, summary.state_label());
    text += &report.evolution.as_ref().map(describe_evolution).unwrap_or_default();

    // Any other stream ends in an error, whose hint says what to do.
    if summary.state == StreamState::Done {
        let rows = next_steps(report).into_iter().map(|(command, effect)| [format!("  {command}"), effect.into()]);
        text += &format!("\nNext:\n{}", table(rows));
    }
    text
}

fn add_task_totals(fields: &mut FieldList, tasks: &[TaskSummary]) {
    let refined = tasks.iter().filter(|task| task.learned.is_some()).count();
    if refined > 0 {
        let adopted = tasks.iter().filter_map(|task| task.learned.as_ref()).filter(|learned| learned.adopted).count();
        fields.add("harness", format!("a change was adopted on {adopted} of {}", count(refined, "refined task")));
    }
    let failed = tasks.iter().filter(|task| task.state == TaskState::Failed);
    for task in failed.take(MAX_TASKS_NAMED) {
        let cause = one_line(task.cause.as_deref().unwrap_or_default(), MAX_CAUSE_CHARS);
        fields.add("failed", format!("{}: {cause}", one_line(&task.title, MAX_TITLE_CHARS)));
    }
    add_shortfall_totals(fields, tasks);
    for (caution, applies_to) in CAUTIONS {
        let concerned: Vec<&TaskSummary> = tasks.iter().filter(|task| applies_to(task)).collect();
        if !concerned.is_empty() {
            fields.add("beware", format!("{} {caution}: {}", count(concerned.len(), "task"), first_titles(&concerned)));
        }
    }
}

/// Counts the tasks that ended early or fell short. They often share a cause, so that of the first one is given.
fn add_shortfall_totals(fields: &mut FieldList, tasks: &[TaskSummary]) {
    let concerned: Vec<&TaskSummary> = tasks.iter().filter(|task| first_shortfall(task).is_some()).collect();
    let Some(cause) = concerned.first().and_then(|task| first_shortfall(task)) else {
        return;
    };
    let number = count(concerned.len(), "task");
    fields.add("beware", format!("{number} ended early or fell short: {}", first_titles(&concerned)));
    fields.add("beware", format!("{}: {cause}", one_line(&concerned[0].title, MAX_TITLE_CHARS)));
}

fn first_shortfall(task: &TaskSummary) -> Option<String> {
    describe_shortfalls(task.delivered.as_ref()?).into_iter().next()
}

fn first_titles(tasks: &[&TaskSummary]) -> String {
    let named = tasks.iter().take(MAX_TASKS_NAMED);
    let titles: Vec<String> = named.map(|task| one_line(&task.title, MAX_TITLE_CHARS)).collect();
    match tasks.len() - titles.len() {
        0 => titles.join(", "),
        others => format!("{} and {others} more", titles.join(", ")),
    }
}

/// Lists commands, each with what it does.
fn next_steps(report: &StreamReport) -> Vec<(String, &'static str)> {
    let summary = &report.summary;
    let stream = summary.stream;
    let mut steps = Vec::new();
    if summary.is_incomplete() {
        steps.push((format!("hone retry {stream}"), "runs the tasks that were cancelled"));
    }
    if summary.plan.goal == Goal::ORACLE {
        steps.push((format!("hone eval {stream}"), "shows whether each solution scores 1, as it should"));
        return steps;
    }
    steps.push((format!("hone report {stream}"), "shows what each task delivered"));
    if summary.plan.goal.delivers() && report.has_answer_keys {
        steps.push((format!("hone eval {stream}"), "grades the tasks that have an answer, a grader or a rubric"));
    }
    if report.evolution.is_none()
        && let Some(entry) = first_adopted_entry(report)
    {
        steps.push((format!("hone diff {entry}"), "shows an adopted change"));
        steps.push((format!("hone promote {entry} --trial OTHER-TASKS"), "merges it, if it helps on other tasks"));
    }
    steps
}

/// Returns the arguments that name the entry in a command.
fn first_adopted_entry(report: &StreamReport) -> Option<String> {
    let task = report.tasks.iter().find(|task| task.learned.as_ref().is_some_and(|learned| learned.adopted))?;
    let learned = task.learned.as_ref()?;
    let entry = shell_word(readable_entry_name(task, learned.entry.as_ref()?));
    match Branch(learned.branch.clone()?).experiment() {
        Some(experiment) => Some(format!("{entry} --experiment {}", shell_word(experiment))),
        None => Some(entry),
    }
}

/// Commands also find an entry by its task's title, which is easier to recognise than a slug.
fn readable_entry_name<'a>(task: &'a TaskSummary, entry: &'a str) -> &'a str {
    let slugs: Vec<String> = task.title.split('/').map(slug).collect();
    let is_plain = one_line(&task.title, MAX_TITLE_CHARS) == task.title && !task.title.starts_with('-');
    if is_plain && slugs.join("/") == entry { &task.title } else { entry }
}
