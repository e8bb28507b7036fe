//! Keeps all learning within its share of what plain solving costs.
//!
//! Prices and the balance are given in rollouts: as multiples of what a rollout of the champion has lately cost.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::spend::{Measure, Spend};
use crate::method::Plan;

/// A mean goes by about this many of the latest results, since a new champion or model changes what things cost.
const RECENT_RESULTS: u32 = 100;
/// A new stream inherits no more than this, so that earlier thrift cannot make its bill a surprise.
const MAX_ROLLOUTS_CARRIED_OVER: f64 = 30.0;
/// It may always inherit the price of so many refined tasks, or short streams could never save up for a dear editor.
const REFININGS_CARRIED_OVER: f64 = 2.0;
/// A duel adds a rollout, and two questions to the selector.
const UNITS_OF_DUEL: f64 = 3.0;

/// What a task may buy besides its first rollout.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Purchase {
    Refining,
    Distilling,
    Duel,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct RecentMean {
    mean: Spend,
    count: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Allowance {
    /// This is what solving has earned, less what learning has cost. It is negative while a stream spends ahead.
    balance: Spend,
    /// The latest rollout earned this share of its cost.
    share: f64,
    rollout: RecentMean,
    purchases: BTreeMap<Purchase, RecentMean>,
}

impl RecentMean {
    fn add(&mut self, spend: Spend) {
        self.count = RECENT_RESULTS.min(self.count + 1);
        self.mean += (spend - self.mean) * (1.0 / f64::from(self.count));
    }
}

impl Allowance {
    pub(super) fn earn(&mut self, rollout: Spend, share: f64) {
        self.balance += rollout * share;
        self.share = share;
        self.rollout.add(rollout);
    }

    pub(super) fn pay(&mut self, cost: Spend) {
        self.balance = self.balance - cost;
    }

    /// Notes what a purchase cost that was carried out in full.
    pub(super) fn note_price(&mut self, purchase: Purchase, cost: Spend) {
        self.purchases.entry(purchase).or_default().add(cost);
    }

    /// A stream with a smaller `share` than the last one inherits that much less. A debt is inherited whole.
    pub(super) fn begin_stream(&mut self, share: f64) {
        let refining = self.purchases.get(&Purchase::Refining).map(|known| known.mean).unwrap_or_default();
        let most = (self.rollout.mean * MAX_ROLLOUTS_CARRIED_OVER).combine(refining * REFININGS_CARRIED_OVER, f64::max);
        let inherited = self.balance.combine(most, f64::min);
        let part = if share < self.share { share / self.share } else { 1.0 };
        self.balance = inherited.combine(inherited * part, f64::min);
    }

    pub(super) fn measure(&self) -> Measure {
        let learning = self.purchases.values().fold(Spend::default(), |sum, purchase| sum + purchase.mean);
        Measure::of(self.rollout.mean, learning)
    }

    pub(super) fn usual_tokens(&self) -> f64 {
        self.rollout.mean.tokens
    }

    pub(super) fn balance(&self) -> f64 {
        self.in_rollouts(self.balance).unwrap_or_default()
    }

    pub(super) fn knows_price_of(&self, purchase: Purchase) -> bool {
        self.purchases.contains_key(&purchase)
    }

    /// Until a purchase has been made once, each of its units counts as a rollout.
    pub(super) fn price(&self, purchase: Purchase, refining: Plan) -> f64 {
        let measured = self.purchases.get(&purchase).and_then(|known| self.in_rollouts(known.mean));
        measured.unwrap_or_else(|| match purchase {
            // The first rollout is not extra, but the selector's second question is.
            Purchase::Refining => refining.units().len() as f64,
            // An editing session costs at least what the mean unit of a refined task does.
            Purchase::Distilling => self.price(Purchase::Refining, refining) / refining.units().len() as f64,
            Purchase::Duel => UNITS_OF_DUEL,
        })
    }

    /// Returns `None` before the first rollout has been seen.
    fn in_rollouts(&self, spend: Spend) -> Option<f64> {
        let measure = self.measure();
        let rollout = self.rollout.mean.amount(measure);
        (rollout > 0.0).then(|| spend.amount(measure) / rollout)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_of_one_task_save_up_for_an_editor_that_costs_forty_rollouts() {
        let rollouts = |count: f64| Spend { tokens: count * 100.0, units: count, ..Spend::default() };
        let mut allowance = Allowance::default();
        allowance.note_price(Purchase::Refining, rollouts(40.0));
        for _ in 0..1000 {
            allowance.earn(rollouts(1.0), 0.5);
            allowance.begin_stream(0.5);
        }
        assert_eq!(allowance.balance(), 80.0);
    }
}
