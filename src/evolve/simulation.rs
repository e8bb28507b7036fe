//! Runs seeded streams through the real planner and gate, with made-up rollouts and a judge that is right 90% of the
//! time.
//!
//! No task has a key or a check, and every unit costs what a rollout of the base does. With `--nocapture`, each test
//! prints its figures.

use std::collections::VecDeque;

use fastrand::Rng;

use super::duel::{DuelDecider, DuelResult};
use super::forecast::TrialForecast;
use super::learning::{Learning, Saving, TaskResult};
use super::planner::{DEFAULT_SHARE, MIN_WINDOW, NextTask};
use super::saving::SAVING_SHARE;
use super::spend::Spend;
use super::state::{Challenger, ChangeKind, Evolution, Place};
use crate::method::{Assignment, Goal, Plan};
use crate::store::{Hash, Stored, Tree};

const TASKS: u32 = 2000;
const STREAMS: u32 = 200;
const JUDGE_IS_RIGHT: f64 = 0.9;
const TOKENS_OF_A_UNIT: f64 = 1000.0;

/// What an edit does. An edit of an edited harness changes nothing further.
#[derive(Clone, Copy)]
struct World {
    base_is_right: f64,
    edit_is_right: f64,
    edit_tokens: f64,
    /// An editing session or a reflection costs so many rollouts.
    session_tokens: f64,
    tasks: u32,
    /// On this share of the tasks, two harnesses give the very same deliverable.
    same_deliverable: f64,
    /// From this task on, the base and the edit swap how often they are right.
    tasks_change_at: u32,
}

const NO_EFFECT: World = World {
    base_is_right: 0.5,
    edit_is_right: 0.5,
    edit_tokens: 1.0,
    session_tokens: 1.0,
    tasks: TASKS,
    same_deliverable: 0.0,
    tasks_change_at: u32::MAX,
};

struct SimulatedStream {
    world: World,
    rng: Rng,
    base: Stored<Tree>,
    turn: u32,
    right: u32,
    solving_tokens: f64,
    learning_tokens: f64,
}

/// The shares and means over all the streams of one world.
#[derive(Debug, Default)]
struct Findings {
    promoted: f64,
    taken_back: f64,
    delivered_right: f64,
    highest_cost: f64,
}

fn harness(name: u32) -> Stored<Tree> {
    Hash::of(&name.to_le_bytes()).into()
}

impl SimulatedStream {
    fn is_right(&mut self, harness: Stored<Tree>) -> bool {
        let acts_as_base = (harness == self.base) != (self.turn >= self.world.tasks_change_at);
        self.rng.f64() < if acts_as_base { self.world.base_is_right } else { self.world.edit_is_right }
    }

    fn cost_of(&self, harness: Stored<Tree>) -> Spend {
        units(if harness == self.base { 1.0 } else { self.world.edit_tokens })
    }

    /// Asks the judge in both orders whether `other` is better than `own`.
    fn compare(&mut self, own: bool, other: bool) -> DuelResult {
        let prefers_other = match (own, other) {
            (false, true) => JUDGE_IS_RIGHT,
            (true, false) => 1.0 - JUDGE_IS_RIGHT,
            _ => 0.5,
        };
        match [self.rng.f64() < prefers_other, self.rng.f64() < prefers_other] {
            [true, true] => DuelResult::Scored(1.0),
            [false, false] => DuelResult::Scored(-1.0),
            _ => DuelResult::Undecided,
        }
    }

    /// Returns the result, whether the delivered side is right, and what the selector cost.
    fn compete(&mut self, own: bool, other_harness: Stored<Tree>) -> (DuelResult, bool, Spend) {
        if self.rng.f64() < self.world.same_deliverable {
            return (DuelResult::Scored(0.0), own, Spend::default());
        }
        let other = self.is_right(other_harness);
        let result = self.compare(own, other);
        (result, if result == DuelResult::Scored(1.0) { other } else { own }, units(2.0))
    }

    fn run_task(&mut self, assignment: &Assignment) -> TaskResult {
        let mut is_right = self.is_right(assignment.champion);
        let mut learning = Learning::Nothing;
        let mut learning_cost = Spend::default();
        if let Some(opponent) = assignment.opponent {
            let (result, delivered, selector_cost) = self.compete(is_right, opponent.harness);
            let opponent_cost = self.cost_of(opponent.harness);
            is_right = delivered;
            learning = Learning::Duel { trial: opponent.trial, result, decider: DuelDecider::Selector, opponent_cost };
            learning_cost = opponent_cost + selector_cost;
        } else if assignment.plan.goal == Goal::SOLVE_AND_DISTIL {
            let challenger = Challenger::distilled(harness(self.turn), String::new(), Vec::new());
            learning = Learning::Distilled { from: assignment.champion, challenger: Some(challenger) };
            learning_cost = units(self.world.session_tokens);
        } else if assignment.refine_permit.is_some_and(|permit| permit.is_sampled) {
            let (result, delivered, selector_cost) = self.compete(is_right, harness(self.turn));
            is_right = delivered;
            let saving = Saving { champion: assignment.champion, harness: harness(self.turn) };
            let is_cheaper = self.cost_of(saving.harness).tokens <= SAVING_SHARE * self.cost_of(saving.champion).tokens;
            let saving = (is_cheaper && result != DuelResult::Scored(-1.0)).then_some(saving);
            learning = Learning::Refined { is_adopted: result == DuelResult::Scored(1.0), saving };
            learning_cost = units(3.0 + 4.0 * self.world.session_tokens) + selector_cost;
        }
        let solving_cost = self.cost_of(assignment.champion);
        self.right += u32::from(is_right);
        self.solving_tokens += solving_cost.tokens;
        self.learning_tokens += learning_cost.tokens;
        let task = self.turn.into();
        TaskResult {
            task,
            is_abandoned: false,
            solving_cost: Some(solving_cost),
            learning_cost,
            learning,
            unused_parts: None,
        }
    }

