//! All that `hone evolve` knows about one domain. It outlasts each stream.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::allowance::{Allowance, Purchase};
use super::duel::DuelWinner;
use super::gate::{ChallengerAim, DuelTally, Gate, Watch};
use crate::ledger::{StreamId, TaskId};
use crate::store::{Stored, Tree};
use crate::text::count;

#[derive(Serialize, Deserialize)]
pub(crate) struct Evolution {
    /// The user's harness was last seen in this form.
    pub base: Stored<Tree>,
    pub champion: Stored<Tree>,
    /// The champion's rollouts last ran on the models with these names.
    pub(super) models: Vec<String>,
    pub latest_stream: StreamId,
    pub trial: Option<RunningTrial>,
    pub former_champion: Option<FormerChampion>,
    /// The first change is the user's harness, and the last one is the champion.
    pub changes: Vec<ChampionChange>,
    /// The library's branch has this many of the changes.
    pub changes_committed: usize,
    /// These tasks have their plans, and their results have yet to be taken in. The oldest is first.
    pub pending: Vec<PendingTask>,
    /// These tasks were taken in as failed or cancelled. A retry may still make their purchases.
    pub(super) abandoned: Vec<PendingTask>,
    /// These refined tasks have not been distilled yet.
    pub(super) new_entries: Vec<RefinedTask>,
    /// This counts for each skill and subagent the rollouts in a row that did not use it.
    pub(super) unused_for: BTreeMap<String, u32>,
    /// Each of these parts has been on trial for removal.
    pub(super) removals_tried: BTreeSet<String>,
    pub(super) is_removal_due: bool,
    pub(super) allowance: Allowance,
    pub(super) tasks_planned: u32,
    pub challengers_tried: u32,
    /// Trials and watches are numbered in one series, so that a late duel cannot count in another.
    pub(super) last_trial_number: u32,
    pub(super) failures_in_a_row: u32,
    /// No task is refined until `tasks_planned` has reached this.
    pub(super) rests_until: u32,
    /// The user has given these verdicts on the duels of the latest trial.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub verdicts: BTreeMap<TaskId, DuelWinner>,
    /// These sentences say what has happened since they were last taken.
    #[serde(skip)]
    pub news: Vec<String>,
}

/// A task's place in the order of its stream's tasks of one domain.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Place {
    pub stream: StreamId,
    pub turn: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct PendingTask {
    pub task: TaskId,
    pub place: Place,
    /// The task's stream has this `--learn`.
    pub(super) share: f64,
    pub(super) purchase: Option<Purchase>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RefinedTask {
    pub task: TaskId,
    pub(super) is_adopted: bool,
    pub(super) has_saving: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Challenger {
    pub harness: Stored<Tree>,
    pub(super) aim: ChallengerAim,
    /// This says what the challenger is, in words that follow "Promote".
    pub title: String,
    /// These are the notes of the editor who made it.
    pub notes: String,
    /// It was distilled from the library entries with these ids.
    pub entries: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RunningTrial {
    pub number: u32,
    pub challenger: Challenger,
    pub gate: Gate,
    pub(super) unscored_duels: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FormerChampion {
    pub(super) number: u32,
    pub(super) harness: Stored<Tree>,
    pub watch: Watch,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ChampionChange {
    pub kind: ChangeKind,
    /// This harness became the champion.
    pub harness: Stored<Tree>,
    /// The change was made on the result of the task at this place, or before that task began.
    pub place: Place,
    pub title: String,
    /// These sentences give the evidence.
    pub reason: String,
    pub notes: String,
    pub entries: Vec<String>,
    pub tally: Option<DuelTally>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ChangeKind {
    /// The champion began as the user's harness, or took in a change of that.
    Base,
    Promoted,
    TakenBack,
    /// The champion went back to the user's harness, since an entry that it had learned from was revoked.
    Reset,
}

impl Challenger {
    pub(crate) fn distilled(harness: Stored<Tree>, notes: String, entries: Vec<String>) -> Self {
        let title = format!("a harness distilled from {}", count(entries.len(), "entry"));
        Self { harness, aim: ChallengerAim::Better, title, notes, entries }
    }

    pub(super) fn without_editor(harness: Stored<Tree>, aim: ChallengerAim, title: String) -> Self {
        Self { harness, aim, title, notes: String::new(), entries: Vec::new() }
    }
}

impl ChampionChange {
    pub(super) fn new(kind: ChangeKind, harness: Stored<Tree>, place: Place, title: &str, reason: String) -> Self {
        Self {
            kind,
            harness,
            place,
            title: title.into(),
            reason,
            notes: String::new(),
            entries: Vec::new(),
            tally: None,
        }
    }
}

impl Evolution {
    pub(crate) fn new(base: Stored<Tree>, models: Vec<String>, place: Place) -> Self {
        let reason = "The champion begins as your own harness.".into();
        Self {
            base,
            champion: base,
            models,
            latest_stream: place.stream,
            trial: None,
            former_champion: None,
            changes: vec![ChampionChange::new(ChangeKind::Base, base, place, "Start from your harness", reason)],
            changes_committed: 0,
            pending: Vec::new(),
            abandoned: Vec::new(),
            new_entries: Vec::new(),
            unused_for: BTreeMap::new(),
            removals_tried: BTreeSet::new(),
            is_removal_due: false,
            allowance: Allowance::default(),
            tasks_planned: 0,
            challengers_tried: 0,
            last_trial_number: 0,
            failures_in_a_row: 0,
            rests_until: 0,
            verdicts: BTreeMap::new(),
            news: Vec::new(),
        }
    }

    /// Lists every harness that the state names.
    pub(crate) fn harnesses(&self) -> Vec<Stored<Tree>> {
        let mut harnesses = vec![self.base, self.champion];
        harnesses.extend(self.trial.as_ref().map(|trial| trial.challenger.harness));
        harnesses.extend(self.former_champion.as_ref().map(|former| former.harness));
        harnesses.extend(self.changes.iter().map(|change| change.harness));
        harnesses
    }

    /// Lists the promotions that have not been taken back, the oldest first.
    pub(crate) fn promotions_in_force(&self) -> Vec<&ChampionChange> {
        let mut in_force = Vec::new();
        for change in &self.changes {
            match change.kind {
                ChangeKind::Promoted => in_force.push(change),
                ChangeKind::TakenBack => {
                    in_force.pop();
                }
                ChangeKind::Reset => in_force.clear(),
                ChangeKind::Base => {}
            }
        }
        in_force
    }

    pub(super) fn change_champion(&mut self, change: ChampionChange) {
        self.news.push(format!("{}. {}", change.title, change.reason));
        self.champion = change.harness;
        self.changes.push(change);
    }

    /// The challenger replaces any that is on trial.
    pub(super) fn begin_trial(&mut self, challenger: Challenger) {
        if let Some(replaced) = &self.trial {
            self.news.push(format!("The trial of {} ends undecided.", replaced.challenger.title));
        }
        self.news.push(format!("A trial begins for {}.", challenger.title));
        self.challengers_tried += 1;
        self.verdicts.clear();
        self.last_trial_number += 1;
        let gate = Gate::new(challenger.aim, self.challengers_tried);
        self.trial = Some(RunningTrial { number: self.last_trial_number, challenger, gate, unscored_duels: 0 });
    }
}
