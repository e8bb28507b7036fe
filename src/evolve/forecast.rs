//! Says beforehand how large a gain a stream is long enough to find.

use schemars::JsonSchema;
use serde::Serialize;

use super::allowance::{Allowance, Purchase};
use super::gate::{SHARE_OF_AIM, threshold_of_challenger};
use super::state::Evolution;
use crate::method::Plan;

/// A challenger is distilled from about so many refined tasks.
const REFININGS_FOR_CHALLENGER: f64 = 3.0;
/// A selector that is right 90% of the time shows this share of a true difference.
const SHARE_SEEN_BY_SELECTOR: f64 = 0.8;
/// This is the mean square of a duel's score, where each side is right about half the time and no two deliverables are
/// equal.
const MEAN_SQUARE_OF_SCORE: f64 = 0.66;
/// The gamblers with the wrong stakes lose about this share of the evidence.
const SHARE_KEPT_BY_STAKES: f64 = 0.55;

/// The forecast goes by the prices that the domain has seen, and otherwise takes every unit to cost one rollout. It
/// assumes that a selector who is right 90% of the time decides the duels.
#[derive(Serialize, JsonSchema)]
pub(crate) struct TrialForecast {
    pub domain: String,
    pub tasks: usize,
    /// The stream can pay for about so many duels.
    pub duels: u32,
    /// A challenger that is right on this much larger a share of the tasks is promoted about half the time. This is
    /// null if no gain is large enough.
    pub smallest_gain: Option<f64>,
}

impl TrialForecast {
    /// `refining` is the plan of a task that is refined.
    pub(crate) fn new(domain: &str, tasks: usize, share: f64, refining: Plan, evolution: Option<&Evolution>) -> Self {
        let challengers_tried = evolution.map_or(0, |evolution| evolution.challengers_tried);
        let no_prices = Allowance::default();
        let allowance = evolution.map_or(&no_prices, |evolution| &evolution.allowance);
        let price = |purchase| allowance.price(purchase, refining);
        let (cost_before_trial, challenger_number) = match evolution.and_then(|evolution| evolution.trial.as_ref()) {
            Some(_) => (0.0, challengers_tried),
            None => (
                REFININGS_FOR_CHALLENGER * price(Purchase::Refining) + price(Purchase::Distilling),
                challengers_tried + 1,
            ),
        };
        let debt = -allowance.balance().min(0.0);
        let for_duels = share * tasks as f64 - debt - cost_before_trial;
        let duels = (for_duels / price(Purchase::Duel).max(f64::MIN_POSITIVE)).clamp(0.0, tasks as f64).floor();
        // At the best stake, each duel adds `mean² / (2 × mean square)` to the logarithm of the evidence.
        let needed = (threshold_of_challenger(challenger_number) / SHARE_OF_AIM / SHARE_KEPT_BY_STAKES).ln();
        let gain = (2.0 * MEAN_SQUARE_OF_SCORE * needed / duels).sqrt() / SHARE_SEEN_BY_SELECTOR;
        Self { domain: domain.into(), tasks, duels: duels as u32, smallest_gain: (gain < 1.0).then_some(gain) }
    }
}
