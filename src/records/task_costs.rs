//! Splits what a task of `hone evolve` cost into solving and learning.

use std::collections::BTreeMap;

use crate::evolve::Spend;
use crate::ledger::UnitSpending;
use crate::method::History;
use crate::unit::Unit;

#[derive(Default)]
pub(crate) struct TaskCosts {
    /// This is the cost of the first rollout, which plain solving would have bought too.
    pub solving: Option<Spend>,
    /// This is the cost of every other unit, the challenger's rollout included.
    pub learning: Spend,
    pub by_unit: BTreeMap<Unit, Spend>,
}

impl TaskCosts {
    pub(crate) fn new(spending: &[UnitSpending], history: &History) -> Self {
        let selector_questions = history.selection().map_or(0, |selection| selection.questions.len());
        let mut costs = Self::default();
        for of_unit in spending {
            let spend = Spend::of(of_unit, selector_questions);
            if of_unit.unit == Unit::Reference(1) {
                costs.solving = Some(spend);
            } else {
                costs.learning += spend;
            }
            costs.by_unit.insert(of_unit.unit, spend);
        }
        costs
    }
}
