//! Defines the requests that describe the owner and its API, check the project's set-up, and free old work.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::route::{ApiRequest, Route};
use crate::ledger::StreamId;
use crate::system::activity::ActivityView;
use crate::task::ReadOptions;

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct OwnerRequest {}

impl ApiRequest for OwnerRequest {
    type Response = OwnerInfo;
    const ROUTE: Route = Route::get("/v1/owner", "Says which process owns the project.");
}

/// The owner is the one process that runs the project's streams and answers this API.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct OwnerInfo {
    pub pid: u32,
    /// This is false if the owner is a command, which owns the project only for as long as it runs.
    pub daemon: bool,
    pub version: String,
    /// This is hone's version together with a hash of its source. Workers must run the same build.
    #[serde(default)]
    pub build: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ActivitiesRequest {}

impl ApiRequest for ActivitiesRequest {
    type Response = Vec<ActivityView>;
    const ROUTE: Route = Route::get("/v1/activities", "Lists the setups, harvests and retries that are under way.");
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct OpenApiRequest {}

impl ApiRequest for OpenApiRequest {
    type Response = Value;
    const ROUTE: Route = Route::get("/v1/openapi.json", "Describes these routes.");
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DoctorRequest {
    /// The tasks in this folder or file are checked too, along with the programs that their `check` commands need.
    pub tasks: Option<PathBuf>,
    pub read: ReadOptions,
    /// If this is true, the selector is tried on sound and damaged deliverables, in 20 short sessions.
    pub selector: bool,
}

impl ApiRequest for DoctorRequest {
    type Response = DoctorReport;
    const ROUTE: Route = Route::post("/v1/doctor", "Checks the set-up, and audits the records.");
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct DoctorReport {
    pub checks: Vec<DoctorCheck>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct DoctorCheck {
    pub name: String,
    pub verdict: CheckStatus,
    /// This says what the check found.
    pub detail: String,
    /// This says what to do about a warning or a failure.
    pub hint: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum CheckStatus {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GcRequest {
    /// The work of streams that ended at least this many seconds ago is freed.
    pub older_than_seconds: u64,
    /// If this is true, the response counts what would be freed, and nothing is freed.
    #[serde(default)]
    pub dry_run: bool,
}

impl ApiRequest for GcRequest {
    type Response = GcReport;
    const ROUTE: Route = Route::post("/v1/gc", "Frees the work of old streams.");
}

/// The report lists the streams whose work was freed, and counts the files and bytes that were freed.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct GcReport {
    pub streams: Vec<StreamId>,
    /// This counts the cached setups and built images that were freed. An image is not counted in `bytes`.
    pub environments: u64,
    pub files: u64,
    pub bytes: u64,
    /// If this is true, nothing was freed, and the report says what would be.
    pub dry_run: bool,
}
