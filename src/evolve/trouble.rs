//! Tells from a task's first rollout whether the task is worth refining.
//!
//! Invariant: the task's key plays no part in this.

use std::collections::HashMap;

use crate::executor::Ending;
use crate::method::{RefinePermit, Rollout};
use crate::trajectory::Trajectory;

const REPEATS_OF_AN_ERROR: usize = 3;
/// A rollout that takes so many times the usual tokens has an unusual cost.
const UNUSUAL_COST_FACTOR: f64 = 3.0;

/// Returns why the task is to be refined, in words that follow "since", or `None` if it is not.
pub(crate) fn trouble_in(
    rollout: &Rollout,
    trajectory: Option<&Trajectory>,
    tokens: i64,
    permit: RefinePermit,
) -> Option<String> {
    if !rollout.shortfalls.is_empty() {
        Some(rollout.shortfalls.join(" and "))
    } else if rollout.ending != Ending::Finished {
        Some("its first rollout did not finish".into())
    } else if trajectory.is_some_and(repeats_an_error) {
        Some("its first rollout met the same error again and again".into())
    } else if permit.usual_tokens > 0.0 && tokens as f64 > UNUSUAL_COST_FACTOR * permit.usual_tokens {
        Some("its first rollout cost far more than usual".into())
    } else {
        permit.is_sampled.then(|| "it was drawn as a sample".into())
    }
}

fn repeats_an_error(trajectory: &Trajectory) -> bool {
    let mut counts = HashMap::<_, usize>::new();
    for call in trajectory.all_calls().into_iter().filter(|call| call.failed) {
        *counts.entry((&call.name, &call.result)).or_default() += 1;
    }
    counts.values().any(|&count| count >= REPEATS_OF_AN_ERROR)
}
