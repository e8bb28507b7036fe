//! Takes in what came of a task, and of a change that the user made between two streams.

use std::collections::BTreeSet;

use super::allowance::Purchase;
use super::duel::{DuelDecider, DuelResult, DuelWinner};
use super::gate::{ChallengerAim, DuelTally, GateVerdict, PricedDuel, Watch};
use super::planner::MAX_TASKS_IN_ROUND;
use super::spend::Spend;
use super::state::{
    Challenger, ChampionChange, ChangeKind, Evolution, FormerChampion, PendingTask, Place, RefinedTask, RunningTrial,
};
use crate::error::Result;
use crate::ledger::TaskId;
use crate::store::{Stored, Tree};
use crate::text::count;

/// After a failure, so many tasks pass before the next is refined. Each further failure in a row doubles that.
const FIRST_REST: u32 = 20;
const LONGEST_REST: u32 = 640;
/// A cheaper final goes on trial once so many refined tasks of a round have had one.
const SAVINGS_TO_TRY: usize = 3;
/// A trial ends once this many of its duels, and half of them, have no score.
const MAX_UNSCORED_DUELS: u32 = 10;
/// After every so many challengers, the next is the champion with a part removed.
const CHALLENGERS_BEFORE_REMOVAL: u32 = 2;

pub(crate) struct TaskResult {
    pub task: TaskId,
    /// This is true if the task failed or was cancelled.
    pub is_abandoned: bool,
    /// This is the cost of the task's first rollout, unless that was never recorded.
    pub solving_cost: Option<Spend>,
    pub learning_cost: Spend,
    pub learning: Learning,
    /// The first rollout did not use these skills and subagents. This is `None` if its executor does not say.
    pub unused_parts: Option<BTreeSet<String>>,
}

pub(crate) enum Learning {
    /// The task was only solved, or it failed, or it is tainted.
    Nothing,
    Refined {
        is_adopted: bool,
        saving: Option<Saving>,
    },
    /// The editor began with the champion `from`, and may have made nothing of it.
    Distilled {
        from: Stored<Tree>,
        challenger: Option<Challenger>,
    },
    /// The selector gave no valid answer in a duel of this trial.
    UnscoredDuel {
        trial: u32,
        opponent_cost: Spend,
    },
    Duel {
        trial: u32,
        result: DuelResult,
        decider: DuelDecider,
        opponent_cost: Spend,
    },
}

/// A final of a refined task that did as well as the champion, at a clearly lower cost.
pub(crate) struct Saving {
    pub champion: Stored<Tree>,
    pub harness: Stored<Tree>,
}

impl Learning {
    /// A duel takes the result of the verdict, if there is one. Anything else stays as it is.
    pub(super) fn with_verdict(self, verdict: Option<DuelWinner>) -> Self {
        match (self, verdict) {
            (Self::Duel { trial, opponent_cost, .. } | Self::UnscoredDuel { trial, opponent_cost }, Some(winner)) => {
                Self::Duel { trial, result: winner.result(), decider: DuelDecider::User, opponent_cost }
            }
            (learning, _) => learning,
        }
    }
}

impl Evolution {
    /// A task that is not pending is passed over.
    pub(crate) fn take_in(&mut self, result: TaskResult) {
        let Some(index) = self.pending.iter().position(|pending| pending.task == result.task) else { return };
        let pending = self.pending.remove(index);
        if result.is_abandoned && pending.purchase.is_some() {
            self.abandoned.push(pending);
        }
        let PendingTask { task, place, share, .. } = pending;
        if let Some(cost) = result.solving_cost {
            self.allowance.earn(cost, share);
        }
        self.allowance.pay(result.learning_cost);
        if let Some(unused) = result.unused_parts {
            let count_on = |part: String| (part.clone(), self.unused_for.get(&part).map_or(1, |count| count + 1));
            self.unused_for = unused.into_iter().map(count_on).collect();
        }

        match result.learning.with_verdict(self.verdicts.get(&task).copied()) {
            Learning::Nothing => {}
            Learning::Refined { is_adopted, saving } => {
                self.allowance.note_price(Purchase::Refining, result.learning_cost);
                let saving = saving.filter(|saving| saving.champion == self.champion);
                self.add_entry(RefinedTask { task, is_adopted, has_saving: saving.is_some() }, saving);
            }
            Learning::Distilled { from, challenger } => {
                self.allowance.note_price(Purchase::Distilling, result.learning_cost);
                self.add_distilled(from, challenger);
            }
            Learning::UnscoredDuel { trial, .. } => {
                self.allowance.note_price(Purchase::Duel, result.learning_cost);
                self.add_unscored_duel(trial);
            }
            Learning::Duel { trial, result: duel_result, decider, opponent_cost } => {
                self.allowance.note_price(Purchase::Duel, result.learning_cost);
                let duel = self.priced(duel_result, decider, result.solving_cost, opponent_cost);
                self.add_duel(trial, duel, place);
            }
        }
    }

