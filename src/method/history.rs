//! The outcomes of a task's finished units, and the questions that stages and views ask of them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::contrast::{ComparedRollout, Comparison, Contrast};
use super::outcome::{Edit, Grading, Outcome, Reflection, Rollout, Selection};
use super::plan::Plan;
use crate::error::{Context, Result, bail};

use crate::harness::hooks::Hooks;
use crate::harness::{self, HarnessPart};
use crate::store::{Store, Stored, Tree, text_or_empty};
use crate::unit::Unit;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct History(pub BTreeMap<Unit, Outcome>);

impl History {
    pub(crate) fn rollout(&self, unit: Unit) -> Result<&Rollout> {
        let Some(Outcome::Rollout(rollout)) = self.0.get(&unit) else { bail!("{unit} has no recorded rollout") };
        Ok(rollout)
    }

    pub(crate) fn edit(&self, unit: Unit) -> Result<&Edit> {
        let Some(Outcome::Edit(edit)) = self.0.get(&unit) else { bail!("{unit} has no recorded edit") };
        Ok(edit)
    }

    pub(crate) fn selection(&self) -> Option<&Selection> {
        let Outcome::Choice(selection) = self.0.get(&Unit::Select)? else { return None };
        Some(selection)
    }

    pub(crate) fn reflection(&self) -> Option<&Reflection> {
        let Outcome::Reflection(reflection) = self.0.get(&Unit::Reflect)? else { return None };
        Some(reflection)
    }

    pub(crate) fn grading(&self) -> Option<&Grading> {
        let Outcome::Grading(grading) = self.0.get(&Unit::Grade)? else { return None };
        Some(grading)
    }

    /// Lists the rollouts in the order in which a reader should meet them: the references, and then step by step.
    pub(crate) fn rollouts(&self) -> Vec<(Unit, &Rollout)> {
        let mut rollouts = Vec::new();
        for (&unit, outcome) in &self.0 {
            if let Outcome::Rollout(rollout) = outcome {
                rollouts.push((unit, &**rollout));
            }
        }
        rollouts.sort_by_key(|&(unit, _)| {
            let step = unit.author().and_then(Unit::number);
            (step, unit)
        });
        rollouts
    }

    /// Lists the references and the finals. A probe is never delivered.
    pub(crate) fn contenders(&self) -> Vec<(Unit, &Rollout)> {
        self.rollouts().into_iter().filter(|(unit, _)| !matches!(unit, Unit::Probe(..))).collect()
    }

    /// Returns the rollout whose deliverable the user gets. A plan of one rollout has no selection.
    pub(crate) fn winner(&self) -> Unit {
        self.selection().map_or(Unit::Reference(1), |selection| selection.winner)
    }

    pub(crate) fn delivered(&self) -> Result<&Rollout> {
        self.rollout(self.winner())
    }

    /// Returns the harness that an edit starts from, which is the one that its baseline ran.
    pub(super) fn starting_harness(&self, baseline: &[Unit]) -> Result<Stored<Tree>> {
        let first = baseline.first().context("an edit needs a reference")?;
        Ok(self.rollout(*first)?.harness)
    }

    /// Loads a rollout together with the rollouts that it is measured against. A reference is measured against none.
    pub(crate) fn comparison(&self, plan: Plan, unit: Unit, rollout: &Rollout, store: &Store) -> Result<Comparison> {
        let probe = load_for_comparison(unit, rollout, store)?;
        let Some(author) = unit.author() else {
            return Ok(Comparison {
                probe,
                references: Vec::new(),
                unedited_probes: Vec::new(),
                edited: BTreeSet::new(),
                is_unedited: false,
                hooks: Hooks::default(),
            });
        };
        let mut references = Vec::new();
        for reference in plan.baseline(unit) {
            references.push(load_for_comparison(reference, self.rollout(reference)?, store)?);
        }
        let start = self.edit(author)?.start;
        let edited = edited_parts(start, rollout.harness, store)?;
        let (hooks, _) = Hooks::parse(&text_or_empty(store, store.get(rollout.harness)?.get("hooks.json"))?);
        Ok(Comparison {
            probe,
            references,
            unedited_probes: Vec::new(),
            edited,
            is_unedited: start == rollout.harness,
            hooks,
        })
    }

    /// Returns a probe's contrast. Where another probe ran the references' harness unedited, it counts as one more
    /// reference. The stored contrast cannot know of it, since probes run side by side.
    pub(super) fn contrast_with_later_evidence(
        &self,
        plan: Plan,
        unit: Unit,
        store: &Store,
    ) -> Result<Option<Contrast>> {
        let rollout = self.rollout(unit)?;
        let Some(mut contrast) = rollout.contrast.clone() else { return Ok(None) };
        let baseline = plan.baseline(unit);
        let unedited = self.starting_harness(&baseline)?;
        let mut unedited_probes = Vec::new();
        for (other, other_rollout) in self.rollouts() {
            if other != unit
                && other_rollout.harness == unedited
                && !baseline.contains(&other)
                && other_rollout.has_run()
            {
                unedited_probes.push(load_for_comparison(other, other_rollout, store)?);
            }
        }
        if !unedited_probes.is_empty() {
            let comparison = Comparison { unedited_probes, ..self.comparison(plan, unit, rollout, store)? };
            contrast.mark_noise_as_in(&Contrast::of(store, &comparison)?);
        }
        Ok(Some(contrast))
    }
}

fn load_for_comparison(unit: Unit, rollout: &Rollout, store: &Store) -> Result<ComparedRollout> {
    Ok(ComparedRollout {
        label: unit.label(),
        ending: rollout.ending.to_string(),
        trajectory: rollout.load_trajectory(store)?,
        message: rollout.shown.message(store)?,
        files: rollout.shown.files_and_removals(store)?,
        shortfalls: rollout.shortfalls.clone(),
        seconds: rollout.seconds,
    })
}

/// Lists the parts in which two harnesses differ. Each part is paired with whether `after` still has it.
pub(super) fn edited_parts(
    before: Stored<Tree>,
    after: Stored<Tree>,
    store: &Store,
) -> Result<BTreeSet<(HarnessPart, bool)>> {
    let before = harness::without_placeholders(store, &store.get(before)?)?;
    let after = harness::without_placeholders(store, &store.get(after)?)?;
    let mut parts = BTreeSet::new();
    for path in before.differences(&after) {
        if let Some(part) = HarnessPart::of(path) {
            let is_present = after.contains_key(&*part.main_file());
            parts.insert((part, is_present));
        }
    }
    Ok(parts)
}
