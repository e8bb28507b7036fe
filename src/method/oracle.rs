//! Oracle: runs a task's own solution in place of the agent, and records what it did as a rollout.
//!
//! Invariant: the rollout shows the answer key, so no session may read it. Its plan has no other unit, and no stream
//! may reuse it as a reference.

use std::time::{Duration, Instant};

use super::context::JobContext;
use super::outcome::Rollout;
use super::rollout::roll_out_with;
use crate::config::Timeout;
use crate::error::{Context, Result};
use crate::executor::{Ending, Outputs, RunResult, Workspace, WorkspaceSpec};
use crate::sandbox::{CommandOutput, GuestCommand, ProcessStatus, SandboxInstance};
use crate::store::Tree;
use crate::task::{AnswerKey, BenchmarkScript, CommitFix, SOLUTION, Solution};
use crate::text::{self, shell_word};

const SCRIPT_WITHOUT_IMAGE: &str = include_str!("oracle_without_image.sh");
/// This folder of the sandbox's home holds the files that a commit wrote.
const FIX_FOLDER: &str = "fix";
/// This removes the files from `$2` on, and then copies the folder `$1` over the work folder.
const APPLY_FIX: &str = r#"fix=$1; shift; rm -f -- "$@" && if [ -d "$fix" ]; then cp -Rpf "$fix/." .; fi"#;
const DEFAULT_TIMEOUT: Timeout = Timeout::minutes(20);
const MAX_STDERR_CHARS: usize = 1000;

pub(crate) async fn run(context: &JobContext<'_>) -> Result<Rollout> {
    let answer_key = context.job.answer_key.as_ref().context("the plan does not open the answer key")?;
    if let Some(fix) = CommitFix::of(answer_key) {
        return apply_fix(context, &fix, answer_key).await;
    }
    let solution: Option<Solution> = serde_json::from_value(answer_key.field(SOLUTION).clone())?;
    let solution = solution.context("the task has no solution of its own")?;
    let mut home = Tree::default();
    for (step, script) in solution.scripts.iter().enumerate() {
        home.insert_under(&folder_of_step(step), &script.files(&answer_key.files));
    }
    let work = |_, spec| run_solution(context, &solution, WorkspaceSpec { home, ..spec });
    roll_out_with(context, context.domain.harness, Tree::default(), work).await
}

/// Makes the changes of the commit that the task was made from, except those to its tests.
async fn apply_fix(context: &JobContext<'_>, fix: &CommitFix, answer_key: &AnswerKey) -> Result<Rollout> {
    let services = context.services;
    let mut home = Tree::default();
    home.insert_under(FIX_FOLDER, &answer_key.files.subtree(CommitFix::FOLDER));
    let work = async |_, spec| {
        let mut workspace =
            Workspace::open(services.sandbox, services.store, WorkspaceSpec { home, ..spec }, &[]).await?;
        let fix_folder = format!("{}/{FIX_FOLDER}", workspace.instance.home);
        let mut argv = Vec::from(["/bin/sh", "-c", APPLY_FIX, "sh", &fix_folder].map(String::from));
        argv.extend(fix.removed.iter().map(ToString::to_string));
        let started = Instant::now();
        let launch = GuestCommand::new(argv, DEFAULT_TIMEOUT.0, BenchmarkScript::MAX_OUTPUT_BYTES);
        let ending = ending_of(&workspace.instance.run(launch).await??);
        let message = format!("These are the changes of the commit {}.", fix.commit);
        let run = RunResult { ending, message, trajectory: None, elapsed: started.elapsed(), failed_to_start: None };
        Ok((run, workspace.close(services.store).await?))
    };
    roll_out_with(context, context.domain.harness, Tree::default(), work).await
}

/// Runs the script of each step in turn, until one fails. The message is what the scripts printed.
async fn run_solution(
    context: &JobContext<'_>,
    solution: &Solution,
    spec: WorkspaceSpec,
) -> Result<(RunResult, Outputs)> {
    let services = context.services;
    let timeout = context.job.task.timeout.unwrap_or(DEFAULT_TIMEOUT).0;
    let mut workspace = Workspace::open(services.sandbox, services.store, spec, &[]).await?;
    let started = Instant::now();
    let mut message = String::new();
    let mut ending = Ending::Finished;
    for step in 0..solution.scripts.len() {
        let time_left = timeout.saturating_sub(started.elapsed());
        ending = match run_step(context, solution, step, time_left, &mut workspace.instance).await {
            Ok(output) => {
                message.push_str(&output.stdout);
                ending_of(&output)
            }
            Err(error) => Ending::Crashed(format!("{error:#}")),
        };
        if ending != Ending::Finished {
            break;
        }
    }
    if message.trim().is_empty() {
        message = "The task's own solution printed nothing.".into();
    }
    let run = RunResult { ending, message, trajectory: None, elapsed: started.elapsed(), failed_to_start: None };
    Ok((run, workspace.close(services.store).await?))
}

async fn run_step(
    context: &JobContext<'_>,
    solution: &Solution,
    step: usize,
    time: Duration,
    instance: &mut SandboxInstance,
) -> Result<CommandOutput> {
    let script = &solution.scripts[step];
    let files = format!("{}/{}", instance.home, folder_of_step(step));
    let mut env = script.variables.resolve(&context.config.sandbox.env).values;
    // Harbor sets this too, so that a solution which installs a package is asked no questions.
    env.entry("DEBIAN_FRONTEND".into()).or_insert("noninteractive".into());

    let launch = if let Some(workdir) = &solution.replaced_workdir {
        let command = format!("files={} root={}\n{SCRIPT_WITHOUT_IMAGE}", shell_word(&files), shell_word(workdir));
        GuestCommand { env, ..GuestCommand::shell(&command, time, BenchmarkScript::MAX_OUTPUT_BYTES) }
    } else {
        BenchmarkScript::install(instance, &files, &script.place).await?;
        script.launch(env, time)
    };
    Ok(instance.run(launch).await??)
}

fn ending_of(output: &CommandOutput) -> Ending {
    match output.status {
        ProcessStatus::SUCCESS => Ending::Finished,
        ProcessStatus::TimedOut => Ending::OutOfTime,
        status => {
            let stderr = text::clip(output.stderr.trim(), MAX_STDERR_CHARS);
            Ending::Crashed(format!("{status}\n{stderr}").trim().into())
        }
    }
}

/// Returns the folder in the sandbox's home that holds the files of a step's script.
fn folder_of_step(step: usize) -> String {
    format!("solution-{step}")
}
