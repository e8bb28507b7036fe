//! Gives the tasks of an evolving stream their plans, in the order of their turns.

use tokio::task::block_in_place;

use crate::error::Result;
use crate::evolve::{Evolution, NextTask, Place, choose_removal};
use crate::grading::GradingKey;
use crate::ledger::{EventKind, NewAssignment, NewEvent, TaskRow};
use crate::library::{self, Branch};
use crate::method::{Goal, Plan};
use crate::scheduler::state::SchedulerState;
use crate::scheduler::step::StepRunner;
use crate::store::{Store, Stored, Tree};
use crate::unit::Unit;

impl StepRunner {
    /// Plans `task`, after any earlier task that has not been opened yet, so that the order of opening changes no plan.
    pub(in crate::scheduler) async fn assign_up_to(&self, task: &TaskRow) -> Result<()> {
        let SchedulerState { ledger, evolution_lock, .. } = &*self.state;
        let _evolution_guard = evolution_lock.lock().await;
        let mut evolution = self.evolution_in_this_stream(task).await?;
        block_in_place(|| self.drop_what_is_revoked(task, &mut evolution))?;
        for next in ledger.unassigned_tasks_up_to(task, self.config.window).await? {
            let is_far_enough_back =
                |place: Place| place.stream != next.stream || place.turn + self.config.window <= next.turn;
            self.take_in_ended_tasks(&mut evolution, is_far_enough_back).await?;
            self.assign(&next, &mut evolution).await?;
        }
        self.commit_champions(task, &mut evolution).await
    }

    /// The first task of a later stream brings in that stream's base harness and models.
    async fn evolution_in_this_stream(&self, task: &TaskRow) -> Result<Evolution> {
        let SchedulerState { ledger, store, .. } = &*self.state;
        let domain = self.config.domain(&task.visible.domain);
        let models = domain.executor.models().iter().map(|model| model.name.clone()).collect();
        // Any of the first few tasks may be the first to open, which must not show in the history.
        let place = Place { stream: task.stream, turn: 1 };
        let Some(mut evolution) = ledger.evolution::<Evolution>(&task.domain).await? else {
            return Ok(Evolution::new(domain.harness, models, place));
        };
        if task.stream > evolution.latest_stream {
            let old_base = evolution.base;
            let merge = |harness| merge_users_change(store, old_base, domain.harness, harness);
            let share = self.config.learning_share.unwrap_or_default();
            block_in_place(|| evolution.begin_stream(place, domain.harness, models, share, merge))?;
            // The ledger has the whole history, so a branch that was deleted is written again.
            if !block_in_place(|| self.state.library.has_champion_branch(&task.domain))? {
                evolution.changes_committed = 0;
            }
        }
        Ok(evolution)
    }

    fn drop_what_is_revoked(&self, task: &TaskRow, evolution: &mut Evolution) -> Result<()> {
        for entry in evolution.entries_in_use() {
            if self.state.library.is_revoked(&Branch::of(None), &entry)? {
                evolution.revoke(&entry, Place { stream: task.stream, turn: task.turn });
            }
        }
        Ok(())
    }

    async fn take_in_ended_tasks(&self, evolution: &mut Evolution, is_due: impl Fn(Place) -> bool) -> Result<()> {
        for pending in evolution.pending.clone().into_iter().filter(|pending| is_due(pending.place)) {
            let task = self.state.ledger.task(pending.task).await?;
            if task.has_ended() {
                evolution.take_in(self.result_of(&task).await?);
            }
        }
        Ok(())
    }

    async fn assign(&self, task: &TaskRow, evolution: &mut Evolution) -> Result<()> {
        let SchedulerState { ledger, store, .. } = &*self.state;
        let share = self.config.learning_share.unwrap_or_default();
        if share > 0.0 {
            block_in_place(|| choose_removal(evolution, &self.config.pinned, store))?;
        }
        // A seed has 31 bits.
        let seed = Unit::Reflect.seed(self.config.seed, &task.visible.domain, &task.visible.id);
        let mut next = NextTask {
            task: task.id,
            place: Place { stream: task.stream, turn: task.turn },
            tasks_after: ledger.tasks_after(task).await?,
            share,
            refining: Plan { goal: Goal::REFINE, ..self.config.plan },
            has_key: false,
            has_been_learned_from: false,
            earlier_trials: Vec::new(),
            draw: f64::from(seed) / f64::from(1_u32 << 31),
        };
        if evolution.has_opponent() {
            let searches = self.config.searches(&task.visible.domain);
            next.has_key = match GradingKey::of(&ledger.answer_key(task.id).await?, searches) {
                // A judge may be asked about these, and without one the key would go to the editor's own program.
                Ok(Some(GradingKey::Rubric(_) | GradingKey::Assertions(_) | GradingKey::Answer(_))) => {
                    self.config.judge.is_some()
                }
                key => matches!(key, Ok(Some(_))),
            };
            next.has_been_learned_from =
                ledger.has_been_learned_from(task, &Branch::of(None).0, self.config.window).await?;
            next.earlier_trials = ledger.trials_with_same_task(task).await?;
        }

        let (assignment, to_distil) = evolution.plan_task(&next);
        let mut entries_to_distil = None;
        if !to_distil.is_empty() {
            entries_to_distil = Some(self.entries_to_distil(task, &to_distil, assignment.champion).await?);
        }
        let is_provisional = assignment.refine_permit.is_some();
        let assignment = NewAssignment { json: serde_json::to_string(&assignment)?, is_provisional, entries_to_distil };
        let events = news_as_events(evolution, task);
        ledger.assign_task(task, assignment, evolution, events).await
    }
}

pub(super) fn news_as_events(evolution: &mut Evolution, task: &TaskRow) -> Vec<NewEvent> {
    let event = |news| NewEvent::on_stream(task.stream, EventKind::Stream, format!("{}: {news}", task.domain));
    evolution.news.drain(..).map(event).collect()
}

/// Applies the user's change, from `old_base` to `new_base`, to `harness`. A file in which the two conflict is taken
/// from the user. Also returns whether there was no such file.
fn merge_users_change(
    store: &Store,
    old_base: Stored<Tree>,
    new_base: Stored<Tree>,
    harness: Stored<Tree>,
) -> Result<(Stored<Tree>, bool)> {
    let old_base = store.get(old_base)?;
    let new_base = store.get(new_base)?;
    let mut harness = store.get(harness)?;
    let conflicts = match library::merge_prose(store, &old_base, &new_base, &harness)? {
        Ok(merged) => return Ok((store.put(&merged)?, true)),
        Err(conflicts) => conflicts,
    };
    for path in conflicts {
        harness.remove(&path);
        harness.extend(old_base.get(&path).map(|blob| (path, *blob)));
    }
    let merged = library::merge_prose(store, &old_base, &new_base, &harness)?.unwrap_or(new_base);
    Ok((store.put(&merged)?, false))
}