    fn run(&mut self, knows_length: bool) -> Evolution {
        let mut evolution = Evolution::new(self.base, Vec::new(), Place { stream: 1, turn: 1 });
        let mut results = VecDeque::new();
        for turn in 1..=self.world.tasks {
            self.turn = turn;
            if results.len() == MIN_WINDOW as usize {
                evolution.take_in(results.pop_front().unwrap());
            }
            let next = NextTask {
                task: turn.into(),
                place: Place { stream: 1, turn },
                tasks_after: if knows_length { self.world.tasks - turn } else { 0 },
                share: DEFAULT_SHARE,
                refining: Plan::once(Goal::REFINE),
                has_key: false,
                has_been_learned_from: false,
                earlier_trials: Vec::new(),
                draw: self.rng.f64(),
            };
            let (assignment, _) = evolution.plan_task(&next);
            results.push_back(self.run_task(&assignment));
        }
        for result in results {
            evolution.take_in(result);
        }
        evolution
    }
}

fn units(count: f64) -> Spend {
    Spend { tokens: count * TOKENS_OF_A_UNIT, units: count, ..Spend::default() }
}

/// Every world must keep the whole cost within 1.5 times that of plain solving.
fn simulate(name: &str, world: World, knows_length: bool) -> Findings {
    let mut findings = Findings::default();
    for seed in 0..STREAMS {
        let rng = Rng::with_seed(seed.into());
        let mut stream = SimulatedStream {
            world,
            rng,
            base: harness(0),
            turn: 0,
            right: 0,
            solving_tokens: 0.0,
            learning_tokens: 0.0,
        };
        let evolution = stream.run(knows_length);
        let has = |kind| f64::from(evolution.changes.iter().any(|change| change.kind == kind));
        findings.promoted += has(ChangeKind::Promoted) / f64::from(STREAMS);
        findings.taken_back += has(ChangeKind::TakenBack) / f64::from(STREAMS);
        findings.delivered_right += f64::from(stream.right) / f64::from(world.tasks * STREAMS);
        let cost = (stream.solving_tokens + stream.learning_tokens) / (f64::from(world.tasks) * TOKENS_OF_A_UNIT);
        findings.highest_cost = findings.highest_cost.max(cost);
    }
    println!("{name}: {findings:.3?}");
    assert!(findings.highest_cost <= 1.0 + DEFAULT_SHARE, "{name}: {findings:?}");
    findings
}

#[test]
fn an_edit_that_does_not_help_is_seldom_promoted() {
    let cheap_and_worse = World { edit_is_right: 0.4, edit_tokens: 0.5, ..NO_EFFECT };
    for (name, world) in [
        ("does nothing", NO_EFFECT),
        ("does harm", World { edit_is_right: 0.4, ..NO_EFFECT }),
        ("halves the tokens and loses 10 points", cheap_and_worse),
    ] {
        assert!(simulate(name, world, true).promoted <= 0.05, "{name}");
    }
}

#[test]
fn a_large_gain_is_promoted_and_beats_best_of_n_at_the_same_cost() {
    let world = World { base_is_right: 0.3, edit_is_right: 0.8, ..NO_EFFECT };
    let findings = simulate("lifts 30% to 80%", world, true);
    // Even with a perfect selector that costs nothing, half as much again buys a second try at only half of the tasks.
    let best_of_n = 0.3 + DEFAULT_SHARE * 0.7 * 0.3;
    assert!(findings.promoted >= 0.95 && findings.delivered_right > best_of_n);
    assert!(findings.taken_back <= 0.05);
    assert!(simulate("the same, with tasks that arrive one by one", world, false).promoted >= 0.95);
}

#[test]
fn dear_editors_leave_a_short_stream_enough_to_try_what_they_found() {
    let world = World { base_is_right: 0.3, edit_is_right: 0.8, session_tokens: 8.0, tasks: 500, ..NO_EFFECT };
    assert!(simulate("lifts 30% to 80%, in 500 tasks with sessions of 8 rollouts", world, true).promoted >= 0.5);
}

#[test]
fn a_moderate_gain_is_mostly_promoted_and_the_forecast_knows_where_that_ends() {
    assert!(simulate("lifts 50% to 70%", World { edit_is_right: 0.7, ..NO_EFFECT }, true).promoted >= 0.6);
    let gain =
        TrialForecast::new("d", TASKS as usize, DEFAULT_SHARE, Plan::once(Goal::REFINE), None).smallest_gain.unwrap();
    let findings = simulate("lifts by the forecast's gain", World { edit_is_right: 0.5 + gain, ..NO_EFFECT }, true);
    assert!((0.35..=0.65).contains(&findings.promoted), "{gain}");
}

#[test]
fn an_edit_that_only_saves_tokens_is_promoted() {
    let world = World { edit_tokens: 0.5, same_deliverable: 0.95, ..NO_EFFECT };
    assert!(simulate("halves the tokens, with the same deliverable on 95%", world, true).promoted >= 0.8);
}

#[test]
fn a_promotion_that_harms_once_the_tasks_change_is_taken_back() {
    let world = World { base_is_right: 0.3, edit_is_right: 0.8, tasks_change_at: TASKS / 2, ..NO_EFFECT };
    let findings = simulate("helps, and then harms", world, true);
    assert!(findings.taken_back >= 0.9 * findings.promoted && findings.promoted >= 0.95);
}
