//! The input of a contrast: a probe, its references, and the parts of the harness that were edited.

use std::collections::BTreeSet;

use crate::harness::HarnessPart;
use crate::harness::hooks::Hooks;
use crate::store::Tree;
use crate::trajectory::Trajectory;

/// What a contrast needs to know of one rollout.
#[derive(Clone)]
pub(crate) struct ComparedRollout {
    pub label: String,
    pub ending: String,
    pub trajectory: Option<Trajectory>,
    pub message: String,
    pub files: Tree,
    /// These say how the rollout fell short of the task's `outputs` and `check`.
    pub shortfalls: Vec<String>,
    pub seconds: f64,
}

pub(crate) struct Comparison {
    pub probe: ComparedRollout,
    pub references: Vec<ComparedRollout>,
    /// These probes ran the references' harness unedited. They only show what differs by chance.
    pub unedited_probes: Vec<ComparedRollout>,
    /// Each part that the probe's harness changed is paired with whether the part is still there.
    pub edited: BTreeSet<(HarnessPart, bool)>,
    /// If this is true, the probe ran the references' own harness, so whatever differs is chance.
    pub is_unedited: bool,
    /// These are the hooks of the probe's harness.
    pub hooks: Hooks,
}
