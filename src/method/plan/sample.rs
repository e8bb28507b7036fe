//! Runs one harness k times, and chooses none of the results. A trainer compares them as a group.

use super::definition::{PlanDefinition, PlanOrigin};
use crate::unit::Unit;

pub(super) const PLAN: PlanDefinition = PlanDefinition {
    name: "sample",
    units: |params| (1..=params.k).map(Unit::Reference).collect(),
    needs: |_, _| Vec::new(),
    describe: |params| format!("sample, {} of each task", params.k),
    origin: PlanOrigin::User { default_k: Some(1), k_option: "--samples" },
    learns: false,
    opens_answer_key: false,
    runs_on_workers: true,
};
