//! Finds, at no cost, the MCP servers that a stream's agents would not get.

use std::collections::BTreeSet;

use tokio::task::block_in_place;

use crate::environment::Environments;
use crate::error::Result;
use crate::executor::{McpSetup, WorkspaceSpec};
use crate::method::{Goal, StreamConfig};
use crate::sandbox::{HostLog, Sandbox};
use crate::store::Store;
use crate::task::Task;
use crate::unit::{HARNESS_FOLDER, Role};

/// Fails if a server does not start in a workspace like that of the task's first rollout.
pub(super) async fn try_servers(
    task: &Task,
    config: &StreamConfig,
    environments: &Environments,
    sandbox: &Sandbox,
    store: &Store,
) -> Result<()> {
    let domain = config.domain(&task.domain);
    let Some(servers) = domain.usable_mcp_servers().filter(|_| has_role(config, Role::Rollout)) else { return Ok(()) };
    let files = block_in_place(|| store.get_tree(task.files))?;
    let harness = store.get(domain.harness)?;
    let mut secrets = config.secrets();
    for tree in [&files, &harness, &servers.home_files()] {
        secrets.add_env_files(tree, store)?;
    }
    let spec = WorkspaceSpec {
        environment: Some(environments.prepare(&config.environment_for(task), &task.title(), sandbox, store).await?),
        files,
        read_only: vec![(HARNESS_FOLDER, harness)],
        online: Some(HostLog::default()),
        ..WorkspaceSpec::default()
    };
    McpSetup { servers, secrets: &secrets, are_required: true }.check(spec, sandbox, store).await
}

/// Warns of each executor that cannot use its domain's servers.
pub(super) fn unused_server_warnings(config: &StreamConfig, domains: &BTreeSet<String>) -> Vec<String> {
    if !has_role(config, Role::Rollout) {
        return Vec::new();
    }
    let cause = "since only the kinds agent, claude, codex and opencode can call them";
    let mut warnings = Vec::new();
    let mut with_servers = domains.iter().filter(|name| !config.domain(name).mcp.is_empty());
    // All the domains without settings of their own have one executor, so one of them is named.
    let mut named = BTreeSet::new();
    for name in with_servers.clone().filter(|name| !config.domain(name).executor.uses_mcp()) {
        let own_settings = config.domains.contains_key(name).then_some(name);
        if !named.insert(own_settings) {
            continue;
        }
        let servers = config.domain(name).mcp.names().join(", ");
        warnings.push(format!("the agent of the domain {name} does not get the MCP servers ({servers}), {cause}"));
    }
    let agent_has_servers = with_servers.any(|name| config.domain(name).executor.uses_mcp());
    if agent_has_servers && has_role(config, Role::Compose) && !config.editor.uses_mcp() {
        warnings.push(format!("the editor does not get the agent's MCP servers, {cause}"));
    }
    warnings
}

/// A task's own solution runs in place of an agent, so its plan does not count as having rollouts.
fn has_role(config: &StreamConfig, role: Role) -> bool {
    config.plan.goal != Goal::ORACLE && config.plan.possible_units().iter().any(|unit| unit.role() == role)
}
