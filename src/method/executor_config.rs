//! An executor as a stream freezes it. A new executor is registered here.

use serde::{Deserialize, Serialize};

use crate::config::{AgentCli, ExecutorKind, ExecutorSettings, Model, Settings, Timeout};
use crate::error::Result;
use crate::executor::{
    AgentCliExecutor, AgentExecutor, CommandExecutor, Executor, MeteredCommandExecutor, Outputs, RunRequest, RunResult,
    Services, WorkspaceSpec,
};
use crate::harness::Component;
use crate::project::Project;
use crate::sandbox::Sandbox;
use crate::search::corpus::CorpusConfig;
use crate::search::harness1::Harness1Executor;
use crate::store::{Store, Tree};

const DEFAULT_TIMEOUT: Timeout = Timeout::minutes(20);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ExecutorConfig {
    kind: ExecutorVariant,
    timeout: Timeout,
}

/// The names of these variants are stored with each stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ExecutorVariant {
    Agent(AgentExecutor),
    Command(CommandExecutor),
    #[serde(rename = "metered_command")]
    MeteredCommand(MeteredCommandExecutor),
    Harness1(Box<Harness1Executor>),
    External(AgentCliExecutor),
}

impl ExecutorConfig {
    /// A command's relative paths start at `project`.
    pub(crate) fn freeze(
        executor: &ExecutorSettings,
        settings: &Settings,
        project: &Project,
        store: &Store,
    ) -> Result<Self> {
        let kind = match executor.kind {
            ExecutorKind::Agent => ExecutorVariant::Agent(AgentExecutor::freeze(executor, settings)?),
            ExecutorKind::Command if executor.is_metered_command() => ExecutorVariant::MeteredCommand(
                MeteredCommandExecutor::freeze(executor, settings, &project.root, store)?,
            ),
            ExecutorKind::Command => {
                ExecutorVariant::Command(CommandExecutor::freeze(&executor.run, &project.root, store)?)
            }
            ExecutorKind::Harness1 => {
                ExecutorVariant::Harness1(Harness1Executor::freeze(executor, settings, project)?.into())
            }
            ExecutorKind::Claude | ExecutorKind::Codex | ExecutorKind::Opencode => {
                ExecutorVariant::External(AgentCliExecutor::freeze(executor, settings)?)
            }
        };
        Ok(Self { kind, timeout: executor.timeout.unwrap_or(DEFAULT_TIMEOUT) })
    }

    fn executor(&self) -> &dyn Executor {
        match &self.kind {
            ExecutorVariant::Agent(executor) => executor,
            ExecutorVariant::Command(executor) => executor,
            ExecutorVariant::MeteredCommand(executor) => executor,
            ExecutorVariant::Harness1(executor) => &**executor,
            ExecutorVariant::External(executor) => executor,
        }
    }

    fn executor_mut(&mut self) -> &mut dyn Executor {
        match &mut self.kind {
            ExecutorVariant::Agent(executor) => executor,
            ExecutorVariant::Command(executor) => executor,
            ExecutorVariant::MeteredCommand(executor) => executor,
            ExecutorVariant::Harness1(executor) => &mut **executor,
            ExecutorVariant::External(executor) => executor,
        }
    }

    pub(crate) async fn run(
        &self,
        services: Services<'_>,
        request: &RunRequest<'_>,
        spec: WorkspaceSpec,
    ) -> Result<(RunResult, Outputs)> {
        let timeout = request.timeout.unwrap_or(self.timeout).0;
        self.executor().run(services, request, timeout, spec).await
    }

    pub(crate) async fn check_program(&self, sandbox: &Sandbox, store: &Store) -> Result<Option<String>> {
        self.executor().check(sandbox, store).await
    }

    pub(crate) fn models(&self) -> Vec<&Model> {
        self.executor().models()
    }

    pub(crate) fn models_mut(&mut self) -> Vec<&mut Model> {
        self.executor_mut().models_mut()
    }

    pub(crate) fn ignored_components(&self) -> &'static [Component] {
        self.executor().ignores()
    }

    pub(crate) fn has_tools(&self) -> bool {
        self.executor().has_tools()
    }

    pub(crate) fn uses_mcp(&self) -> bool {
        self.executor().uses_mcp()
    }

    /// Returns whether the executor is a program of the user's.
    pub(crate) fn is_command(&self) -> bool {
        self.command_files().is_some()
    }

    /// Returns whether the executor is a program of the user's whose requests to a model would not pass the meter.
    pub(crate) fn is_unmetered(&self) -> bool {
        matches!(self.kind, ExecutorVariant::Command(_))
    }

    /// Returns whether the gateway adds the harness to the prompts of a user's own agent. It is `None` for any executor
    /// but a command with a model.
    pub(crate) fn injects_harness(&self) -> Option<bool> {
        let ExecutorVariant::MeteredCommand(command) = &self.kind else { return None };
        Some(command.injects_harness())
    }

    /// Returns the user's files that a command runs from, or `None` for any other executor.
    pub(crate) fn command_files(&self) -> Option<&Tree> {
        match &self.kind {
            ExecutorVariant::Command(command) => Some(&command.home),
            ExecutorVariant::MeteredCommand(command) => Some(&command.home),
            _ => None,
        }
    }

    /// Returns whether two executors run the same agent, though its model, its limits or its version may differ.
    pub(crate) fn runs_same_agent(&self, other: &Self) -> bool {
        match (&self.kind, &other.kind) {
            (ExecutorVariant::Agent(one), ExecutorVariant::Agent(other)) => one.has_tools() == other.has_tools(),
            (ExecutorVariant::Command(one), ExecutorVariant::Command(other)) => one.has_same_command_line(other),
            (ExecutorVariant::MeteredCommand(one), ExecutorVariant::MeteredCommand(other)) => {
                one.has_same_command_line(other)
            }
            (ExecutorVariant::Harness1(_), ExecutorVariant::Harness1(_)) => true,
            (ExecutorVariant::External(one), ExecutorVariant::External(other)) => one.tool == other.tool,
            _ => false,
        }
    }

    /// Returns the agent CLI that the executor drives, if it drives one.
    pub(crate) fn agent_cli(&self) -> Option<AgentCli> {
        let ExecutorVariant::External(cli) = &self.kind else { return None };
        Some(cli.tool)
    }

    /// Returns the name or path of the agent CLI's program, if the executor drives one.
    pub(crate) fn program_mut(&mut self) -> Option<&mut String> {
        let ExecutorVariant::External(cli) = &mut self.kind else { return None };
        Some(&mut cli.program)
    }

    /// Returns the corpus that the executor searches, if it is a search executor.
    pub(crate) fn corpus(&self) -> Option<&CorpusConfig> {
        let ExecutorVariant::Harness1(search) = &self.kind else { return None };
        Some(&search.corpus)
    }
}
