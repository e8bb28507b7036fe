//! Marks the rollouts of one task: by rule where that is possible, and otherwise as a grade stream recorded.

use std::collections::BTreeMap;

use super::recorded::{GradingLookup, GradingReason, NeededGrading, look_up_grading};
use crate::api::evaluation::{Marks, TaskFacts, TaskGrades, WhyUngraded};
use crate::error::Result;
use crate::grading::{ExpectedAnswer, GradingKey};
use crate::ledger::{GradingSubject, TaskRow, TaskState};
use crate::method::{GradedBy, History, Mark, StreamConfig};
use crate::records::history::load_history;
use crate::records::reader::ProjectReader;
use crate::search::metrics::{RelevanceJudgments, SearchScore};
use crate::store::Hash;
use crate::task::MODEL_LABELLED;
use crate::unit::Unit;
use crate::views::bills::task_bill;
use crate::views::episodes::score_search;

enum TaskMarking {
    Marked(Marks),
    /// The text is the cause in full, which may quote the answer key.
    Ungraded(WhyUngraded, String),
}

/// If the task's marks depend on a grade stream, that grading is added to `gradings`.
pub(super) async fn grade_task(
    reader: &ProjectReader,
    task: &TaskRow,
    config: &StreamConfig,
    gradings: &mut Vec<NeededGrading>,
) -> Result<TaskGrades> {
    let units = reader.ledger.units(task.id).await?;
    let answer_key = reader.ledger.answer_key(task.id).await?;
    let history = load_history(&units)?;
    let grading_key = GradingKey::of(&answer_key, config.searches(&task.visible.domain));
    let mut facts = TaskFacts {
        has_answer_key: !matches!(grading_key, Ok(None)),
        is_model_labelled: !answer_key.field(MODEL_LABELLED).is_null(),
        task: task.id,
        domain: task.visible.domain.clone(),
        identity: (task.domain.clone(), task.name.clone(), task.hash.to_string()),
        answer_key_hash: Some(Hash::of_value(&answer_key)?),
        keyless_deliverable: None,
        why_ungraded: None,
        search_scores: Vec::new(),
        bill: task_bill(reader, task, config).await?,
    };

    let is_done = task.state == TaskState::Done;
    let marking = if !is_done {
        TaskMarking::Ungraded(WhyUngraded::NOT_DONE, format!("it is {}", task.state))
    } else if units.iter().any(|row| row.tainted) {
        TaskMarking::Ungraded(WhyUngraded::TAINTED, "it is tainted: a tool showed words of its hidden part".into())
    } else {
        match grading_key {
            Ok(Some(key)) => mark_by_key(reader, key, task, &history, &mut facts.search_scores, gradings).await?,
            Ok(None) => {
                facts.keyless_deliverable = Some(history.delivered()?.deliverable);
                TaskMarking::Ungraded(WhyUngraded::NO_KEY, WhyUngraded::NO_KEY.reason.into())
            }
            Err(error) => TaskMarking::Ungraded(WhyUngraded::BROKEN_KEY, format!("{error:#}")),
        }
    };

    let mut grades = TaskGrades {
        id: task.address(),
        title: task.title(),
        marks: Marks::new(),
        delivered: is_done.then(|| history.winner()),
        ungraded: None,
        preferences: BTreeMap::new(),
        compared: false,
        facts,
    };
    match marking {
        TaskMarking::Marked(marks) => grades.marks = marks,
        TaskMarking::Ungraded(why, full_cause) => {
            grades.facts.why_ungraded = Some(why);
            grades.ungraded = Some(full_cause);
        }
    }
    Ok(grades)
}

async fn mark_by_key(
    reader: &ProjectReader,
    key: GradingKey,
    task: &TaskRow,
    history: &History,
    search_scores: &mut Vec<(Unit, SearchScore)>,
    gradings: &mut Vec<NeededGrading>,
) -> Result<TaskMarking> {
    match key {
        GradingKey::Verifier(_) | GradingKey::Grader(_) | GradingKey::Tests(_) => {
            recorded_marks(reader, task, GradedBy::Grader, gradings).await
        }
        GradingKey::Rubric(_) => recorded_marks(reader, task, GradedBy::Judge, gradings).await,
        GradingKey::Assertions(assertions) if assertions.needs_judge() => {
            recorded_marks(reader, task, GradedBy::Judge, gradings).await
        }
        GradingKey::Assertions(assertions) => {
            let mut marks = Marks::new();
            for (unit, rollout) in history.contenders() {
                marks.insert(unit, assertions.mark_by_rule(&task.visible, rollout, &reader.store)?);
            }
            Ok(TaskMarking::Marked(marks))
        }
        GradingKey::Answer(answer) => {
            Ok(TaskMarking::Marked(answer_marks(reader, &answer, task, history, gradings).await?))
        }
        GradingKey::Relevance(judgments) => {
            Ok(TaskMarking::Marked(search_marks(reader, &judgments, history, search_scores)?))
        }
    }
}

/// Marks each rollout by its recall, and adds its full score to `search_scores`.
fn search_marks(
    reader: &ProjectReader,
    judgments: &RelevanceJudgments,
    history: &History,
    search_scores: &mut Vec<(Unit, SearchScore)>,
) -> Result<Marks> {
    let mut marks = Marks::new();
    for (unit, rollout) in history.contenders() {
        let score = score_search(reader, judgments, rollout)?.map(|search| search.score).unwrap_or_default();
        search_scores.push((unit, score));
        marks.insert(unit, Mark::of(score.recall, "its recall").by(GradedBy::Rule));
    }
    Ok(marks)
}

/// Marks each rollout by rule where a rule is certain, and otherwise takes the judge's recorded mark.
async fn answer_marks(
    reader: &ProjectReader,
    answer: &ExpectedAnswer,
    task: &TaskRow,
    history: &History,
    gradings: &mut Vec<NeededGrading>,
) -> Result<Marks> {
    let mut marks = Marks::new();
    for (unit, rollout) in history.contenders() {
        marks.insert(unit, answer.mark_by_rule(&task.visible, rollout, &reader.store)?);
    }
    if marks.values().all(|mark| mark.score.is_some()) {
        return Ok(marks);
    }
    let subject = GradingSubject { task: task.id, rival: None };
    let judged_marks = match look_up_grading(reader, subject, GradingReason::UndecidedAnswer, gradings).await? {
        GradingLookup::Recorded(grading) => grading.marks,
        GradingLookup::Missing { .. } => Marks::new(),
    };
    for (unit, mark) in marks.iter_mut().filter(|(_, mark)| mark.score.is_none()) {
        match judged_marks.get(unit) {
            Some(judged_mark) => *mark = judged_mark.clone(),
            None => mark.detail = format!("no judge has seen it, and {}", mark.detail),
        }
    }
    Ok(marks)
}

async fn recorded_marks(
    reader: &ProjectReader,
    task: &TaskRow,
    graded_by: GradedBy,
    gradings: &mut Vec<NeededGrading>,
) -> Result<TaskMarking> {
    let subject = GradingSubject { task: task.id, rival: None };
    match look_up_grading(reader, subject, GradingReason::RequiredByKey, gradings).await? {
        GradingLookup::Recorded(grading) => {
            let marks = grading.marks.into_iter().map(|(unit, mark)| (unit, mark.by(graded_by)));
            Ok(TaskMarking::Marked(marks.collect()))
        }
        GradingLookup::Missing { cause } => Ok(TaskMarking::Ungraded(WhyUngraded::NOT_GRADED, cause)),
    }
}
