//! Adds a task's rollouts to the evidence: each trajectory with how it ended, and each deliverable.

use super::builder::Evidence;
use super::section::SectionKind;
use super::shorten::TrajectoryShortener;
use crate::error::Result;
use crate::method::contrast::DivergentCalls;
use crate::method::history::History;
use crate::method::outcome::Rollout;
use crate::store::Store;
use crate::trajectory::{Trajectory, join_page_parts};
use crate::unit::Unit;

const NOT_RUN: &str = "This harness was not run, so nothing is known of its effect. Draw no lesson from that.\n";
const NO_TRAJECTORY: &str = "The executor left no trajectory.\n\n";

/// The rollouts of one prompt must be added in reading order, and with the same `shortener`.
pub(super) fn add_rollout(
    evidence: &mut Evidence<'_>,
    history: &History,
    unit: Unit,
    shortener: &mut TrajectoryShortener,
) -> Result<()> {
    let rollout = history.rollout(unit)?;
    let label = unit.label();
    let path = format!("rollouts/{unit}/trajectory.md");
    if !rollout.has_run() {
        return evidence.add_text(SectionKind::Trajectory, &label, &path, NOT_RUN);
    }
    let mut whole_page = NO_TRAJECTORY.to_owned();
    let mut short_page = NO_TRAJECTORY.to_owned();
    if let Some(trajectory) = rollout.load_trajectory(evidence.store)? {
        let mut parts = trajectory.page_parts();
        whole_page = join_page_parts(&parts);
        for part in &mut parts {
            evidence.secrets.mask_in_place(&mut part.text);
        }
        short_page = shortener.page(&label, &parts, &divergent_calls(history, unit, &trajectory, evidence.store)?);
    }

    let ending = describe_ending(rollout);
    evidence.add_text(SectionKind::Trajectory, &label, &path, &(whole_page + &ending))?;
    evidence.shorten_last_section(&(short_page + &ending))?;
    evidence.add_deliverable("rollouts", &label, rollout.shown)
}

/// A rollout is compared with the reference of its contrast, or else with the first other reference. A reference is
/// never compared with a probe, so that it reads the same in every session of its task, which a cache needs.
fn divergent_calls(history: &History, unit: Unit, trajectory: &Trajectory, store: &Store) -> Result<DivergentCalls> {
    let contrast = history.rollout(unit)?.contrast.as_ref();
    let is_counterpart = |other: Unit| match contrast {
        Some(contrast) => other.label() == contrast.against,
        None => other != unit && matches!(other, Unit::Reference(_)),
    };
    let Some((_, counterpart)) = history.rollouts().into_iter().find(|(other, _)| is_counterpart(*other)) else {
        return Ok(DivergentCalls::default());
    };
    let other = counterpart.load_trajectory(store)?;
    Ok(other.map(|other| DivergentCalls::of(trajectory, &other)).unwrap_or_default())
}

fn describe_ending(rollout: &Rollout) -> String {
    let mut page = format!("Ending: {}\n", rollout.ending);
    for shortfall in &rollout.shortfalls {
        page += &format!("Shortfall: {shortfall}\n");
    }
    for file in &rollout.undelivered {
        page += &format!("Not delivered: {file}\n");
    }
    if !rollout.check_output.is_empty() {
        page += &format!("The check printed:\n{}\n", rollout.check_output);
    }
    page
}