    pub(super) fn priced(
        &self,
        result: DuelResult,
        decider: DuelDecider,
        champion_cost: Option<Spend>,
        opponent_cost: Spend,
    ) -> PricedDuel {
        let measure = self.allowance.measure();
        let champion_cost = champion_cost.unwrap_or_default().amount(measure);
        PricedDuel { result, decider, champion_cost, opponent_cost: opponent_cost.amount(measure) }
    }

    /// Awaits the result of an abandoned task anew, since it has been retried. Returns false for any other task.
    /// What it cost before it was abandoned is then charged a second time, which errs on the side of thrift.
    pub(crate) fn note_retry(&mut self, task: TaskId) -> bool {
        let Some(index) = self.abandoned.iter().position(|abandoned| abandoned.task == task) else { return false };
        self.pending.push(self.abandoned.remove(index));
        true
    }

    /// Goes on in a later stream, whose base harness and models may be new. `merge` applies the user's change from the
    /// former base to a harness, and says whether it could keep all of that harness's own changes.
    pub(crate) fn begin_stream(
        &mut self,
        place: Place,
        base: Stored<Tree>,
        models: Vec<String>,
        share: f64,
        merge: impl Fn(Stored<Tree>) -> Result<(Stored<Tree>, bool)>,
    ) -> Result<()> {
        self.latest_stream = place.stream;
        self.allowance.begin_stream(share);
        if base != self.base {
            self.base = base;
            self.merge_users_change(place, merge)?;
        }
        if models != self.models {
            self.models = models;
            if self.champion != base {
                // An edit that helped one model can hurt the next.
                let title = "your own harness, since the model has changed".into();
                self.begin_trial(Challenger::without_editor(base, ChallengerAim::Better, title));
            }
        }
        Ok(())
    }

    fn merge_users_change(
        &mut self,
        place: Place,
        merge: impl Fn(Stored<Tree>) -> Result<(Stored<Tree>, bool)>,
    ) -> Result<()> {
        let (champion, is_clean) = merge(self.champion)?;
        if champion != self.champion {
            let conflict =
                if is_clean { "" } else { " Where both had changed the same lines of a file, yours was taken whole." };
            let reason = format!("Your harness has changed since the last stream.{conflict}");
            self.change_champion(ChampionChange::new(ChangeKind::Base, champion, place, "Merge your changes", reason));
        }
        if let Some(trial) = &mut self.trial {
            let (harness, is_clean) = merge(trial.challenger.harness)?;
            trial.challenger.harness = harness;
            if !is_clean || harness == champion {
                self.news.push(format!(
                    "The trial of {} ends, since you have changed the same lines.",
                    trial.challenger.title
                ));
                self.trial = None;
            }
        }
        if let Some(former) = &mut self.former_champion {
            (former.harness, _) = merge(former.harness)?;
        }
        // Once the user has made a promotion their own, there is nothing to go back to.
        self.former_champion.take_if(|former| former.harness == champion);
        Ok(())
    }

    fn add_entry(&mut self, entry: RefinedTask, saving: Option<Saving>) {
        self.new_entries.push(entry);
        let savings = self.new_entries.iter().filter(|entry| entry.has_saving).count();
        // Costs vary by chance, so one saving, or a few among many tasks, is no reason for a trial.
        let has_enough_savings = savings >= SAVINGS_TO_TRY && savings * 2 > self.new_entries.len();
        if let Some(Saving { harness, .. }) = saving.filter(|_| has_enough_savings && self.trial.is_none()) {
            self.new_entries.clear();
            let title = "a harness that did as well at a lower cost".into();
            self.begin_trial(Challenger::without_editor(harness, ChallengerAim::Cheaper, title));
            return;
        }
        if !self.has_adoption() && self.new_entries.len() >= MAX_TASKS_IN_ROUND {
            self.new_entries.clear();
            self.is_removal_due = true;
            self.rest();
        }
    }

