//! Grades a stream's search episodes by their tasks' relevance judgments.

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;

use super::Records;
use crate::engine::load_history;
use crate::error::Problem;
use crate::eval::{Judgments, Score};
use crate::executor::Ending;
use crate::ledger::{StreamId, TaskId, TaskState};
use crate::trajectory::Trajectory;
use crate::unit::Unit;

#[derive(Serialize)]
pub(crate) struct Episode {
    /// `STREAM/DOMAIN/TASK/UNIT`.
    pub id: String,
    #[serde(skip)]
    unit: Unit,
    pub query: String,
    pub delivered: bool,
    #[serde(flatten)]
    pub score: Score,
    /// ATIF.
    pub trajectory: Value,
}

/// Each score is a mean over the graded tasks.
#[derive(Serialize)]
pub(crate) struct Evaluation {
    pub stream: StreamId,
    pub graded: usize,
    /// Tasks that are not done, are no search, or have no `relevant`.
    pub ungraded: usize,
    pub references: Score,
    pub finals: Option<Score>,
    pub delivered: Score,
}

impl Records {
    pub(crate) async fn evaluate(&self, stream: StreamId) -> Result<Evaluation> {
        let (mut references, mut finals, mut delivered) = (Vec::new(), Vec::new(), Vec::new());
        let mut tasks = 0;
        self.each_tasks_episodes(stream, |episodes| {
            let mean = |counts: fn(&Episode) -> bool| {
                let scores: Vec<Score> =
                    episodes.iter().filter(|episode| counts(episode)).map(|episode| episode.score).collect();
                (!scores.is_empty()).then(|| Score::mean(&scores))
            };
            references.extend(mean(|episode| matches!(episode.unit, Unit::Reference(_))));
            finals.extend(mean(|episode| matches!(episode.unit, Unit::Final(_))));
            delivered.extend(mean(|episode| episode.delivered));
            tasks += 1;
            Ok(())
        })
        .await?;
        Ok(Evaluation {
            stream,
            graded: delivered.len(),
            ungraded: tasks - delivered.len(),
            references: Score::mean(&references),
            finals: (!finals.is_empty()).then(|| Score::mean(&finals)),
            delivered: Score::mean(&delivered),
        })
    }

    /// One task at a time, so that memory does not follow the stream. It fails if none can be graded.
    pub(crate) async fn each_tasks_episodes(
        &self,
        stream: StreamId,
        mut each: impl FnMut(&[Episode]) -> Result<()>,
    ) -> Result<()> {
        super::gc::check_whole(&self.ledger.stream(stream).await?)?;
        let mut any = false;
        for task in self.ledger.task_ids(stream).await? {
            let episodes = self.episodes(task).await?;
            any |= !episodes.is_empty();
            each(&episodes)?;
        }
        let hint = "hone grades finished search tasks that have `relevant`; see docs/search.md";
        anyhow::ensure!(any, Problem::bad_input(format!("stream {stream} has no task that can be graded"), hint));
        Ok(())
    }

    async fn episodes(&self, task: TaskId) -> Result<Vec<Episode>> {
        let (task, hidden) = (self.ledger.task(task).await?, self.ledger.hidden_part(task).await?);
        if task.state != TaskState::Done {
            return Ok(Vec::new());
        }
        let judgments = Judgments::parse(hidden.field("relevant"), hidden.field("gold"))
            .with_context(|| format!("task {} cannot be graded", task.address()))?;
        if judgments.is_empty() {
            return Ok(Vec::new());
        }
        let (history, mut episodes) = (load_history(&self.ledger.units(task.id).await?)?, Vec::new());
        for (unit, rollout) in history.rollouts() {
            let Some(trajectory) = rollout.trajectory.map(|stored| self.store.get(stored)).transpose()? else {
                continue;
            };
            let Some(search) = Trajectory::from_atif(&trajectory).and_then(|trajectory| trajectory.search) else {
                continue;
            };
            episodes.push(Episode {
                id: format!("{}/{unit}", task.address()),
                unit,
                query: task.visible.prompt.clone(),
                delivered: unit == history.winner(),
                score: judgments.score(&search, rollout.ending == Ending::Unparsable),
                trajectory,
            });
        }
        Ok(episodes)
    }
}
