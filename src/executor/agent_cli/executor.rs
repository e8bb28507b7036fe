//! The settings of an agent CLI, and their implementation of `Executor`.

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::program::CliProgram;
use super::registry::driver_for;
use super::run::CliRun;
use crate::config::{AgentCli, ExecutorSettings, Model, Settings};
use crate::error::{Context, Result, bail};
use crate::executor::gateway::{GatewaySpec, run_with_gateway};
use crate::executor::{Executor, Outputs, RunRequest, RunResult, Services, Workspace, WorkspaceSpec};
use crate::harness::layout::{self, RenderTarget};
use crate::sandbox::{ProcessStatus, Sandbox};
use crate::store::{Store, Tree};
use crate::text;
use crate::unit::HARNESS_FOLDER;

const DEFAULT_MAX_STEPS: u32 = 100;
const VERSION_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_VERSION_OUTPUT_BYTES: usize = 4000;
const MAX_VERSION_CHARS: usize = 80;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct AgentCliExecutor {
    pub tool: AgentCli,
    /// The program is a name on the `PATH`, or a path.
    pub program: String,
    pub model: Model,
    /// A step is one model request. The requests of subagents count too.
    pub max_steps: u32,
}

#[async_trait]
impl Executor for AgentCliExecutor {
    async fn run(
        &self,
        services: Services<'_>,
        request: &RunRequest<'_>,
        time: Duration,
        mut spec: WorkspaceSpec,
    ) -> Result<(RunResult, Outputs)> {
        let driver = driver_for(self.tool);
        let program = self.cli_program();
        let installed = program.find(driver.required_programs())?;
        let inputs = spec.files.clone();
        spec.home = self.render_harness(request, &spec, services.store)?;
        let mut readable = installed.readable.clone();
        if let Some(mcp) = request.mcp {
            readable.extend(mcp.prepare(&mut spec, services.sandbox)?);
        }

        let run = CliRun { driver, program, installed: &installed, model: &self.model, request, time };
        let gateway_spec = GatewaySpec { model: &self.model, max_requests: self.max_steps, bridge: None };
        let (result, mut outputs) =
            run_with_gateway(services, request, gateway_spec, spec, &readable, async |connection, instance| {
                run.run(connection, instance).await
            })
            .await?;

        outputs.files.retain(|path, _| !driver.is_generated_file(path) || inputs.contains_key(path));
        Ok((result, outputs))
    }

    async fn check(&self, sandbox: &Sandbox, store: &Store) -> Result<Option<String>> {
        sandbox.check_gateway(&format!("`kind: {}`", self.tool))?;
        let program = self.cli_program();
        let installed = program.find(driver_for(self.tool).required_programs())?;

        let mut workspace = Workspace::open(sandbox, store, WorkspaceSpec::default(), &installed.readable).await?;
        let arguments = vec!["--version".into()];
        let launch = installed.launch(arguments, &workspace.instance, VERSION_TIMEOUT, MAX_VERSION_OUTPUT_BYTES);
        let outcome = workspace.instance.run(launch).await?;
        workspace.close(store).await?;

        let output = outcome.map_err(|reason| program.cannot_start(&reason))?;
        if output.status != ProcessStatus::SUCCESS {
            bail!(program.cannot_start(&output.transcript()));
        }
        let last_line = output.stdout.trim().lines().last().unwrap_or_default();
        Ok(Some(text::one_line(last_line, MAX_VERSION_CHARS)))
    }

    fn models(&self) -> Vec<&Model> {
        vec![&self.model]
    }

    fn models_mut(&mut self) -> Vec<&mut Model> {
        vec![&mut self.model]
    }

    fn uses_mcp(&self) -> bool {
        true
    }
}

impl AgentCliExecutor {
    pub(crate) fn freeze(executor: &ExecutorSettings, settings: &Settings) -> Result<Self> {
        let tool = executor.kind.agent_cli().context("this kind of executor is not an agent CLI")?;
        Ok(Self {
            tool,
            program: executor.program.clone().unwrap_or_else(|| tool.to_string()),
            model: settings.model_of(executor)?,
            max_steps: executor.max_steps.map_or(DEFAULT_MAX_STEPS, Into::into),
        })
    }

    fn cli_program(&self) -> CliProgram<'_> {
        CliProgram { cli: self.tool, name_or_path: &self.program }
    }

    /// Returns the files of the home folder, which hold the harness in the layout that the CLI reads.
    fn render_harness(&self, request: &RunRequest<'_>, spec: &WorkspaceSpec, store: &Store) -> Result<Tree> {
        let empty_harness = Tree::default();
        let harness_folder = spec.read_only.iter().find(|(name, _)| *name == HARNESS_FOLDER);
        let harness = match harness_folder {
            // A session edits or studies the harness in its work folder, and never runs under it.
            Some((_, harness)) if !request.is_session() => harness,
            _ => &empty_harness,
        };
        if spec.has_exported_harness {
            return layout::render_beside_export(self.tool, harness, request.templates, store);
        }
        layout::render(self.tool, RenderTarget::Home, harness, request.templates, store)
    }
}
