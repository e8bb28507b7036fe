//! Shares the slots between the streams that have steps ready.

use std::collections::BTreeMap;

use super::step_id::{Step, StepId, StepProgress};
use super::stream_queue::StreamQueue;
use crate::ledger::{QueuePosition, StreamId, TaskId};
use crate::method::Plan;

#[derive(Default)]
pub(crate) struct Dispatcher {
    queues: BTreeMap<StreamId, StreamQueue>,
    last_served: StreamId,
}

impl Dispatcher {
    /// Tasks that the dispatcher has already are skipped.
    pub(crate) fn add_tasks(&mut self, stream: StreamId, plan: Plan, window: u32, positions: Vec<QueuePosition>) {
        let queue = self.queues.entry(stream).or_insert_with(|| StreamQueue::new(plan, window));
        for position in positions {
            queue.add_task(position);
        }
    }

    /// Marks the next step as running, and returns it. The stream with the fewest running steps goes first, and streams
    /// with equally many take turns.
    ///
    /// `waiting_steps` of the running steps are held up. Each of those takes one of its own stream's `slots`, but keeps
    /// none from another stream.
    pub(crate) fn start_next(
        &mut self,
        slots: usize,
        waiting_steps: usize,
        may_start: impl Fn(StreamId, Step) -> bool,
        has_cap: impl Fn(StreamId) -> bool,
    ) -> Option<StepId> {
        let running_steps: usize = self.queues.values().map(StreamQueue::running_count).sum();
        if running_steps >= slots + waiting_steps {
            return None;
        }
        let candidates = self.queues.iter_mut().filter_map(|(&stream, queue)| {
            let (task, step) = queue.peek(slots, has_cap(stream))?;
            let can_start = queue.running_count() < slots && may_start(stream, step);
            can_start.then_some((StepId { stream, task, step }, queue))
        });
        let (step_id, queue) = candidates.min_by_key(|(step_id, queue)| {
            let has_had_its_turn = step_id.stream <= self.last_served;
            (queue.running_count(), has_had_its_turn)
        })?;
        queue.start(step_id.task, step_id.step);
        self.last_served = step_id.stream;
        Some(step_id)
    }

    pub(crate) fn on_finished(&mut self, step_id: StepId, progress: StepProgress) {
        if let Some(queue) = self.queues.get_mut(&step_id.stream) {
            queue.on_finished(step_id.task, step_id.step, progress);
        }
    }

    /// Drops the task that `only` names, or else all the stream's tasks. Their running steps still count until they
    /// finish.
    pub(crate) fn abandon(&mut self, stream: StreamId, only: Option<TaskId>) {
        let Some(queue) = self.queues.get_mut(&stream) else { return };
        match only {
            Some(task) => queue.remove_task(task),
            None => queue.remove_all_tasks(),
        }
    }

    pub(crate) fn has_running_steps(&self, stream: StreamId) -> bool {
        self.queues.get(&stream).is_some_and(|queue| queue.running_count() > 0)
    }

    pub(crate) fn has_tasks(&self, stream: StreamId) -> bool {
        self.task_count(stream) > 0
    }

    pub(crate) fn task_count(&self, stream: StreamId) -> usize {
        self.queues.get(&stream).map_or(0, StreamQueue::task_count)
    }

    /// The stream must have no running step.
    pub(crate) fn remove_stream(&mut self, stream: StreamId) {
        self.queues.remove(&stream);
    }
}
