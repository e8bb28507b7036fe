//! Builds a unit's job from the ledger. The job holds all that the unit may see.
//!
//! Invariant: a job gets the task's answer key only if its plan opens the answer key to its unit.

use super::runner::StepRunner;
use crate::error::Result;
use crate::ledger::{TaskRow, UnitRow};
use crate::method::{Assignment, Job};
use crate::records::history::{history_of, load_history};
use crate::task::{AnswerKey, Task};
use crate::unit::Unit;

impl StepRunner {
    /// `rows` lists all the units of the task.
    pub(super) async fn build_job(
        &self,
        task: &TaskRow,
        unit: Unit,
        rows: &[UnitRow],
        answer_key: &AnswerKey,
    ) -> Result<Job> {
        let config = self.config_of(task)?;
        let visible_units = config.plan.visible_units(unit);
        let history = match task.subject {
            Some(subject) => history_of(&self.state.ledger, subject).await?,
            None => load_history(rows.iter().filter(|row| visible_units.contains(&row.unit)))?,
        };
        let mut job = Job::new(self.stream.config.into(), task.visible.clone(), unit);
        job.history = history;
        if let Some(assignment) = task.assignment::<Assignment>()? {
            let store = &self.state.store;
            job.config = store.put(&*config)?;
            job.challenger = assignment.opponent.map(|opponent| opponent.harness);
            if unit == Unit::Distil {
                // The challenger must not learn from the task that happens to pay for it.
                job.task = Task::from_prompt(&task.visible.domain, &unit.to_string(), "", store)?;
            }
        }
        job.library = task.served.clone().unwrap_or_default();
        job.notes = task.notes.clone();
        if let Some(assigned) = &task.assigned {
            job.candidates = assigned.candidates.clone();
        }
        if let Some(rival) = task.rival {
            let rival_history = history_of(&self.state.ledger, rival).await?;
            job.rival = Some(rival_history.delivered()?.shown);
        }
        if config.plan.opens_answer_key(unit) {
            job.answer_key = Some(answer_key.clone());
        }
        Ok(job)
    }
}
