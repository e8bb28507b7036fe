//! Reads what came of a task, in the form that the planner takes in.

use crate::error::{Context, Result};
use crate::evolve::{Challenger, DuelResult, Learning, Saving, TaskResult, cheaper_final, unused_parts};
use crate::harness::{self, generalise_change};
use crate::ledger::{TaskRow, TaskState};
use crate::library::experience::Experience;
use crate::method::{Assignment, History};
use crate::records::history::load_history;
use crate::records::task_costs::TaskCosts;
use crate::scheduler::state::SchedulerState;
use crate::scheduler::step::StepRunner;
use crate::screen::memorised::MemorisedLine;
use crate::store::{Stored, Tree};
use crate::unit::Unit;

impl StepRunner {
    /// A task that failed or is tainted teaches nothing, but what it cost still counts.
    pub(super) async fn result_of(&self, task: &TaskRow) -> Result<TaskResult> {
        let SchedulerState { ledger, store, .. } = &*self.state;
        let assignment: Assignment = task.assignment()?.context("the task has no plan")?;
        let rows = ledger.units(task.id).await?;
        let history = load_history(&rows)?;
        // What a kill has cost must not change any decision.
        let costs = TaskCosts::new(&ledger.unit_spending(task.id, false).await?, &history);

        // A task that was cancelled before it opened has no rows.
        let is_usable = !rows.is_empty() && rows.iter().all(|row| row.is_recorded() && !row.tainted);
        let mut learning = Learning::Nothing;
        if is_usable {
            let opponent_cost = costs.by_unit.get(&Unit::Challenger).copied().unwrap_or_default();
            if let Some((opponent, (result, decider))) = assignment.opponent.zip(DuelResult::of(&history)) {
                learning = Learning::Duel { trial: opponent.trial, result, decider, opponent_cost };
            } else if let Some(opponent) = assignment.opponent {
                learning = Learning::UnscoredDuel { trial: opponent.trial, opponent_cost };
            } else if let Some(reflection) = history.reflection() {
                let Experience { adopted, memorised, .. } = &reflection.experience;
                let mut saving = None;
                if let Some(unit) = cheaper_final(&history, &costs.by_unit) {
                    let harness = self.generalised(assignment.champion, history.rollout(unit)?.harness, memorised)?;
                    saving =
                        (harness != assignment.champion).then_some(Saving { champion: assignment.champion, harness });
                }
                learning = Learning::Refined { is_adopted: *adopted, saving };
            } else if task.assigned.is_some() {
                learning =
                    Learning::Distilled { from: assignment.champion, challenger: self.distilled(task, &history)? };
            }
        }

        let mut unused = None;
        // `hone gc` may have freed the trajectory of a task whose stream was cancelled long ago.
        if let Ok(rollout) = history.rollout(Unit::Reference(1))
            && let Ok(Some(trajectory)) = rollout.load_trajectory(store)
        {
            let champion = harness::without_placeholders(store, &store.get(assignment.champion)?)?;
            unused = Some(unused_parts(&champion, &trajectory));
        }
        Ok(TaskResult {
            task: task.id,
            is_abandoned: matches!(task.state, TaskState::Failed | TaskState::Cancelled),
            solving_cost: costs.solving,
            learning_cost: costs.learning,
            learning,
            unused_parts: unused,
        })
    }

    /// Returns `None` if the editor gave no valid harness.
    fn distilled(&self, task: &TaskRow, history: &History) -> Result<Option<Challenger>> {
        let Some(edit) = history.edit(Unit::Distil).ok().filter(|edit| edit.fallback.is_none()) else {
            return Ok(None);
        };
        let harness = self.generalised(edit.start, edit.harness, &edit.memorised)?;
        let entries = task.served.iter().flatten().map(|entry| entry.id.clone()).collect();
        Ok(Some(Challenger::distilled(harness, edit.notes.clone(), entries)))
    }

    /// Returns `edited` without the lines that are true of one task alone.
    fn generalised(
        &self,
        champion: Stored<Tree>,
        edited: Stored<Tree>,
        memorised: &[MemorisedLine],
    ) -> Result<Stored<Tree>> {
        let store = &self.state.store;
        let champion = store.get(champion)?;
        let change =
            generalise_change(&self.config.secrets(), &champion, &store.get(edited)?, memorised, &champion, store)?;
        store.put(&change.tree)
    }
}
