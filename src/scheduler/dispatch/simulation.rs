//! Drives the dispatcher through seeded schedules of finished steps, failures, cancels, retries and restarts.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{Dispatcher, Step, StepId, StepProgress};
use crate::ledger::{QueuePosition, StreamId, TaskId};
use crate::method::{Goal, Plan};
use crate::unit::{Mode, Role, Unit};

#[derive(Clone, Copy)]
struct SimulatedStream {
    plan: Plan,
    window: u32,
}

struct SimulatedTask {
    stream: StreamId,
    position: QueuePosition,
    recorded: BTreeSet<Unit>,
    is_opened: bool,
    is_done: bool,
    is_abandoned: bool,
    /// A retry takes a task out of its turn, so later tasks need not have waited for it.
    is_retried: bool,
}

#[derive(Clone, Copy)]
enum InjectedFault {
    FailStep,
    CancelTask,
    RetryTask,
    Restart,
}

const FAULTS: [InjectedFault; 4] =
    [InjectedFault::FailStep, InjectedFault::CancelTask, InjectedFault::RetryTask, InjectedFault::Restart];

struct Simulation {
    random: fastrand::Rng,
    slots: usize,
    streams: Vec<SimulatedStream>,
    tasks: Vec<SimulatedTask>,
    dispatcher: Dispatcher,
    running: Vec<StepId>,
    /// This counts how often each of `FAULTS` has fired.
    fault_counts: [usize; FAULTS.len()],
}

impl SimulatedStream {
    fn random(random: &mut fastrand::Rng) -> Self {
        let goal = if random.u8(..5) == 0 { Goal::SOLVE } else { Goal::REFINE };
        let k = random.u32(1..=3);
        let mode = if random.bool() { Mode::Parallel } else { Mode::Sequential };
        let window = random.u32(1..=3);
        Self { plan: Plan { goal, k, mode }, window }
    }
}

impl SimulatedTask {
    fn new(stream: StreamId, position: QueuePosition) -> Self {
        Self {
            stream,
            position,
            recorded: BTreeSet::new(),
            is_opened: false,
            is_done: false,
            is_abandoned: false,
            is_retried: false,
        }
    }

    fn has_ended(&self) -> bool {
        self.is_done || self.is_abandoned
    }

    fn is_in(&self, stream: StreamId, domain: &str) -> bool {
        self.stream == stream && self.position.domain == domain
    }

    fn count_recorded(&self, roles: &[Role]) -> u32 {
        self.recorded.iter().filter(|unit| roles.contains(&unit.role())).count() as u32
    }
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let streams = vec![SimulatedStream::random(&mut random), SimulatedStream::random(&mut random)];
        let mut tasks: Vec<SimulatedTask> = Vec::new();
        for id in 0..random.i64(1..9) {
            let stream = random.i64(0..2);
            let domain = random.u8(..2).to_string();
            let turn = 1 + tasks.iter().filter(|task| task.is_in(stream, &domain)).count() as u32;
            tasks.push(SimulatedTask::new(stream, QueuePosition { id, domain, turn }));
        }
        Self {
            slots: random.usize(1..12),
            random,
            streams,
            tasks,
            dispatcher: Dispatcher::default(),
            running: Vec::new(),
            fault_counts: [0; FAULTS.len()],
        }
    }

    fn load_unended_tasks(&mut self) {
        for (stream, &SimulatedStream { plan, window }) in (0..).zip(&self.streams) {
            let unended = self.tasks.iter().filter(|task| task.stream == stream && !task.has_ended());
            let positions = unended.map(|task| task.position.clone()).collect();
            self.dispatcher.add_tasks(stream, plan, window, positions);
        }
    }

    fn start_steps(&mut self, paused_stream: Option<StreamId>) {
        let may_start = |stream, _| Some(stream) != paused_stream;
        while let Some(step_id) = self.dispatcher.start_next(self.slots, 0, may_start, |stream| stream == 0) {
            assert_ne!(Some(step_id.stream), paused_stream);
            self.assert_is_due(step_id);
            self.running.push(step_id);
            assert!(self.running.len() <= self.slots);
        }
    }

    fn assert_is_due(&self, step_id: StepId) {
        let task = &self.tasks[step_id.task as usize];
        let SimulatedStream { plan, window } = self.streams[step_id.stream as usize];
        assert!(!task.has_ended());
        assert!(!self.running.contains(&step_id));
        match step_id.step {
            Step::Open if plan.goal == Goal::REFINE => {
                let same_domain = self.tasks.iter().filter(|other| other.is_in(task.stream, &task.position.domain));
                let mut awaited = same_domain.filter(|other| other.position.turn + window <= task.position.turn);
                assert!(awaited.all(|other| other.has_ended() || other.is_retried), "a task jumped its turn");
            }
            Step::Open => {}
            Step::Run(unit) => {
                assert!(task.is_opened && !task.recorded.contains(&unit), "recorded work is bought again");
                assert!(plan.needs(unit).iter().all(|need| task.recorded.contains(need)));
            }
            Step::Close => assert_eq!(task.recorded.len(), plan.units().len()),
        }
    }

    fn take_random_running_step(&mut self) -> StepId {
        let index = self.random.usize(..self.running.len());
        self.running.swap_remove(index)
    }

    fn finish_random_step(&mut self) {
        let step_id = self.take_random_running_step();
        let task = &mut self.tasks[step_id.task as usize];
        let progress = match step_id.step {
            Step::Open => {
                task.is_opened = true;
                StepProgress::Opened { plan: self.streams[task.stream as usize].plan, recorded: task.recorded.clone() }
            }
            Step::Run(unit) => {
                assert!(task.recorded.insert(unit));
                StepProgress::Recorded(unit)
            }
            Step::Close => {
                task.is_done = true;
                task.is_abandoned = false;
                StepProgress::TaskEnded
            }
        };
        self.dispatcher.on_finished(step_id, progress);
    }

    fn inject_random_fault(&mut self) {
        let fault_index = self.random.usize(..FAULTS.len());
        let task_index = self.random.usize(..self.tasks.len());
        let task = &mut self.tasks[task_index];
        match FAULTS[fault_index] {
            InjectedFault::FailStep if !self.running.is_empty() => {
                let step_id = self.take_random_running_step();
                self.dispatcher.on_finished(step_id, StepProgress::None);
            }
            InjectedFault::CancelTask if !task.is_done => {
                task.is_abandoned = true;
                self.dispatcher.abandon(task.stream, Some(task.position.id));
            }
            InjectedFault::RetryTask if task.is_abandoned => {
                task.is_abandoned = false;
                task.is_retried = true;
                self.load_unended_tasks();
            }
            InjectedFault::Restart => {
                self.dispatcher = Dispatcher::default();
                self.running.clear();
                self.load_unended_tasks();
            }
            _ => return,
        }
        self.fault_counts[fault_index] += 1;
    }

    fn run_with_faults(&mut self) {
        for _ in 0..self.random.usize(..120) {
            // Most of these ids name no stream, so in most rounds no stream is paused.
            let paused_stream = self.random.i64(0..8);
            self.start_steps(Some(paused_stream));
            if self.random.u8(..6) == 0 {
                self.inject_random_fault();
            } else if !self.running.is_empty() {
                self.finish_random_step();
            }
        }
    }

    fn drain(&mut self) {
        self.start_steps(None);
        while !self.running.is_empty() {
            self.finish_random_step();
            self.start_steps(None);
        }
    }
}

