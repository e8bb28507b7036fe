//! Runs the one unit of a grade stream's task.

use super::key::GradingKey;
use super::{grader, hidden_tests, verifier};
use crate::error::{Context, Error, Result};
use crate::executor::Ending;
use crate::method::{Deliverable, GradedBy, Grading, JobContext, Mark, Rollout};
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

    let grading_key = GradingKey::of(answer_key, context.config.searches(&job.task.domain))?
        .context("the task has no `grader`, `rubric` or `answer`")?;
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

/// Marks every rollout of the job as ungraded, since grading failed with this error.
pub(crate) fn ungraded(context: &JobContext<'_>, error: &Error) -> Grading {
    let mark = Mark::ungraded(context.secrets.mask(&format!("{error:#}")));
    let marks = context.job.history.contenders().into_iter().map(|(unit, _)| (unit, mark.clone())).collect();
    Grading { marks, preference: None }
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
        GradingKey::Relevance(judgments) => {
            let search = rollout.load_trajectory(store)?.and_then(|trajectory| trajectory.search).unwrap_or_default();
            let score = judgments.score(&search, rollout.ending == Ending::Unparsable);
            Ok(Mark::of(score.recall, "its recall").by(GradedBy::Rule))
        }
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
        (Ok(one), Ok(other)) if !one.as_good.is_empty() && !other.as_good.is_empty() => {
            Mark::of(0.5, "the judge found that they differ only in wording")
        }
        (Ok(one), Ok(other)) if (one.best, other.best) == (FIRST, SECOND) => Mark::of(1.0, one.reason),
        (Ok(one), Ok(other)) if (one.best, other.best) == (SECOND, FIRST) => Mark::of(0.0, one.reason),
        _ => Mark::of(0.5, "the judge chose differently in the two orders"),
    })
}
