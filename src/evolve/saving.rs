//! Finds, in a refined task, a final that did as well as the champion and cost clearly less.
//!
//! Such a final is seldom adopted, since a tie goes to the base. Without this, no saving would ever come to trial.

use std::collections::BTreeMap;

use super::spend::{Measure, Spend};
use crate::method::History;
use crate::unit::Unit;

/// A final must cost at most this share of the cheapest reference.
pub(super) const SAVING_SHARE: f64 = 0.75;

pub(crate) fn cheaper_final(history: &History, costs: &BTreeMap<Unit, Spend>) -> Option<Unit> {
    let selection = history.selection()?;
    let champion = history.rollout(Unit::Reference(1)).ok()?.harness;
    let measure = Measure::of(*costs.get(&Unit::Reference(1))?, Spend::default());
    let cost_of = |unit: Unit| costs.get(&unit).map_or(f64::INFINITY, |cost| cost.amount(measure));
    let rollouts = history.rollouts();
    let references = rollouts.iter().filter(|(unit, _)| matches!(unit, Unit::Reference(_)));
    let highest_cost = SAVING_SHARE * references.map(|(unit, _)| cost_of(*unit)).reduce(f64::min)?;

    // With no question, all the deliverables that competed were the same.
    let did_as_well = |unit: Unit| {
        let was_chosen =
            selection.questions.iter().flat_map(|answer| answer.best()).any(|makers| makers.contains(&unit));
        was_chosen || (selection.questions.is_empty() && !selection.dropped.contains(&unit))
    };
    let finals =
        rollouts.iter().filter(|(unit, rollout)| matches!(unit, Unit::Final(_)) && rollout.harness != champion);
    finals.map(|(unit, _)| *unit).find(|&unit| did_as_well(unit) && cost_of(unit) <= highest_cost)
}
