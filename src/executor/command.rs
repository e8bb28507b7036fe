//! Runs any program as an executor or editor. The program reads a request on standard input, and writes its message on
//! standard output.
//!
//! This is the file to copy for a new executor. Its `run` has the usual three steps: open a workspace, work in its
//! sandbox, and close the workspace to collect the files. This program's model requests are not metered;
//! `metered_command/` runs a program whose requests are.

use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::command_line::CommandLine;
use super::interface::Executor;
use super::outputs::Outputs;
use super::request::RunRequest;
use super::result::{Ending, RunResult, StartFailure};
use super::services::Services;
use super::workspace::{Workspace, WorkspaceSpec};
use crate::config::Model;
use crate::error::{Outage, Result, bail};
use crate::sandbox::{CommandOutput, GuestCommand, ProcessStatus, Sandbox, SandboxInstance};
use crate::store::{Store, Tree};
use crate::text;
use crate::trajectory::Trajectory;

/// A program reports an outage with this status, which `sysexits.h` calls `EX_TEMPFAIL`.
const OUTAGE_STATUS: ProcessStatus = ProcessStatus::Exited(75);
const MAX_STDERR_CHARS: usize = 1000;
const MAX_OUTAGE_DETAIL_CHARS: usize = 400;

/// Python and Node.js print these messages when they cannot import a module.
static FAILED_IMPORT: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r"(?m)^(?:ModuleNotFoundError|ImportError):|Cannot find (?:module|package) '"));

/// An executor is stored with its stream and sent to workers, so it holds only data that can be serialised.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CommandExecutor {
    #[serde(rename = "run")]
    command_line: CommandLine,
    /// These copies of the project's files that the command line names go in the sandbox's home folder.
    pub home: Tree,
}

#[async_trait]
impl Executor for CommandExecutor {
    async fn run(
        &self,
        services: Services<'_>,
        request: &RunRequest<'_>,
        time: Duration,
        spec: WorkspaceSpec,
    ) -> Result<(RunResult, Outputs)> {
        let mut workspace = self.open_workspace(services.sandbox, services.store, spec).await?;
        let result = self.run_program(request, time, &mut workspace.instance).await?;
        let outputs = workspace.close(services.store).await?;
        Ok((result, outputs))
    }

    async fn check(&self, sandbox: &Sandbox, store: &Store) -> Result<Option<String>> {
        let workspace = self.open_workspace(sandbox, store, WorkspaceSpec::default()).await?;
        self.command_line.check_program(workspace, store).await?;
        Ok(None)
    }

    fn models(&self) -> Vec<&Model> {
        Vec::new()
    }

    fn models_mut(&mut self) -> Vec<&mut Model> {
        Vec::new()
    }
}

impl CommandExecutor {
    /// Makes the executor from its settings. Later changes to the project's files do not affect it.
    pub(crate) fn freeze(argv: &[String], project: &Path, store: &Store) -> Result<Self> {
        let (command_line, home) = CommandLine::freeze(argv, project, store)?;
        Ok(Self { command_line, home })
    }

    pub(crate) fn has_same_command_line(&self, other: &Self) -> bool {
        self.command_line == other.command_line
    }

    async fn open_workspace(&self, sandbox: &Sandbox, store: &Store, spec: WorkspaceSpec) -> Result<Workspace> {
        let readable = self.command_line.host_files();
        let spec = WorkspaceSpec { home: self.home.clone(), ..spec };
        Workspace::open(sandbox, store, spec, &readable).await
    }

    async fn run_program(
        &self,
        request: &RunRequest<'_>,
        time: Duration,
        instance: &mut SandboxInstance,
    ) -> Result<RunResult> {
        let max_bytes = request.limits.reply_bytes;
        let trajectory_path = format!("{}/trajectory.json", instance.tmp);
        let mut launch = GuestCommand::new(self.command_line.argv(&instance.home), time, max_bytes);
        launch.stdin = request_line(request);
        launch.env.insert("HONE_TRAJECTORY".into(), trajectory_path.clone());
        launch.env.insert("HONE_SEED".into(), request.seed.to_string());

        let started = Instant::now();
        let outcome = instance.run(launch).await;
        let elapsed = started.elapsed();
        let output = match outcome {
            Ok(Ok(output)) => output,
            Ok(Err(reason)) => bail!(self.command_line.cannot_start(reason)),
            // The sandbox had started, so the program broke it. That is an ending, and not an outage.
            Err(broken) => {
                return Ok(RunResult {
                    ending: Ending::Crashed(broken.to_string()),
                    message: String::new(),
                    trajectory: None,
                    elapsed,
                    failed_to_start: None,
                });
            }
        };

        let ending = command_ending(&self.command_line, &output)?;
        let trajectory = read_trajectory(instance, &trajectory_path, max_bytes).await;
        let failed_to_start = start_failure(&output, trajectory.as_ref());
        let message = output.stdout.trim().to_owned();
        Ok(RunResult { ending, message, trajectory, elapsed, failed_to_start })
    }
}

/// Reads how a program ended from its exit status alone.
pub(super) fn command_ending(command_line: &CommandLine, output: &CommandOutput) -> Result<Ending, Outage> {
    let stderr = text::clip(output.stderr.trim(), MAX_STDERR_CHARS);
    match output.status {
        ProcessStatus::SUCCESS => Ok(Ending::Finished),
        ProcessStatus::TimedOut => Ok(Ending::OutOfTime),
        OUTAGE_STATUS => Err(Outage::ReportedByProgram {
            program: command_line.display_name(),
            detail: text::one_line(&stderr, MAX_OUTAGE_DETAIL_CHARS),
        }),
        status => Ok(Ending::Crashed(format!("{status}\n{stderr}").trim().into())),
    }
}

/// Returns the line of JSON that the program reads on standard input.
pub(super) fn request_line(request: &RunRequest<'_>) -> String {
    let RunRequest { role, label, prompt, schema, error, .. } = request;
    let fields = json!({"role": role, "label": label, "prompt": prompt, "schema": schema, "error": error});
    format!("{fields}\n")
}

/// Returns `None` if the program wrote no trajectory, or one that is not valid ATIF.
async fn read_trajectory(instance: &mut SandboxInstance, path: &str, max_bytes: usize) -> Option<Trajectory> {
    let Ok(Ok(text)) = instance.read(path, max_bytes).await else { return None };
    let atif = serde_json::from_str(&text).ok()?;
    Trajectory::from_atif(&atif)
}

fn start_failure(output: &CommandOutput, trajectory: Option<&Trajectory>) -> Option<StartFailure> {
    let exited_with_error = matches!(output.status, ProcessStatus::Exited(1..));
    if !exited_with_error || trajectory.is_some() {
        None
    } else if FAILED_IMPORT.is_match(&output.stderr) {
        Some(StartFailure::Import)
    } else if output.stdout.trim().is_empty() {
        Some(StartFailure::Silent)
    } else {
        None
    }
}
