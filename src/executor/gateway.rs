//! Connects a program in a sandbox to its model through the gateway, so that the program's requests are metered.
//!
//! Any executor whose program calls a model can use `run_with_gateway`. Its `Executor::check` should call
//! `Sandbox::check_gateway`, since not every sandbox lets a program reach the gateway.
//!
//! Invariant: the program gets a throwaway key, and never the model's real key.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use super::outputs::Outputs;
use super::request::RunRequest;
use super::result::RunResult;
use super::services::Services;
use super::workspace::{Workspace, WorkspaceSpec};
use crate::config::{Api, Model};
use crate::error::Result;
use crate::model::{BridgeSpec, Gateway};
use crate::sandbox::SandboxInstance;

/// An executor gives its program the throwaway key in this environment variable.
pub(super) const KEY_VARIABLE: &str = "HONE_GATEWAY_KEY";

/// The program's own timeouts are set to this, so that they never fire. A request can wait long for money or a slot,
/// and the gateway keeps the run's time without counting those waits.
pub(super) const NO_TIMEOUT: Duration = Duration::from_secs(14 * 24 * 3600);

pub(super) struct GatewaySpec<'a> {
    pub model: &'a Model,
    pub max_requests: u32,
    /// This is set for a user's own agent, which the gateway gives the harness, translates for and records.
    pub bridge: Option<BridgeSpec<'a>>,
}

/// A running gateway, and how a program in the sandbox reaches it.
pub(super) struct GatewayConnection<'a> {
    /// The gateway has the throwaway key, counts the requests and the time, and knows why a request failed.
    pub gateway: &'a Gateway<'a>,
    /// This is the gateway's URL inside the sandbox, without `/v1`.
    pub address: String,
    /// The model's server speaks this API.
    pub api: Api,
}

/// Opens a workspace, serves the gateway in its sandbox while `run_program` runs, and closes the workspace.
pub(super) async fn run_with_gateway(
    services: Services<'_>,
    request: &RunRequest<'_>,
    gateway_spec: GatewaySpec<'_>,
    mut workspace_spec: WorkspaceSpec,
    also_readable: &[PathBuf],
    run_program: impl AsyncFnOnce(&GatewayConnection<'_>, &mut SandboxInstance) -> Result<RunResult>,
) -> Result<(RunResult, Outputs)> {
    workspace_spec.has_gateway = true;
    let mut workspace = Workspace::open(services.sandbox, services.store, workspace_spec, also_readable).await?;

    let GatewaySpec { model, max_requests, bridge } = gateway_spec;
    let client = services.client(model)?;
    let screen_request = |body: &mut Value| {
        if let Some(secrets) = request.secrets {
            secrets.mask_request(body);
        }
        (services.on_request)(body);
    };
    let gateway = Gateway::new(client, model, services.meter, &screen_request, max_requests, bridge)?;
    let (listener, address) = workspace.instance.forward_port("model").await?;
    let connection = GatewayConnection { gateway: &gateway, address, api: client.api() };

    let result = gateway.serve_during(listener, run_program(&connection, &mut workspace.instance)).await?;
    let outputs = workspace.close(services.store).await?;
    Ok((result, outputs))
}
