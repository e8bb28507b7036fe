//! Runs the domain's executor on the task, with one harness.

use std::time::Duration;

use serde_json::json;
use tokio::task::block_in_place;

use super::check::run_check;
use super::record::record;
use super::replace_imported::ReplacedFiles;
use crate::error::Result;
use crate::executor::{Collect, Ending, OutputSpec, Outputs, RunRequest, RunResult, Services, WorkspaceSpec};
use crate::harness::{self, Harness};
use crate::method::context::JobContext;
use crate::method::outcome::Rollout;
use crate::method::plan::Goal;
use crate::sandbox::Sandbox;
use crate::store::{Quota, Stored, Tree};
use crate::unit::{HARNESS_FOLDER, Role};

/// A failure that the job can pass over is recorded as a rollout that did not run.
pub(crate) async fn roll_out(context: &JobContext<'_>, harness: Stored<Tree>) -> Result<Rollout> {
    match run_domains_executor(context, harness).await {
        Err(error) if context.can_pass_over(&error) => {
            let not_run = RunResult {
                ending: Ending::NotRun(format!("{error:#}")),
                message: String::new(),
                trajectory: None,
                elapsed: Duration::ZERO,
                failed_to_start: None,
            };
            roll_out_with(context, harness, Tree::default(), |_, _| async { Ok((not_run, Outputs::default())) }).await
        }
        result => result,
    }
}

async fn run_domains_executor(context: &JobContext<'_>, harness: Stored<Tree>) -> Result<Rollout> {
    let store = context.services.store;
    let task = &context.job.task;
    let harness_files = harness::without_placeholders(store, &store.get(harness)?)?;
    let request = RunRequest {
        role: Role::Rollout,
        label: context.job.unit.label(),
        prompt: context.templates.render("rollout.md", &json!({"task": task}))?,
        shared_prefix_bytes: 0,
        pictures: &[],
        schema: None,
        error: None,
        secrets: None,
        seed: context.seed(),
        is_training_sample: context.config.plan.goal == Goal::SAMPLE,
        timeout: task.timeout,
        harness: &Harness::of(store, &harness_files)?,
        mcp: context.mcp_setup(),
        templates: context.templates,
        limits: &context.config.limits,
    };
    let replaced = block_in_place(|| ReplacedFiles::of(context, &harness_files))?;
    let run_executor = |sandbox: Sandbox, spec| async move {
        let services = Services { sandbox: &sandbox, ..context.services };
        let Some(replaced) = replaced else { return context.domain.executor.run(services, &request, spec).await };
        let (result, mut outputs) = context.domain.executor.run(services, &request, replaced.apply_to(spec)).await?;
        replaced.withhold_from(&mut outputs);
        Ok((result, outputs))
    };
    roll_out_with(context, harness, harness_files, run_executor).await
}

/// Records as a rollout of `harness` whatever `work` does in the task's workspace.
pub(crate) async fn roll_out_with<Work: Future<Output = Result<(RunResult, Outputs)>>>(
    context: &JobContext<'_>,
    harness: Stored<Tree>,
    harness_files: Tree,
    work: impl FnOnce(Sandbox, WorkspaceSpec) -> Work,
) -> Result<Rollout> {
    let environment = context.environment().await?;
    let sandbox = environment.sandbox(context.services.sandbox);

    let spec = WorkspaceSpec { environment: Some(environment.clone()), ..workspace_spec(context, harness_files) };

    let (run, mut outputs) = work(sandbox, spec).await?;
    context.services.report_run(&run, &[&context.task_files])?;
    let check = run_check(context, &mut outputs).await?;
    block_in_place(|| record(context, harness, &environment, run, outputs, check))
}

fn workspace_spec(context: &JobContext<'_>, harness_files: Tree) -> WorkspaceSpec {
    let task = &context.job.task;
    let limits = &context.config.limits;
    let quota = Quota { bytes: limits.deliverable_bytes, files: limits.deliverable_files, setting: "deliverable" };
    let output_spec = OutputSpec { quota, outputs: task.outputs.clone(), is_repository: task.repository };
    WorkspaceSpec {
        files: context.task_files.clone(),
        read_only: vec![(HARNESS_FOLDER, harness_files)],
        collect: Collect::Everything(output_spec),
        online: Some(context.services.host_log.clone()),
        ..WorkspaceSpec::default()
    }
}
