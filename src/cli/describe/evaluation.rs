//! Describes an evaluation: the gains within one side, or the difference between two sides.

use super::layout::table_with_heading;
use crate::api::evaluation::{Difference, EvaluatedSide, Evaluation, Gains, SearchScores, TaskGrades};
use crate::grading::Gain;
use crate::ledger::Bill;
use crate::method::{Goal, GradedBy, Mark};
use crate::search::metrics::SearchScore;
use crate::text::{clip, count, one_line};

const FRAGILE_VERDICT: &str = "no evidence: the missing grades could overturn it";
const HARNESS_GAIN_NOTE: &str = "\
Selection alone can lift the delivery gain; only the edits can lift the harness gain.
Both are on the tasks that the edits were made for. `hone promote --trial` tests other tasks.\n";
const SELECTION_ONLY_NOTE: &str = "Nothing was edited, so this gain is that of selection alone.\n";
const PREFERENCE_NOTE: &str =
    "A preference is a blind judge's liking in both orders, on tasks with no key. It is no grade.\n";
const JUDGE_ADVICE: &str =
    "A `judge` in hone.yaml grades what no rule can. Or have the agent end its reply with `Answer: ...`.\n";

const MAX_UNGRADED_LISTED: usize = 5;
const MAX_REASON_CHARS: usize = 300;
/// This leaves room for the marker that `clip` adds to a reason.
const MAX_REASON_LINE_CHARS: usize = 400;

pub(crate) fn describe_gains(evaluation: &Evaluation<Gains>) -> String {
    let overall = &evaluation.overall;
    let mut paragraphs = vec![format!("{}\n", describe_side(&evaluation.a)), scores_table(evaluation)];
    if let Some([lowest, highest]) = overall.delivered_range
        && lowest < highest
    {
        paragraphs
            .push(format!("With the ungraded tasks, what was delivered scores from {lowest:.3} to {highest:.3}.\n"));
    }
    paragraphs.extend(gain_table("delivery gain", evaluation, |gains| gains.delivery_gain));
    paragraphs.extend(gain_table("harness gain", evaluation, |gains| gains.harness_gain));
    if let Some(scores) = &overall.search {
        paragraphs.push(search_table(scores));
    }
    let note = if overall.harness_gain.is_some() {
        HARNESS_GAIN_NOTE
    } else if overall.delivery_gain.is_some() {
        SELECTION_ONLY_NOTE
    } else {
        ""
    };
    paragraphs.push(format!("{note}{}", footnotes(evaluation)));
    if evaluation.a.plan.goal == Goal::ORACLE {
        paragraphs.push(describe_solutions(&evaluation.tasks));
    }
    paragraphs.join("\n")
}

/// Names every task whose own solution does not score 1, since an agent's score on such a task means little.
fn describe_solutions(tasks: &[TaskGrades]) -> String {
    let mut shortfalls = Vec::new();
    for task in tasks {
        let score = task.marks.values().next().and_then(|mark| mark.score);
        match score {
            Some(1.0) => {}
            Some(score) => shortfalls.push(format!("  {}: {score:.3}\n", task.title)),
            None => shortfalls.push(format!("  {}: ungraded\n", task.title)),
        }
    }
    if shortfalls.is_empty() {
        return "Every task's own solution scores 1.\n".into();
    }
    format!("These tasks do not score 1 with their own solutions:\n{}", shortfalls.concat())
}

pub(crate) fn describe_difference(evaluation: &Evaluation<Difference>) -> String {
    let side_a = describe_side(&evaluation.a);
    let side_b = evaluation.b.as_ref().map(describe_side).unwrap_or_default();
    let mut paragraphs = vec![format!("A is {side_a}\nB is {side_b}\n"), comparison_table(evaluation)];
    paragraphs.extend(gain_table("B against A", evaluation, |figures| figures.difference));
    paragraphs.extend(gain_table("preference for B", evaluation, |figures| figures.preference));
    let note = if evaluation.overall.preference.is_some() { PREFERENCE_NOTE } else { "" };
    paragraphs.push(format!("{note}{}", footnotes(evaluation)));
    paragraphs.join("\n")
}

fn describe_side(side: &EvaluatedSide) -> String {
    let noun = if side.streams.0.len() > 1 { "streams" } else { "stream" };
    format!("{noun} {}: {}", side.streams, side.plan)
}

/// Yields the figures of all tasks, and then those of each domain with its label indented.
fn labelled_scopes<Figures>(evaluation: &Evaluation<Figures>) -> impl Iterator<Item = (String, &Figures)> {
    evaluation.scopes().enumerate().map(|(index, (name, figures))| {
        let indent = if index == 0 { "" } else { "  " };
        (format!("{indent}{name}"), figures)
    })
}

fn scores_table(evaluation: &Evaluation<Gains>) -> String {
    let rows = labelled_scopes(evaluation).map(|(label, gains)| {
        [
            label,
            gains.graded.to_string(),
            gains.ungraded.to_string(),
            score_cell(gains.references),
            score_cell(gains.finals),
            score_cell(gains.delivered),
            score_cell(gains.all_pass),
            cost_cell(&gains.cost),
        ]
    });
    table_with_heading(["", "graded", "ungraded", "unedited", "edited", "delivered", "all pass", "cost"], rows)
}

