//! Ends an attempt in the ledger, with its outcome or with the reason why it has none.

use serde_json::{Value, json};

use super::runner::StepRunner;
use crate::error::{Outage, Pause, PausedBy, Result, Retry};
use crate::ledger::{EventKind, NewEvent, RecordedOutcome, TaskRow};
use crate::method::Outcome;
use crate::runner::StepError;
use crate::sandbox::HostLog;
use crate::sandbox::SandboxLevel;
use crate::scheduler::state::SchedulerState;
use crate::screen::leaks::LeakScreen;
use crate::unit::{Role, Unit};

/// A unit fails its task once this many of its attempts were paid for and gave no result.
const MAX_PAID_ATTEMPTS: i64 = 6;

/// The ledger has begun this attempt, and has not ended it yet.
#[derive(Clone, Copy)]
pub(super) struct RunningAttempt<'a> {
    pub id: i64,
    pub task: &'a TaskRow,
    pub unit: Unit,
    /// This is the id of the unit's row in the ledger.
    pub unit_id: i64,
}

pub(super) fn unit_event(task: &TaskRow, unit: Unit, kind: EventKind, text: String) -> NewEvent {
    NewEvent { unit: Some(unit.to_string()), ..task.event(kind, text) }
}

impl StepRunner {
    /// A failure here is only a warning, since the attempt's result is paid for and is worth more than this list.
    pub(super) async fn record_hosts(&self, attempt: RunningAttempt<'_>, host_log: &HostLog) {
        let ledger = &self.state.ledger;
        let hosts = Vec::from_iter(host_log.all());
        if hosts.is_empty() {
            return;
        }
        if let Err(error) = ledger.record_hosts(attempt.id, &hosts).await {
            let warning = format!("the hosts that it reached were not recorded: {error:#}");
            ledger.record_event_later(unit_event(attempt.task, attempt.unit, EventKind::Warning, warning));
        }
    }

    /// An outcome that cannot be recorded ends the attempt as a failure. The outer error means that the ledger failed
    /// then too.
    pub(super) async fn end_attempt(
        &self,
        attempt: RunningAttempt<'_>,
        result: Result<Outcome, StepError>,
        leak_screen: &LeakScreen<'_>,
    ) -> Result<Result<(), StepError>> {
        let error = match result {
            Ok(outcome) => match self.record_outcome(attempt, &outcome, leak_screen.is_tainted()).await {
                Ok(()) => return Ok(Ok(())),
                Err(error) => StepError::of_unit(error),
            },
            Err(error) => error,
        };
        let error = self.record_failure(attempt, error).await?;
        Ok(Err(self.limit_paid_attempts(attempt.unit_id, error).await?))
    }

    async fn record_outcome(&self, attempt: RunningAttempt<'_>, outcome: &Outcome, tainted: bool) -> Result<()> {
        let SchedulerState { ledger, store, .. } = &*self.state;
        let RunningAttempt { task, unit, .. } = attempt;
        self.check_agent_can_start(task, unit, outcome).await?;
        let summary = outcome.summary(store).unwrap_or_else(|error| format!("recorded, but {error:#}"));
        let event = unit_event(task, unit, EventKind::Unit, summary);
        let stamp = self.stamp(task, unit, outcome);
        let recorded = RecordedOutcome { outcome, fell_back: outcome.fallback().is_some(), tainted, stamp };
        ledger.record_outcome(attempt.id, recorded, event).await
    }

    /// Fails with an outage if the agent did not start in a reference rollout, and is likely to start in no other.
    async fn check_agent_can_start(&self, task: &TaskRow, unit: Unit, outcome: &Outcome) -> Result<()> {
        let ledger = &self.state.ledger;
        let (Unit::Reference(_), Outcome::Rollout(rollout)) = (unit, outcome) else { return Ok(()) };
        if !rollout.failed_to_start {
            return Ok(());
        }
        // Once the agent has run in this stream, such a crash belongs to its task, and is evidence.
        if ledger.has_run_a_reference(task).await? {
            return Ok(());
        }
        // A stream of one rollout has nothing more to buy, and simply reports the crash.
        let has_more_to_buy =
            self.config.plan.units().len() > 1 || ledger.task_counts(task.stream).await?.tasks_total > 1;
        if has_more_to_buy {
            return Err(Outage::AgentFails(rollout.ending.to_string()).into());
        }
        Ok(())
    }

    /// Lists the versions of everything that the outcome was made from.
    fn stamp(&self, task: &TaskRow, unit: Unit, outcome: &Outcome) -> Value {
        let harness = match outcome {
            Outcome::Rollout(rollout) => rollout.harness,
            Outcome::Edit(edit) => edit.start,
            _ => self.config.domain(&task.visible.domain).harness,
        };
        let sandbox = match outcome {
            Outcome::Rollout(rollout) => rollout.sandbox,
            _ if self.config.needs_environment(unit, &task.visible)
                && self.config.environment_for(&task.visible).environment.has_image() =>
            {
                SandboxLevel::Container
            }
            _ => self.sandbox.level(),
        };
        let depends_on_library = unit.role() != Role::Select && !matches!(unit, Unit::Reference(_) | Unit::Challenger);
        let library = if depends_on_library { task.library_commit.as_ref() } else { None };
        json!({
            "task": task.hash,
            "harness": harness,
            "settings": self.stream.config,
            "templates": self.config.templates,
            "library": library,
            "sandbox": sandbox,
        })
    }

    /// Returns the error again. An outage comes back with the unit's name added, since it may pause the whole stream.
    async fn record_failure(&self, attempt: RunningAttempt<'_>, mut error: StepError) -> Result<StepError> {
        let RunningAttempt { task, unit, .. } = attempt;
        let ending = error.ending();
        let cause = error.to_string();
        if let StepError::Pause(pause @ Pause { by: PausedBy::Outage, .. }, _) = &mut error {
            pause.cause += &format!(" (in {}/{unit})", task.title());
        }
        let event = unit_event(task, unit, EventKind::Attempt, format!("{ending}: {cause}"));
        self.state.ledger.end_attempt(attempt.id, ending, cause, event).await?;
        Ok(error)
    }

    /// A daemon would otherwise retry a unit for ever. A unit that gets its replies and is still lost, time after time,
    /// is itself the cause, so its task fails.
    async fn limit_paid_attempts(&self, unit_id: i64, error: StepError) -> Result<StepError> {
        let is_retried = self.state.is_daemon && matches!(error, StepError::Pause(_, Retry { later: true, .. }));
        if is_retried && self.state.ledger.paid_attempts_lost(unit_id).await? >= MAX_PAID_ATTEMPTS {
            let cause = format!("{MAX_PAID_ATTEMPTS} attempts were paid for and lost, the last since {error}");
            return Ok(StepError::TaskFailed(cause));
        }
        Ok(error)
    }
}
