//! Gathers the observations of a contrast, with the most informative first, and writes them out for a model.

use schemars::JsonSchema;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::comparison::Comparison;
use super::observation::{Observation, capped};
use super::pairing::Pairing;
use super::{calls, edited_parts, effort, errors, results, search};
use crate::error::Result;
use crate::store::Store;
use crate::text;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Contrast {
    /// This is the label of the reference that behaved most like the probe.
    pub against: String,
    pub references: usize,
    pub observations: Vec<Observation>,
    /// These skills, subagents and hooks were edited, and then not used.
    pub unused: Vec<String>,
    /// This says whether each edited part was used, where the trajectory can tell.
    #[serde(default)]
    pub used: BTreeMap<String, bool>,
}

impl Contrast {
    pub(crate) fn of(store: &Store, comparison: &Comparison) -> Result<Self> {
        let pairing = Pairing::new(store, comparison)?;
        let mut observations = observe(&pairing, comparison.is_unedited)?;
        for (observation, number) in observations.iter_mut().zip(1..) {
            observation.id = format!("{}.{number}", comparison.probe.label);
        }
        Ok(Self {
            against: pairing.closest.label.clone(),
            references: comparison.references.len() + comparison.unedited_probes.len(),
            observations,
            unused: edited_parts::unused(&pairing),
            used: edited_parts::use_by_path(&pairing),
        })
    }

    /// Takes the marks of noise from a contrast of the same two rollouts that had more references. The observations
    /// keep their ids, which decisions cite.
    pub(crate) fn mark_noise_as_in(&mut self, fuller: &Self) {
        self.references = fuller.references;
        for observation in &mut self.observations {
            observation.noise |= fuller.observations.iter().any(|other| other.noise && other.text == observation.text);
        }
    }

    pub(crate) fn markdown(&self) -> String {
        let mut page = match self.references {
            1 => format!("Compared with {}. With one reference, chance cannot be told from effect.\n\n", self.against),
            n => format!(
                "Compared with {}, one of {n} runs of the unedited harness. [noise] marks where those differ among themselves.\n\n",
                self.against
            ),
        };
        for observation in &self.observations {
            let noise_mark = if observation.noise { " [noise]" } else { "" };
            page += &format!("- {}{noise_mark}: {}\n", observation.id, observation.text);
            for line in text::printable(&observation.detail).lines() {
                page += &format!("      {line}\n");
            }
        }
        page
    }
}

fn observe(pairing: &Pairing<'_>, is_unedited: bool) -> Result<Vec<Observation>> {
    let without_trajectory = [pairing.probe, pairing.closest].into_iter().find(|rollout| rollout.trajectory.is_none());

    let mut changes = results::ending_changes(pairing);
    if let Some(search_changes) = search::changes(pairing) {
        changes.extend(search_changes);
        changes.extend(capped(errors::changes(pairing), "error"));
        // If two episodes agree in all of that, their deliverables can still differ in order and in tags.
        if changes.is_empty() {
            changes.extend(results::deliverable_changes(pairing)?);
        }
    } else {
        changes.extend(results::deliverable_changes(pairing)?);
        if without_trajectory.is_none() {
            changes.extend(capped(errors::changes(pairing), "error"));
            changes.extend(capped(calls::changes(pairing), "difference in the calls"));
        }
    }
    let has_changes = !changes.is_empty();
    for change in &mut changes {
        change.noise |= is_unedited;
    }
    if !has_changes {
        let compared = match without_trajectory {
            Some(_) => "ending and deliverable",
            None => "calls, results, ending and deliverable",
        };
        changes.push(Observation::new(format!("nothing changed: the same {compared}")));
    }

    let mut observations = capped(edited_parts::observations(pairing), "edited part");
    if is_unedited && has_changes {
        observations.push(Observation::new("the harness was not edited, so every difference is chance"));
    }
    observations.extend(changes);
    let effort = effort::change(pairing).map(|effort| Observation { noise: effort.noise || is_unedited, ..effort });
    match without_trajectory {
        Some(rollout) => {
            let text = format!("{} left no trajectory, so no steps are compared", rollout.label);
            observations.push(Observation::new(text));
        }
        None => observations.extend(effort),
    }
    Ok(observations)
}
