//! Defines what the report of an evolving stream says about champions, promotions and the cost of learning.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::evolve::{ChangeKind, DuelTally, Measure};
use crate::money::MicroUsd;

#[derive(Serialize, JsonSchema)]
pub(crate) struct EvolutionReport {
    /// This stream made these promotions, or took them back. The oldest of each domain is first.
    pub promotions: Vec<PromotionView>,
    pub learning: LearningCost,
    /// Each of the stream's domains is given as it stands now, which a later stream may have changed.
    pub champions: Vec<ChampionView>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct PromotionView {
    pub domain: String,
    pub kind: ChangeKind,
    /// The result of the domain's task at this place in the stream decided it. Places count from 1.
    pub after_task: u32,
    pub title: String,
    pub reason: String,
    /// The harness was distilled from the library entries with these ids.
    pub entries: Vec<String>,
    /// The duels are counted for the harness that became the champion.
    pub duels: Option<DuelTally>,
}

/// Learning is every unit besides each task's first rollout.
#[derive(Serialize, JsonSchema)]
pub(crate) struct LearningCost {
    /// This is null if a model has no price.
    pub usd: Option<MicroUsd>,
    pub tokens: i64,
    pub units: i64,
    /// This is the cost of learning as a share of the cost of the first rollouts, in `measure`.
    pub share: f64,
    pub allowed_share: f64,
    pub measure: Measure,
    pub tasks_refined: u32,
    pub duels: u32,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ChampionView {
    /// `domain` is the slug that commands take, and `name` is the domain as it was typed.
    pub domain: String,
    pub name: String,
    /// This branch of the library holds the champion and its history.
    pub branch: String,
    /// These files differ from your harness, as the domain's latest stream found that.
    pub changed: Vec<String>,
    pub challengers_tried: u32,
    pub trial: Option<TrialView>,
    /// These are the duels of the former champion against this one, since the last promotion.
    pub former_champion: Option<DuelTally>,
    /// The domain's finished tasks of this stream are divided into these periods, the oldest first.
    pub periods: Vec<TaskPeriod>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct TrialView {
    /// This says what the challenger is.
    pub challenger: String,
    pub duels: DuelTally,
    /// This is the challenger's cost as a share of the champion's.
    pub cost_ratio: f64,
    /// The challenger is promoted when `evidence` reaches `threshold`.
    pub evidence: f64,
    pub threshold: f64,
}

/// The figures are means over the champion's rollouts.
#[derive(Serialize, JsonSchema)]
pub(crate) struct TaskPeriod {
    pub first_task: u32,
    pub last_task: u32,
    /// This share of the rollouts finished, delivered the task's `outputs` and passed its `check`. No key counts here.
    pub sound: f64,
    pub tokens: f64,
    pub usd: Option<MicroUsd>,
}
