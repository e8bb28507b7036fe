//! Defines the request that makes tasks from a repository's commits.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::route::{ApiRequest, Route};
use crate::money::MicroUsd;

/// One request takes one step, and records it in `out`. Send it again until the response says `finished`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct HarvestRequest {
    /// This is the top folder of a git repository. A relative path starts at the project's folder.
    pub repository: PathBuf,
    /// The tasks are written into this folder.
    pub out: PathBuf,
    /// This shell command runs the tests. The default is `repository.test`, or else what the repository's files suggest.
    pub test: Option<String>,
    /// So many of the newest commits are examined, merges aside. The default is 200.
    pub commits: Option<u32>,
    /// This request may spend at most so many dollars.
    pub max_usd: Option<MicroUsd>,
    /// If this is true, the step only forgets why commits gave no task, so that the later steps examine them anew.
    #[serde(default)]
    pub retry: bool,
}

impl ApiRequest for HarvestRequest {
    type Response = HarvestReport;
    const ROUTE: Route = Route::post("/v1/harvest", "Takes one step in making tasks from a repository's commits.");
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct HarvestReport {
    pub finished: bool,
    /// The tasks belong to this domain, which is the repository's name.
    pub domain: String,
    pub test: String,
    /// The tasks get this setup of their own, because the project has none for them.
    pub setup: Option<String>,
    /// The model with this name writes the prompts.
    pub model: String,
    /// The newest commit is first.
    pub commits: Vec<HarvestedCommit>,
    #[serde(flatten)]
    pub bill: HarvestBill,
    pub warnings: Vec<String>,
}

/// A commit that has neither a `task` nor `left_out` is still to be examined.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct HarvestedCommit {
    pub commit: String,
    pub subject: String,
    /// This is the id of the task that was made from the commit.
    pub task: Option<String>,
    /// This says why no task was made from the commit.
    pub left_out: Option<String>,
    /// This is what a command printed, or what else explains `left_out`.
    pub detail: Option<String>,
}

/// A request whose outcome is unknown counts at its worst case.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct HarvestBill {
    /// This is `null` if the model has no price.
    pub usd: Option<MicroUsd>,
    pub tokens: i64,
}

impl HarvestBill {
    pub(crate) fn add(&mut self, step: Self) {
        self.usd = step.usd.map(|usd| MicroUsd(usd.0 + self.usd.unwrap_or_default().0));
        self.tokens += step.tokens;
    }

    /// Returns how much of a cap the next step may spend.
    pub(crate) fn left_of(self, max_usd: MicroUsd) -> MicroUsd {
        MicroUsd((max_usd.0 - self.usd.unwrap_or_default().0).max(0))
    }
}
