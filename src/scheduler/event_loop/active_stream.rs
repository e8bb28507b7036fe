//! Remembers one stream's failures and waits, and decides whether a failed step is retried, pauses the stream or fails
//! its task.
//!
//! Invariant: nothing here does I/O.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::error::{Pause, Problem, Retry};
use crate::ledger::TaskId;
use crate::runner::StepError;
use crate::scheduler::budget::Budget;
use crate::scheduler::dispatch::{Step, StepId, StepProgress};
use crate::scheduler::step::StepRunner;
use crate::scheduler::waits::{Wait, WaitKind};
use crate::system::clock;

/// A step gets this many attempts before its outage counts as a wait, or pauses the stream.
const QUICK_ATTEMPTS: u32 = 3;
const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30 * 60);
/// This many failed tasks in a row point to a fault that the rest would meet too.
const MAX_FAILED_IN_A_ROW: u32 = 3;
/// Tasks on one subject often stand together, so it takes more of them to show that a provider declines them all.
const MAX_DECLINED_IN_A_ROW: u32 = 20;
/// An outage that lasts this long may never pass, as when a server has moved.
const LONG_WAIT: Duration = Duration::from_secs(3600);

/// A stream is active while it has steps to start or steps that are running.
pub(super) struct ActiveStream {
    pub runner: Arc<StepRunner>,
    /// This is the latest task that the dispatcher has been given, or 0 if loading starts from the beginning.
    pub last_loaded_task: TaskId,
    /// The ledger may have unended tasks after `last_loaded_task`.
    pub has_more_tasks: bool,
    pub is_pausing: bool,
    /// A pausing stream still closes the tasks that it has paid for, unless closing is what failed.
    pub cannot_close: bool,
    /// No worker can run this stream's units, so it is skipped until the next heartbeat.
    pub awaits_heartbeat: bool,
    /// This says why the stream waits, in the words that the ledger has.
    pub waiting_message: Option<String>,
    /// This says why no worker took the stream's latest unit. It is cleared when a unit is recorded.
    no_worker_reason: Option<String>,
    retries: BTreeMap<StepId, StepRetry>,
    failed_in_a_row: u32,
    declined_in_a_row: u32,
    waiting_period: Option<WaitingPeriod>,
}

/// A step has met outages, and is to have another attempt.
#[derive(Clone)]
pub(super) struct StepRetry {
    outages: u32,
    /// This is `None` during the quick attempts, which the user is not shown as a wait.
    pub wait_reason: Option<String>,
}

/// The period lasts from a stream's first wait until the stream makes progress with no step waiting.
struct WaitingPeriod {
    since: Instant,
    is_user_notified: bool,
    /// A unit has been recorded, or a task done, since the stream last waited.
    has_progressed: bool,
}

pub(super) enum StepDecision {
    Continue(StepProgress),
    PauseStream(Pause),
    FailTask(TaskFailure),
}

pub(super) struct TaskFailure {
    pub cause: String,
    /// A provider's filter or the model turned the task down.
    is_declined: bool,
}

/// This is what the user has yet to be told about a stream's waiting.
#[derive(Default)]
pub(super) struct WaitChange {
    pub has_new_message: bool,
    pub has_begun: bool,
    pub has_become_long: bool,
    pub has_ended: bool,
}

impl StepRetry {
    pub(super) fn back_off(&self) -> Duration {
        clock::back_off(FIRST_BACK_OFF, self.outages, LONGEST_BACK_OFF)
    }
}

impl ActiveStream {
    pub(super) fn new(runner: Arc<StepRunner>) -> Self {
        Self {
            runner,
            last_loaded_task: 0,
            has_more_tasks: false,
            is_pausing: false,
            cannot_close: false,
            awaits_heartbeat: false,
            waiting_message: None,
            no_worker_reason: None,
            retries: BTreeMap::new(),
            failed_in_a_row: 0,
            declined_in_a_row: 0,
            waiting_period: None,
        }
    }

    /// Returns whether the step is a unit that no worker may run.
    pub(super) fn is_local_only(&self, step: Step) -> bool {
        matches!(step, Step::Run(unit) if !self.runner.config.plan.runs_on_workers(unit))
    }

    /// While some of the stream's requests wait for money, it starts no step that would ask for more.
    pub(super) fn may_start(&self, step: Step, budget: &Budget) -> bool {
        if step == Step::Close {
            return !self.cannot_close;
        }
        !self.is_pausing && !self.awaits_heartbeat && !budget.has_waiting_requests(self.runner.stream.id)
    }

    pub(super) fn retry_of(&self, step_id: StepId) -> Option<StepRetry> {
        self.retries.get(&step_id).cloned()
    }

