//! Grades by a task's hidden tests. The work scores 1 if each of the listed tests passes, and 0 if one fails.
//! Work that passes only by changing what the test command does is left ungraded.

use super::grader::{restore, restore_test_config};
use crate::environment::missing_in_output;
use crate::error::Result;
use crate::executor::{Workspace, WorkspaceSpec};
use crate::method::{JobContext, Mark, Rollout};
use crate::sandbox::ProcessStatus;
use crate::store::{Tree, TreePath};
use crate::task::{AnswerKey, CommitFix, HiddenTests};
use crate::test_suite::{FileKind, TestRun, TestRunner, is_test_module, may_define_command};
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
    let store = context.services.store;
    let given = store.get(task.files)?;
    let mut files = rollout.files_left(task, store)?;
    restore_test_config(&mut files, task, store)?;
    // The agent's own tests may clash with the hidden ones, and its changes to their helpers may make anything pass.
    restore(&mut files, &given, |path| {
        is_test_module(path) || (given.contains_key(path) && FileKind::of(path) == FileKind::Test)
    });
    let hidden = tests.changes(answer_key);
    let mark = grade(tests, hidden.applied_to(&files), context).await?;

    // Where only the exit status counts, an agent could pass by making the command do nothing.
    let defines_command =
        |path: &TreePath| tests.runner == TestRunner::Other && may_define_command(path, &tests.command);
    let changed = Vec::from_iter(files.differences(&given).into_iter().filter(|path| defines_command(path)).cloned());
    if changed.is_empty() || mark.score != Some(1.0) {
        return Ok(mark);
    }
    let mut with_fix = given;
    with_fix.replay(&Tree::default(), &answer_key.files.subtree(CommitFix::FOLDER));
    restore(&mut files, &with_fix, defines_command);
    let mark = grade(tests, hidden.applied_to(&files), context).await?;
    if mark.score == Some(1.0) {
        return Ok(mark);
    }
    // The change may also be an honest one, such as a new file of code in a Makefile.
    let names = text::one_line(&Vec::from_iter(changed.iter().map(ToString::to_string)).join(", "), MAX_NAMES_CHARS);
    Ok(Mark::ungraded(format!("the tests pass only with the agent's change to {names}")))
}

async fn grade(tests: &HiddenTests, files: Tree, context: &JobContext<'_>) -> Result<Mark> {
    let services = context.services;
    let spec = WorkspaceSpec {
        environment: Some(context.environment().await?),
        files,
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
