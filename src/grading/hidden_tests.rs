//! Grades by a task's hidden tests. The work scores 1 if each of the listed tests passes, and otherwise 0.

use super::grader::restore_test_config;
use crate::environment::missing_in_output;
use crate::error::Result;
use crate::executor::{Workspace, WorkspaceSpec};
use crate::method::{JobContext, Mark, Rollout};
use crate::sandbox::ProcessStatus;
use crate::task::{AnswerKey, HiddenTests};
use crate::test_suite::TestRun;
use crate::text;

const MAX_NAMES_CHARS: usize = 300;
const MAX_OUTPUT_CHARS: usize = 600;

pub(super) async fn run(
    tests: &HiddenTests,
    answer_key: &AnswerKey,
    rollout: &Rollout,
    context: &JobContext<'_>,
) -> Result<Mark> {
    let task = &context.job.task;
    let services = context.services;
    let mut files = rollout.files_left(task, services.store)?;
    restore_test_config(&mut files, task, services.store)?;
    let spec = WorkspaceSpec {
        environment: Some(context.environment().await?),
        files: tests.changes(answer_key).applied_to(&files),
        online: Some(services.host_log.clone()),
        ..WorkspaceSpec::default()
    };
    let mut workspace = Workspace::open(services.sandbox, services.store, spec, &[]).await?;
    let result = tests.test_command().run(&mut workspace.instance, tests.timeout.0).await;
    workspace.close(services.store).await?;
    let mut run = match result {
        Ok(run) => run,
        Err(error) => return Ok(Mark::ungraded(format!("the tests did not run: {error}"))),
    };
    context.secrets.mask_in_place(&mut run.transcript);
    Ok(mark(tests, &run))
}

fn mark(tests: &HiddenTests, run: &TestRun) -> Mark {
    let wanted = tests.fail_to_pass.iter().chain(&tests.pass_to_pass);
    let total = text::count(wanted.clone().count(), "hidden test");
    let failed: Vec<&str> = wanted.filter(|name| !run.passed.contains(*name)).map(String::as_str).collect();
    if failed.is_empty() {
        return Mark::of(1.0, format!("{total} passed"));
    }
    if run.status == ProcessStatus::TimedOut {
        return Mark::of(0.0, "the hidden tests ran out of time");
    }
    let output = text::clip(&run.transcript, MAX_OUTPUT_CHARS);
    if run.passed.is_empty() && lacks_its_runner(tests, &run.transcript) {
        return Mark::ungraded(format!("the tests could not run: {output}"));
    }
    let names = text::one_line(&failed.join(", "), MAX_NAMES_CHARS);
    let mut detail = format!("{} of {total} did not pass: {names}", failed.len());
    if run.passed.is_empty() {
        detail += &format!("\n{output}");
    }
    Mark::of(0.0, detail)
}

/// Only a program that the command itself names counts. Any other may be one that the agent was to write.
fn lacks_its_runner(tests: &HiddenTests, output: &str) -> bool {
    let missing = missing_in_output(output);
    let mut names = missing.programs.iter().chain(&missing.python_modules).chain(&missing.packages);
    names.any(|name| tests.command.split_whitespace().any(|word| word == *name))
}
