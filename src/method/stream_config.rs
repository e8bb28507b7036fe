//! Everything that shapes a stream's results, frozen when the stream is made.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::domain_config::DomainConfig;
use super::executor_config::ExecutorConfig;
use super::plan::{Goal, Plan};
use crate::config::templates::{self, TemplateSources};
use crate::config::{
    DomainSettings, ExecutorSettings, Globs, Limits, Model, Network, SandboxSettings, SelectionRule, Settings,
    VerdictSettings,
};
use crate::environment::EnvironmentRequest;
use crate::error::Result;
use crate::money::Price;
use crate::project::Project;
use crate::sandbox::SandboxLevel;
use crate::screen::secrets::Secrets;
use crate::store::{Hash, Store, Stored};
use crate::task::Task;
use crate::unit::{Role, Unit};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StreamConfig {
    pub plan: Plan,
    pub seed: u32,
    pub window: u32,
    pub selection: SelectionRule,
    /// This applies to every domain that `domains` does not list.
    pub default: DomainConfig,
    pub domains: BTreeMap<String, DomainConfig>,
    pub editor: ExecutorConfig,
    pub selector: ExecutorConfig,
    pub reflector: ExecutorConfig,
    /// Only a stream of `hone evolve`, or a grade stream that asks for a model's opinion, has a judge.
    pub judge: Option<ExecutorConfig>,
    pub pinned: Globs,
    pub verdicts: VerdictSettings,
    pub limits: Limits,
    pub templates: Stored<TemplateSources>,
    pub sandbox: SandboxSettings,
    /// A frozen price is used only once the settings give its alias to another model.
    pub prices: BTreeMap<String, Option<Price>>,
    /// If this is set, the stream's units report each step that they take, as a single search does.
    #[serde(default)]
    pub narrated: bool,
    /// In a stream of `hone evolve`, all learning may cost this share of what plain solving does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub learning_share: Option<f64>,
}

impl StreamConfig {
    pub(crate) fn freeze(settings: &Settings, project: &Project, plan: Plan, seed: u32, store: &Store) -> Result<Self> {
        let freeze_executor = |executor: &ExecutorSettings| ExecutorConfig::freeze(executor, settings, project, store);
        let default = DomainConfig::freeze(&DomainSettings::default(), settings, project, store)?;
        let mut domains = BTreeMap::new();
        for (name, domain) in &settings.domains {
            domains.insert(name.clone(), DomainConfig::freeze(domain, settings, project, store)?);
        }
        let mut prices = BTreeMap::new();
        for (alias, model) in &settings.models {
            prices.insert(alias.clone(), model.usd_per_million.clone());
        }
        Ok(Self {
            plan,
            seed,
            window: settings.window.get(),
            selection: settings.selection,
            default,
            domains,
            editor: freeze_executor(&settings.editor)?,
            selector: freeze_executor(settings.selector.as_ref().unwrap_or(&settings.editor))?,
            reflector: freeze_executor(settings.reflector.as_ref().unwrap_or(&settings.editor))?,
            judge: None,
            pinned: settings.pinned.clone(),
            verdicts: settings.verdicts.clone(),
            limits: settings.limits,
            templates: store.put(&templates::sources(&project.root.join("templates"))?)?,
            sandbox: settings.sandbox.clone(),
            prices,
            narrated: false,
            learning_share: None,
        })
    }

    /// Returns a model's price from the live settings, or its frozen price if its alias belongs to another model there.
    pub(crate) fn price(&self, model: &Model, settings: &Settings) -> Option<Price> {
        match settings.models.get(&model.alias) {
            Some(live) if live.name == model.name => live.usd_per_million.clone(),
            _ => self.prices.get(&model.alias).cloned().flatten(),
        }
    }

    pub(crate) fn domain(&self, name: &str) -> &DomainConfig {
        self.domains.get(name).unwrap_or(&self.default)
    }

    pub(crate) fn all_domains(&self) -> impl Iterator<Item = &DomainConfig> {
        self.domains.values().chain([&self.default])
    }

    pub(crate) fn all_domains_mut(&mut self) -> impl Iterator<Item = &mut DomainConfig> {
        self.domains.values_mut().chain([&mut self.default])
    }

    pub(crate) fn environment_for(&self, task: &Task) -> EnvironmentRequest {
        EnvironmentRequest {
            environment: task.environment.or(&self.domain(&task.domain).environment),
            files: task.files,
        }
    }

