//! `hone show` prints a stream, a task, a unit or an entry in full.

use clap::Args;

use crate::api::library::EntryView;
use crate::api::report::StreamReport;
use crate::api::show::{ShowResponse, TaskView, UnitSummary, UnitView};
use crate::cli::current_project::open_reader;
use crate::cli::describe::{FieldList, describe_stream, describe_task, table, table_with_heading};
use crate::cli::options::ExperimentArgs;
use crate::cli::print::OutputFormat;
use crate::error::Result;
use crate::ledger::Attempt;
use crate::method::{Edit, Grading, Outcome, Selection, SelectorAnswer};
use crate::project::Project;
use crate::text::{format_time, one_line};
use crate::unit::Unit;
use crate::views::show::show_by_id;

const MAX_PROMPT_CHARS: usize = 300;
const MAX_UNIT_RESULT_CHARS: usize = 100;

#[derive(Args)]
pub(super) struct ShowArgs {
    /// A stream (1), a task (1/DOMAIN/TASK), a unit (1/DOMAIN/TASK/final1) or an entry (DOMAIN/TASK)
    id: String,
    #[command(flatten)]
    experiment_args: ExperimentArgs,
    #[command(flatten)]
    format: OutputFormat,
}

impl ShowArgs {
    pub(super) async fn run(self) -> Result<()> {
        let reader = open_reader().await?;
        let response = show_by_id(&reader, &self.id, self.experiment_args.experiment.as_deref()).await?;
        self.format.print(&response, |response| match response {
            ShowResponse::Stream(report) => describe_stream_with_tasks(report),
            ShowResponse::Task(view) => describe_task_with_units(view, &reader.project),
            ShowResponse::Unit(view) => describe_unit(view),
            ShowResponse::Entry(view) => describe_entry(view),
        })
    }
}

fn describe_stream_with_tasks(report: &StreamReport) -> String {
    let rows = report
        .tasks
        .iter()
        .map(|task| [task.title.clone(), task.state.to_string(), task.cause.clone().unwrap_or_default()]);
    format!("{}\n{}", describe_stream(&report.summary), table(rows))
}

fn describe_task_with_units(view: &TaskView, project: &Project) -> String {
    let served = view.summary.served.join(", ");
    let mut fields = FieldList::default();
    fields.add("prompt", one_line(&view.prompt, MAX_PROMPT_CHARS));
    fields.add("served", if served.is_empty() { "no entry" } else { &served });
    fields.add("spent", view.bill);
    let heading = ["unit", "state", "attempts", "tokens", "spent", "result"];
    let units = table_with_heading(heading, view.units.iter().map(unit_row));

    let mut text = format!("{}{fields}\n{units}", describe_task(&view.summary, project));
    for UnitSummary { unit, outcome, .. } in &view.units {
        match outcome {
            Some(Outcome::Edit(edit)) => text += &section(&format!("Decisions of {unit}"), &describe_decisions(edit)),
            Some(Outcome::Choice(selection)) => text += &section("Selection", &describe_selection(selection)),
            _ => {}
        }
    }
    format!("{text}\n`hone show {}/UNIT` shows a unit's diff, contrast and trajectory.", view.summary.id)
}

fn unit_row(unit: &UnitSummary) -> [String; 6] {
    [
        unit.unit.to_string(),
        unit.state.into(),
        unit.attempts.len().to_string(),
        unit.bill.tokens.to_string(),
        unit.bill.spending(),
        one_line(unit.summary.as_deref().unwrap_or_default(), MAX_UNIT_RESULT_CHARS),
    ]
}

fn describe_unit(view: &UnitView) -> String {
    let unit = &view.summary;
    let mut fields = FieldList::default();
    if let Some(result) = &unit.summary {
        fields.add("result", result);
    }
    if !unit.needs.is_empty() {
        fields.add("needs", join_units(&unit.needs, " "));
    }
    fields.add("spent", unit.bill);
    for attempt in &unit.attempts {
        fields.add("attempt", describe_attempt(attempt));
    }
    let mut text = format!("{}: {}\n{fields}", view.id, unit.state);
    if let Some(outcome) = &unit.outcome {
        text += &describe_outcome(outcome, view);
    }
    text
}