#[test]
fn the_identity_and_the_order_hold_over_thousands_of_schedules() {
    let mut fault_totals = [0; FAULTS.len()];
    let mut finished_tasks = 0;
    for seed in 0..3000 {
        let mut simulation = Simulation::new(seed);
        simulation.load_unended_tasks();
        simulation.run_with_faults();
        // With the faults over, the queue must drain, so that doing nothing cannot pass.
        simulation.drain();

        for task in simulation.tasks.iter().filter(|task| !task.is_abandoned) {
            let Plan { goal, k, .. } = simulation.streams[task.stream as usize].plan;
            let rollouts = task.count_recorded(&[Role::Rollout]);
            let edits = task.count_recorded(&[Role::Invariant, Role::Domain, Role::Compose]);
            let expected = if goal == Goal::REFINE { (4 * k, 3 * k) } else { (k, 0) };
            assert!(task.is_done, "seed {seed}");
            assert_eq!((rollouts, edits), expected, "seed {seed}");
            finished_tasks += 1;
        }
        for (total, count) in fault_totals.iter_mut().zip(simulation.fault_counts) {
            *total += count;
        }
    }
    assert!(finished_tasks > 5000, "{finished_tasks}");
    assert!(fault_totals.iter().all(|&total| total > 500), "{fault_totals:?}");
}

#[test]
fn streams_share_the_slots_and_older_tasks_go_first() {
    let positions =
        |ids: Range<TaskId>| ids.map(|id| QueuePosition { id, domain: "d".into(), turn: id as u32 }).collect();
    let plan = Plan { goal: Goal::SOLVE, k: 1, mode: Mode::Parallel };
    let mut dispatcher = Dispatcher::default();
    dispatcher.add_tasks(1, plan, 1, positions(1..100));
    dispatcher.add_tasks(2, plan, 1, positions(100..103));

    let mut started = Vec::new();
    while let Some(step_id) = dispatcher.start_next(8, 0, |_, _| true, |_| false) {
        started.push(step_id.task);
    }
    assert_eq!(started, [1, 100, 2, 101, 3, 102, 4, 5]);
}

/// Runs 12 sequential tasks on 8 slots, in rounds in which every running step finishes. Returns the round in which
/// each task ended.
fn rounds_of_ending(has_cap: bool) -> Vec<usize> {
    let plan = Plan { goal: Goal::REFINE, k: 5, mode: Mode::Sequential };
    let mut dispatcher = Dispatcher::default();
    dispatcher.add_tasks(1, plan, 1, (0..12).map(|id| QueuePosition { id, domain: id.to_string(), turn: 1 }).collect());
    let mut rounds = Vec::new();
    let mut round = 0;
    while dispatcher.has_tasks(1) {
        round += 1;
        let started = Vec::from_iter(std::iter::from_fn(|| dispatcher.start_next(8, 0, |_, _| true, |_| has_cap)));
        for step_id in started {
            let progress = match step_id.step {
                Step::Open => StepProgress::Opened { plan, recorded: BTreeSet::new() },
                Step::Run(unit) => StepProgress::Recorded(unit),
                Step::Close => {
                    rounds.push(round);
                    StepProgress::TaskEnded
                }
            };
            dispatcher.on_finished(step_id, progress);
        }
    }
    rounds
}

#[test]
fn a_streams_last_tasks_end_together_unless_a_cap_could_stop_them_half_way() {
    let (free, capped) = (rounds_of_ending(false), rounds_of_ending(true));
    assert!(free[11] < capped[11], "{free:?} {capped:?}");
    assert!(2 * capped[0] < free[0], "{free:?} {capped:?}");
}
