//! The plans of `hone evolve`, whose stream gives each task a plan of its own.
//!
//! Every task begins with one rollout of its domain's champion. Most end there, under the plan `solve`. Some go on
//! under `refine`, and the others have one of the plans below.

use super::definition::{PlanDefinition, PlanOrigin, PlanParams};
use crate::unit::Unit::{self, Challenger, Distil, Grade, Reference, Select};

/// This is the plan of the stream, and of a task until it has been given its own.
pub(super) const PLAN: PlanDefinition = PlanDefinition {
    name: "evolve",
    units: |_| vec![Reference(1)],
    needs: |_, _| Vec::new(),
    describe: |_| "evolve".into(),
    origin: PlanOrigin::User { default_k: None, k_option: "--k" },
    learns: true,
    opens_answer_key: false,
    runs_on_workers: true,
};

/// The selector compares the two deliverables blind, and the better one is delivered.
pub(super) const DUEL: PlanDefinition = PlanDefinition {
    name: "duel",
    units: |_| vec![Reference(1), Challenger, Select],
    needs: needs_in_duel,
    describe: |_| "duel".into(),
    origin: PlanOrigin::Evolve,
    learns: false,
    ..PLAN
};

/// The task's key grades both sides for the gate. The selector does not see those grades.
pub(super) const GRADED_DUEL: PlanDefinition = PlanDefinition {
    name: "graded-duel",
    units: |_| vec![Reference(1), Challenger, Select, Grade],
    describe: |_| "duel, graded by its key".into(),
    ..DUEL
};

/// While the task is solved, an editor who does not see it makes a challenger out of the domain's new entries.
pub(super) const SOLVE_AND_DISTIL: PlanDefinition = PlanDefinition {
    name: "solve-and-distil",
    units: |_| vec![Reference(1), Distil],
    describe: |_| "solve, and distil a challenger".into(),
    origin: PlanOrigin::Evolve,
    learns: false,
    ..PLAN
};

fn needs_in_duel(_: PlanParams, unit: Unit) -> Vec<Unit> {
    match unit {
        Select | Grade => vec![Reference(1), Challenger],
        _ => Vec::new(),
    }
}
