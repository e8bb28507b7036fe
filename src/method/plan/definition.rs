//! What a plan says about itself. The scheduler, the ledger and the views know a plan only through this.

use crate::unit::{Mode, Unit};

/// The settings that a user gives a plan.
#[derive(Clone, Copy)]
pub(crate) struct PlanParams {
    pub k: u32,
    pub mode: Mode,
}

pub(crate) struct PlanDefinition {
    /// The name is stored with each stream, and is the `goal` of the API.
    pub name: &'static str,
    /// Lists the units of one task. This list is the task's whole budget: the ledger refuses any other unit.
    pub units: fn(PlanParams) -> Vec<Unit>,
    /// Lists the units whose outcomes a unit must wait for.
    pub needs: fn(PlanParams, Unit) -> Vec<Unit>,
    /// Names the plan for a report.
    pub describe: fn(PlanParams) -> String,
    pub origin: PlanOrigin,
    /// A plan that learns is served entries from the library and writes one, so its tasks take turns within the window.
    pub learns: bool,
    /// Only a plan that sets this has all its jobs carry the task's answer key. In any other, only the unit `grade`
    /// does.
    pub opens_answer_key: bool,
    pub runs_on_workers: bool,
}

/// Who starts the streams of a plan.
pub(crate) enum PlanOrigin {
    /// A user submits the tasks, and each task delivers a result.
    User {
        /// With `None`, the default is the `k` of `hone.yaml`.
        default_k: Option<u32>,
        /// This option of the command line sets k.
        k_option: &'static str,
    },
    /// No stream has this plan. `hone evolve` gives it to some of its tasks, and each of those delivers a result.
    Evolve,
    /// A workflow makes the tasks and reads their outcomes. They deliver nothing.
    Workflow {
        /// These words complete the sentence "This stream only ...".
        purpose: &'static str,
        /// This command starts the workflow.
        command: &'static str,
    },
}
