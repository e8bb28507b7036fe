//! Finds the calls at which one rollout parts from another.

use std::collections::BTreeMap;

use super::align::{Alignment, CallLink};
use crate::trajectory::{RecordedCall, Trajectory};

/// Later differences mostly follow from the first few.
const MAX_DIVERGENCES: usize = 5;

/// Each call is keyed by its index among the rollout's own. The value is what the other rollout has in its place,
/// which is empty if that made no such call.
#[derive(Default)]
pub(crate) struct DivergentCalls {
    pub inputs: BTreeMap<usize, String>,
    pub results: BTreeMap<usize, String>,
}

impl DivergentCalls {
    /// The first difference of any kind counts. After that only a call that both rollouts made does, since two rollouts
    /// that have gone their own ways differ everywhere.
    pub(crate) fn of(own: &Trajectory, other: &Trajectory) -> Self {
        let alignment = Alignment::of_trajectories(other, own);
        let is_difference =
            |link: &&CallLink| !matches!(**link, CallLink::Same { old, new } if alignment.has_same_result(old, new));
        let is_shared_call = |link: &CallLink| !matches!(link, CallLink::Unmatched { .. });
        let differences = alignment.links.iter().filter(is_difference).enumerate();
        let counted = differences.filter(|(index, link)| *index == 0 || is_shared_call(link));

        let other_calls: Vec<&RecordedCall> = other.turns().flat_map(|turn| &turn.calls).collect();
        let mut calls = Self::default();
        for (index, link) in counted.take(MAX_DIVERGENCES) {
            let Some(call) = link.new_calls().next() else { continue };
            let counterpart = link.old_calls().next().and_then(|old| other_calls.get(old));
            let has_same_input = matches!(link, CallLink::Same { .. });
            if !has_same_input {
                calls.inputs.insert(call, counterpart.map(|other| other.page_input()).unwrap_or_default());
            }
            if has_same_input || index == 0 {
                calls.results.insert(call, counterpart.map(|other| other.result.trim_end().into()).unwrap_or_default());
            }
        }
        calls
    }
}
