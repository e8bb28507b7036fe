//! Decides which deliverables compete in a selection, and which of them count as one.

use std::cmp::min_by_key;
use std::collections::BTreeMap;

use crate::config::SelectionRule;
use crate::error::Result;
use crate::method::context::JobContext;
use crate::method::outcome::{Deliverable, Rollout};
use crate::store::Hash;
use crate::unit::Unit;

pub(super) struct SelectionPool {
    /// The contenders are in the order of their `contender_key`.
    pub contenders: Vec<Contender>,
    /// These rollouts did not run, or the guarded rule left them out because they fell short while another did not.
    pub dropped: Vec<Unit>,
}

/// A group of identical deliverables, which count as one.
pub(super) struct Contender {
    pub shown: Deliverable,
    /// These rollouts made the deliverable. References come first and then lower numbers, which is how ties are broken.
    pub makers: Vec<Unit>,
}

impl SelectionPool {
    pub(super) fn of(context: &JobContext<'_>) -> Result<Self> {
        let is_guarded = context.config.selection == SelectionRule::Guarded;
        let mut rollouts = context.job.history.rollouts();
        let has_final = rollouts.iter().any(|(unit, rollout)| matches!(unit, Unit::Final(_)) && rollout.has_run());
        let references_compete = is_guarded || !has_final;
        rollouts.retain(|(unit, _)| match unit {
            Unit::Reference(_) => references_compete,
            Unit::Final(_) | Unit::Challenger => true,
            _ => false,
        });

        let any_passes = rollouts.iter().any(|(_, rollout)| rollout.has_run() && rollout.shortfalls.is_empty());
        let mut competing = Vec::new();
        let mut dropped = Vec::new();
        for (unit, rollout) in rollouts {
            if !rollout.has_run() || (is_guarded && any_passes && !rollout.shortfalls.is_empty()) {
                dropped.push(unit);
            } else {
                competing.push((unit, rollout));
            }
        }
        Ok(Self { contenders: group_identical(context, &competing)?, dropped })
    }
}

fn group_identical(context: &JobContext<'_>, rollouts: &[(Unit, &Rollout)]) -> Result<Vec<Contender>> {
    let mut contenders: BTreeMap<String, Contender> = BTreeMap::new();
    for &(unit, rollout) in rollouts {
        let key = contender_key(context, rollout.deliverable)?;
        let contender = contenders.entry(key).or_insert(Contender { shown: rollout.shown, makers: Vec::new() });
        contender.makers.push(unit);
        // The messages of a group may differ. The one to show is picked by its hash, which tells nothing of its maker.
        contender.shown = min_by_key(contender.shown, rollout.shown, |shown| shown.message.hash.to_string());
    }
    Ok(contenders.into_values().collect())
}

/// Returns a key that is the same for deliverables that count as one. The key is a seeded hash, so ordering by it
/// shuffles the contenders, and does so in the same way on every attempt.
pub(super) fn contender_key(context: &JobContext<'_>, deliverable: Deliverable) -> Result<String> {
    // A task that names no outputs may be a question, whose answer is the message whatever files lie beside it.
    let message = if context.job.task.outputs.is_empty() { Some(deliverable.message.hash) } else { None };
    Ok(Hash::of_value(&(context.seed(), deliverable.identity()?, message))?.to_string())
}
