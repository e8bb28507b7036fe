//! Puts the champion on trial without one of its parts, so that harnesses get smaller too.

use std::collections::{BTreeMap, BTreeSet};

use super::gate::ChallengerAim;
use super::state::{Challenger, Evolution};
use crate::config::Globs;
use crate::error::Result;
use crate::harness::{self, Component, HarnessPart};
use crate::method::contrast::has_used;
use crate::store::{Store, Tree};
use crate::trajectory::Trajectory;

/// A skill or a subagent counts as unused after this many rollouts in a row without it.
const ROLLOUTS_WITHOUT_USE: u32 = 50;
/// An always-on text counts as costly if one copy of it is this share of a rollout's tokens. It is sent with every
/// request, so in a rollout of several it can well be a tenth of the cost.
const COSTLY_SHARE: f64 = 0.02;
const BYTES_PER_TOKEN: f64 = 4.0;

/// Lists the skills and subagents of `harness` that the run did not use.
pub(crate) fn unused_parts(harness: &Tree, trajectory: &Trajectory) -> BTreeSet<String> {
    let parts =
        part_sizes(harness).into_keys().filter(|part| matches!(part.component, Component::Skill | Component::Subagent));
    parts.filter(|part| !has_used(trajectory, part)).map(|part| part.path).collect()
}

/// Begins the trial of a removal, if one is due and the champion has a part that is worth it.
pub(crate) fn choose_removal(evolution: &mut Evolution, pinned: &Globs, store: &Store) -> Result<()> {
    if !evolution.is_removal_due || !evolution.needs_challenger(evolution.latest_stream) {
        return Ok(());
    }
    evolution.is_removal_due = false;
    let mut champion = store.get(evolution.champion)?;
    let mut parts = Vec::from_iter(part_sizes(&harness::without_placeholders(store, &champion)?));
    parts.retain(|(part, _)| {
        !evolution.removals_tried.contains(&part.path) && !champion.files_at(&part.path).any(|path| pinned.covers(path))
    });
    parts.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));

    let is_unused =
        |part: &HarnessPart| evolution.unused_for.get(&part.path).is_some_and(|&count| count >= ROLLOUTS_WITHOUT_USE);
    let usual_tokens = evolution.allowance.usual_tokens();
    let is_costly = |part: &HarnessPart, bytes: u64| {
        part.component.is_always_on()
            && usual_tokens > 0.0
            && bytes as f64 / BYTES_PER_TOKEN >= COSTLY_SHARE * usual_tokens
    };
    let (part, aim, why) = if let Some((part, _)) = parts.iter().find(|(part, _)| is_unused(part)) {
        (part, ChallengerAim::WithoutUnusedPart, "unused")
    } else if let Some((part, _)) = parts.iter().find(|(part, bytes)| is_costly(part, *bytes)) {
        (part, ChallengerAim::Cheaper, "costly")
    } else {
        return Ok(());
    };

    champion.retain(|path, _| HarnessPart::of(path).as_ref() != Some(part));
    evolution.removals_tried.insert(part.path.clone());
    let title = format!("the champion without its {why} {}", part.path);
    evolution.begin_trial(Challenger::without_editor(store.put(&champion)?, aim, title));
    Ok(())
}

fn part_sizes(harness: &Tree) -> BTreeMap<HarnessPart, u64> {
    let mut sizes = BTreeMap::new();
    for (path, blob) in harness.iter() {
        if let Some(part) = HarnessPart::of(path) {
            *sizes.entry(part).or_default() += blob.size;
        }
    }
    sizes
}