    pub(super) fn on_step_finished(
        &mut self,
        step_id: StepId,
        result: Result<StepProgress, StepError>,
    ) -> StepDecision {
        let earlier_retry = self.retries.remove(&step_id);
        match result {
            Ok(progress) => {
                self.note_progress(&progress);
                StepDecision::Continue(progress)
            }
            Err(StepError::Cancelled) => StepDecision::Continue(StepProgress::None),
            Err(error @ StepError::NoWorker(_)) => {
                // The step made no attempt, so its count of outages stands.
                if let Some(retry) = earlier_retry {
                    self.retries.insert(step_id, retry);
                }
                self.no_worker_reason = Some(error.to_string());
                self.awaits_heartbeat = true;
                StepDecision::Continue(StepProgress::None)
            }
            Err(StepError::Pause(pause, policy)) => {
                let outages = earlier_retry.map_or(1, |retry| retry.outages.saturating_add(1));
                self.retry_or_pause(step_id, outages, pause, policy)
            }
            Err(StepError::TaskFailed(cause)) => StepDecision::FailTask(TaskFailure { cause, is_declined: false }),
            Err(StepError::Declined(cause)) => StepDecision::FailTask(TaskFailure { cause, is_declined: true }),
        }
    }

    fn retry_or_pause(&mut self, step_id: StepId, outages: u32, pause: Pause, policy: Retry) -> StepDecision {
        let retries_quickly = policy.at_once && outages < QUICK_ATTEMPTS;
        let retries_later = policy.later && self.runner.state.is_daemon;
        if !self.is_pausing && (retries_quickly || retries_later) {
            let wait_reason = if retries_quickly { None } else { Some(pause.cause) };
            self.retries.insert(step_id, StepRetry { outages, wait_reason });
            return StepDecision::Continue(StepProgress::None);
        }
        if step_id.step == Step::Close {
            self.cannot_close = true;
        }
        StepDecision::PauseStream(pause)
    }

    fn note_progress(&mut self, progress: &StepProgress) {
        match progress {
            StepProgress::Recorded(_) => self.no_worker_reason = None,
            StepProgress::TaskEnded => {
                self.failed_in_a_row = 0;
                self.declined_in_a_row = 0;
            }
            StepProgress::Opened { .. } | StepProgress::None => return,
        }
        if let Some(period) = &mut self.waiting_period {
            period.has_progressed = true;
        }
    }

    /// Counts a task that has failed. Returns a pause if too many have failed with none done between them.
    pub(super) fn count_failure(&mut self, failure: &TaskFailure) -> Option<Pause> {
        let count = if failure.is_declined { &mut self.declined_in_a_row } else { &mut self.failed_in_a_row };
        let limit = if failure.is_declined { MAX_DECLINED_IN_A_ROW } else { MAX_FAILED_IN_A_ROW };
        *count += 1;
        if *count < limit {
            return None;
        }
        let problem =
            Problem::new(format!("{limit} tasks in a row failed"), "mend the cause; `hone retry` runs them again");
        Some(Pause::for_problem(&problem.because(failure.cause.as_str())))
    }

    /// Updates `waiting_message` from the oldest wait among the stream's steps, if there is one.
    pub(super) fn update_waiting(&mut self, oldest_wait: Option<&Wait>) -> WaitChange {
        let message = self.describe_wait(oldest_wait);
        let mut change = WaitChange { has_new_message: message != self.waiting_message, ..WaitChange::default() };
        self.waiting_message = message;
        if self.waiting_message.is_none() {
            change.has_ended = self.waiting_period.take_if(|period| period.has_progressed).is_some();
            return change;
        }

        change.has_begun = self.waiting_period.is_none();
        let new_period = WaitingPeriod { since: clock::now(), is_user_notified: false, has_progressed: false };
        let period = self.waiting_period.get_or_insert(new_period);
        period.has_progressed = false;
        // A wait that the user asked for never counts as long.
        if oldest_wait.is_some_and(|wait| wait.kind == WaitKind::Planned) {
            period.since = clock::now();
        }
        if !period.is_user_notified && clock::now() - period.since >= LONG_WAIT {
            period.is_user_notified = true;
            change.has_become_long = true;
        }
        change
    }

    fn describe_wait(&self, oldest_wait: Option<&Wait>) -> Option<String> {
        if self.is_pausing {
            return None;
        }
        let reason = match oldest_wait {
            Some(wait) => &wait.reason,
            None => self.no_worker_reason.as_ref()?,
        };
        Some(format!("the stream waits, since {reason}"))
    }
}
