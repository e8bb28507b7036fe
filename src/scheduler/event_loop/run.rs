//! The event loop itself: it waits for one event, handles it, and then starts whatever can start.

use std::collections::BTreeSet;
use std::time::Duration;

use super::background::FinishedWork;
use super::notify::Notification;
use super::scheduler::Scheduler;
use crate::error::{Pause, Result};
use crate::fleet::Heartbeat;
use crate::ledger::{EventKind, NewEvent, WorkerRow};
use crate::scheduler::command::CommandInbox;
use crate::scheduler::dispatch::StepId;

/// The loop wakes this often even without an event, since `jobs` may have been raised, or a wait may have become long.
const WAKE_INTERVAL: Duration = Duration::from_secs(1);

impl Scheduler {
    /// Returns after `SchedulerCommand::Stop`, or when the ledger fails.
    pub(crate) async fn run(mut self, mut inbox: CommandInbox) -> Result<()> {
        let mut budget = self.state.budget.changes();
        let mut workers = self.state.workers.subscribe();
        let mut waits = self.state.waits.changes();
        while !self.has_stopped() {
            tokio::select! {
                Some(finished) = self.step_tasks.join_next_with_id() => self.on_step_finished(finished).await?,
                Some((command, reply)) = inbox.recv() => self.on_command(command, reply).await,
                Some(finished) = self.background.next_finished() => self.on_background_finished(finished?).await?,
                _ = workers.changed() => self.on_workers_changed().await?,
                _ = budget.changed() => {}
                _ = waits.changed() => {}
                Some(_) = self.notifications.join_next() => {}
                () = tokio::time::sleep(WAKE_INTERVAL), if !self.streams.is_empty() => {}
            }
            let waiting_steps = self.report_waits().await?;
            self.load_more_tasks().await?;
            self.start_steps(waiting_steps);
            self.release_idle_streams().await?;
            self.send_due_replies();
        }
        self.notifications.join_all().await;
        Ok(())
    }

    fn has_stopped(&self) -> bool {
        self.is_stopping && self.streams.is_empty() && self.background.is_empty()
    }

    async fn on_background_finished(&mut self, finished: FinishedWork) -> Result<()> {
        match finished {
            FinishedWork::Prepared { stream, .. } if self.is_stopping => self.pause(stream, &Pause::for_stop()).await,
            FinishedWork::Prepared { stream, runner: Ok(runner) } => self.activate(stream, Some(runner)).await,
            FinishedWork::Prepared { stream, runner: Err(error) } => {
                self.pause(stream, &Pause::for_problem(&error.into())).await
            }
            // A stream that has started again meanwhile is wrapped up once more when it stops.
            FinishedWork::WrappedUp { stream } if self.streams.contains_key(&stream) => Ok(()),
            FinishedWork::WrappedUp { stream } => self.record_stop(stream).await,
        }
    }

    async fn on_workers_changed(&mut self) -> Result<()> {
        for stream in self.streams.values_mut() {
            stream.awaits_heartbeat = false;
        }
        let workers = Vec::from_iter(self.state.workers.borrow().iter().map(worker_row));
        if workers != self.workers {
            self.state.ledger.set_workers(&workers).await?;
            self.workers = workers;
        }
        Ok(())
    }

    /// Records why each stream waits, and returns how many steps are waiting.
    async fn report_waits(&mut self) -> Result<usize> {
        let waits = self.state.waits.all();
        let waiting_steps = BTreeSet::from_iter(waits.iter().map(|wait| wait.step_id));
        self.cancel_waiting_steps_of_pausing_streams(&waiting_steps);
        for (&id, stream) in &mut self.streams {
            let oldest_wait = waits.iter().find(|wait| wait.step_id.stream == id);
            let change = stream.update_waiting(oldest_wait);
            if change.has_new_message {
                self.state.ledger.set_waiting(id, stream.waiting_message.clone(), change.has_begun).await?;
            }
            if change.has_ended {
                self.state.ledger.record_event(NewEvent::on_stream(id, EventKind::Stream, "the wait is over")).await?;
            }
            if change.has_become_long
                && let Some(message) = &stream.waiting_message
            {
                self.notifications.spawn(Notification::for_long_wait(id, message).send(self.state.clone()));
            }
        }
        Ok(waiting_steps.len())
    }

    /// A pause lets the running units finish, but one that waits might never finish.
    fn cancel_waiting_steps_of_pausing_streams(&mut self, waiting_steps: &BTreeSet<StepId>) {
        let pausing_streams = self.streams.iter().filter(|(_, stream)| stream.is_pausing);
        let pausing_ids = BTreeSet::from_iter(pausing_streams.map(|(&id, _)| id));
        if !pausing_ids.is_empty() {
            self.cancel_steps(|step| pausing_ids.contains(&step.stream) && waiting_steps.contains(&step));
        }
    }
}

fn worker_row(heartbeat: &Heartbeat) -> WorkerRow {
    let refusals = BTreeSet::from_iter(heartbeat.verdicts.values().filter_map(|verdict| verdict.clone().err()));
    WorkerRow {
        name: heartbeat.name.clone(),
        jobs: heartbeat.jobs,
        models: heartbeat.models.clone(),
        refusals: Vec::from_iter(refusals),
    }
}
