//! Decides, once a task's first rollout is recorded, whether the task goes on to be refined.

use crate::error::Result;
use crate::evolve::trouble_in;
use crate::ledger::{LibraryContext, TaskRow};
use crate::library::Branch;
use crate::method::{Assignment, Goal, Plan};
use crate::records::history::history_of;
use crate::scheduler::state::SchedulerState;
use crate::scheduler::step::StepRunner;
use crate::unit::Unit;

impl StepRunner {
    /// Returns whether the task has been given more units. A task that has no permit to be refined is left as it is.
    pub(in crate::scheduler) async fn settle_plan(&self, task: &TaskRow) -> Result<bool> {
        let SchedulerState { ledger, store, .. } = &*self.state;
        let Some(mut assignment) = task.assignment::<Assignment>()? else { return Ok(false) };
        let Some(permit) = assignment.refine_permit.take() else { return Ok(false) };

        let history = history_of(ledger, task.id).await?;
        let rollout = history.rollout(Unit::Reference(1))?;
        let tokens = ledger.unit_spending(task.id, false).await?.iter().map(|spending| spending.tokens).sum();
        let trouble = trouble_in(rollout, rollout.load_trajectory(store)?.as_ref(), tokens, permit);
        let mut library_context = LibraryContext::default();
        if trouble.is_some() {
            assignment.plan = Plan { goal: Goal::REFINE, ..self.config.plan };
            library_context = self.serve_from_library(task, &Branch::of(None)).await?;
        }
        ledger.settle_plan(task, &assignment, &assignment.plan.units(), library_context, trouble.as_deref()).await?;
        Ok(trouble.is_some())
    }
}
