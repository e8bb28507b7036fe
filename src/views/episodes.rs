//! Reads a stream's search episodes, with their rewards.

use serde_json::Value;

use crate::api::search::ScoredEpisode;
use crate::error::{Context, Problem, Result, ensure};
use crate::executor::Ending;
use crate::ledger::{StreamId, TaskId, TaskState};
use crate::method::Rollout;
use crate::records::checks::check_not_collected;
use crate::records::history::history_of;
use crate::records::reader::ProjectReader;
use crate::search::metrics::{RelevanceJudgments, SearchScore};
use crate::trajectory::Trajectory;

pub(crate) struct ScoredSearch {
    pub score: SearchScore,
    /// This is the rollout's trajectory, in ATIF.
    pub trajectory: Value,
}

/// Passes on the episodes of one task at a time, so that memory does not grow with the stream.
/// Fails if the stream has no task that can be graded.
pub(crate) async fn for_each_tasks_episodes(
    reader: &ProjectReader,
    stream: StreamId,
    mut on_task: impl FnMut(Vec<ScoredEpisode>) -> Result<()>,
) -> Result<()> {
    check_not_collected(&reader.ledger.stream(stream).await?)?;
    let mut found_any = false;
    for task in reader.ledger.task_ids(stream).await? {
        let episodes = episodes_of_task(reader, task).await?;
        found_any |= !episodes.is_empty();
        on_task(episodes)?;
    }
    let hint = "hone grades finished search tasks that have `relevant`; see `hone help search`";
    ensure!(found_any, Problem::bad_input(format!("stream {stream} has no task that can be graded"), hint));
    Ok(())
}

async fn episodes_of_task(reader: &ProjectReader, id: TaskId) -> Result<Vec<ScoredEpisode>> {
    let task = reader.ledger.task(id).await?;
    let answer_key = reader.ledger.answer_key(id).await?;
    if task.state != TaskState::Done {
        return Ok(Vec::new());
    }
    let judgments = RelevanceJudgments::from_answer_key(&answer_key)
        .with_context(|| format!("task {} cannot be graded", task.title()))?;
    if judgments.is_empty() {
        return Ok(Vec::new());
    }
    let history = history_of(&reader.ledger, id).await?;
    let mut episodes = Vec::new();
    for (unit, rollout) in history.rollouts() {
        let Some(ScoredSearch { score, trajectory }) = score_search(reader, &judgments, rollout)? else { continue };
        episodes.push(ScoredEpisode {
            id: format!("{}/{unit}", task.address()),
            query: task.visible.prompt.clone(),
            delivered: unit == history.winner(),
            ending: rollout.ending.clone(),
            score,
            trajectory,
        });
    }
    Ok(episodes)
}

/// Returns `None` if the rollout left no record of a search.
pub(crate) fn score_search(
    reader: &ProjectReader,
    judgments: &RelevanceJudgments,
    rollout: &Rollout,
) -> Result<Option<ScoredSearch>> {
    let Some(stored) = rollout.trajectory else { return Ok(None) };
    let atif = reader.store.get(stored)?;
    let Some(search) = Trajectory::from_atif(&atif).and_then(|trajectory| trajectory.search) else { return Ok(None) };
    let is_unparsable = rollout.ending == Ending::Unparsable;
    Ok(Some(ScoredSearch { score: judgments.score(&search, is_unparsable), trajectory: atif }))
}
