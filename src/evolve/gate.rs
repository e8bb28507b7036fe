//! The gate: decides from duels whether a challenger is promoted, and whether a promotion is taken back.
//!
//! Invariant: of a domain's challengers that are neither better, nor cheaper and no worse, any is promoted with a
//! chance of at most `ERROR_BUDGET` in all.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::betting::Wealth;
use super::duel::{DuelDecider, DuelResult};

const ERROR_BUDGET: f64 = 0.05;
/// "No worse" means a mean score no more than this below the champion's.
const MARGIN: f64 = 0.05;
/// A selector that always picks the first deliverable leaves every duel undecided, and must not show "no worse".
const UNDECIDED_AGAINST_NO_WORSE: f64 = -2.0 * MARGIN;
/// "Clearly cheaper" means that the challenger costs at most this share of what the champion does.
const CHEAP_SHARE: f64 = 0.9;
/// A challenger without an unused part is cheaper by its making, so its bill need only not be clearly higher.
const NOT_DEARER_SHARE: f64 = 1.02;
/// The way in which a challenger is meant to win gets this share of its trial's error budget.
pub(super) const SHARE_OF_AIM: f64 = 0.7;
/// A gain that is smaller than this would take more duels to show than a stream can pay for.
const SMALLEST_GAIN_SOUGHT: f64 = 0.1;
/// A way to win is given up at this much evidence against it. That wrongly ends at most one good trial in so many.
const EVIDENCE_TO_GIVE_UP: f64 = 10.0;
const MAX_DUELS: u32 = 1000;
/// A promotion is taken back at this much evidence that the former champion is better.
const EVIDENCE_TO_TAKE_BACK: f64 = 100.0;
/// From this much on, every task is a duel against the former champion.
const EVIDENCE_OF_SUSPICION: f64 = 4.0;

/// What a challenger was made for.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ChallengerAim {
    Better,
    Cheaper,
    WithoutUnusedPart,
}

/// The duels so far, as the champion's opponent sees them.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct DuelTally {
    pub wins: u32,
    pub losses: u32,
    pub ties: u32,
    /// So many of the duels were scored by a key, by `outputs` and `check`, and by the selector. In the others, both
    /// sides delivered the same.
    pub by_key: u32,
    pub by_check: u32,
    pub by_selector: u32,
    /// The user gave their own verdict on so many of the duels.
    pub by_user: u32,
    /// These two sums are in the measure of the domain's learning, so only their ratio has a meaning.
    #[schemars(skip)]
    champion_cost: f64,
    #[schemars(skip)]
    opponent_cost: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum GateVerdict {
    Better,
    CheaperAndNoWorse,
    Hopeless,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Gate {
    aim: ChallengerAim,
    /// The challenger is promoted when `evidence` reaches this.
    pub threshold: f64,
    pub tally: DuelTally,
    better: Wealth,
    no_worse: Wealth,
    cheaper: Wealth,
    not_better: Wealth,
    worse: Wealth,
    not_cheaper: Wealth,
}

/// Watches the duels between a new champion and the one that it replaced.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Watch {
    pub tally: DuelTally,
    former_is_better: Wealth,
}

/// One duel, with what each side's rollout cost.
#[derive(Clone, Copy)]
pub(super) struct PricedDuel {
    pub result: DuelResult,
    pub decider: DuelDecider,
    pub champion_cost: f64,
    pub opponent_cost: f64,
}

impl DuelTally {
    pub(crate) fn duels(&self) -> u32 {
        self.wins + self.losses + self.ties
    }

    /// Says in a sentence what the scores rest on.
    pub(crate) fn describe_deciders(&self) -> String {
        let Self { by_key, by_check, by_selector, by_user, .. } = *self;
        let of_user = if by_user > 0 { format!(" You scored {by_user}.") } else { String::new() };
        format!("Keys scored {by_key}, checks {by_check} and the selector {by_selector}.{of_user}")
    }

    /// Returns the opponent's cost as a share of the champion's.
    pub(crate) fn cost_ratio(&self) -> f64 {
        if self.champion_cost > 0.0 { self.opponent_cost / self.champion_cost } else { 1.0 }
    }

    /// Adds `change`, which is 1 or -1, to each count that such a duel is part of.
    fn count(&mut self, result: DuelResult, decider: DuelDecider, change: i32) {
        let by_score = match result.score() {
            0.0 => &mut self.ties,
            ..0.0 => &mut self.losses,
            _ => &mut self.wins,
        };
        *by_score = by_score.saturating_add_signed(change);
        let by_decider = match decider {
            DuelDecider::Key => &mut self.by_key,
            DuelDecider::Check => &mut self.by_check,
            DuelDecider::Selector => &mut self.by_selector,
            DuelDecider::User => &mut self.by_user,
            DuelDecider::SameDeliverable => return,
        };
        *by_decider = by_decider.saturating_add_signed(change);
    }

    fn add(&mut self, duel: PricedDuel) {
        self.count(duel.result, duel.decider, 1);
        self.champion_cost += duel.champion_cost;
        self.opponent_cost += duel.opponent_cost;
    }
}

