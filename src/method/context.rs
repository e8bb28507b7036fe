//! A job, with everything that it names loaded from the store. Every stage takes one.

use std::sync::Arc;

use super::compiled_config::CompiledConfig;
use super::domain_config::DomainConfig;
use super::job::Job;
use super::stream_config::StreamConfig;
use crate::config::templates::Templates;
use crate::environment::PreparedEnvironment;
use crate::error::{Error, ErrorKind, Result};
use crate::executor::{McpSetup, Services};
use crate::screen::secrets::{Concealment, Secrets};
use crate::screen::verdicts::VerdictFilter;
use crate::store::{Store, Tree};
use crate::unit::Unit;
use crate::{harness, text};

const MAX_TASK_SUMMARY_CHARS: usize = 300;

pub(crate) struct JobContext<'a> {
    pub services: Services<'a>,
    pub job: &'a Job,
    pub config: &'a StreamConfig,
    pub domain: &'a DomainConfig,
    pub templates: &'a Templates,
    pub task_files: Tree,
    /// This filter excuses none of the task's own markers, since it screens what is kept beyond the task.
    pub strict_verdict_filter: &'a VerdictFilter,
    /// These are the sandbox's secrets, the models' keys, and the values in the `.env` files of the task, the harness
    /// and the rollouts.
    pub secrets: Secrets,
}

impl<'a> JobContext<'a> {
    pub(crate) fn new(services: Services<'a>, job: &'a Job, compiled: &'a CompiledConfig) -> Result<Self> {
        let store = services.store;
        let config = &compiled.config;
        let domain = config.domain(&job.task.domain);
        let task_files = store.get_tree(job.task.files)?;

        let mut secrets = config.secrets();
        secrets.add_keys(services.clients.values().map(|client| &client.settings));
        secrets.add_env_files(&task_files, store)?;
        secrets.add_env_files(&domain.mcp.home_files(), store)?;
        secrets.add_env_files(&store.get(domain.harness)?, store)?;
        for (_, rollout) in job.history.rollouts() {
            let was_masked = rollout.shown != rollout.deliverable;
            if was_masked {
                secrets.add_env_files(&store.get(rollout.deliverable.files)?, store)?;
            }
        }

        Ok(Self {
            services,
            job,
            config,
            domain,
            templates: &compiled.templates,
            task_files,
            secrets,
            strict_verdict_filter: &compiled.verdict_filter,
        })
    }

    /// Prepares the task's environment, unless that has been done.
    pub(crate) async fn environment(&self) -> Result<Arc<PreparedEnvironment>> {
        let Services { environments, sandbox, store, .. } = self.services;
        let task = &self.job.task;
        environments.prepare(&self.config.environment_for(task), &task.title(), sandbox, store).await
    }

    /// Prepares the environment, if the unit has one, and learns the values in its `.env` files.
    pub(crate) async fn with_environment_secrets(mut self) -> Result<Self> {
        if !self.config.needs_environment(self.job.unit, &self.job.task) {
            return Ok(self);
        }
        let store = self.services.store;
        if let Some(files) = self.config.environment_for(&self.job.task).environment.build_files() {
            self.secrets.add_env_files(&store.get_tree(files)?, store)?;
        }
        if let Some(folder) = self.environment().await?.folder_after_setup() {
            self.secrets.add_env_files_at(&folder);
        }
        Ok(self)
    }

    pub(super) fn seed(&self) -> u32 {
        self.job.unit.seed(self.config.seed, &self.job.task.domain, &self.job.task.id)
    }

    /// Returns the MCP servers of the task's rollouts.
    pub(super) fn mcp_setup(&self) -> Option<McpSetup<'_>> {
        let servers = self.domain.usable_mcp_servers()?;
        Some(McpSetup { servers, secrets: &self.secrets, are_required: true })
    }

    /// Returns the concealment that keeps the secrets of the user's own harness from sessions.
    pub(super) fn concealment(&self) -> Result<Concealment> {
        let store = self.services.store;
        self.secrets.concealment_for(&store.get(self.domain.harness)?, store)
    }

    /// Returns the base harness with its secrets concealed. The files that change are written to `store`.
    pub(super) fn concealed_base(&self, store: &Store) -> Result<Tree> {
        self.concealment()?.conceal(&store.get(self.domain.harness)?, store)
    }

    /// Returns how much always-on text an edited harness may have. The user's own text never uses up an editor's room,
    /// however long it is.
    pub(super) fn always_on_cap(&self) -> Result<usize> {
        let store = self.services.store;
        harness::validate::always_on_cap(&store.get(self.domain.harness)?, &self.config.limits, store)
    }

    /// Cuts a text to one line that is fit for the library, with secrets and verdicts masked. A task's own markers are
    /// excused while it runs, but they are masked here, since the library serves other tasks too.
    pub(super) fn masked_line(&self, text: &str, max_chars: usize) -> String {
        let mut line = text::one_line(&self.secrets.mask(text), max_chars);
        self.strict_verdict_filter.mask(&mut line);
        line
    }

    /// Returns the task's prompt as a library entry quotes it.
    pub(super) fn task_summary(&self) -> String {
        self.masked_line(&self.job.task.prompt, MAX_TASK_SUMMARY_CHARS)
    }

    /// Returns whether the unit should go on without a result, in place of failing its task. `hone evolve` delivers
    /// every task whose first rollout ran, whatever becomes of the learning that was added to it. An outage is never
    /// passed over, since it can be waited out.
    pub(crate) fn can_pass_over(&self, error: &Error) -> bool {
        let is_added_learning = self.config.learning_share.is_some() && self.job.unit != Unit::Reference(1);
        is_added_learning && matches!(error.kind(), ErrorKind::Declined | ErrorKind::Other)
    }
}
