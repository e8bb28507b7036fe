//! Takes a stream through its life in the scheduler: activates it, loads its tasks, pauses or cancels it, and records
//! how it stopped.

use std::sync::Arc;

use super::active_stream::ActiveStream;
use super::notify::Notification;
use super::scheduler::Scheduler;
use crate::error::{Pause, Result};
use crate::ledger::{BillScope, StreamId, StreamState, TaskId, TaskState};
use crate::method::Goal;
use crate::scheduler::step::StepRunner;

const DEFAULT_MAX_LOADED_TASKS: usize = 20_000;

impl Scheduler {
    /// Starts a stream again from its first unended task, since a task that had ended may have been queued again.
    pub(super) async fn restart(&mut self, id: StreamId) -> Result<()> {
        self.state.budget.unblock(id);
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.last_loaded_task = 0;
        }
        self.activate(id, None).await
    }

    /// Gives a stream's caps to the budget and its tasks to the dispatcher, unless the stream is paused.
    ///
    /// If the stream has no runner that is up to date, one is prepared in the background, and this is called again with
    /// it.
    pub(super) async fn activate(&mut self, id: StreamId, prepared: Option<Arc<StepRunner>>) -> Result<()> {
        let row = self.state.ledger.stream(id).await?;
        if row.paused_by.is_some() {
            return Ok(());
        }
        let in_use = self.streams.get(&id).map(|stream| stream.runner.clone());
        let up_to_date = in_use.iter().chain(&prepared).find(|runner| runner.is_up_to_date(&row));
        let Some(runner) = up_to_date.cloned() else {
            self.background.prepare_runner(row);
            return Ok(());
        };
        let spent = self.state.ledger.bill(BillScope::Stream(id)).await?.worst_case();
        self.state.budget.open_stream(id, row.caps, spent);

        let stream = self.streams.entry(id).or_insert_with(|| ActiveStream::new(runner.clone()));
        let waits_under_old_settings = stream.waiting_message.is_some() && stream.runner.stream.config != row.config;
        stream.runner = runner;
        stream.is_pausing = false;
        stream.cannot_close = false;
        if waits_under_old_settings {
            // The running units still have the setting that has just been corrected, and would go on waiting.
            self.cancel_steps(|step| step.stream == id);
        }
        if self.resuming.remove(&id) {
            self.end_waits(id);
        }
        self.load_tasks(id).await
    }

    /// A user who resumes a stream knows that what it waits for has passed. This must follow the new settings and caps,
    /// since a unit that tried again under the old ones would start the same wait anew.
    fn end_waits(&self, id: StreamId) {
        self.state.budget.unblock(id);
        self.state.waits.try_now();
        for client in self.state.live_config.current().clients.values() {
            client.try_now();
        }
    }

    /// Loads more tasks for each stream that has used up half of those in memory.
    pub(super) async fn load_more_tasks(&mut self) -> Result<()> {
        let with_more_tasks = self.streams.iter().filter(|(_, stream)| stream.has_more_tasks);
        for id in Vec::from_iter(with_more_tasks.map(|(&id, _)| id)) {
            let is_running_low = self.dispatcher.task_count(id) < max_loaded_tasks() / 2;
            // While a runner is being prepared, the old one may not hide the folder that the new tasks came from.
            if is_running_low && !self.background.is_preparing(id) {
                self.load_tasks(id).await?;
            }
        }
        Ok(())
    }

    /// Gives the dispatcher only a stream's next tasks, so that memory does not grow with the stream's length.
    async fn load_tasks(&mut self, id: StreamId) -> Result<()> {
        let Some(stream) = self.streams.get_mut(&id) else { return Ok(()) };
        // Loading from the start reads the tasks that the dispatcher holds again, and those take no more room.
        let loaded = if stream.last_loaded_task == 0 { 0 } else { self.dispatcher.task_count(id) };
        let room = max_loaded_tasks().saturating_sub(loaded);
        let positions = self.state.ledger.unended_tasks(id, stream.last_loaded_task, room).await?;
        stream.has_more_tasks = positions.len() == room;
        if let Some(last) = positions.last() {
            stream.last_loaded_task = last.id;
        }
        self.dispatcher.add_tasks(id, stream.runner.config.plan, stream.runner.config.window, positions);
        Ok(())
    }

    pub(super) async fn pause(&mut self, id: StreamId, pause: &Pause) -> Result<()> {
        self.state.ledger.pause(id, pause).await?;
        match self.streams.get_mut(&id) {
            Some(stream) => stream.is_pausing = true,
            None => self.finish_stream(id).await?,
        }
        Ok(())
    }

    /// Cancels the task that `only` names, or else the whole stream.
    pub(super) async fn cancel(&mut self, id: StreamId, only: Option<TaskId>) -> Result<()> {
        let ledger = &self.state.ledger;
        match only {
            Some(task_id) => {
                let task = ledger.task(task_id).await?;
                ledger.abandon_task(&task, TaskState::Cancelled, None).await?;
            }
            None => ledger.cancel(id).await?,
        }
        self.dispatcher.abandon(id, only);
        self.cancel_steps(|step| step.stream == id && only.is_none_or(|task| task == step.task));
        if !self.streams.contains_key(&id) {
            self.finish_stream(id).await?;
        }
        Ok(())
    }

    /// Finishes the streams that have nothing running and nothing to start.
    pub(super) async fn release_idle_streams(&mut self) -> Result<()> {
        let is_idle = |&id: &StreamId, stream: &mut ActiveStream| {
            !self.dispatcher.has_running_steps(id) && (stream.is_pausing || !self.dispatcher.has_tasks(id))
        };
        for (id, _) in Vec::from_iter(self.streams.extract_if(.., is_idle)) {
            self.dispatcher.remove_stream(id);
            self.finish_stream(id).await?;
        }
        Ok(())
    }

    /// The stream is wrapped up before its state is recorded, so that whoever waits for it finds its table and its last
    /// promotion.
    async fn finish_stream(&mut self, id: StreamId) -> Result<()> {
        let stream = self.state.ledger.stream(id).await?;
        if stream.table_file.is_some() || stream.goal == Goal::EVOLVE.definition().name {
            self.background.wrap_up(stream);
            return Ok(());
        }
        self.record_stop(id).await
    }

    /// Records whether a stream with nothing running is paused, done or failed.
    pub(super) async fn record_stop(&mut self, id: StreamId) -> Result<()> {
        let ledger = &self.state.ledger;
        let was_running = ledger.stream(id).await?.state == StreamState::Running;
        ledger.record_stop(id).await?;
        self.state.streams_stopped.send_replace(());
        if was_running && let Some(notification) = Notification::for_stopped_stream(&ledger.stream(id).await?) {
            self.notifications.spawn(notification.send(self.state.clone()));
        }
        Ok(())
    }
}

/// The dispatcher holds at most this many of a stream's oldest unended tasks, and only those can start.
fn max_loaded_tasks() -> usize {
    // A debug build can be given a smaller number, so that a test needs no long stream.
    if cfg!(debug_assertions)
        && let Ok(given) = std::env::var("HONE_TASKS_IN_MEMORY")
    {
        return given.parse().unwrap_or(DEFAULT_MAX_LOADED_TASKS);
    }
    DEFAULT_MAX_LOADED_TASKS
}
