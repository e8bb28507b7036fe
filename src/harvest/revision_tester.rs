//! Runs a repository's tests at one revision, on the files and in the environment that a task would have.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::task::block_in_place;

use crate::config::{Settings, Timeout};
use crate::environment::{Environment, EnvironmentRequest, Environments, PreparedEnvironment};
use crate::error::{Context, Problem, Result, bail};
use crate::executor::{Workspace, WorkspaceSpec};
use crate::git::short_id;
use crate::sandbox::{HostLog, ProcessStatus, Sandbox};
use crate::screen::secrets::Secrets;
use crate::screen::verdicts::VerdictFilter;
use crate::store::{Store, Stored, Tree};
use crate::task::{Intake, ReadOptions};
use crate::test_suite::{TestCommand, TestRun, TestRunner};
use crate::text;

/// A whole suite gets this long.
const SUITE_TIMEOUT: Timeout = Timeout::minutes(30);
const MAX_NAMES_CHARS: usize = 600;

pub(crate) struct RevisionTester<'a> {
    pub repository: &'a Path,
    pub settings: &'a Settings,
    pub environments: &'a Environments,
    pub sandbox: &'a Sandbox,
    pub store: &'a Store,
}

pub(super) struct PreparedRevision {
    /// A task at this revision is given these files.
    pub files: Tree,
    pub environment: Arc<PreparedEnvironment>,
}

impl RevisionTester<'_> {
    /// Fails, with the cause, unless the tests run and pass at the commit `head`. Returns how many passed, if the
    /// runner tells.
    pub(crate) async fn check_tests_pass(
        &self,
        head: &str,
        environment: Environment,
        command: &str,
    ) -> Result<Option<usize>> {
        let revision = self.prepare(block_in_place(|| self.store_files(head))?, environment, head).await?;
        let test = TestCommand::reporting(command, &[]);
        let run = self.run(&revision, revision.files.clone(), &test, SUITE_TIMEOUT.0).await?;
        let repository = self.repository.display();
        let output = self.secrets_in(&revision.files)?.mask(&run.transcript).into_owned();
        let counts_tests = !matches!(test.runner, TestRunner::Other | TestRunner::Cargo);
        // pytest and unittest exit with 5 if they find no test.
        let has_no_error = matches!(run.status, ProcessStatus::Exited(0 | 5));
        if counts_tests && has_no_error && run.passed.is_empty() && run.failed.is_empty() {
            let what = format!("{repository} has no tests that `{command}` finds");
            bail!(Problem::bad_input(what, "give the command that runs them, as --test COMMAND").because(output));
        }
        if run.status != ProcessStatus::SUCCESS {
            let what = format!("the tests of {repository} fail at HEAD, when `{command}` runs them in the sandbox");
            let hint = "mend them, or give a --test COMMAND that leaves out those which need a network or a service";
            let failed = Vec::from_iter(run.failed.iter().map(String::as_str));
            let names = text::one_line(&failed.join(", "), MAX_NAMES_CHARS);
            let cause = if counts_tests && !failed.is_empty() {
                format!("{} failed: {names}\n{output}", text::count(failed.len(), "test"))
            } else {
                output
            };
            bail!(Problem::bad_input(what, hint).because(cause));
        }
        Ok(counts_tests.then_some(run.passed.len()))
    }

    /// Takes the revision in as a task's files would be taken, so that a setup's cached result serves both.
    pub(super) fn store_files(&self, revision: &str) -> Result<Stored<Tree>> {
        let files = vec![self.repository.to_owned()];
        let options = ReadOptions { files, revision: Some(revision.into()), ..ReadOptions::default() };
        let row = json!({"prompt": "Run the tests."}).to_string();
        let intake = Intake::from_lines(&row, 1, self.repository, &options, self.settings).map_err(|problem| {
            let what = format!("the files of commit {} cannot be used", short_id(revision));
            Problem { what, is_in_line: false, ..problem }
        })?;
        let verdict_filter = VerdictFilter::new(&self.settings.verdicts)?;
        let stored = intake.store(self.store, &verdict_filter)?.next().context("the intake holds no task")??;
        Ok(stored.task.files)
    }

    pub(super) async fn prepare(
        &self,
        files: Stored<Tree>,
        environment: Environment,
        revision: &str,
    ) -> Result<PreparedRevision> {
        let request = EnvironmentRequest { environment, files };
        let title = format!("commit {}", short_id(revision));
        let environment = self.environments.prepare(&request, &title, self.sandbox, self.store).await?;
        Ok(PreparedRevision { files: self.store.get_tree(files)?, environment })
    }

    /// Runs the command in a new sandbox that holds `files`.
    pub(super) async fn run(
        &self,
        revision: &PreparedRevision,
        files: Tree,
        command: &TestCommand,
        timeout: Duration,
    ) -> Result<TestRun> {
        let spec = WorkspaceSpec {
            environment: Some(revision.environment.clone()),
            files,
            online: Some(HostLog::default()),
            ..WorkspaceSpec::default()
        };
        let mut workspace = Workspace::open(self.sandbox, self.store, spec, &[]).await?;
        let run = command.run(&mut workspace.instance, timeout).await;
        workspace.close(self.store).await?;
        run
    }

    pub(super) fn secrets_in(&self, files: &Tree) -> Result<Secrets> {
        let mut secrets = Secrets::of_settings(self.settings);
        secrets.add_env_files(files, self.store)?;
        Ok(secrets)
    }
}