    fn add_distilled(&mut self, from: Stored<Tree>, challenger: Option<Challenger>) {
        let is_current = from == self.champion && self.trial.is_none();
        match challenger.filter(|challenger| challenger.harness != from) {
            Some(challenger) if is_current => self.begin_trial(challenger),
            // The champion changed meanwhile, so the next round starts from the new one.
            Some(_) => {}
            None => self.rest(),
        }
    }

    fn add_unscored_duel(&mut self, number: u32) {
        let Some(trial) = self.trial.as_mut().filter(|trial| trial.number == number) else { return };
        trial.unscored_duels += 1;
        if trial.unscored_duels >= MAX_UNSCORED_DUELS.max(trial.gate.tally.duels()) {
            let (title, duels) = (&trial.challenger.title, trial.unscored_duels);
            self.news
                .push(format!("The trial of {title} ends, since the selector gave no valid answer in {duels} duels."));
            self.trial = None;
            self.rest();
        }
    }

    /// A duel whose trial has ended meanwhile counts for nothing.
    fn add_duel(&mut self, number: u32, duel: PricedDuel, place: Place) {
        if let Some(trial) = self.trial.as_mut().filter(|trial| trial.number == number)
            && let Some(verdict) = trial.gate.add(duel)
            && let Some(trial) = self.trial.take()
        {
            self.end_trial(trial, verdict, place);
        }
        if let Some(former) = self.former_champion.as_mut().filter(|former| former.number == number)
            && former.watch.add(duel)
            && let Some(former) = self.former_champion.take()
        {
            self.take_back(former, place);
        }
    }

    pub(super) fn end_trial(&mut self, trial: RunningTrial, verdict: GateVerdict, place: Place) {
        let RunningTrial { challenger, gate, .. } = trial;
        let duels = describe_duels(&gate.tally);
        self.is_removal_due = self.challengers_tried % (CHALLENGERS_BEFORE_REMOVAL + 1) == CHALLENGERS_BEFORE_REMOVAL;
        let finding = match verdict {
            GateVerdict::Better => "It is better than the champion",
            GateVerdict::CheaperAndNoWorse => "It is cheaper or smaller than the champion, and no worse by five points",
            GateVerdict::Hopeless => {
                self.news.push(format!("The trial of {} ends without a promotion: {duels}", challenger.title));
                self.rest();
                return;
            }
        };
        let evidence = gate.evidence();
        let threshold = gate.threshold;
        let reason =
            format!("{finding}: {duels} The evidence is {evidence:.0} to 1, and the gate asked for {threshold:.0}.");
        let title = format!("Promote {}", challenger.title);

        self.failures_in_a_row = 0;
        self.last_trial_number += 1;
        self.former_champion =
            Some(FormerChampion { number: self.last_trial_number, harness: self.champion, watch: Watch::default() });
        self.change_champion(ChampionChange {
            notes: challenger.notes,
            entries: challenger.entries,
            tally: Some(gate.tally),
            ..ChampionChange::new(ChangeKind::Promoted, challenger.harness, place, &title, reason)
        });
    }

    fn take_back(&mut self, former: FormerChampion, place: Place) {
        let tally = former.watch.tally;
        let reason =
            format!("The former champion has lately been better. Since the promotion, {}", describe_duels(&tally));
        let change =
            ChampionChange::new(ChangeKind::TakenBack, former.harness, place, "Take the last promotion back", reason);
        self.change_champion(ChampionChange { tally: Some(tally), ..change });
        // Both were built on the champion that has just gone.
        self.trial = None;
        self.new_entries.clear();
    }

    fn rest(&mut self) {
        let doublings = self.failures_in_a_row.min(LONGEST_REST.ilog2());
        self.rests_until = self.tasks_planned + LONGEST_REST.min(FIRST_REST << doublings);
        self.failures_in_a_row += 1;
    }
}

fn describe_duels(tally: &DuelTally) -> String {
    let DuelTally { wins, losses, ties, .. } = tally;
    let duels = count(tally.duels(), "duel");
    let cost = tally.cost_ratio() * 100.0;
    let score = format!("won {wins}, lost {losses} and tied {ties}");
    format!("in {duels} on unseen tasks it {score}, at {cost:.0}% of the cost. {}", tally.describe_deciders())
}