fn comparison_table(evaluation: &Evaluation<Difference>) -> String {
    let rows = labelled_scopes(evaluation).map(|(label, figures)| {
        [
            label,
            score_cell(figures.score_a),
            score_cell(figures.score_b),
            cost_cell(&figures.cost_a),
            cost_cell(&figures.cost_b),
        ]
    });
    table_with_heading(["", "score of A", "score of B", "cost of A", "cost of B"], rows)
}

/// Returns `None` if the evaluation as a whole has no such gain.
fn gain_table<Figures>(
    title: &str,
    evaluation: &Evaluation<Figures>,
    gain_of: fn(&Figures) -> Option<Gain>,
) -> Option<String> {
    gain_of(&evaluation.overall)?;
    let mut rows = Vec::new();
    for (label, figures) in labelled_scopes(evaluation) {
        let Some(gain) = gain_of(figures) else { continue };
        let verdict = if gain.fragile { FRAGILE_VERDICT.into() } else { gain.verdict.to_string() };
        rows.push([
            label,
            gain.to_string(),
            gain.wins.to_string(),
            gain.ties.to_string(),
            gain.losses.to_string(),
            gain.ungraded.to_string(),
            verdict,
        ]);
    }
    Some(table_with_heading([title, "mean [95% interval]", "wins", "ties", "losses", "ungraded", "verdict"], rows))
}

fn search_table(scores: &SearchScores) -> String {
    let row = |name: &str, metric: fn(&SearchScore) -> f64| {
        let cell = |score: Option<SearchScore>| score_cell(score.as_ref().map(metric));
        [name.to_owned(), cell(scores.references), cell(scores.finals), cell(scores.delivered)]
    };
    let rows = [
        row("recall", |score| score.recall),
        row("trajectory recall", |score| score.trajectory_recall),
        row("final-answer recall", |score| score.final_answer_recall),
        row("precision", |score| score.precision),
        row("reward", |score| score.reward),
        row("  discovery", |score| score.discovery),
        row("  selection", |score| score.selection),
        row("  tool diversity", |score| score.tool_diversity),
    ];
    table_with_heading(["search", "unedited", "edited", "delivered"], rows)
}

fn score_cell(score: Option<f64>) -> String {
    match score {
        Some(score) => format!("{score:.3}"),
        None => "-".into(),
    }
}

fn cost_cell(bill: &Bill) -> String {
    if bill.requests == 0 && !bill.unmetered {
        return "-".into();
    }
    format!("{}, {}", bill.spending(), count(bill.worst_case().tokens, "token"))
}

fn footnotes<Figures>(evaluation: &Evaluation<Figures>) -> String {
    let mut text = String::new();
    if !evaluation.graded_by.is_empty() {
        let counts: Vec<String> =
            evaluation.graded_by.iter().map(|(graded_by, grades)| format!("{grades} by {graded_by}")).collect();
        text += &format!("Grades: {}. --json has the reason for each.\n", counts.join(", "));
    }
    if evaluation.grading.requests > 0 {
        text += &format!("Grading cost {}.\n", evaluation.grading);
    }
    text += &describe_missing_grades(&evaluation.tasks);
    if evaluation.tasks.iter().any(|task| task.marks.values().any(needs_judge)) {
        text += JUDGE_ADVICE;
    }
    for warning in &evaluation.warnings {
        text += &format!("warning: {warning}\n");
    }
    text
}

fn needs_judge(mark: &Mark) -> bool {
    mark.score.is_none() && mark.by == Some(GradedBy::Rule)
}

struct MissingGrade<'a> {
    /// This names the task or the unit that has no grade.
    subject: String,
    reason: &'a str,
}

fn describe_missing_grades(tasks: &[TaskGrades]) -> String {
    let missing: Vec<MissingGrade> = tasks.iter().flat_map(missing_grades).collect();
    let mut text = String::new();
    for MissingGrade { subject, reason } in missing.iter().take(MAX_UNGRADED_LISTED) {
        let reason = one_line(&clip(reason, MAX_REASON_CHARS), MAX_REASON_LINE_CHARS);
        text += &format!("ungraded: {subject}: {reason}\n");
    }
    if missing.len() > MAX_UNGRADED_LISTED {
        text += &format!("ungraded: {} more, which --json lists\n", missing.len() - MAX_UNGRADED_LISTED);
    }
    text
}

fn missing_grades(task: &TaskGrades) -> Vec<MissingGrade<'_>> {
    let mut missing = Vec::new();
    for (unit, mark) in &task.marks {
        if mark.score.is_none() {
            missing.push(MissingGrade { subject: format!("{}/{unit}", task.title), reason: &mark.detail });
        }
    }
    for mark in task.preferences.values() {
        if mark.score.is_none() {
            missing.push(MissingGrade { subject: task.title.clone(), reason: &mark.detail });
        }
    }
    if let Some(reason) = &task.ungraded
        && !task.compared
    {
        missing.push(MissingGrade { subject: task.title.clone(), reason });
    }
    missing
}
