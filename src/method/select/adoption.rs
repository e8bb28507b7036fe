//! Decides whether the harness behind the winning deliverable is adopted.
//!
//! Invariant: a harness is adopted only if more finals than references made the winning deliverable.

use super::pool::contender_key;
use crate::error::{Context, Result};
use crate::method::context::JobContext;
use crate::method::outcome::Deliverable;
use crate::text::count;
use crate::unit::Unit;

pub(super) struct AdoptionDecision {
    pub winner: Unit,
    pub adopted: bool,
    pub why: String,
}

impl AdoptionDecision {
    fn keep_base(winner: Unit, why: String) -> Self {
        Self { winner, adopted: false, why }
    }
}

/// How many rollouts of each kind made one deliverable.
#[derive(Default)]
struct MakerCounts {
    references: usize,
    finals: usize,
}

/// `makers` are the rollouts of the pool that made the winning deliverable.
pub(super) fn decide(context: &JobContext<'_>, makers: &[Unit], dropped: &[Unit]) -> Result<AdoptionDecision> {
    let history = &context.job.history;
    let first_maker = *makers.first().context("nobody made the deliverable")?;
    let deliverable = history.rollout(first_maker)?.deliverable;
    let MakerCounts { references, finals } = count_makers(context, deliverable, dropped)?;
    if !context.config.plan.has_finals() {
        let why = format!("It was made by {}.", count(makers.len(), "rollout"));
        return Ok(AdoptionDecision::keep_base(first_maker, why));
    }

    let only_files_count = deliverable.has_files()? && !context.job.task.outputs.is_empty();
    let subject = if only_files_count { "Its files were" } else { "It was" };
    let tally = format!("{subject} made by {} of an edited harness and {references} of yours", count(finals, "run"));

    let first_final = makers.iter().find(|unit| matches!(unit, Unit::Final(_)));
    let winner = match first_final {
        Some(&winner) if finals > references => winner,
        _ => return Ok(AdoptionDecision::keep_base(first_maker, format!("{tally}, so nothing is adopted."))),
    };
    let rollout = history.rollout(winner)?;
    if rollout.harness == context.domain.harness {
        let why = format!("{tally}, but {winner} ran your harness unchanged, so nothing is adopted.");
        return Ok(AdoptionDecision::keep_base(winner, why));
    }
    if is_empty(deliverable)? {
        let why = format!("{tally}, but it is empty, so nothing is adopted.");
        return Ok(AdoptionDecision::keep_base(winner, why));
    }

    let mut why = format!("{tally}, so the harness of {winner} is adopted.");
    for path in rollout.unused_parts() {
        why += &format!(" Its run never used {path}.");
    }
    Ok(AdoptionDecision { winner, adopted: true, why })
}

/// Returns whether every reference and every final made the same deliverable.
pub(super) fn all_agree(context: &JobContext<'_>) -> Result<bool> {
    let mut keys = Vec::new();
    for (_, rollout) in context.job.history.contenders() {
        keys.push(contender_key(context, rollout.deliverable)?);
    }
    Ok(keys.windows(2).all(|pair| pair[0] == pair[1]))
}

/// A reference counts here even under the paper's rule, which keeps references out of the pool.
fn count_makers(context: &JobContext<'_>, deliverable: Deliverable, dropped: &[Unit]) -> Result<MakerCounts> {
    let key = contender_key(context, deliverable)?;
    let mut counts = MakerCounts::default();
    for (unit, rollout) in context.job.history.rollouts() {
        if contender_key(context, rollout.deliverable)? != key || dropped.contains(&unit) {
            continue;
        }
        match unit {
            Unit::Reference(_) => counts.references += 1,
            Unit::Final(_) => counts.finals += 1,
            _ => {}
        }
    }
    Ok(counts)
}

fn is_empty(deliverable: Deliverable) -> Result<bool> {
    Ok(deliverable.message.size == 0 && !deliverable.has_files()? && deliverable.removed.is_none())
}
