//! Prepares the environments of a submission's tasks, and tries their checks, before anything is spent.

use std::collections::HashSet;
use std::time::Duration;

use tokio::task::block_in_place;

use super::mcp_check::try_servers;
use crate::config::Network;
use crate::environment::{Environments, missing_in_output, programs_in};
use crate::error::{Problem, Result, bail};
use crate::executor::{Workspace, WorkspaceSpec};
use crate::ledger::NewTask;
use crate::method::{ExecutorConfig, StreamConfig};
use crate::sandbox::{GuestCommand, ProcessStatus, Sandbox, SandboxInstance};
use crate::store::{Hash, Spool, Store};
use crate::task::{Intake, Task};
use crate::text;

/// A check that lacks a program fails at once. One that is still running after this long can run.
const TRIAL_TIME: Duration = Duration::from_secs(10);
const MAX_OUTPUT_BYTES: usize = 4000;
/// No task asks an agent to write one of these, however often its prompt names them.
const TEST_RUNNERS: [&str; 8] = ["pytest", "tox", "nox", "mypy", "ruff", "flake8", "coverage", "pylint"];

pub(crate) struct EnvironmentPreflight<'a> {
    pub environments: &'a Environments,
    pub config: &'a StreamConfig,
    pub sandbox: &'a Sandbox,
    pub store: &'a Store,
}

/// Returns whether any task of the intake has a setup or an image, of its own or from its domain.
pub(crate) fn uses_environments(config: &StreamConfig, intake: &Intake) -> bool {
    intake.domains.iter().any(|domain| !config.domain(domain).environment.is_default())
        || intake.drafts.iter().flatten().any(|draft| draft.has_environment())
}

impl EnvironmentPreflight<'_> {
    /// Builds each image and runs each setup that the cache lacks. This can take very long.
    pub(crate) async fn prepare_all(&self, tasks: &Spool<NewTask>) -> Result<()> {
        self.environments.forget_idle();
        let mut seen = HashSet::new();
        for task in tasks.iter() {
            let task = task?.visible;
            let request = self.config.environment_for(&task);
            if !request.environment.is_default() && seen.insert(Hash::of_value(&request)?) {
                self.environments.prepare(&request, &task.title(), self.sandbox, self.store).await?;
            }
        }
        Ok(())
    }

    /// Fails if an executor's program, an MCP server or a check cannot run in a task's environment. Of the tasks with
    /// the same environment and whose checks call the same programs, only the first is tried.
    pub(crate) async fn try_all(&self, tasks: &Spool<NewTask>, checks_executors: bool) -> Result<()> {
        let mut seen_environments = HashSet::new();
        let mut seen_checks = HashSet::new();
        for task in tasks.iter() {
            let task = task?.visible;
            if !checks_executors && task.check.is_none() {
                continue;
            }
            let environment = Hash::of_value(&(&task.domain, self.config.environment_for(&task).environment))?;
            if checks_executors && seen_environments.insert(environment) {
                self.check_executors(&task).await?;
                try_servers(&task, self.config, self.environments, self.sandbox, self.store).await?;
            }
            if let Some(check) = &task.check
                && seen_checks.insert((environment, programs_in(check)))
            {
                self.try_check(check, &task).await?;
            }
        }
        Ok(())
    }

    async fn check_executors(&self, task: &Task) -> Result<()> {
        let request = self.config.environment_for(task);
        let environment = self.environments.prepare(&request, &task.title(), self.sandbox, self.store).await?;
        let mut checked: Vec<(&ExecutorConfig, bool)> = Vec::new();
        for unit in self.config.plan.possible_units() {
            let Some(executor) = self.config.executor_of(unit, &task.domain) else { continue };
            let is_in_environment = self.config.needs_environment(unit, task);
            if !checked.contains(&(executor, is_in_environment)) {
                checked.push((executor, is_in_environment));
                let sandbox = if is_in_environment { &environment.sandbox(self.sandbox) } else { self.sandbox };
                executor.check_program(sandbox, self.store).await?;
            }
        }
        Ok(())
    }

    /// Runs the check on the task's files as they are given. It is expected to fail there, but not for lack of a
    /// program.
    async fn try_check(&self, check: &str, task: &Task) -> Result<()> {
        let request = self.config.environment_for(task);
        let environment = self.environments.prepare(&request, &task.title(), self.sandbox, self.store).await?;
        let files = block_in_place(|| self.store.get_tree(task.files))?;
        let spec = WorkspaceSpec { environment: Some(environment), files: files.clone(), ..WorkspaceSpec::default() };
        let mut workspace = Workspace::open(self.sandbox, self.store, spec, &[]).await?;
        let finding = what_check_lacks(check, task, self.sandbox.network(), &mut workspace.instance).await;
        workspace.close(self.store).await?;
        let Some((lacking, output)) = finding else { return Ok(()) };
        let what = format!("the check of {} cannot run, since the sandbox lacks `{lacking}`", task.title());
        let hint =
            "install it with environment.setup, or name an environment.image that has it; see `hone help environments`";
        let mut secrets = self.config.secrets();
        secrets.add_env_files(&files, self.store)?;
        bail!(Problem::bad_input(what, hint).because(secrets.mask(&output)))
    }
}

/// Returns the program or module that the check failed for lack of, with the check's output.
async fn what_check_lacks(
    check: &str,
    task: &Task,
    network: &Network,
    instance: &mut SandboxInstance,
) -> Option<(String, String)> {
    let output = instance.run(GuestCommand::shell(check, TRIAL_TIME, MAX_OUTPUT_BYTES)).await.ok()?.ok()?;
    if matches!(output.status, ProcessStatus::SUCCESS | ProcessStatus::TimedOut) {
        return None;
    }
    let transcript = output.transcript();
    let missing = missing_in_output(&transcript);
    let may_be_the_agents =
        |module: &str| !TEST_RUNNERS.contains(&module) && task.prompt.to_lowercase().contains(&module.to_lowercase());
    let mut lacking = missing.python_modules.into_iter().find(|module| !may_be_the_agents(module));
    // With a network, the agent or the check itself may install a package.
    if *network == Network::None {
        lacking = lacking.or(missing.packages.first().copied());
    }
    for program in missing.programs {
        if !instance.has_program(program).await.ok()? {
            lacking = Some(program);
            break;
        }
    }
    Some((text::one_line(lacking?, 80), transcript))
}
