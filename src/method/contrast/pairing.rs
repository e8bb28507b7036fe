//! Pairs a probe with the reference that behaved most like it, so that the least is put down to the edit.

use std::collections::BTreeSet;

use super::align::Alignment;
use super::comparison::{ComparedRollout, Comparison};
use crate::error::{Context, Result};
use crate::harness::HarnessPart;
use crate::harness::hooks::Hooks;
use crate::store::Store;

pub(super) struct Pairing<'a> {
    /// The store holds the files that the rollouts delivered.
    pub store: &'a Store,
    pub probe: &'a ComparedRollout,
    pub closest: &'a ComparedRollout,
    /// The other references show what differs by chance.
    pub others: Vec<&'a ComparedRollout>,
    pub edited: &'a BTreeSet<(HarnessPart, bool)>,
    pub hooks: &'a Hooks,
}

impl<'a> Pairing<'a> {
    pub(super) fn new(store: &'a Store, comparison: &'a Comparison) -> Result<Self> {
        let Comparison { probe, references, unedited_probes, edited, hooks, .. } = comparison;
        let closest = references
            .iter()
            .min_by_key(|reference| DistanceFromProbe::of(reference, probe))
            .context("a contrast needs a reference")?;
        let others = references.iter().chain(unedited_probes).filter(|other| other.label != closest.label).collect();
        Ok(Self { store, probe, closest, others, edited, hooks })
    }

    pub(super) fn references_differ_in<T: PartialEq>(&self, aspect: impl Fn(&ComparedRollout) -> T) -> bool {
        self.others.iter().any(|other| aspect(other) != aspect(self.closest))
    }
}

/// How unlike the probe a reference is. The fields are compared in order, so each one only breaks the ties before it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DistanceFromProbe {
    lacks_trajectory: bool,
    different_calls: usize,
    different_files: usize,
    has_different_message: bool,
}

impl DistanceFromProbe {
    fn of(reference: &ComparedRollout, probe: &ComparedRollout) -> Self {
        Self {
            lacks_trajectory: reference.trajectory.is_none(),
            different_calls: Alignment::of(reference, probe).distance(),
            different_files: reference.files.differences(&probe.files).len(),
            has_different_message: reference.message != probe.message,
        }
    }
}
