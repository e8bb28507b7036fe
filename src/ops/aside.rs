//! A session outside any stream. It is confined and paid for like any other, under the daily cap.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tempfile::TempDir;

use super::Owner;
use super::preflight::check_templates;
use crate::engine::{Live, Till};
use crate::executor::{Executor, Host};
use crate::method::{History, Job, Kit, Plan, Recipe};
use crate::sandbox::{Sandbox, Visits};
use crate::store::Store;
use crate::task::Task;
use crate::unit::{Goal, Unit};

pub(super) struct Aside {
    pub live: Arc<Live>,
    pub kit: Arc<Kit>,
    /// A draft.
    pub store: Store,
    pub sandbox: Sandbox,
    corpora: PathBuf,
    visits: Visits,
    _folder: TempDir,
}

impl Owner {
    pub(super) async fn aside(&self) -> Result<Aside> {
        let (machine, project) = (&self.engine.site.machine, &self.records.project);
        let (live, folder) = (machine.reload()?, tempfile::tempdir_in(&machine.scratch)?);
        let store = self.records.store.draft(folder.path().join("store"));
        let recipe = Recipe::freeze(&live.settings, project, Plan::once(Goal::Refine), 0, &store)?;
        check_templates(&recipe, &store)?;
        let sources = self.records.ledger.streams().await?.into_iter().flat_map(|stream| stream.sources);
        let private = Vec::from_iter(BTreeSet::from_iter(sources.chain([project.root.clone()])));
        let sandbox = Sandbox::choose(&recipe.sandbox, folder.path(), &private).await?;
        Ok(Aside {
            live,
            kit: Kit::of(store.put(&recipe)?, &store)?,
            store,
            sandbox,
            corpora: project.corpora(),
            visits: Visits::default(),
            _folder: folder,
        })
    }
}

impl Aside {
    /// Fails, with the reason, if a model of `executor` cannot be called.
    pub(super) fn host<'a>(&'a self, executor: &Executor, meter: &'a Till<'_>) -> Result<Host<'a>> {
        executor.models().iter().try_for_each(|model| self.live.model(&model.alias).map(drop))?;
        let Self { live, store, sandbox, corpora, visits, .. } = self;
        Ok(Host {
            store,
            sandbox,
            clients: &live.clients,
            meter,
            corpora,
            narrate: &drop,
            witness: &|_| Ok(()),
            overhear: &|_| {},
            visits,
        })
    }

    pub(super) fn job(&self, task: Task, unit: Unit) -> Result<Job> {
        let recipe = self.store.put(&self.kit.recipe)?;
        Ok(Job { recipe, task, unit, history: History::default(), library: Vec::new(), notes: String::new() })
    }
}
