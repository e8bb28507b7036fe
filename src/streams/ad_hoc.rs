//! Provides what a session needs in order to run outside any stream.
//!
//! Such a session is sandboxed and metered like any other, and counts against the daily cap.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;

use super::preflight::check_templates;
use crate::environment::Environments;
use crate::error::Result;
use crate::executor::Services;
use crate::method::{CompiledConfig, ExecutorConfig, Goal, Job, Plan, StreamConfig};
use crate::project::ConfigSnapshot;
use crate::sandbox::{HostLog, Sandbox};
use crate::scheduler::{LedgerMeter, Owner};
use crate::store::Store;
use crate::task::Task;
use crate::unit::Unit;

pub(crate) struct AdHocSession {
    pub live: Arc<ConfigSnapshot>,
    pub compiled: Arc<CompiledConfig>,
    /// This is a draft store, so what is put into it is deleted with the session.
    pub store: Store,
    pub sandbox: Sandbox,
    pub environments: Arc<Environments>,
    corpora: PathBuf,
    host_log: HostLog,
    _scratch: TempDir,
}

pub(crate) async fn open_ad_hoc_session(owner: &Owner) -> Result<AdHocSession> {
    let live_config = &owner.state.live_config;
    let project = &owner.reader.project;
    let live = live_config.reload()?;
    let scratch = tempfile::tempdir_in(&live_config.scratch)?;
    let store = owner.reader.store.draft(scratch.path().join("store"));
    let config = StreamConfig::freeze(&live.settings, project, Plan::once(Goal::REFINE), 0, &store)?;
    check_templates(&config, &store)?;

    let mut private_paths = BTreeSet::from([project.root.clone()]);
    for stream in owner.reader.ledger.streams().await? {
        private_paths.extend(stream.sources);
    }
    let sandbox = Sandbox::choose(&config.sandbox, scratch.path(), &Vec::from_iter(private_paths)).await?;
    Ok(AdHocSession {
        live,
        compiled: CompiledConfig::of(store.put(&config)?, &store)?,
        store,
        sandbox,
        environments: owner.state.environments.clone(),
        corpora: project.corpora(),
        host_log: HostLog::default(),
        _scratch: scratch,
    })
}

impl AdHocSession {
    /// Fails, with the reason, if a model of `executor` cannot be called.
    pub(crate) fn services<'a>(
        &'a self,
        executor: &ExecutorConfig,
        meter: &'a LedgerMeter<'_>,
    ) -> Result<Services<'a>> {
        for model in executor.models() {
            self.live.model(&model.alias)?;
        }
        Ok(Services {
            store: &self.store,
            sandbox: &self.sandbox,
            environments: &self.environments,
            clients: &self.live.clients,
            meter,
            corpora: &self.corpora,
            on_progress: &|_| {},
            on_run: &|_| Ok(()),
            on_request: &|_| {},
            host_log: &self.host_log,
        })
    }

    pub(crate) fn job(&self, task: Task, unit: Unit) -> Result<Job> {
        let config = self.store.put(&self.compiled.config)?;
        Ok(Job::new(config, task, unit))
    }
}