    /// Returns whether the unit runs in an environment that the task or its domain asks for.
    pub(crate) fn needs_environment(&self, unit: Unit, task: &Task) -> bool {
        let environment = self.environment_for(task).environment;
        let wants_one = match unit {
            Unit::Reference(_) | Unit::Probe(..) | Unit::Final(_) | Unit::Challenger => true,
            // An editor that is the user's own program was written for this machine, and not for the task's image.
            Unit::Propose(..) | Unit::Compose(_) => {
                self.editor.has_tools() && !(self.editor.is_command() && environment.has_image())
            }
            _ => false,
        };
        wants_one && !environment.is_default()
    }

    /// Collects the secrets that the settings put into sandboxes.
    pub(crate) fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::of_sandbox(&self.sandbox);
        secrets.add_variables(self.all_domains().flat_map(|domain| domain.mcp.variables()));
        secrets
    }

    pub(crate) fn searches(&self, domain: &str) -> bool {
        self.domain(domain).executor.corpus().is_some()
    }

    /// Returns the executor that runs a unit, or `None` for a task's own solution and for a grading that needs no
    /// judge.
    pub(crate) fn executor_of(&self, unit: Unit, domain: &str) -> Option<&ExecutorConfig> {
        match unit.role() {
            Role::Rollout if self.plan.goal == Goal::ORACLE => None,
            Role::Rollout => Some(&self.domain(domain).executor),
            Role::Invariant | Role::Domain | Role::Compose => Some(&self.editor),
            Role::Select => Some(&self.selector),
            Role::Reflect => Some(&self.reflector),
            Role::Judge => self.judge.as_ref(),
        }
    }

    /// Lists the distinct executors that tasks of these domains can use.
    pub(crate) fn executors(&self, domains: &BTreeSet<String>) -> Vec<&ExecutorConfig> {
        let units = self.plan.possible_units();
        let mut executors = Vec::new();
        for domain in domains {
            for &unit in &units {
                if let Some(executor) = self.executor_of(unit, domain)
                    && !executors.contains(&executor)
                {
                    executors.push(executor);
                }
            }
        }
        executors
    }

    /// Returns whether an agent of these domains could call a model without passing the meter.
    pub(crate) fn has_unmetered_rollouts<'a>(
        &self,
        domains: impl IntoIterator<Item = &'a String>,
        level: SandboxLevel,
    ) -> bool {
        let has_network = self.sandbox.network != Network::None || level == SandboxLevel::None;
        has_network
            && self.plan.goal.delivers()
            && self.plan.goal != Goal::ORACLE
            && domains.into_iter().any(|name| self.domain(name).executor.is_unmetered())
    }

    /// Hashes all that a reference depends on besides its task. Each hash has a name, so that the user can be told
    /// which one differs between two streams.
    pub(crate) fn reference_fingerprints(
        &self,
        domain: &str,
        level: SandboxLevel,
        store: &Store,
    ) -> Result<[(&'static str, Hash); 9]> {
        let DomainConfig { harness, executor, environment, imports, .. } = self.domain(domain);
        let mut templates = store.get(self.templates)?;
        templates.retain(|name, _| {
            rollout_uses_template(executor, name) || (name == "instructions.md" && !imports.is_empty())
        });
        let sandbox = (level, SandboxSettings { kind: level.into(), ..self.sandbox.clone() });
        let Limits { tool_output_chars, deliverable_bytes, deliverable_files, .. } = self.limits;
        let limits_and_markers = (tool_output_chars, deliverable_bytes, deliverable_files, &self.verdicts);
        Ok([
            ("base harness", harness.hash),
            ("imported files", Hash::of_value(imports)?),
            ("executor or its model", Hash::of_value(executor)?),
            ("environment", Hash::of_value(environment)?),
            ("MCP servers", Hash::of_value(&self.domain(domain).usable_mcp_servers())?),
            ("sandbox", Hash::of_value(&sandbox)?),
            ("rollout's templates", Hash::of_value(&templates)?),
            ("limits or verdict markers", Hash::of_value(&limits_and_markers)?),
            ("seed", Hash::of_value(&self.seed)?),
        ])
    }
}

fn rollout_uses_template(executor: &ExecutorConfig, name: &str) -> bool {
    match name {
        "rollout.md" | "agent.md" | "tools.json" | "nudge.md" => true,
        "injected.md" => executor.injects_harness() == Some(true),
        "instructions.md" => executor.agent_cli().is_some(),
        _ => name.starts_with("search-") && executor.corpus().is_some(),
    }
}
