//! Tracks the tasks of one stream, and orders the steps that are ready to start.
//!
//! Invariant: within a domain, task n opens only when all tasks up to n - window have ended, so that it can learn from
//! them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;

use super::step_id::{Step, StepProgress};
use crate::ledger::{QueuePosition, TaskId};
use crate::method::{Goal, Plan};
use crate::unit::Unit;

/// A stream is near its end once it has fewer tasks left than this for each slot.
const TASKS_PER_SLOT_NEAR_END: usize = 2;

pub(super) struct StreamQueue {
    plan: Plan,
    window: u32,
    tasks: HashMap<TaskId, QueuedTask>,
    domains: HashMap<String, DomainQueue>,
    /// The set is sorted by task, so older tasks get slots first.
    ready: BTreeSet<(TaskId, Step)>,
    /// These tasks have all their units recorded. Closing one costs nothing, so it goes before any step in `ready`.
    ready_to_close: BTreeSet<TaskId>,
    running: BTreeSet<(TaskId, Step)>,
}

struct QueuedTask {
    position: QueuePosition,
    stage: QueueStage,
}

enum QueueStage {
    /// The task is beyond its domain's window.
    Waiting,
    /// The task is within its domain's window, and may be opened.
    Admitted,
    Open {
        plan: Plan,
        recorded: BTreeSet<Unit>,
    },
}

/// A task's turn is its place in its domain's order. Both collections are keyed by turn.
#[derive(Default)]
struct DomainQueue {
    unended: BTreeSet<u32>,
    waiting: BTreeMap<u32, TaskId>,
}

impl StreamQueue {
    pub(super) fn new(plan: Plan, window: u32) -> Self {
        // The window orders what tasks learn from each other, so a plan that learns nothing needs none.
        let window = if plan.definition().learns { window } else { u32::MAX };
        Self {
            plan,
            window,
            tasks: HashMap::new(),
            domains: HashMap::new(),
            ready: BTreeSet::new(),
            ready_to_close: BTreeSet::new(),
            running: BTreeSet::new(),
        }
    }

    pub(super) fn task_count(&self) -> usize {
        self.tasks.len()
    }

    pub(super) fn running_count(&self) -> usize {
        self.running.len()
    }

    pub(super) fn add_task(&mut self, position: QueuePosition) {
        if self.tasks.contains_key(&position.id) {
            return;
        }
        let domain = position.domain.clone();
        let domain_queue = self.domains.entry(domain.clone()).or_default();
        domain_queue.unended.insert(position.turn);
        domain_queue.waiting.insert(position.turn, position.id);
        self.tasks.insert(position.id, QueuedTask { position, stage: QueueStage::Waiting });
        self.admit_tasks(&domain);
    }

    /// Returns the step to start next, which is that of the oldest task.
    ///
    /// Near a refining stream's end, it is that of the task with the most work ahead, so that the last tasks end
    /// together and keep the slots busy. A cap could stop them all half way, so a stream that has one keeps its order.
    pub(super) fn peek(&self, slots: usize, has_cap: bool) -> Option<(TaskId, Step)> {
        if let Some(&task) = self.ready_to_close.first() {
            return Some((task, Step::Close));
        }
        let is_near_end = self.tasks.len() < TASKS_PER_SLOT_NEAR_END * slots;
        if self.plan.goal != Goal::REFINE || !is_near_end || has_cap {
            return self.ready.first().copied();
        }
        let units_per_task = self.plan.units().len();
        self.ready.iter().copied().min_by_key(|&(task, _)| Reverse(self.units_ahead(task, units_per_task)))
    }

