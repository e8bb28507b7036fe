//! Builds the evaluation that says whether the method helped, either within one pool of streams or between two.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::caveats::list_caveats;
use super::figures::PairedRuns;
use super::grades::{Grades, gather_grades};
use super::runs::{TaskRuns, runs_by_task};
use crate::api::evaluation::{Difference, EvaluatedSide, Evaluation, Gains, Pool, Sides, TaskGrades};
use crate::error::{Problem, Result, bail};
use crate::ledger::BillScope;
use crate::method::GradedBy;
use crate::records::reader::ProjectReader;
use crate::text::count;

/// Measures what a pool's streams delivered, and their finals, against their own references.
pub(crate) async fn evaluate_pool(reader: &ProjectReader, pool: &Pool) -> Result<Evaluation<Gains>> {
    let sides = Sides { a: pool.clone(), ..Sides::default() };
    let grades = gather_grades(reader, &sides).await?;
    let plan = describe_side(reader, pool).await?.plan;
    if grades.a.iter().all(|run| run.facts.keyless_deliverable.is_some()) {
        let hint = "give its tasks an `answer`, `grader` or `rubric`, and use --keys; \
                    or have a judge compare it with another stream: hone eval A B";
        bail!(Problem::bad_input(format!("stream {pool} has no task that can be graded"), hint));
    }
    let tasks: Vec<TaskRuns<'_>> = runs_by_task(&grades.a).into_values().collect();
    let figures = FiguresByDomain::of(&tasks, |runs| runs[0].domain_slug(), |tasks| Gains::of(tasks, plan));
    let mut warnings = Vec::new();
    if found_no_judged_document(&figures.overall) {
        let warning = "no judged document was ever found; check that `relevant` uses the ids that `hone rank` prints";
        warnings.push(warning.into());
    }
    build_evaluation(reader, &sides, grades, figures, warnings).await
}

fn found_no_judged_document(gains: &Gains) -> bool {
    let Some(search) = &gains.search else { return false };
    let scores = [search.references, search.delivered].into_iter().flatten();
    let best_recall = scores.map(|score| score.trajectory_recall).reduce(f64::max);
    best_recall == Some(0.0)
}

/// Measures what side B delivered against what side A did, on the tasks that both ran.
pub(crate) async fn compare_sides(reader: &ProjectReader, sides: &Sides) -> Result<Evaluation<Difference>> {
    let grades = gather_grades(reader, sides).await?;
    let TaskPairing { pairs, unpaired } = pair_tasks(&grades);
    if pairs.is_empty() {
        let hint = "tasks pair up by domain, id, prompt and files: run both streams on the same ones";
        bail!(Problem::bad_input(format!("streams {} and {} have no task in common", sides.a, sides.b), hint));
    }
    let mut warnings = Vec::new();
    if unpaired > 0 {
        warnings.push(format!("{} on one side only, or changed between them, and left out", count(unpaired, "task")));
    }
    let with_different_keys = pairs.iter().filter(|pair| has_different_keys(pair)).count();
    if with_different_keys > 0 {
        warnings.push(format!("{} with a different hidden part on each side", count(with_different_keys, "task")));
    }
    let figures = FiguresByDomain::of(&pairs, |pair| pair.a[0].domain_slug(), Difference::of);
    build_evaluation(reader, sides, grades, figures, warnings).await
}

struct TaskPairing<'a> {
    pairs: Vec<PairedRuns<'a>>,
    /// This many tasks are on one side only.
    unpaired: usize,
}

fn pair_tasks(grades: &Grades) -> TaskPairing<'_> {
    let mut unpaired_b = runs_by_task(&grades.b);
    let mut unpaired_a = 0;
    let mut pairs = Vec::new();
    for (identity, a) in runs_by_task(&grades.a) {
        match unpaired_b.remove(identity) {
            Some(b) => pairs.push(PairedRuns { a, b }),
            None => unpaired_a += 1,
        }
    }
    TaskPairing { pairs, unpaired: unpaired_a + unpaired_b.len() }
}

fn has_different_keys(pair: &PairedRuns<'_>) -> bool {
    let key_hashes: HashSet<_> = pair.a.iter().chain(&pair.b).map(|run| run.facts.answer_key_hash).collect();
    key_hashes.len() > 1
}

struct FiguresByDomain<Figures> {
    overall: Figures,
    domains: BTreeMap<String, Figures>,
}

impl<Figures> FiguresByDomain<Figures> {
    /// The tasks of one domain must be next to each other.
    fn of<T>(tasks: &[T], domain_of: impl Fn(&T) -> &str, figures_of: impl Fn(&[T]) -> Figures) -> Self {
        let overall = figures_of(tasks);
        let mut domains = BTreeMap::new();
        for same_domain in tasks.chunk_by(|a, b| domain_of(a) == domain_of(b)) {
            domains.insert(domain_of(&same_domain[0]).to_owned(), figures_of(same_domain));
        }
        Self { overall, domains }
    }
}

async fn build_evaluation<Figures>(
    reader: &ProjectReader,
    sides: &Sides,
    grades: Grades,
    figures: FiguresByDomain<Figures>,
    mut warnings: Vec<String>,
) -> Result<Evaluation<Figures>> {
    let mut grading_bills = Vec::new();
    let mut grade_streams = BTreeSet::new();
    for grading in &grades.gradings {
        if let Some(task) = &grading.grading_task {
            grading_bills.push(reader.ledger.bill(BillScope::Task(task.id)).await?);
            grade_streams.insert(task.stream);
        }
    }
    warnings.extend(list_caveats(reader, sides, &grade_streams).await?);
    let model_labelled: BTreeSet<_> =
        grades.a.iter().filter(|run| run.facts.is_model_labelled).map(|run| &run.facts.identity).collect();
    if !model_labelled.is_empty() {
        let tasks = count(model_labelled.len(), "task");
        warnings.push(format!("the grades of {tasks} are model-labelled, and may miss relevant documents"));
    }
    let domain_names = grades.a.iter().map(|run| (run.domain_slug().to_owned(), run.facts.domain.clone())).collect();
    let runs: Vec<TaskGrades> = grades.a.into_iter().chain(grades.b).collect();
    Ok(Evaluation {
        a: describe_side(reader, &sides.a).await?,
        b: if sides.b.0.is_empty() { None } else { Some(describe_side(reader, &sides.b).await?) },
        overall: figures.overall,
        domains: figures.domains,
        domain_names,
        graded_by: count_graded_by(&runs),
        grading: grading_bills.into_iter().sum(),
        warnings,
        tasks: runs,
    })
}

/// Counts how many scores were reached in each way.
fn count_graded_by(runs: &[TaskGrades]) -> BTreeMap<GradedBy, usize> {
    let mut counts = BTreeMap::new();
    for mark in runs.iter().flat_map(|run| run.marks.values()) {
        if mark.score.is_some()
            && let Some(graded_by) = mark.by
        {
            *counts.entry(graded_by).or_default() += 1;
        }
    }
    counts
}

/// A pool is described by the plan of its first stream.
async fn describe_side(reader: &ProjectReader, pool: &Pool) -> Result<EvaluatedSide> {
    let first = reader.ledger.stream(pool.0.first().copied().unwrap_or_default()).await?;
    Ok(EvaluatedSide { streams: pool.clone(), plan: reader.config(&first)?.plan })
}
