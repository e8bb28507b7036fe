//! Runs a test command in a sandbox.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::report::TestResults;
use super::runner::{REPORT_VARIABLE, TestCommand};
use crate::error::Result;
use crate::sandbox::{GuestCommand, ProcessStatus, SandboxInstance};
use crate::text;

/// Some runners list their tests in their output, so nearly all of it is kept.
const MAX_OUTPUT_BYTES: usize = 32 << 20;
const MAX_TRANSCRIPT_CHARS: usize = 3000;

pub(crate) struct TestRun {
    /// A test that was skipped, or that never ran, is in neither set.
    pub passed: BTreeSet<String>,
    pub failed: BTreeSet<String>,
    pub status: ProcessStatus,
    /// This is the start and the end of what the command printed. Nothing in it is masked.
    pub transcript: String,
    pub elapsed: Duration,
}

impl TestCommand {
    /// Fails only if the sandbox broke, or could not start a shell.
    pub(crate) async fn run(&self, instance: &mut SandboxInstance, timeout: Duration) -> Result<TestRun> {
        let report_path = format!("{}/hone-test-report", instance.tmp);
        let mut launch = GuestCommand::shell(&self.command, timeout, MAX_OUTPUT_BYTES);
        launch.env.insert(REPORT_VARIABLE.into(), report_path.clone());
        // With this variable a runner waits for no key, and fails on a missing snapshot instead of writing it.
        launch.env.insert("CI".into(), "true".into());

        let started = Instant::now();
        let output = instance.run(launch).await??;
        let elapsed = started.elapsed();
        let report = instance.read(&report_path, MAX_OUTPUT_BYTES).await?.unwrap_or_default();
        let mut run = TestRun {
            passed: BTreeSet::new(),
            failed: BTreeSet::new(),
            status: output.status,
            transcript: text::clip(&output.transcript(), MAX_TRANSCRIPT_CHARS).into_owned(),
            elapsed,
        };
        for (name, passed) in TestResults::read(self.runner, &output, &report, &instance.work).0 {
            let names = if passed { &mut run.passed } else { &mut run.failed };
            names.insert(name);
        }
        Ok(run)
    }
}
