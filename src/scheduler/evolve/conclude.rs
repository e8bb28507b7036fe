//! Takes in the last results of an evolving stream, on which no later task's plan has waited.

use std::sync::Arc;

use super::assign::news_as_events;
use crate::error::Result;
use crate::evolve::Evolution;
use crate::ledger::{Stream, TaskRow};
use crate::scheduler::state::SchedulerState;
use crate::scheduler::step::StepRunner;

impl StepRunner {
    /// Runs `finish` under the lock, so that no two tasks each take the other for unfinished.
    pub(in crate::scheduler) async fn end_evolving_task(
        &self,
        task: &TaskRow,
        finish: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let SchedulerState { ledger, evolution_lock, .. } = &*self.state;
        let _evolution_guard = evolution_lock.lock().await;
        let Some(mut evolution) = ledger.evolution::<Evolution>(&task.domain).await? else { return finish.await };
        if evolution.note_retry(task.id) {
            ledger.save_evolution(&task.domain, &evolution, Vec::new()).await?;
        }
        if ledger.is_last_unended(task).await? {
            self.take_in_the_rest(task, &mut evolution).await?;
        }
        finish.await
    }

    /// `task` is any task of this stream in the domain.
    async fn take_in_the_rest(&self, task: &TaskRow, evolution: &mut Evolution) -> Result<()> {
        let ledger = &self.state.ledger;
        for pending in evolution.pending.clone().into_iter().filter(|pending| pending.place.stream == task.stream) {
            evolution.take_in(self.result_of(&ledger.task(pending.task).await?).await?);
        }
        let events = news_as_events(evolution, task);
        ledger.save_evolution(&task.domain, evolution, events).await?;
        self.commit_champions(task, evolution).await
    }
}

/// Takes in the results of each domain whose last task failed or was cancelled, and so was never closed.
pub(in crate::scheduler) async fn conclude_stream(state: &Arc<SchedulerState>, stream: &Stream) -> Result<()> {
    let SchedulerState { ledger, evolution_lock, .. } = &**state;
    let _evolution_guard = evolution_lock.lock().await;
    for domain in ledger.evolved_domains().await? {
        let Some(mut evolution) = ledger.evolution::<Evolution>(&domain).await? else { continue };
        let Some(pending) = evolution.pending.iter().find(|pending| pending.place.stream == stream.id) else {
            continue;
        };
        let task = ledger.task(pending.task).await?;
        if task.has_ended() && ledger.is_last_unended(&task).await? {
            let runner = StepRunner::new(state.clone(), stream.clone()).await?;
            runner.take_in_the_rest(&task, &mut evolution).await?;
        }
    }
    Ok(())
}
