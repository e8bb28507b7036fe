//! Probe: runs an edited harness on the task, and contrasts that run with the runs of the harness before the edit.
//!
//! There is no grader, so this contrast is all the evidence that Compose has of what an edit did.

use tokio::task::block_in_place;

use super::context::JobContext;
use super::contrast::{Comparison, Contrast};
use super::history::edited_parts;
use super::outcome::{Edit, Rollout};
use super::rollout::roll_out;
use crate::error::{Context, Result};

pub(crate) async fn run(context: &JobContext<'_>) -> Result<Rollout> {
    let author = context.job.unit.author().context("a probe needs an edit to run")?;
    let edit = context.job.history.edit(author)?;
    let mut rollout = roll_out(context, edit.harness).await?;
    let mut can_be_compared = rollout.has_run();
    for earlier in context.config.plan.baseline(context.job.unit) {
        can_be_compared &= context.job.history.rollout(earlier)?.has_run();
    }
    if can_be_compared {
        block_in_place(|| add_contrast(context, edit, &mut rollout))?;
    }
    Ok(rollout)
}

fn add_contrast(context: &JobContext<'_>, edit: &Edit, rollout: &mut Rollout) -> Result<()> {
    let store = context.services.store;
    let comparison = context.job.history.comparison(context.config.plan, context.job.unit, rollout, store)?;
    rollout.contrast = Some(Contrast::of(store, &comparison)?);

    // In sequential mode the harness also holds the edits of earlier steps, which this run may not have used.
    let base = context.domain.harness;
    if edit.start != base {
        let edited_since_base = edited_parts(base, rollout.harness, store)?;
        let edited_earlier = &edited_since_base - &comparison.edited;
        let earlier_steps = Comparison { edited: edited_earlier, ..comparison };
        rollout.unused_of_earlier_steps = Contrast::of(store, &earlier_steps)?.unused;
    }
    Ok(())
}
