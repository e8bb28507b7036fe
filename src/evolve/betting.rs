//! Testing by betting: a measure of evidence that stays valid however often it is looked at.
//!
//! A gambler starts with 1, and stakes a fixed share on each observation being above 0. If the observations' mean is
//! not above 0, the chance that the wealth ever reaches `1 / a` is at most `a`. This is Ville's inequality.

use serde::{Deserialize, Serialize};

/// Nobody knows the best stake beforehand, so the wealth is the mean over several gamblers.
const STAKES: [f64; 7] = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7];
/// With the highest stake, a worse observation than this could lose more than everything.
const WORST_OBSERVATION: f64 = -1.4;
/// A gambler who has reached this has long passed every threshold, and JSON cannot hold an infinite number.
const MAX_WEALTH: f64 = 1e100;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Wealth([f64; STAKES.len()]);

impl Default for Wealth {
    fn default() -> Self {
        Self([1.0; STAKES.len()])
    }
}

impl Wealth {
    pub(super) fn bet_on(&mut self, observation: f64) {
        for (wealth, stake) in self.0.iter_mut().zip(STAKES) {
            *wealth = MAX_WEALTH.min(*wealth * (1.0 + stake * observation.max(WORST_OBSERVATION)));
        }
    }

    /// Makes the wealth what it would be if the bet on `observation` had never been made.
    pub(super) fn withdraw_bet_on(&mut self, observation: f64) {
        for (wealth, stake) in self.0.iter_mut().zip(STAKES) {
            *wealth /= 1.0 + stake * observation.max(WORST_OBSERVATION);
        }
    }

    /// Gives each gambler who has lost a fresh start. The wealth then shows a change that began at any time, and a
    /// false alarm at a threshold takes, on average, at least about that many observations.
    pub(super) fn forgive_losses(&mut self) {
        for wealth in &mut self.0 {
            *wealth = wealth.max(1.0);
        }
    }

    pub(super) fn value(&self) -> f64 {
        self.0.iter().sum::<f64>() / STAKES.len() as f64
    }
}
