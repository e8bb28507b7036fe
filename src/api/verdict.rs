//! Defines the request with which a user says who won a duel.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::report::TrialView;
use super::route::{ApiRequest, Route};
use crate::evolve::DuelWinner;
use crate::ledger::StreamId;

/// The verdict replaces whatever the duel has counted for. Its challenger must still be on trial.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct VerdictRequest {
    pub stream: StreamId,
    /// This names the task that was a duel, in the form `DOMAIN/TASK`.
    pub task: String,
    pub winner: DuelWinner,
}

impl ApiRequest for VerdictRequest {
    type Response = VerdictResponse;
    const ROUTE: Route = Route::post("/v1/streams/{stream}/verdict", "Says who won a duel of an evolving stream.");
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct VerdictResponse {
    /// This is null if the verdict has ended the trial.
    pub trial: Option<TrialView>,
    /// If the verdict has ended the trial, these sentences say how.
    pub news: Vec<String>,
}
