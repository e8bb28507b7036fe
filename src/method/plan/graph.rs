//! A plan as a graph of units, which tells the scheduler what is ready and what each unit may see.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::definition::{PlanDefinition, PlanParams};
use super::refine;
use super::registry::Goal;
use crate::unit::{Mode, Unit};

/// A plan with the settings that a stream runs it under.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Plan {
    pub goal: Goal,
    pub k: u32,
    pub mode: Mode,
}

impl Plan {
    /// Makes the plan with k = 1.
    pub(crate) fn once(goal: Goal) -> Self {
        Self { goal, k: 1, mode: Mode::Parallel }
    }

    pub(crate) fn definition(self) -> &'static PlanDefinition {
        self.goal.definition()
    }

    /// Lists the whole budget of one task.
    pub(crate) fn units(self) -> Vec<Unit> {
        (self.definition().units)(self.params())
    }

    /// Lists every unit that some task of a stream under this plan may have.
    pub(crate) fn possible_units(self) -> Vec<Unit> {
        if self.goal != Goal::EVOLVE {
            return self.units();
        }
        let goals = [Goal::REFINE, Goal::GRADED_DUEL, Goal::SOLVE_AND_DISTIL];
        Vec::from_iter(BTreeSet::from_iter(goals.into_iter().flat_map(|goal| Self { goal, ..self }.units())))
    }

    pub(crate) fn opens_answer_key(self, unit: Unit) -> bool {
        self.definition().opens_answer_key || unit == Unit::Grade
    }

    /// An answer key never leaves the owner's machine.
    pub(crate) fn runs_on_workers(self, unit: Unit) -> bool {
        self.definition().runs_on_workers && !self.opens_answer_key(unit)
    }

    /// Lists the units whose outcomes a unit must wait for.
    pub(crate) fn needs(self, unit: Unit) -> Vec<Unit> {
        (self.definition().needs)(self.params(), unit)
    }

    /// Lists the rollouts of the harness that an edit starts from.
    pub(crate) fn baseline(self, unit: Unit) -> Vec<Unit> {
        refine::baseline(self.params(), unit)
    }

    /// Returns whether the plan runs edited harnesses that could be delivered and adopted.
    pub(crate) fn has_finals(self) -> bool {
        self.units().iter().any(|unit| matches!(unit, Unit::Final(_)))
    }

    /// Lists the units that are not done and whose inputs all are. There are no phases to wait for.
    pub(crate) fn ready(self, done: &BTreeSet<Unit>) -> impl Iterator<Item = Unit> {
        let has_its_inputs = move |unit: &Unit| self.needs(*unit).iter().all(|need| done.contains(need));
        self.units().into_iter().filter(|unit| !done.contains(unit)).filter(has_its_inputs)
    }

    /// Lists all that a unit may see. Whatever else has finished is left out, so that timing changes no prompt.
    pub(crate) fn visible_units(self, unit: Unit) -> BTreeSet<Unit> {
        let mut history = BTreeSet::new();
        let mut to_visit = self.needs(unit);
        while let Some(need) = to_visit.pop() {
            if history.insert(need) {
                to_visit.extend(self.needs(need));
            }
        }
        history
    }

    fn params(self) -> PlanParams {
        PlanParams { k: self.k, mode: self.mode }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&(self.definition().describe)(self.params()))
    }
}
