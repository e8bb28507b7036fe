//! Finds the calls at which one rollout parts from another.

use std::collections::BTreeSet;

use super::align::{Alignment, CallLink};
use crate::trajectory::Trajectory;

/// Later differences mostly follow from the first few.
const MAX_DIVERGENCES: usize = 4;

/// The calls are given by their indices among the rollout's own.
#[derive(Default)]
pub(crate) struct DivergentCalls {
    /// The other rollout made these calls in a slightly different form, or did something else in their place.
    pub inputs: BTreeSet<usize>,
    /// The other rollout saw something else here.
    pub results: BTreeSet<usize>,
}

impl DivergentCalls {
    /// The first difference of any kind counts. After that only a call that both rollouts made does, since two rollouts
    /// that have gone their own ways differ everywhere.
    pub(crate) fn of(own: &Trajectory, other: &Trajectory) -> Self {
        let alignment = Alignment::of_trajectories(other, own);
        let is_difference =
            |link: &&CallLink| !matches!(**link, CallLink::Same { old, new } if alignment.has_same_result(old, new));
        let mut differences = alignment.links.iter().filter(is_difference);

        let mut calls = Self::default();
        if let Some(first) = differences.next().and_then(|link| link.new_calls().next()) {
            calls.inputs.insert(first);
            calls.results.insert(first);
        }
        let shared_calls = differences.filter(|link| !matches!(link, CallLink::Unmatched { .. }));
        for link in shared_calls.take(MAX_DIVERGENCES) {
            let differing =
                if matches!(link, CallLink::Changed { .. }) { &mut calls.inputs } else { &mut calls.results };
            differing.extend(link.new_calls());
        }
        calls
    }
}
