//! Runs the one unit of a grade stream's task.

use super::key::GradingKey;
use super::{grader, hidden_tests, verifier};
use crate::error::{Context, Result, bail};
use crate::method::{Deliverable, Grading, JobContext, Mark, Rollout};
use crate::task::AnswerKey;

/// Marks each reference and final in the job's history, which is that of the task to grade. If the job has a rival, the
/// task's deliverable is compared with the rival's instead.
pub(crate) async fn grade(context: &JobContext<'_>) -> Result<Grading> {
    let job = context.job;
    let answer_key = job.answer_key.as_ref().context("the plan does not open the answer key")?;
    let mut grading = Grading::default();
    if let Some(rival) = job.rival {
        let own = job.history.delivered()?.shown;
        grading.preference = Some(mark_preference(context, own, rival).await?);
        return Ok(grading);
    }

    let grading_key = GradingKey::of(answer_key, false)?.context("the task has no `grader`, `rubric` or `answer`")?;
    // Rollouts that did the same work share one mark, so that it is paid for once.
    let mut graded: Vec<(&Rollout, Mark)> = Vec::new();
    for (unit, rollout) in job.history.contenders() {
        let mark = match graded.iter().find(|(other, _)| is_same_work(other, rollout)) {
            Some((_, mark)) => mark.clone(),
            None => mark_rollout(context, &grading_key, answer_key, rollout).await?,
        };
        graded.push((rollout, mark.clone()));
        grading.marks.insert(unit, mark);
    }
    Ok(grading)
}

fn is_same_work(one: &Rollout, other: &Rollout) -> bool {
    one.deliverable == other.deliverable && one.container_changes == other.container_changes
}

async fn mark_rollout(
    context: &JobContext<'_>,
    grading_key: &GradingKey,
    answer_key: &AnswerKey,
    rollout: &Rollout,
) -> Result<Mark> {
    let task = &context.job.task;
    let store = context.services.store;
    match grading_key {
        GradingKey::Grader(command) => grader::run(command, answer_key, rollout, context).await,
        GradingKey::Tests(tests) => hidden_tests::run(tests, answer_key, rollout, context).await,
        GradingKey::Verifier(script) => verifier::run(script, context, answer_key, rollout).await,
        GradingKey::Rubric(rubric) => rubric.judge(context, answer_key, rollout.deliverable).await,
        GradingKey::Answer(answer) => answer.mark(context, task, rollout, store).await,
        GradingKey::Assertions(assertions) => assertions.mark(context, task, answer_key, rollout, store).await,
        GradingKey::Relevance(_) => bail!("a search is scored without a grade stream"),
    }
}

/// Scores 1 if the judge prefers `own` in both orders, 0 if it prefers `rival` in both, and otherwise a half.
async fn mark_preference(context: &JobContext<'_>, own: Deliverable, rival: Deliverable) -> Result<Mark> {
    const FIRST: usize = 0;
    const SECOND: usize = 1;
    let with_own_first = context.choose_between([own, rival]).await?;
    let with_rival_first = context.choose_between([rival, own]).await?;
    Ok(match (with_own_first, with_rival_first) {
        (Err(why), _) | (_, Err(why)) => Mark::ungraded(format!("the judge's reply was refused: {why}")),
        (Ok((FIRST, reason)), Ok((SECOND, _))) => Mark::of(1.0, reason),
        (Ok((SECOND, reason)), Ok((FIRST, _))) => Mark::of(0.0, reason),
        _ => Mark::of(0.5, "the judge chose differently in the two orders"),
    })
}
