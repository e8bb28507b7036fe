//! Reference: runs the base harness, which gives the behaviour that every change is measured against.

use super::context::JobContext;
use super::outcome::Rollout;
use super::rollout::roll_out;
use crate::error::{Context, Result};

pub(crate) async fn run(context: &JobContext<'_>) -> Result<Rollout> {
    roll_out(context, context.domain.harness).await
}

/// Runs the other harness of a duel.
pub(crate) async fn run_challenger(context: &JobContext<'_>) -> Result<Rollout> {
    let harness = context.job.challenger.context("the task has no challenger")?;
    roll_out(context, harness).await
}