    /// Counts the task's units that are not recorded, and those of the tasks that wait behind it in its domain.
    fn units_ahead(&self, task: TaskId, units_per_task: usize) -> usize {
        let Some(queued) = self.tasks.get(&task) else { return 0 };
        let waiting = self.domains.get(&queued.position.domain).map_or(0, |domain| domain.waiting.len());
        let recorded = match &queued.stage {
            QueueStage::Open { recorded, .. } => recorded.len(),
            QueueStage::Waiting | QueueStage::Admitted => 0,
        };
        ((1 + waiting) * units_per_task).saturating_sub(recorded)
    }

    /// Marks a step that `peek` has returned as running.
    pub(super) fn start(&mut self, task: TaskId, step: Step) {
        self.ready.remove(&(task, step));
        self.ready_to_close.remove(&task);
        self.running.insert((task, step));
    }

    pub(super) fn on_finished(&mut self, task: TaskId, step: Step, progress: StepProgress) {
        self.running.remove(&(task, step));
        let stage = self.tasks.get_mut(&task).map(|queued| &mut queued.stage);
        match (progress, stage) {
            (StepProgress::TaskEnded, _) => self.remove_task(task),
            (StepProgress::Opened { plan, recorded }, Some(stage @ QueueStage::Admitted)) => {
                *stage = QueueStage::Open { plan, recorded };
            }
            (StepProgress::Opened { plan, recorded }, Some(stage @ QueueStage::Open { .. })) if step == Step::Close => {
                *stage = QueueStage::Open { plan, recorded };
            }
            (StepProgress::Recorded(unit), Some(QueueStage::Open { recorded, .. })) => {
                recorded.insert(unit);
            }
            _ => {}
        }
        self.queue_ready_steps(task);
    }

    pub(super) fn remove_task(&mut self, task: TaskId) {
        let Some(QueuedTask { position, .. }) = self.tasks.remove(&task) else { return };
        while let Some(&ready_step) = self.ready.range(steps_of(task)).next() {
            self.ready.remove(&ready_step);
        }
        self.ready_to_close.remove(&task);
        if let Some(domain_queue) = self.domains.get_mut(&position.domain) {
            domain_queue.unended.remove(&position.turn);
            domain_queue.waiting.remove(&position.turn);
        }
        self.admit_tasks(&position.domain);
    }

    pub(super) fn remove_all_tasks(&mut self) {
        self.tasks = HashMap::new();
        self.domains = HashMap::new();
        self.ready = BTreeSet::new();
        self.ready_to_close = BTreeSet::new();
    }

    /// Admits the domain's waiting tasks that are within the window.
    fn admit_tasks(&mut self, domain: &str) {
        let Some(domain_queue) = self.domains.get_mut(domain) else { return };
        let Some(oldest_turn) = domain_queue.unended.first() else { return };
        let window_end = oldest_turn.saturating_add(self.window);
        let admitted = Vec::from_iter(domain_queue.waiting.extract_if(..window_end, |_, _| true));
        for (_, task) in admitted {
            if let Some(queued) = self.tasks.get_mut(&task) {
                queued.stage = QueueStage::Admitted;
            }
            self.queue_ready_steps(task);
        }
    }

    fn queue_ready_steps(&mut self, task: TaskId) {
        let Some(queued) = self.tasks.get(&task) else { return };
        let is_idle = self.running.range(steps_of(task)).next().is_none();
        match &queued.stage {
            QueueStage::Waiting => {}
            QueueStage::Admitted => {
                // A task that is retried may still have steps running from before.
                if is_idle {
                    self.ready.insert((task, Step::Open));
                }
            }
            QueueStage::Open { plan, recorded } if recorded.len() == plan.units().len() => {
                if is_idle {
                    self.ready_to_close.insert(task);
                }
            }
            QueueStage::Open { plan, recorded } => {
                for step in plan.ready(recorded).map(Step::Run) {
                    if !self.running.contains(&(task, step)) {
                        self.ready.insert((task, step));
                    }
                }
            }
        }
    }
}

fn steps_of(task: TaskId) -> RangeInclusive<(TaskId, Step)> {
    (task, Step::Open)..=(task, Step::Close)
}
