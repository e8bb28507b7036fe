//! The list of plans. A new plan is registered here.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::definition::{PlanDefinition, PlanOrigin};
use super::{distil, evolve, grade, oracle, refine, sample, solve};

/// A new plan adds `Goal(&its_file::PLAN)` to this list. It needs a constant only if other code names it.
pub(super) const PLANS: &[Goal] = &[
    Goal::REFINE,
    Goal::SOLVE,
    Goal::SAMPLE,
    Goal::ORACLE,
    Goal::GRADE,
    Goal::DISTIL,
    Goal::EVOLVE,
    Goal::DUEL,
    Goal::GRADED_DUEL,
    Goal::SOLVE_AND_DISTIL,
];

/// One of the registered plans, which is written as its name.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct Goal(&'static PlanDefinition);

impl Goal {
    pub(crate) const REFINE: Self = Self(&refine::PLAN);
    pub(crate) const SOLVE: Self = Self(&solve::PLAN);
    pub(crate) const SAMPLE: Self = Self(&sample::PLAN);
    pub(crate) const ORACLE: Self = Self(&oracle::PLAN);
    pub(crate) const GRADE: Self = Self(&grade::PLAN);
    pub(crate) const DISTIL: Self = Self(&distil::PLAN);
    pub(crate) const EVOLVE: Self = Self(&evolve::PLAN);
    pub(crate) const DUEL: Self = Self(&evolve::DUEL);
    pub(crate) const GRADED_DUEL: Self = Self(&evolve::GRADED_DUEL);
    pub(crate) const SOLVE_AND_DISTIL: Self = Self(&evolve::SOLVE_AND_DISTIL);

    pub(crate) fn definition(self) -> &'static PlanDefinition {
        self.0
    }

    /// Returns whether the plan's tasks are a user's, which deliver a result and can be evaluated.
    pub(crate) fn delivers(self) -> bool {
        matches!(self.0.origin, PlanOrigin::User { .. } | PlanOrigin::Evolve)
    }
}

impl PartialEq for Goal {
    fn eq(&self, other: &Self) -> bool {
        self.0.name == other.0.name
    }
}

impl fmt::Debug for Goal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0.name)
    }
}

impl From<Goal> for String {
    fn from(goal: Goal) -> Self {
        goal.0.name.into()
    }
}

impl TryFrom<String> for Goal {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let found = PLANS.iter().copied().find(|goal| goal.0.name == name);
        found.ok_or_else(|| format!("there is no plan `{name}`; the plans are {PLANS:?}"))
    }
}
