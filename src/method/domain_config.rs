//! The base harness and the executor of one domain, frozen when a stream is made.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::executor_config::ExecutorConfig;
use crate::config::{DomainSettings, ExecutorKind, ExecutorSettings, Settings};
use crate::environment::Environment;
use crate::error::{Problem, Result};
use crate::executor::McpServers;
use crate::harness::{FrozenImport, ImportRecord};
use crate::project::Project;
use crate::store::{Store, Stored, Tree};
use crate::{harness, text};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DomainConfig {
    /// The base harness was read from this folder, which is written as the settings name it.
    pub folder: String,
    pub harness: Stored<Tree>,
    pub executor: ExecutorConfig,
    pub guidance: String,
    #[serde(default, skip_serializing_if = "Environment::is_default")]
    pub environment: Environment,
    #[serde(default, skip_serializing_if = "McpServers::is_empty")]
    pub mcp: McpServers,
    /// The harness was imported from these folders.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub imports: Vec<FrozenImport>,
}

impl DomainConfig {
    pub(crate) fn freeze(
        domain: &DomainSettings,
        settings: &Settings,
        project: &Project,
        store: &Store,
    ) -> Result<Self> {
        let executor_settings = domain.executor.as_ref().unwrap_or(&settings.executor);
        let executor = ExecutorConfig::freeze(executor_settings, settings, project, store)?;
        let default_folder = if executor.corpus().is_some() { "search-harness" } else { "harness" };
        let folder = domain.harness.as_deref().unwrap_or(Path::new(default_folder));
        let tree = harness::read(&project.root.join(folder), store, &settings.limits).map_err(|error| {
            let hint = "a harness is a folder of plain files; see `hone help harness`";
            Problem::bad_input(format!("the harness in {} cannot be used", folder.display()), hint).because(error)
        })?;
        let records = ImportRecord::all(project, folder)?;
        Ok(Self {
            folder: folder.display().to_string(),
            harness: store.put(&tree)?,
            executor,
            guidance: domain.guidance.clone(),
            environment: freeze_environment(domain, settings, project, store)?,
            mcp: McpServers::freeze(&domain.environment.mcp, settings, &project.root, store)?,
            imports: records.iter().map(|record| record.freeze(project, store)).collect::<Result<_>>()?,
        })
    }

    /// Freezes the domain that searches this corpus, or else the first domain that searches any. If no domain searches,
    /// the agent's model drives the stock search harness.
    pub(crate) fn for_corpus(corpus: &str, settings: &Settings, project: &Project, store: &Store) -> Result<Self> {
        let default_domain = DomainSettings { executor: Some(settings.executor.clone()), ..DomainSettings::default() };
        let stock_executor = ExecutorSettings {
            kind: ExecutorKind::Harness1,
            model: settings.executor.model.clone(),
            ..ExecutorSettings::default()
        };

        let mut searching = Vec::new();
        for domain in settings.domains.values().chain([&default_domain]) {
            if let Some(executor) = &domain.executor
                && executor.kind == ExecutorKind::Harness1
            {
                searching.push((domain, executor));
            }
        }
        let of_this_corpus = searching.iter().find(|(_, executor)| executor.corpus.as_deref() == Some(corpus));
        let found = of_this_corpus.or(searching.first()).copied();
        let (domain, executor) = found.unwrap_or((&default_domain, &stock_executor));

        let executor = ExecutorSettings { corpus: Some(corpus.into()), ..executor.clone() };
        let domain = DomainSettings { executor: Some(executor), ..domain.clone() };
        Self::freeze(&domain, settings, project, store)
    }

    /// Returns the MCP servers, unless there are none or the domain's executor cannot use them.
    pub(crate) fn usable_mcp_servers(&self) -> Option<&McpServers> {
        (self.executor.uses_mcp() && !self.mcp.is_empty()).then_some(&self.mcp)
    }

    /// Returns the NAME of the library's branch `base/NAME`.
    pub(crate) fn base_name(&self) -> String {
        text::slug(self.folder.trim_start_matches("./").trim_end_matches('/'))
    }
}

fn freeze_environment(
    domain: &DomainSettings,
    settings: &Settings,
    project: &Project,
    store: &Store,
) -> Result<Environment> {
    let freeze = |written| {
        Environment::freeze(written, &project.root, &settings.limits, store).map_err(|error| {
            let hint = "correct environment.dockerfile in hone.yaml; see `hone help environments`";
            Problem::bad_input("the Dockerfile cannot be used", hint).because(error)
        })
    };
    Ok(freeze(&domain.environment)?.or(&freeze(&settings.environment)?))
}
