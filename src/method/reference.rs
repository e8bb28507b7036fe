//! Reference: runs the base harness, which gives the behaviour that every change is measured against.

use std::time::Duration;

use super::context::JobContext;
use super::outcome::Rollout;
use super::rollout::{roll_out, roll_out_with};
use crate::error::{Context, ErrorKind, Result};
use crate::executor::{Ending, Outputs, RunResult};
use crate::store::Tree;

pub(crate) async fn run(context: &JobContext<'_>) -> Result<Rollout> {
    roll_out(context, context.domain.harness).await
}

/// Runs the other harness of a duel. If the model declines, that is a lost duel, and the champion's work is delivered.
pub(crate) async fn run_challenger(context: &JobContext<'_>) -> Result<Rollout> {
    let harness = context.job.challenger.context("the task has no challenger")?;
    match roll_out(context, harness).await {
        Err(error) if matches!(error.kind(), ErrorKind::Declined) => {
            let nothing = RunResult {
                ending: Ending::Crashed(format!("{error:#}")),
                message: String::new(),
                trajectory: None,
                elapsed: Duration::ZERO,
                failed_to_start: None,
            };
            roll_out_with(context, harness, Tree::default(), |_, _| async { Ok((nothing, Outputs::default())) }).await
        }
        result => result,
    }
}
