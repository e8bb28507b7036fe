//! Defines the requests that submit tasks, and that estimate what a submission would cost.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::route::{ApiRequest, Route};
use crate::evolve::TrialForecast;
use crate::ledger::{PromotionId, StreamId, UnitCounts};
use crate::method::{Goal, Plan};
use crate::money::MicroUsd;
use crate::sandbox::SandboxLevel;
use crate::task::ReadOptions;
use crate::unit::Mode;

/// A submission needs either `tasks` or `lines`, but not both. Relative paths start at the project's folder.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SubmitRequest {
    /// The tasks are read from this folder or file.
    pub tasks: Option<PathBuf>,
    /// The tasks are given in the request itself, as lines of JSONL.
    pub lines: Option<TaskLines>,
    pub read: ReadOptions,
    /// A key makes it harmless to repeat a submission: tasks that came before under the same key are passed over.
    pub key: Option<String>,
    /// The tasks are appended to this stream, and run under its plan and caps. The only other fields that may be set
    /// are `tasks`, `lines`, `read` and `key`.
    pub to: Option<StreamId>,
    /// This names the plan: `refine`, which is the default and runs the whole loop; `evolve`; `solve`; or `oracle`, which
    /// runs each benchmark task's own solution.
    pub goal: Option<Goal>,
    /// This is the budget: each task gets 4k rollouts and 3k editing sessions. If the goal is `solve`, each task gets
    /// k rollouts, and the best is delivered.
    pub k: Option<u32>,
    pub mode: Option<Mode>,
    /// If the goal is `evolve`, all learning may cost this share of what plain solving does. The default is 0.5.
    pub learn: Option<f64>,
    /// Every unit's seed derives from this one. The default is 0.
    pub seed: Option<u32>,
    /// The stream pauses before its bill can pass this many dollars.
    pub max_usd: Option<MicroUsd>,
    /// The stream pauses before it can use more tokens than this.
    pub max_tokens: Option<u64>,
    /// This is an empty folder for the deliverables, or a new .csv or .xlsx file for the rows with their answers.
    /// The default is `out/STREAM`.
    pub out: Option<PathBuf>,
    /// The new stream reuses this stream's references, and forks the library from where this stream began.
    pub same_base: Option<StreamId>,
    /// This names the fork of the library to use, in place of the main library.
    pub experiment: Option<String>,
    /// If this is true, the stream reads no library entries and writes none.
    pub no_library: bool,
    /// If the goal is `solve`, the harness of the library entry with this id is run in place of the base.
    pub harness: Option<String>,
    /// Tasks of the domain `search` search this corpus, whatever the settings say.
    pub corpus: Option<String>,
    /// If this is given, the stream is one arm of a proposal's trial.
    pub trial: Option<TrialArm>,
}

impl ApiRequest for SubmitRequest {
    type Response = SubmitResponse;
    const ROUTE: Route = Route::post("/v1/streams", "Adds tasks to a new stream, or to an existing one.");
}

/// This holds some lines of a JSONL input, which may be sent in several pieces.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TaskLines {
    /// Each line of the text is one task.
    pub text: String,
    /// This counts the lines of the input that came before these.
    pub after: u32,
    /// The files that the lines name are looked for in this folder.
    pub folder: PathBuf,
}

/// A trial has two arms, which solve the same tasks without a proposed change and with it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TrialArm {
    pub proposal: PromotionId,
    /// This is true for the arm whose harness has the proposed change.
    pub with_change: bool,
}

impl TrialArm {
    /// Returns the start of the key that this arm's stream is submitted under.
    pub(crate) fn key_prefix(self) -> String {
        let arm = if self.with_change { "with" } else { "without" };
        format!("trial-{}-{arm}-", self.proposal)
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct SubmitResponse {
    pub stream: StreamId,
    /// This counts the tasks that were added to the stream.
    pub added: usize,
    /// This counts the tasks that were passed over, because they had come before under the same key.
    pub repeated: usize,
    pub notices: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct EstimateRequest(pub SubmitRequest);

impl ApiRequest for EstimateRequest {
    type Response = Estimate;
    const ROUTE: Route = Route::post("/v1/streams/estimate", "Counts what a submission would buy, and runs nothing.");
}

/// An estimate counts the tasks and units that a submission would run.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Estimate {
    pub tasks: usize,
    #[serde(flatten)]
    pub plan: Plan,
    #[serde(flatten)]
    pub units: UnitCounts,
    /// If the goal is `evolve`, the units and the costs are those of plain solving, and learning may add this share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub learn: Option<f64>,
    /// If the goal is `evolve`, this says for each domain how large a gain the stream is long enough to find.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub forecasts: Vec<TrialForecast>,
    pub sandbox: SandboxLevel,
    /// This is the sum of `cost_parts`. It is null if no earlier stream could price any of them.
    pub cost: Option<LikelyCost>,
    /// This is the sum of those parts that no earlier stream could price. It is null if there is no such part.
    pub cost_floor: Option<CostFloor>,
    pub cost_parts: Vec<CostPart>,
    pub notices: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct LikelyCost {
    /// This is null if the cost in dollars is not known.
    pub usd: Option<MicroUsd>,
    pub tokens: i64,
    /// This is the latest of the streams that the parts were priced by.
    pub from_stream: StreamId,
}

/// A floor is what units use if each makes one request, with no cache.
#[derive(Serialize, JsonSchema)]
pub(crate) struct CostFloor {
    /// This is null if a model has no price.
    pub usd: Option<MicroUsd>,
    pub tokens: i64,
}

/// A part is the cost of those units of one class that are priced in the same way.
#[derive(Serialize, JsonSchema)]
pub(crate) struct CostPart {
    pub class: UnitClass,
    pub units: i64,
    /// The tokens are priced at today's prices. This is null if a model has no price.
    pub usd: Option<MicroUsd>,
    pub tokens: i64,
    pub basis: CostBasis,
    /// This is the latest of the streams whose units the mean was taken over. It is null if no stream ran such units.
    pub from_stream: Option<StreamId>,
    /// The mean was taken over this many units. If the part's domains differ in that, it is the fewest.
    pub sampled_units: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum UnitClass {
    Rollout,
    Session,
    Selection,
    Reflection,
}

/// Says where a part's figure comes from.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CostBasis {
    /// An earlier stream ran such units with the same executor.
    SameExecutor,
    /// An earlier stream ran the same agent, with another model, other limits or other files.
    SameAgent,
    /// No stream has run such units, so each counts as one request.
    Floor,
    /// The executor is a command without a model, so hone pays for none of its requests.
    Unmetered,
}