fn describe_attempt(attempt: &Attempt) -> String {
    let started_at = format_time(attempt.started_at);
    let mut text = match attempt.ending {
        Some(ending) => format!("{started_at} {ending}"),
        None => format!("{started_at} not ended"),
    };
    if let Some(worker) = &attempt.worker {
        text += &format!(" on {worker}");
    }
    if let Some(cause) = &attempt.cause {
        text += &format!(": {cause}");
    }
    text
}

fn describe_outcome(outcome: &Outcome, view: &UnitView) -> String {
    let mut text = String::new();
    match outcome {
        Outcome::Rollout(rollout) => {
            text += &section("Answer", view.answer.as_deref().unwrap_or("`hone gc` has freed it."));
            text += &section("Files", &view.files.join("\n"));
            text += &section("Check", &rollout.check_output);
            if let Some(contrast) = &rollout.contrast {
                text += &section("Contrast", &contrast.markdown());
            }
            text += &section("Trajectory", &view.transcript().unwrap_or_default());
        }
        Outcome::Grading(grading) => text += &section("Marks", &describe_marks(grading)),
        Outcome::Edit(edit) => {
            text += &section("First reply refused", edit.retried.as_deref().unwrap_or_default());
            text += &section("Notes", &edit.notes);
            text += &section("Decisions", &describe_decisions(edit));
            text += &section("Diff", view.diff.as_deref().unwrap_or_default());
        }
        Outcome::Choice(selection) => text += &section("Selection", &describe_selection(selection)),
        Outcome::Reflection(reflection) => {
            let lesson = &reflection.experience.lesson;
            text += &section("Cue", &lesson.cue);
            text += &section("Lesson", &lesson.lesson);
            text += &section("Evidence", &lesson.evidence);
            text += &section("Confidence", &lesson.confidence);
        }
    }
    text
}

fn describe_entry(view: &EntryView) -> String {
    let mut fields = FieldList::default();
    fields.add("branch", view.adopted_branch.as_ref().unwrap_or(&view.branch));
    if let Some(task) = &view.written_by {
        fields.add("task", task);
    }
    format!("{}\n{fields}\n{}", view.listed.title, view.document)
}

fn describe_marks(grading: &Grading) -> String {
    grading.named_marks().map(|(name, mark)| format!("{name}:\n{}\n", mark.detail.trim_end())).collect()
}

fn describe_decisions(edit: &Edit) -> String {
    edit.decisions.iter().map(|decision| format!("- {decision}\n")).collect()
}

fn describe_selection(selection: &Selection) -> String {
    let mut text = format!("{}\n", selection.why);
    for answer in &selection.questions {
        text += &describe_selector_answer(answer);
    }
    text
}

fn describe_selector_answer(answer: &SelectorAnswer) -> String {
    let candidates: Vec<String> =
        answer.letters.iter().map(|(letter, units)| format!("{letter}: {}", join_units(units, " = "))).collect();
    let choice = answer.choice.as_deref().unwrap_or("none");
    let equals =
        if answer.as_good.is_empty() { String::new() } else { format!(", level with {}", answer.as_good.join(", ")) };
    format!("- Among {}, it chose {choice}{equals}. {}\n", candidates.join("; "), answer.reason)
}

fn join_units(units: &[Unit], separator: &str) -> String {
    let names: Vec<String> = units.iter().map(Unit::to_string).collect();
    names.join(separator)
}

/// A section with a blank body is left out, title and all.
fn section(title: &str, body: &str) -> String {
    if body.trim().is_empty() {
        return String::new();
    }
    format!("\n== {title} ==\n{}\n", body.trim_end())
}
