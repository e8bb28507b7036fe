//! Finds the tests that steadily fail before a commit and pass after it.
//!
//! The tests run just as a grader will run them, so a task scores 1 with its commit's fix and 0 with no change.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::task::block_in_place;

use super::candidate::{CommitCandidate, CommitChanges};
use super::commands::TaskCommands;
use super::journal::{CommitState, LeftOutReason, VerifiedTests};
use crate::config::Timeout;
use crate::environment::Environment;
use crate::error::{Context, Error, ErrorKind, Outage, Result};
use crate::harvest::revision_tester::{PreparedRevision, RevisionTester};
use crate::sandbox::ProcessStatus;
use crate::store::Tree;
use crate::task::HiddenTests;
use crate::test_suite::{TestCommand, TestRun};

/// The tests run this often without the fix, and as often with it.
const RUNS: usize = 3;
/// A task's `check` gets this long too.
const FIRST_RUN_TIMEOUT: Timeout = Timeout::minutes(10);
/// Later runs get so many times as long as the first run with the fix took, since a bug may make a test hang.
const TIMEOUT_FACTOR: u32 = 10;
const MIN_TIMEOUT: Timeout = Timeout::minutes(2);

struct Verification<'a> {
    tester: &'a RevisionTester<'a>,
    parent: PreparedRevision,
    changes: &'a CommitChanges,
}

/// Returns `Verified`, or why the commit is left out. `to_try` must not be empty.
pub(super) async fn verify(
    tester: &RevisionTester<'_>,
    candidate: &CommitCandidate,
    changes: &CommitChanges,
    to_try: &[(TaskCommands, Environment)],
) -> Result<CommitState> {
    let files = match block_in_place(|| tester.store_files(&candidate.parent)) {
        Ok(files) => files,
        Err(error) => return left_out_for(error),
    };
    let mut last_failure = None;
    for (commands, environment) in to_try {
        let state = match tester.prepare(files, environment.clone(), &candidate.parent).await {
            Ok(parent) => Verification { tester, parent, changes }.compare_runs(commands).await?,
            Err(error) => left_out_for(error)?,
        };
        let other_commands_may_work = matches!(
            state,
            CommitState::LeftOut { reason: LeftOutReason::SetupFails | LeftOutReason::NothingPasses, .. }
        );
        if !other_commands_may_work {
            return Ok(state);
        }
        last_failure = Some(state);
    }
    last_failure.context("there was no command to try")
}

/// An error that is not this commit's own, such as a full disk, is passed on.
fn left_out_for(error: Error) -> Result<CommitState> {
    match error.kind() {
        ErrorKind::Outage(Outage::EnvironmentFails { output, .. }) => {
            Ok(CommitState::left_out_because(LeftOutReason::SetupFails, output))
        }
        ErrorKind::Problem(problem) => {
            Ok(CommitState::left_out_because(LeftOutReason::UnusableFiles, problem.message()))
        }
        _ => Err(error),
    }
}

impl Verification<'_> {
    async fn compare_runs(&self, commands: &TaskCommands) -> Result<CommitState> {
        let test = &commands.test;
        let fixed = self.changes.fix.applied_to(&self.parent.files);
        let before = self.changes.tests.applied_to(&self.parent.files);
        let after = self.changes.tests.applied_to(&fixed);

        let (command, first) = self.first_run(test, &after).await?;
        if first.passed.is_empty() {
            let output = self.tester.secrets_in(&after)?.mask(&first.transcript).into_owned();
            return Ok(CommitState::left_out_because(LeftOutReason::NothingPasses, output));
        }
        let timeout = Duration::from_secs(first.elapsed.as_secs() + 1) * TIMEOUT_FACTOR;
        let timeout = timeout.max(MIN_TIMEOUT.0);

        let passed_before = self.run(&before, &command, timeout).await?.passed;
        let mut fail_to_pass = &first.passed - &passed_before;
        let mut pass_to_pass = &first.passed & &passed_before;
        if fail_to_pass.is_empty() {
            return Ok(CommitState::left_out(LeftOutReason::NothingFails));
        }
        for _ in 1..RUNS {
            let passed_before = self.run(&before, &command, timeout).await?.passed;
            let passed_after = self.run(&after, &command, timeout).await?.passed;
            fail_to_pass.retain(|name| passed_after.contains(name) && !passed_before.contains(name));
            pass_to_pass.retain(|name| passed_after.contains(name) && passed_before.contains(name));
            if fail_to_pass.is_empty() {
                return Ok(CommitState::left_out(LeftOutReason::Flaky));
            }
        }

        let given_tests = self.run(&fixed, &TestCommand::plain(test), FIRST_RUN_TIMEOUT.0).await?;
        let tests = self.hidden_tests(command, timeout, fail_to_pass, pass_to_pass);
        let given_tests_pass = given_tests.status == ProcessStatus::SUCCESS;
        Ok(CommitState::Verified(Box::new(VerifiedTests { tests, commands: commands.clone(), given_tests_pass })))
    }

    /// Runs only the test files that the commit changed or, if the runner finds no test in those, the whole suite.
    async fn first_run(&self, test: &str, after: &Tree) -> Result<(TestCommand, TestRun)> {
        let changed_files: Vec<&str> = self.changes.tests.written.keys().map(|path| &**path).collect();
        let narrow = TestCommand::reporting(test, &changed_files);
        let whole = TestCommand::reporting(test, &[]);
        let run = self.run(after, &narrow, FIRST_RUN_TIMEOUT.0).await?;
        let found_no_test = run.passed.is_empty() && run.failed.is_empty() && run.status != ProcessStatus::TimedOut;
        if !found_no_test || narrow.command == whole.command {
            return Ok((narrow, run));
        }
        let run = self.run(after, &whole, FIRST_RUN_TIMEOUT.0).await?;
        Ok((whole, run))
    }

    async fn run(&self, files: &Tree, command: &TestCommand, timeout: Duration) -> Result<TestRun> {
        self.tester.run(&self.parent, files.clone(), command, timeout).await
    }

    fn hidden_tests(
        &self,
        command: TestCommand,
        timeout: Duration,
        fail_to_pass: BTreeSet<String>,
        pass_to_pass: BTreeSet<String>,
    ) -> HiddenTests {
        HiddenTests {
            command: command.command,
            runner: command.runner,
            timeout: Timeout(timeout),
            fail_to_pass: Vec::from_iter(fail_to_pass),
            pass_to_pass: Vec::from_iter(pass_to_pass),
            removed: self.changes.tests.removed.iter().cloned().collect(),
        }
    }
}
