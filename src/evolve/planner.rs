//! Gives each task its plan, before any of its rollouts is seen.
//!
//! Invariant: a duel is never chosen by how a rollout went, since on the champion's failures any challenger would win.

use super::allowance::Purchase;
use super::state::{Evolution, PendingTask, Place};
use crate::ledger::{StreamId, TaskId};
use crate::method::{Assignment, Goal, Opponent, Plan, RefinePermit};

pub(crate) const DEFAULT_SHARE: f64 = 0.5;
/// A task's plan goes by the results of tasks at least this far back, so that this many can run at once.
pub(crate) const MIN_WINDOW: u32 = 8;

/// A stream may spend ahead only this part of what its remaining tasks should earn, since they may cost less.
const CREDIT_FOR_REMAINING_TASKS: f64 = 0.9;
/// One task in so many is a duel against the former champion.
const WATCH_INTERVAL: u32 = 16;
/// So many duels are kept in reserve, to settle a suspicion about a promotion.
const DUELS_TO_TAKE_BACK: f64 = 40.0;
/// So many duels show a large gain. Refining may not use up what they cost, or no lesson could ever be tried.
const DUELS_OF_A_TRIAL: u32 = 30;
/// This share of the tasks that may be refined is, even with no sign of trouble.
const SAMPLED_SHARE: f64 = 0.5;
/// At most this many unfinished tasks may be refined, so that little is learned on a champion that is about to go.
const MAX_PENDING_REFINING: usize = 3;
/// A challenger is distilled from this many adopted harnesses, or from fewer once a round has refined enough tasks.
const ADOPTIONS_TO_DISTIL: usize = 3;
pub(super) const MAX_TASKS_IN_ROUND: usize = 8;

/// What the planner may know about a task. Of its key, that is only whether there is one.
pub(crate) struct NextTask {
    pub task: TaskId,
    pub place: Place,
    /// So many tasks of the same domain follow in its stream.
    pub tasks_after: u32,
    /// The stream has this `--learn`.
    pub share: f64,
    /// This is the plan of a task that is refined.
    pub refining: Plan,
    pub has_key: bool,
    /// A task with the same content has written a library entry, so a challenger may have learned from it.
    pub has_been_learned_from: bool,
    /// A task with the same content has counted in these trials already.
    pub earlier_trials: Vec<u32>,
    /// This number is from 0 to 1, and depends only on the stream's seed and the task's name.
    pub draw: f64,
}

impl Evolution {
    /// Also returns the refined tasks whose entries the task is to distil, which for most tasks are none.
    pub(crate) fn plan_task(&mut self, next: &NextTask) -> (Assignment, Vec<TaskId>) {
        let mut to_distil = Vec::new();
        let mut assignment =
            Assignment { plan: Plan::once(Goal::SOLVE), champion: self.champion, opponent: None, refine_permit: None };
        let mut purchase = None;
        if let Some(opponent) = self.opponent_for(next) {
            assignment.plan = Plan::once(if next.has_key { Goal::GRADED_DUEL } else { Goal::DUEL });
            assignment.opponent = Some(opponent);
            purchase = Some(Purchase::Duel);
        } else if self.should_distil(next) {
            assignment.plan = Plan::once(Goal::SOLVE_AND_DISTIL);
            purchase = Some(Purchase::Distilling);
            to_distil = self.new_entries.drain(..).map(|entry| entry.task).collect();
        } else if self.may_refine(next) {
            // Until one task has been refined, no other may be, so the first does not wait for trouble.
            let is_sampled = next.draw < SAMPLED_SHARE || !self.allowance.knows_price_of(Purchase::Refining);
            assignment.refine_permit = Some(RefinePermit { is_sampled, usual_tokens: self.allowance.usual_tokens() });
            purchase = Some(Purchase::Refining);
        }
        self.tasks_planned += 1;
        self.pending.push(PendingTask { task: next.task, place: next.place, share: next.share, purchase });
        (assignment, to_distil)
    }

    pub(crate) fn has_opponent(&self) -> bool {
        self.trial.is_some() || self.former_champion.is_some()
    }

    /// Returns whether no challenger is on trial or being made, and the last failure is long enough ago.
    pub(super) fn needs_challenger(&self, stream: StreamId) -> bool {
        self.trial.is_none()
            && self.pending_count(Purchase::Distilling, stream) == 0
            && self.tasks_planned >= self.rests_until
    }