/// Returns the evidence that a domain's nth challenger needs. The nth gets `1 / (n (n + 1))` of the error budget, and
/// those shares add up to 1.
pub(super) fn threshold_of_challenger(number: u32) -> f64 {
    f64::from(number) * f64::from(number + 1) / ERROR_BUDGET
}

impl Gate {
    /// `number` counts the domain's challengers from 1.
    pub(super) fn new(aim: ChallengerAim, number: u32) -> Self {
        Self {
            aim,
            threshold: threshold_of_challenger(number),
            tally: DuelTally::default(),
            better: Wealth::default(),
            no_worse: Wealth::default(),
            cheaper: Wealth::default(),
            not_better: Wealth::default(),
            worse: Wealth::default(),
            not_cheaper: Wealth::default(),
        }
    }

    /// Returns `None` while the trial goes on.
    pub(super) fn add(&mut self, duel: PricedDuel) -> Option<GateVerdict> {
        // The saving is from -1 to 1, and is 0 if the challenger costs just the cheap share.
        let cheap_cost = CHEAP_SHARE * duel.champion_cost;
        let saving = (cheap_cost - duel.opponent_cost) / (cheap_cost + duel.opponent_cost).max(f64::MIN_POSITIVE);

        self.tally.add(duel);
        self.for_each_bet_on_score(duel.result, Wealth::bet_on);
        self.cheaper.bet_on(saving);
        self.not_cheaper.bet_on(-saving);
        self.verdict()
    }

    /// Puts the user's result in place of one that has been added. Returns `None` while the trial goes on.
    pub(super) fn replace(
        &mut self,
        old: DuelResult,
        old_decider: DuelDecider,
        new: DuelResult,
    ) -> Option<GateVerdict> {
        self.tally.count(old, old_decider, -1);
        self.for_each_bet_on_score(old, Wealth::withdraw_bet_on);
        self.tally.count(new, DuelDecider::User, 1);
        self.for_each_bet_on_score(new, Wealth::bet_on);
        self.verdict()
    }

    fn for_each_bet_on_score(&mut self, result: DuelResult, apply: fn(&mut Wealth, f64)) {
        let score = result.score();
        let cautious_score = if result == DuelResult::Undecided { UNDECIDED_AGAINST_NO_WORSE } else { score };
        apply(&mut self.better, score);
        apply(&mut self.not_better, SMALLEST_GAIN_SOUGHT - score);
        apply(&mut self.no_worse, cautious_score + MARGIN);
        apply(&mut self.worse, -cautious_score - MARGIN);
    }

    /// A weighted sum of wealths is a wealth too, so both ways to win share the one threshold.
    pub(crate) fn evidence(&self) -> f64 {
        self.evidence_of_better() + self.evidence_of_cheaper()
    }

    fn verdict(&self) -> Option<GateVerdict> {
        if self.evidence() >= self.threshold {
            let is_better = self.evidence_of_better() >= self.evidence_of_cheaper();
            return Some(if is_better { GateVerdict::Better } else { GateVerdict::CheaperAndNoWorse });
        }
        let is_refuted = |evidence_against: &Wealth| evidence_against.value() >= EVIDENCE_TO_GIVE_UP;
        let cannot_be_cheaper = self.aim != ChallengerAim::WithoutUnusedPart && is_refuted(&self.not_cheaper);
        let is_hopeless = is_refuted(&self.not_better) && (cannot_be_cheaper || is_refuted(&self.worse));
        (is_hopeless || self.tally.duels() >= MAX_DUELS).then_some(GateVerdict::Hopeless)
    }

    fn share_of_better(&self) -> f64 {
        if self.aim == ChallengerAim::Better { SHARE_OF_AIM } else { 1.0 - SHARE_OF_AIM }
    }

    fn evidence_of_better(&self) -> f64 {
        self.share_of_better() * self.better.value()
    }

    /// Both claims must hold, so the weaker one counts.
    fn evidence_of_cheaper(&self) -> f64 {
        let no_worse = self.no_worse.value();
        let ratio = self.tally.cost_ratio();
        let evidence = match self.aim {
            ChallengerAim::WithoutUnusedPart if ratio <= NOT_DEARER_SHARE => no_worse,
            _ if ratio <= CHEAP_SHARE => no_worse.min(self.cheaper.value()),
            _ => 0.0,
        };
        (1.0 - self.share_of_better()) * evidence
    }
}

impl Watch {
    /// Returns whether the promotion has proved worse.
    pub(super) fn add(&mut self, duel: PricedDuel) -> bool {
        self.tally.add(duel);
        // The tasks may change at any time, so a long good record must not hide a bad one that follows.
        self.former_is_better.forgive_losses();
        self.former_is_better.bet_on(duel.result.score() - MARGIN);
        self.former_is_better.value() >= EVIDENCE_TO_TAKE_BACK
    }

    pub(super) fn is_suspicious(&self) -> bool {
        self.former_is_better.value() >= EVIDENCE_OF_SUSPICION
    }
}
