//! Harness², as the order in which its units may run.
//!
//! ```text
//! base1..k ─┬─ propose inv_i ─ probe inv_i ─┬─ compose final_i ─ run final_i ─ select ─ reflect
//!           └─ propose dom_i ─ probe dom_i ─┘
//! ```
//! Invariant: no I/O. Resuming a task is asking again what is ready.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::unit::Mode::{Parallel, Sequential};
use crate::unit::Unit::{Compose, Final, Grade, Probe, Propose, Reference, Reflect, Select};
use crate::unit::{Goal, Mode, Scope, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub goal: Goal,
    pub k: u32,
    pub mode: Mode,
}

impl Plan {
    pub(crate) fn once(goal: Goal) -> Self {
        Self { goal, k: 1, mode: Parallel }
    }

    /// The whole budget of one task: 4k rollouts, 3k editing sessions, a selection and a reflection.
    pub(crate) fn units(self) -> Vec<Unit> {
        if self.goal == Goal::Grade {
            return vec![Grade];
        }
        let mut units = self.references();
        if self.goal == Goal::Solve {
            units.extend((self.k > 1).then_some(Select));
            return units;
        }
        for i in 1..=self.k {
            units.extend(Scope::BOTH.into_iter().flat_map(|scope| [Propose(scope, i), Probe(scope, i)]));
            units.extend([Compose(i), Final(i)]);
        }
        units.extend([Select, Reflect]);
        units
    }

    pub(crate) fn needs(self, unit: Unit) -> Vec<Unit> {
        match (self.mode, unit) {
            (_, Reference(_) | Grade) => Vec::new(),
            (_, Propose(..)) => self.baseline(unit),
            (_, Probe(scope, i)) => vec![Propose(scope, i)],
            (Parallel, Compose(_)) => (1..=self.k).flat_map(probes).collect(),
            (Sequential, Compose(step)) => probes(step).into(),
            (_, Final(i)) => vec![Compose(i)],
            (_, Select) if self.goal == Goal::Solve => self.references(),
            (_, Select) => (1..=self.k).map(Final).collect(),
            (_, Reflect) => vec![Select],
        }
    }

    /// The rollouts of the harness that an edit starts from, which its own rollout is contrasted with.
    pub(crate) fn baseline(self, unit: Unit) -> Vec<Unit> {
        match (self.mode, unit.number()) {
            (Sequential, Some(step @ 2..)) => vec![Final(step - 1)],
            _ => self.references(),
        }
    }

    /// The units not yet done whose own inputs exist. There are no phases to wait for.
    pub(crate) fn ready(self, done: &BTreeSet<Unit>) -> impl Iterator<Item = Unit> {
        let is_ready =
            move |unit: &Unit| !done.contains(unit) && self.needs(*unit).iter().all(|need| done.contains(need));
        self.units().into_iter().filter(is_ready)
    }

    /// All that a unit may see. Whatever else has finished is left out, so that timing changes no prompt.
    pub(crate) fn history(self, unit: Unit) -> BTreeSet<Unit> {
        let (mut history, mut open) = (BTreeSet::new(), self.needs(unit));
        while let Some(need) = open.pop() {
            if history.insert(need) {
                open.extend(self.needs(need));
            }
        }
        history
    }

    fn references(self) -> Vec<Unit> {
        (1..=self.k).map(Reference).collect()
    }
}

impl std::fmt::Display for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match *self {
            Self { goal: Goal::Refine, k, mode } => write!(f, "k={k} {mode}"),
            Self { goal: Goal::Solve, k: k @ 2.., .. } => write!(f, "solve, best of {k}"),
            Self { goal, .. } => goal.fmt(f),
        }
    }
}

fn probes(i: u32) -> [Unit; 2] {
    Scope::BOTH.map(|scope| Probe(scope, i))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::unit::Role;

    fn refine(k: u32, mode: Mode) -> Plan {
        Plan { goal: Goal::Refine, k, mode }
    }

    fn names(units: impl IntoIterator<Item = Unit>) -> String {
        units.into_iter().map(String::from).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_budget_is_4k_and_3k_and_all_of_it_leads_to_the_reflection() {
        for (k, mode) in (1..=32).flat_map(|k| [(k, Parallel), (k, Sequential)]) {
            let units = refine(k, mode).units();
            let rollouts = units.iter().filter(|unit| unit.role() == Role::Rollout).count() as u32;
            assert_eq!((rollouts, units.len() as u32 - rollouts - 2), (4 * k, 3 * k));
            assert_eq!(refine(k, mode).history(Reflect).len(), units.len() - 1);
        }
    }

    #[test]
    fn a_probe_starts_while_other_proposals_are_still_being_written() {
        let done = BTreeSet::from([Reference(1), Reference(2), Propose(Scope::Domain, 2)]);
        assert_eq!(names(refine(2, Parallel).ready(&done)), "propose-inv1 propose-dom1 propose-inv2 dom2");
    }

    #[test]
    fn a_sequential_step_sees_all_earlier_steps_and_parallel_siblings_never_meet() {
        let seen = |mode, unit| names(refine(2, mode).history(unit));
        assert_eq!(
            seen(Sequential, Propose(Scope::Domain, 2)),
            "base1 base2 propose-inv1 propose-dom1 inv1 dom1 compose1 final1"
        );
        assert_eq!(seen(Parallel, Propose(Scope::Domain, 2)), "base1 base2");
        assert!(!seen(Parallel, Compose(2)).contains("compose1"));
    }
}