    /// Keeping watch on a promotion comes before trying the next challenger.
    fn opponent_for(&self, next: &NextTask) -> Option<Opponent> {
        let is_unseen =
            |opponent: &Opponent| !next.has_been_learned_from && !next.earlier_trials.contains(&opponent.trial);
        let is_watch_due = self.tasks_planned.is_multiple_of(WATCH_INTERVAL);
        let former = self.former_champion.as_ref().filter(|former| is_watch_due || former.watch.is_suspicious());
        let former = former.map(|former| Opponent { trial: former.number, harness: former.harness }).filter(is_unseen);
        if former.is_some() && self.can_afford(Purchase::Duel, next, 0.0) {
            return former;
        }
        let trial =
            self.trial.as_ref().filter(|_| self.can_afford(Purchase::Duel, next, self.reserve_for_watch(next)))?;
        Some(Opponent { trial: trial.number, harness: trial.challenger.harness }).filter(is_unseen)
    }

    fn has_enough_entries(&self) -> bool {
        let adoptions = self.new_entries.iter().filter(|entry| entry.is_adopted).count();
        adoptions >= ADOPTIONS_TO_DISTIL || (adoptions > 0 && self.new_entries.len() >= MAX_TASKS_IN_ROUND)
    }

    pub(super) fn has_adoption(&self) -> bool {
        self.new_entries.iter().any(|entry| entry.is_adopted)
    }

    /// Returns whether the stream is long enough to try what has been adopted, and can pay for no more than that.
    fn must_settle_for_fewer_entries(&self, next: &NextTask) -> bool {
        self.has_adoption()
            && next.tasks_after >= 2 * MIN_WINDOW
            && self.pending_count(Purchase::Refining, next.place.stream) == 0
            && !self.can_afford_refining(next)
    }

    /// With nothing adopted and nothing under way, refining is the only way on, so nothing is kept back for a trial.
    fn can_afford_refining(&self, next: &NextTask) -> bool {
        let mut reserve = self.reserve_for_watch(next);
        if self.has_adoption() || self.pending_count(Purchase::Refining, next.place.stream) > 0 {
            let price = |purchase| self.allowance.price(purchase, next.refining);
            let duels = f64::from(DUELS_OF_A_TRIAL.min(next.tasks_after));
            reserve += price(Purchase::Distilling) + duels * price(Purchase::Duel);
        }
        self.can_afford(Purchase::Refining, next, reserve)
    }

    fn should_distil(&self, next: &NextTask) -> bool {
        self.needs_challenger(next.place.stream)
            && (self.has_enough_entries() || self.must_settle_for_fewer_entries(next))
            && self.can_afford(Purchase::Distilling, next, self.reserve_for_watch(next))
    }

    fn may_refine(&self, next: &NextTask) -> bool {
        self.needs_challenger(next.place.stream)
            && !self.has_enough_entries()
            && self.pending_count(Purchase::Refining, next.place.stream) < MAX_PENDING_REFINING
            && self.can_afford_refining(next)
    }

    /// Another stream's tasks do not count, since that stream may stay paused for good.
    fn pending_count(&self, purchase: Purchase, stream: StreamId) -> usize {
        self.pending
            .iter()
            .filter(|pending| pending.purchase == Some(purchase) && pending.place.stream == stream)
            .count()
    }

    /// `reserve` is in rollouts, and must be left over.
    fn can_afford(&self, purchase: Purchase, next: &NextTask, reserve: f64) -> bool {
        // An editor may cost far more than a rollout, so a purchase is made only once until its price is known.
        if next.share == 0.0
            || (!self.allowance.knows_price_of(purchase) && self.pending_count(purchase, next.place.stream) > 0)
        {
            return false;
        }
        let price = |purchase| self.allowance.price(purchase, next.refining);
        let promised: f64 = self.pending.iter().filter_map(|pending| pending.purchase).map(price).sum();
        let pending_share: f64 = self.pending.iter().map(|pending| pending.share).sum();
        let credit = CREDIT_FOR_REMAINING_TASKS * (pending_share + next.share * f64::from(next.tasks_after + 1));
        self.allowance.balance() + credit - promised - reserve >= price(purchase)
    }

    /// Returns what watching the last promotion may cost until the stream ends.
    fn reserve_for_watch(&self, next: &NextTask) -> f64 {
        if self.former_champion.is_none() {
            return 0.0;
        }
        let tasks_after = f64::from(next.tasks_after);
        let duels = tasks_after / f64::from(WATCH_INTERVAL) + DUELS_TO_TAKE_BACK.min(tasks_after);
        duels * self.allowance.price(Purchase::Duel, next.refining)
    }
}
