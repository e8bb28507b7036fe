//! Starts the steps that the dispatcher names, and acts on how each one ends.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::task::{self, JoinError};

use super::active_stream::{StepDecision, StepRetry, TaskFailure};
use super::scheduler::{RunningStep, Scheduler};
use crate::error::Result;
use crate::ledger::TaskState;
use crate::runner::StepError;
use crate::scheduler::dispatch::{StepId, StepProgress};
use crate::scheduler::step::StepRunner;
use crate::scheduler::waits::{Wait, WaitKind};

impl Scheduler {
    pub(super) fn start_steps(&mut self, waiting_steps: usize) {
        let local_slots = self.state.live_config.current().settings.jobs.get();
        let worker_slots = self.workers.iter().map(|worker| usize::from(worker.jobs)).sum();
        let slots = local_slots.max(worker_slots);
        // The slots of workers are of no use to a step that must run on this machine.
        let mut local_only_steps = self.running_steps.values().filter(|step| self.is_local_only(step.id)).count();
        loop {
            let may_start = |id, step| {
                let Some(stream) = self.streams.get(&id) else { return false };
                if stream.is_local_only(step) && local_only_steps >= local_slots {
                    return false;
                }
                stream.may_start(step, &self.state.budget)
            };
            let has_cap = |id| self.state.budget.has_any_cap(id);
            let Some(step_id) = self.dispatcher.start_next(slots, waiting_steps, may_start, has_cap) else { return };
            if self.is_local_only(step_id) {
                local_only_steps += 1;
            }
            self.spawn_step(step_id);
        }
    }

    fn is_local_only(&self, step_id: StepId) -> bool {
        self.streams.get(&step_id.stream).is_some_and(|stream| stream.is_local_only(step_id.step))
    }

    fn spawn_step(&mut self, id: StepId) {
        let stream = &self.streams[&id.stream];
        let (cancel, cancelled) = oneshot::channel();
        let handle = self.step_tasks.spawn(run_step(stream.runner.clone(), id, stream.retry_of(id), cancelled));
        self.running_steps.insert(handle.id(), RunningStep { id, cancel: Some(cancel) });
    }

    pub(super) async fn on_step_finished(
        &mut self,
        finished: Result<(task::Id, Result<StepProgress, StepError>), JoinError>,
    ) -> Result<()> {
        let (handle_id, result) = finished.unwrap_or_else(|panic| {
            let error = StepError::TaskFailed(format!("hone has a bug: {panic}"));
            (panic.id(), Err(error))
        });
        let Some(RunningStep { id: step_id, .. }) = self.running_steps.remove(&handle_id) else { return Ok(()) };
        let Some(stream) = self.streams.get_mut(&step_id.stream) else { return Ok(()) };
        match stream.on_step_finished(step_id, result) {
            StepDecision::Continue(progress) => self.dispatcher.on_finished(step_id, progress),
            StepDecision::PauseStream(pause) => {
                self.dispatcher.on_finished(step_id, StepProgress::None);
                self.pause(step_id.stream, &pause).await?;
            }
            StepDecision::FailTask(failure) => self.fail_task(step_id, failure).await?,
        }
        Ok(())
    }

    async fn fail_task(&mut self, step_id: StepId, failure: TaskFailure) -> Result<()> {
        let Some(stream) = self.streams.get_mut(&step_id.stream) else { return Ok(()) };
        let task = self.state.ledger.task(step_id.task).await?;
        // Several units of one task may meet the same fault, and only the first counts.
        let is_first = task.state == TaskState::Running;
        let pause = if is_first { stream.count_failure(&failure) } else { None };
        self.state.ledger.abandon_task(&task, TaskState::Failed, Some(failure.cause)).await?;
        self.dispatcher.on_finished(step_id, StepProgress::TaskEnded);
        if let Some(pause) = pause {
            self.pause(step_id.stream, &pause).await?;
        }
        Ok(())
    }
}

/// Runs a step. If its last attempt met an outage, the step backs off first.
async fn run_step(
    runner: Arc<StepRunner>,
    step_id: StepId,
    retry: Option<StepRetry>,
    mut cancelled: oneshot::Receiver<()>,
) -> Result<StepProgress, StepError> {
    if let Some(retry) = retry {
        let waits = &runner.state.waits;
        let wait = retry.wait_reason.clone().map(|reason| Wait { step_id, reason, kind: WaitKind::Fault });
        let _wait_guard = wait.map(|wait| waits.begin(wait));
        tokio::select! {
            () = waits.back_off(retry.back_off()) => {}
            _ = &mut cancelled => return Err(StepError::Cancelled),
        }
    }
    runner.run(step_id, cancelled).await
}
