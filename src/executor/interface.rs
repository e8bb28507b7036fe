//! The trait that every executor implements. `command.rs` is the shortest implementation, and the one to copy.

use std::time::Duration;

use async_trait::async_trait;

use super::outputs::Outputs;
use super::request::RunRequest;
use super::result::RunResult;
use super::services::Services;
use super::workspace::WorkspaceSpec;
use crate::config::Model;
use crate::error::Result;
use crate::harness::Component;
use crate::sandbox::Sandbox;
use crate::store::Store;

#[async_trait]
pub(crate) trait Executor: Sync {
    /// Runs one prompt in a work folder that is laid out as `workspace` says, for at most `time`.
    async fn run(
        &self,
        services: Services<'_>,
        request: &RunRequest<'_>,
        time: Duration,
        workspace: WorkspaceSpec,
    ) -> Result<(RunResult, Outputs)>;

    /// Checks, without paying for a model request, that the executor's program can start or that its corpus exists.
    /// Returns the program's version, if it is known.
    async fn check(&self, _sandbox: &Sandbox, _store: &Store) -> Result<Option<String>> {
        Ok(None)
    }

    /// Returns the models that the executor calls through the meter. The model that drives the agent is first.
    fn models(&self) -> Vec<&Model>;

    /// Returns the models whose settings may be corrected when a stream resumes.
    fn models_mut(&mut self) -> Vec<&mut Model>;

    /// Returns the components of a harness that the executor does not use. Editors are not offered those.
    fn ignores(&self) -> &'static [Component] {
        &[Component::Search]
    }

    /// Returns whether the executor gives its agent the MCP servers of `RunRequest::mcp`.
    fn uses_mcp(&self) -> bool {
        false
    }

    /// Returns whether a session can open the evidence and change files. Without tools, it has only its prompt.
    fn has_tools(&self) -> bool {
        true
    }
}
