//! Starts the grade stream that an evaluation still needs, so that grading is capped, recorded and resumed like all
//! other work.

use std::collections::BTreeSet;
use std::path::PathBuf;

pub(crate) use super::answer_keys::replace_keys;
use super::grades::gather_grades;
use super::recorded::{GradingReason, NeededGrading};
use crate::api::evaluation::{GradeRequest, Sides};
use crate::environment::Environment;
use crate::error::Result;
use crate::grading::GradingKey;
use crate::ledger::{Caps, GradingSubject, NewStream, NewTask, StreamId, TaskRow, TaskState};
use crate::method::{ExecutorConfig, Goal, Plan, StreamConfig};
use crate::records::reader::ProjectReader;
use crate::sandbox::Sandbox;
use crate::scheduler::{Owner, SchedulerCommand};
use crate::store::Spool;
use crate::streams::preflight::{ConnectionCheck, check_models, check_templates};
use crate::streams::steer::{SteerAction, StreamOrTask, steer_stream};

pub(crate) struct LeftToGrade {
    /// A grader or a judge has yet to see this many tasks.
    pub tasks: usize,
    /// This is true if all of those tasks are answers that no rule can decide.
    pub all_are_undecided_answers: bool,
}

pub(crate) async fn left_to_grade(reader: &ProjectReader, request: &GradeRequest) -> Result<LeftToGrade> {
    let mut gradings = requested_gradings(reader, request).await?;
    if !request.regrade {
        gradings.retain(|grading| grading.grading_task.as_ref().is_none_or(is_unfinished));
    }
    let are_answers = gradings.iter().all(|grading| grading.reason == GradingReason::UndecidedAnswer);
    Ok(LeftToGrade { tasks: gradings.len(), all_are_undecided_answers: are_answers })
}

/// Returns the stream that the caller must wait for before it asks again, or `None` if nothing is left to grade.
/// A grade stream that was left unfinished is resumed before a new one is started.
pub(crate) async fn start_next_grade_stream(owner: &Owner, request: &GradeRequest) -> Result<Option<StreamId>> {
    let admission_guard = owner.admission_lock.lock().await;
    let caps = Caps::new(request.max_usd, request.max_tokens);
    let gradings = requested_gradings(&owner.reader, request).await?;
    if let Some(stream) = unfinished_grade_stream(&gradings) {
        // Resuming takes the admission lock itself.
        drop(admission_guard);
        steer_stream(owner, &StreamOrTask { stream, task: None }, SteerAction::Resume(caps)).await?;
        return Ok(Some(stream));
    }
    let mut subjects = Vec::new();
    for grading in gradings {
        if request.regrade || grading.grading_task.is_none() {
            subjects.push(grading.subject);
        }
    }
    if subjects.is_empty() {
        return Ok(None);
    }
    Ok(Some(begin_grade_stream(owner, &request.sides, &subjects, caps).await?))
}

/// Lists the gradings that the evaluation needs, leaving out undecided answers if no judge is to see them.
async fn requested_gradings(reader: &ProjectReader, request: &GradeRequest) -> Result<Vec<NeededGrading>> {
    let mut gradings = gather_grades(reader, &request.sides).await?.gradings;
    let judges_answers =
        !request.no_judge && reader.project.settings().is_ok_and(|settings| settings.has_judge_for_answers());
    if !judges_answers {
        gradings.retain(|grading| grading.reason != GradingReason::UndecidedAnswer);
    }
    Ok(gradings)
}

fn unfinished_grade_stream(gradings: &[NeededGrading]) -> Option<StreamId> {
    let mut grading_tasks = gradings.iter().filter_map(|grading| grading.grading_task.as_ref());
    grading_tasks.find(|task| is_unfinished(task)).map(|task| task.stream)
}

fn is_unfinished(task: &TaskRow) -> bool {
    matches!(task.state, TaskState::Queued | TaskState::Running)
}

async fn begin_grade_stream(owner: &Owner, sides: &Sides, subjects: &[GradingSubject], caps: Caps) -> Result<StreamId> {
    let ProjectReader { project, ledger, store, .. } = &owner.reader;
    let live_config = &owner.state.live_config;
    let mut tasks = Spool::default();
    let mut needs_judge = false;
    for &subject in subjects {
        let task = new_grading_task(&owner.reader, subject).await?;
        let has_grader = matches!(
            GradingKey::of(&task.hidden, false)?,
            Some(GradingKey::Verifier(_) | GradingKey::Grader(_) | GradingKey::Tests(_))
        );
        needs_judge |= !has_grader;
        tasks.push(task)?;
    }

    let live = live_config.reload()?;
    let settings = &live.settings;
    let mut config = StreamConfig::freeze(settings, project, Plan::once(Goal::GRADE), 0, store)?;
    config.judge = if needs_judge {
        Some(ExecutorConfig::freeze(settings.judge_or_stand_in(), settings, project, store)?)
    } else {
        None
    };
    // The editors were given the guidance, so a judge who read it too would favour their work.
    for domain in config.domains.values_mut() {
        domain.guidance.clear();
    }
    for domain in config.all_domains_mut() {
        domain.environment = Environment::default();
    }
    check_templates(&config, store)?;
    // The empty name stands for a domain that has no settings of its own.
    let domains = BTreeSet::from([String::new()]);
    check_models(owner, &config, &domains, caps, ConnectionCheck::Connect).await?;

    let mut sources = BTreeSet::new();
    for stream in sides.streams() {
        sources.extend(ledger.stream(stream).await?.sources);
    }
    let private_paths: Vec<PathBuf> = sources.iter().chain([&project.root]).cloned().collect();
    let sandbox = Sandbox::choose(&config.sandbox, &live_config.scratch, &private_paths).await?;
    if let Some(judge) = &config.judge {
        judge.check_program(&sandbox, store).await?;
    }

    let new_stream = NewStream::for_workflow(Goal::GRADE.into(), store.put(&config)?.hash, sandbox.level(), caps);
    let stream = ledger.latest_stream().await?.unwrap_or(0) + 1;
    owner.scheduler.send(SchedulerCommand::Admit { stream, new: Some(new_stream), sources, tasks }).await?;
    Ok(stream)
}

/// Copies the task that is to be graded. The copy is named after its stream too, since several may have run the task.
async fn new_grading_task(reader: &ProjectReader, subject: GradingSubject) -> Result<NewTask> {
    let TaskRow { mut visible, hash, stream, .. } = reader.ledger.task(subject.task).await?;
    // A grader runs in the environment that the rollouts had, whatever the settings say by now.
    let graded_config = reader.config(&reader.ledger.stream(stream).await?)?;
    visible.environment = graded_config.environment_for(&visible).environment;
    let answer_key = reader.ledger.answer_key(subject.task).await?;
    visible.id = format!("{stream}-{}", visible.id);
    Ok(NewTask { visible, hidden: answer_key, hash, key: None, row: None, grades: Some(subject), assigned: None })
}
