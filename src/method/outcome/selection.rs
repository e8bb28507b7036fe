//! The outcome of Select. A library entry holds it as `adoption.json`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::unit::Unit;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Selection {
    pub winner: Unit,
    /// If this is true, the winner's harness is adopted. Otherwise the base is kept.
    pub adopted: bool,
    pub why: String,
    /// These rollouts did not compete, because they fell short while another did not.
    pub dropped: Vec<Unit>,
    pub questions: Vec<SelectorAnswer>,
    /// If a reply of the selector was refused, this says why.
    pub fallback: Option<String>,
}

/// The selector's answer for one order of the deliverables.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SelectorAnswer {
    /// Each letter that the selector saw is listed with the rollouts that made its deliverable.
    pub letters: BTreeMap<String, Vec<Unit>>,
    pub choice: Option<String>,
    /// The deliverables with these letters differ from the chosen one only in their wording.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub as_good: Vec<String>,
    pub reason: String,
}

impl SelectorAnswer {
    /// Returns the rollouts that made the chosen deliverable, or `None` if the selector's reply was refused.
    pub(crate) fn chosen(&self) -> Option<&Vec<Unit>> {
        self.letters.get(self.choice.as_ref()?)
    }

    /// Lists the makers of the chosen deliverable, and of each that is as good.
    pub(crate) fn best(&self) -> impl Iterator<Item = &Vec<Unit>> {
        self.choice.iter().chain(&self.as_good).filter_map(|letter| self.letters.get(letter))
    }

    /// Lists the makers of the deliverables that tie in every answer, or else of the one that every answer chose. The
    /// list is empty if the answers disagree.
    pub(crate) fn best_in_all(answers: &[Self]) -> Vec<&Vec<Unit>> {
        let is_always_best =
            |makers: &&Vec<Unit>| answers.iter().all(|answer| answer.best().any(|best| best == *makers));
        let best: Vec<_> = answers.first().into_iter().flat_map(Self::best).filter(is_always_best).collect();
        match best[..] {
            [only] if answers.iter().any(|answer| answer.chosen() != Some(only)) => Vec::new(),
            _ => best,
        }
    }
}
