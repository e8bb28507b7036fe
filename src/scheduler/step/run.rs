//! Runs a step of any kind, and turns whatever error it meets into a `StepError`.

use tokio::sync::oneshot;

use super::runner::StepRunner;
use crate::error::{Error, Result};
use crate::runner::StepError;
use crate::scheduler::dispatch::{Step, StepId, StepProgress};

impl StepRunner {
    /// Dropping the sender of `cancelled` cancels a unit. Opening and closing a task always run to their end.
    pub(crate) async fn run(
        &self,
        step_id: StepId,
        cancelled: oneshot::Receiver<()>,
    ) -> Result<StepProgress, StepError> {
        match self.try_run(step_id, cancelled).await {
            Ok(result) => result,
            Err(error) => Err(self.classify_error(step_id.step, error)),
        }
    }

    /// The inner error is one that an attempt has classified already. The outer error is not classified yet.
    async fn try_run(
        &self,
        step_id: StepId,
        cancelled: oneshot::Receiver<()>,
    ) -> Result<Result<StepProgress, StepError>> {
        let task = self.state.ledger.task(step_id.task).await?;
        match step_id.step {
            Step::Open => Ok(Ok(self.open(task).await?)),
            Step::Run(unit) => {
                let result = self.attempt(step_id, &task, unit, cancelled).await?;
                Ok(result.map(|()| StepProgress::Recorded(unit)))
            }
            Step::Close if self.settle_plan(&task).await? => {
                Ok(Ok(self.open(self.state.ledger.task(task.id).await?).await?))
            }
            Step::Close => {
                self.close(&task).await?;
                Ok(Ok(StepProgress::TaskEnded))
            }
        }
    }

    fn classify_error(&self, step: Step, error: Error) -> StepError {
        // git and SQLite each have their own words for a full disk, so the disk itself is checked.
        let live_config = &self.state.live_config;
        let error = match live_config.check_free_space(&live_config.current()) {
            Ok(()) => error,
            Err(disk_full) => disk_full,
        };
        match step {
            Step::Run(_) => StepError::of_unit(error),
            Step::Open | Step::Close => StepError::pausing(error),
        }
    }
}
