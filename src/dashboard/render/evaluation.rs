//! Turns an evaluation into the scores, charts and notices that a page shows.
//!
//! Invariant: only the cause of a missing grade may quote an answer key, and a report for others holds no such cause.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::chart::{COMPARISON_CHARTS, ChartSpec, GainChart, ONE_SIDE_CHARTS};
use crate::api::evaluation::{Evaluation, Sides, TaskGrades, WhyUngraded};
use crate::error::Problem;
use crate::evaluation::compare::{compare_sides, evaluate_pool};
use crate::ledger::Bill;
use crate::records::reader::ProjectReader;

const UNGRADED_REASONS_SHOWN: usize = 5;
const TASKS_SHOWN_FOR_A_REASON: usize = 5;

#[derive(Default, Serialize)]
pub(crate) struct EvaluationView {
    /// If the streams cannot be evaluated, this says why, and the other fields are empty.
    refusal: Option<Problem>,
    scores: Vec<Value>,
    charts: Vec<GainChart>,
    /// The commonest reason is first.
    ungraded: Vec<UngradedTasks>,
    warnings: Vec<String>,
    grading: Bill,
}

/// These tasks lack a grade for the same reason.
#[derive(Default, Serialize)]
struct UngradedTasks {
    reason: String,
    next_step: String,
    count: usize,
    first_tasks: Vec<UngradedTask>,
}

#[derive(Serialize)]
struct UngradedTask {
    id: String,
    title: String,
    /// This is `None` if it would say no more than the reason does.
    cause: Option<String>,
}

impl EvaluationView {
    /// Evaluates the sides by the grades that are free or recorded. Nothing is run, and nothing is spent.
    pub(crate) async fn load(reader: &ProjectReader, sides: &Sides) -> Self {
        let view = if sides.is_comparison() {
            compare_sides(reader, sides).await.map(|evaluation| Self::new(evaluation, &COMPARISON_CHARTS))
        } else {
            evaluate_pool(reader, &sides.a).await.map(|evaluation| Self::new(evaluation, &ONE_SIDE_CHARTS))
        };
        view.unwrap_or_else(|error| Self { refusal: Some(error.into()), ..Self::default() })
    }

    pub(super) fn without_causes(mut self) -> Self {
        for task in self.ungraded.iter_mut().flat_map(|group| &mut group.first_tasks) {
            task.cause = None;
        }
        self
    }

    fn new<Figures: Serialize>(evaluation: Evaluation<Figures>, charts: &[ChartSpec<Figures>]) -> Self {
        let scores = evaluation.scopes().map(|(name, figures)| json!({"name": name, "of": figures})).collect();
        Self {
            refusal: None,
            scores,
            charts: charts.iter().filter_map(|spec| GainChart::new(spec, &evaluation)).collect(),
            ungraded: group_ungraded(&evaluation.tasks),
            warnings: evaluation.warnings,
            grading: evaluation.grading,
        }
    }
}

fn group_ungraded(tasks: &[TaskGrades]) -> Vec<UngradedTasks> {
    let mut groups = BTreeMap::<&str, UngradedTasks>::new();
    let mut counted_tasks = BTreeSet::new();
    for task in tasks {
        let Some((why, cause)) = why_ungraded(task) else { continue };
        let (stream, name) = task.id.split_once('/').unwrap_or_default();
        // A task that several streams ran counts as one task.
        if !counted_tasks.insert(name) {
            continue;
        }
        let group = groups.entry(why.reason).or_default();
        group.reason = why.reason.into();
        group.next_step = why.next_step.replace("STREAM", stream);
        group.count += 1;
        if group.first_tasks.len() < TASKS_SHOWN_FOR_A_REASON {
            let cause = (cause != why.reason).then(|| cause.to_owned());
            group.first_tasks.push(UngradedTask { id: task.id.clone(), title: task.title.clone(), cause });
        }
    }
    let mut groups: Vec<UngradedTasks> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.count));
    groups.truncate(UNGRADED_REASONS_SHOWN);
    groups
}

/// Returns `None` if the task lacks no grade. Otherwise it also returns the cause in full.
fn why_ungraded(task: &TaskGrades) -> Option<(WhyUngraded, &str)> {
    if let Some(cause) = task.ungraded.as_deref().filter(|_| !task.compared) {
        return Some((task.facts.why_ungraded?, cause));
    }
    let missing = task.marks.values().chain(task.preferences.values()).find(|mark| mark.score.is_none())?;
    Some((WhyUngraded::NO_SCORE, &missing.detail))
}
