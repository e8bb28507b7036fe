//! The top level of `hone.yaml`, and the order in which its parts are checked.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::corpus::CorpusSettings;
use super::environment::EnvironmentSettings;
use super::executor::{ExecutorKind, ExecutorSettings};
use super::globs::Globs;
use super::limits::Limits;
use super::mcp::McpServerSettings;
use super::model::{self, Model, ModelSettings};
use super::nats::NatsSettings;
use super::notify::NotifyCommand;
use super::repository::RepositorySettings;
use super::sandbox::SandboxSettings;
use super::verdicts::VerdictSettings;
use super::yaml;
use crate::error::{Context, Problem, Result, ensure};
use crate::money::MicroUsd;
use crate::text;
use crate::unit::Mode;

pub(crate) const FILE: &str = "hone.yaml";
const MAX_FILE_BYTES: u64 = 1 << 20;
const DEFAULT_ANSWER_KEYS: [&str; 4] = ["key/**", "answer{_,-, ,}key*", "rubric{,s}.json", "task.{yaml,yml}"];

/// The settings of a hone project.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "hone.yaml")]
pub(crate) struct Settings {
    /// Each model has an alias, by which the other settings name it.
    pub models: BTreeMap<String, ModelSettings>,
    /// This is the agent whose harness is improved.
    pub executor: ExecutorSettings,
    /// This agent proposes changes to the harness, and composes them.
    pub editor: ExecutorSettings,
    /// This agent chooses among deliverables. The default is the editor.
    pub selector: Option<ExecutorSettings>,
    /// This agent writes a task's lesson. The default is the editor.
    pub reflector: Option<ExecutorSettings>,
    /// This agent grades what no rule can, for `hone eval`. The default is the selector.
    pub judge: Option<ExecutorSettings>,
    /// A refined task runs the agent 4 × k times, and an editor 3 × k times.
    pub k: u32,
    /// This says whether a task's edits are made side by side, or each on the one before.
    pub mode: Mode,
    /// This says which deliverables compete, and how often the selector is asked.
    pub selection: SelectionRule,
    /// At most this many units run at once, over all streams.
    pub jobs: NonZeroUsize,
    /// At most this many tasks of one domain are refined at once.
    pub window: NonZeroU32,
    /// This cap covers all streams together, and a day is a day in UTC.
    pub max_usd_per_day: Option<MicroUsd>,
    /// This command tells a person that a stream needs them.
    pub notify: Option<NotifyCommand>,
    /// No editor may change the files of the harness that match these patterns.
    pub pinned: Globs,
    /// These settings say what an agent may see and reach.
    pub sandbox: SandboxSettings,
    /// This is the repository whose agent the project improves.
    pub repository: Option<RepositorySettings>,
    /// These settings say what a task needs around it in order to run.
    pub environment: EnvironmentSettings,
    /// These settings say how each corpus is searched, under its name.
    pub corpora: BTreeMap<String, CorpusSettings>,
    /// A domain that is named here has settings of its own.
    pub domains: BTreeMap<String, DomainSettings>,
    /// A task's input files that match these patterns belong to its answer key, and are hidden from agents.
    pub answer_keys: Globs,
    /// These settings say how a grader's verdict is recognised, so that it is kept from editors.
    pub verdicts: VerdictSettings,
    /// hone refuses input that passes one of these limits.
    pub limits: Limits,
    /// If this is set, workers run the units.
    pub nats: Option<NatsSettings>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SelectionRule {
    /// The references compete too, and the selector is asked in two orders.
    #[default]
    Guarded,
    /// Only the finals compete, and the selector is asked once.
    Paper,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DomainSettings {
    /// This folder holds the domain's harness, in place of `harness/`.
    pub harness: Option<PathBuf>,
    /// This agent runs the domain's tasks, in place of the top level's.
    pub executor: Option<ExecutorSettings>,
    /// The domain's editors are given this text.
    pub guidance: String,
    /// Each key that is given here replaces the same key of the top level.
    pub environment: EnvironmentSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            models: BTreeMap::new(),
            executor: ExecutorSettings::default(),
            editor: ExecutorSettings::default(),
            selector: None,
            reflector: None,
            judge: None,
            k: 1,
            mode: Mode::default(),
            selection: SelectionRule::default(),
            jobs: const { NonZeroUsize::new(16).unwrap() },
            window: NonZeroU32::MIN,
            max_usd_per_day: None,
            notify: None,
            pinned: Globs::default(),
            sandbox: SandboxSettings::default(),
            repository: None,
            environment: EnvironmentSettings::default(),
            corpora: BTreeMap::new(),
            domains: BTreeMap::new(),
            answer_keys: Globs::of(&DEFAULT_ANSWER_KEYS),
            verdicts: VerdictSettings::default(),
            limits: Limits::default(),
            nats: None,
        }
    }
}

impl Settings {
    pub(crate) fn load(path: &Path) -> Result<Self, Problem> {
        Self::read(path, Self::parse)
    }

    /// Loads a worker's settings, and checks only the models. A worker is told which executors to use, so it may lack
    /// the models that the executors of its own file name.
    pub(crate) fn load_for_worker(path: &Path) -> Result<Self, Problem> {
        Self::read(path, Self::parse_and_check_models)
    }

    fn read(path: &Path, parse: fn(&str) -> Result<Self>) -> Result<Self, Problem> {
        text::read_file(path, MAX_FILE_BYTES, None).and_then(|source| parse(&source)).map_err(|error| {
            let hint = "correct it; `hone help settings` lists every key";
            Problem::bad_input(format!("{} is not valid", path.display()), hint).because(error)
        })
    }

    fn parse_and_check_models(source: &str) -> Result<Self> {
        let settings: Self = yaml::parse(source)?;
        for (alias, model) in &settings.models {
            model.check(alias)?;
        }
        Ok(settings)
    }

    pub(crate) fn parse(source: &str) -> Result<Self> {
        let settings = Self::parse_and_check_models(source)?;
        settings.check_k(settings.k)?;
        if let Some(nats) = &settings.nats {
            nats.check()?;
        }
        for (key, executor) in settings.session_executors() {
            ensure!(executor.kind != ExecutorKind::Harness1, "{key}: `kind: harness1` only searches");
        }
        for (name, corpus) in &settings.corpora {
            corpus.check(name, &settings.models)?;
        }
        settings.check_executors()?;
        settings.environment.check().context("environment")?;
        for (name, domain) in &settings.domains {
            domain.environment.check().with_context(|| format!("domains.{name}.environment"))?;
        }
        settings.sandbox.check(settings.models.values().flat_map(ModelSettings::secret_variables))?;
        settings.check_mcp_servers_hold_no_key()?;
        if let Some(notify) = &settings.notify {
            notify.check()?;
        }
        Ok(settings)
    }

    fn check_executors(&self) -> Result<()> {
        self.executor.check(&self.models).context("executor")?;
        for (key, executor) in self.session_executors() {
            executor.check(&self.models).context(key)?;
        }
        for (name, domain) in &self.domains {
            if let Some(executor) = &domain.executor {
                executor.check(&self.models).with_context(|| format!("domains.{name}.executor"))?;
            }
        }
        Ok(())
    }

    fn check_mcp_servers_hold_no_key(&self) -> Result<()> {
        for variable in self.models.values().flat_map(ModelSettings::secret_variables) {
            for (name, server) in self.mcp_servers() {
                ensure!(
                    !server.env.contains_key(variable),
                    "mcp.{name}.env sets {variable}, but no MCP server may hold a model's key"
                );
            }
        }
        Ok(())
    }

    /// Returns the MCP servers of the top level and of every domain, each with its name.
    pub(crate) fn mcp_servers(&self) -> impl Iterator<Item = (&String, &McpServerSettings)> {
        let of_domains = self.domains.values().flat_map(|domain| &domain.environment.mcp);
        self.environment.mcp.iter().chain(of_domains)
    }

    /// Returns the executors that run sessions and not rollouts, each with its key in the file.
    fn session_executors(&self) -> impl Iterator<Item = (&'static str, &ExecutorSettings)> {
        let roles = [
            ("editor", Some(&self.editor)),
            ("selector", self.selector.as_ref()),
            ("reflector", self.reflector.as_ref()),
            ("judge", self.judge.as_ref()),
        ];
        roles.into_iter().filter_map(|(key, executor)| Some((key, executor?)))
    }

    /// Returns every executor that the file names.
    pub(crate) fn executors(&self) -> impl Iterator<Item = &ExecutorSettings> {
        let of_sessions = self.session_executors().map(|(_, executor)| executor);
        let of_domains = self.domains.values().filter_map(|domain| domain.executor.as_ref());
        std::iter::once(&self.executor).chain(of_sessions).chain(of_domains)
    }

    pub(crate) fn judge_or_stand_in(&self) -> &ExecutorSettings {
        self.judge.as_ref().or(self.selector.as_ref()).unwrap_or(&self.editor)
    }

    /// A program that was written to edit or to select is not asked about answers, unless it is named as the `judge`.
    pub(crate) fn has_judge_for_answers(&self) -> bool {
        let judge = self.judge_or_stand_in();
        self.judge.is_some() || judge.kind != ExecutorKind::Command || judge.is_metered_command()
    }

    pub(crate) fn has_environment(&self) -> bool {
        let mut environments = self.domains.values().map(|domain| &domain.environment).chain([&self.environment]);
        environments.any(|environment| *environment != EnvironmentSettings::default())
    }

    /// Returns only the patterns that the user added. The default ones are guesses, which must not take source files
    /// out of a repository.
    pub(crate) fn answer_keys_in_repositories(&self) -> Result<Globs> {
        let patterns = self.answer_keys.patterns().iter();
        let added: Vec<String> =
            patterns.filter(|pattern| !DEFAULT_ANSWER_KEYS.contains(&pattern.as_str())).cloned().collect();
        Ok(Globs::try_from(added)?)
    }

    pub(crate) fn check_k(&self, k: u32) -> Result<()> {
        ensure!((1..=self.limits.k).contains(&k), "k is {k}, and must be from 1 to {} (limits.k)", self.limits.k);
        Ok(())
    }

    /// Returns the model that an executor names or, if it names none, the only one there is.
    pub(crate) fn model_of(&self, executor: &ExecutorSettings) -> Result<Model> {
        executor.find_model(&self.models)
    }

    pub(crate) fn model(&self, alias: &str) -> Result<Model> {
        model::find(&self.models, alias)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODEL: &str = "models:\n  local:\n    url: http://127.0.0.1:1/v1\n    name: m\n";

    #[test]
    fn each_mistake_is_named() {
        for (addition, message) in [
            ("mdoe: parallel", "line 5: unknown key `mdoe`; the nearest known key is `mode`"),
            ("executor:\n  max_step: 3", "line 6: unknown key `max_step`; the nearest known key is `max_steps`"),
            ("editor:\n\tmodel: local", "line 6 has a tab"),
            ("k: 0", "k is 0, and must be from 1 to 32"),
            ("k: 33", "k is 33"),
            ("jobs: 0", "jobs: invalid value"),
            ("  local: {url: 'http://x', name: n}", "duplicate entry"),
            ("editor: {model: locl}", "editor: there is no model `locl`; the nearest is `local`"),
            ("editor: {kind: command}", "editor: `kind: command` needs `run`"),
            ("executor: {timeout: 20}", "such as 90s or 20m"),
            ("    key_env: sk-abc-123", "not the key itself"),
            ("    extra: {n: 5}", "cannot set `n`"),
            ("    usd_per_million: {input: -1, output: 0}", "a price must be"),
            ("sandbox: {network: some}", "none, open, or a list of hosts"),
            ("sandbox: {network: ['http://docs.example/']}", "is not a host"),
            ("    api: anthropic\nexecutor: {kind: codex}", "Codex cannot speak"),
            ("nats: {url: 'localhost:4222'}", "nats.url must be an address"),
            ("nats: {url: 'nats://me:sk-abc@localhost'}", "must hold no password"),
            ("nats: {url: 'nats://localhost', token_env: sk-abc}", "not hold the secret"),
            ("nats: {url: 'nats://localhost', fleet: 'a.>'}", "letters, digits and hyphens"),
            ("    headers: {'a b': c}", "models.local.headers.a b: it is not the name of a header"),
            ("    headers: {authorization: 'Bearer ${K}'}", "write {env: NAME}"),
            ("    headers: {x-team: 7}", "text in quotes"),
            ("    headers: {x-key: {env: sk-abc}}", "not the secret itself"),
            ("    headers: {x-key: {env: K}}\nsandbox: {env: {K: v}}", "no agent may hold"),
            ("    usd_per_million: {input: 1, output: 1, tiers: [{above: 9, input: 2}]}", "missing field `output`"),
            ("  azure: {url: 'https://a.example/openai/deployments/d?api-version=1', name: d}", "/openai/v1"),
            ("environment: {image: a, dockerfile: b}", "environment: give `image` or `dockerfile`, and not both"),
            ("domains: {d: {environment: {image: --privileged}}}", "domains.d.environment: image: it is not the name"),
            ("environment: {mcp: {docs: {}}}", "environment: mcp.docs: it needs a `command`"),
            ("environment: {mcp: {a.b: {command: [x]}}}", "letters, digits, hyphens and underscores"),
            ("environment: {mcp: {a__b: {command: [x]}}}", "twice in a row"),
            ("environment: {mcp: {a: {command: [x], env: {'A=B': c}}}}", "the name of a variable"),
            ("    key_env: K\nenvironment: {mcp: {a: {command: [x], env: {K: sk-abc}}}}", "no MCP server may hold"),
            ("notify: []", "notify is empty"),
            ("pinned: ['[']", "error parsing glob"),
        ] {
            let error = format!("{:#}", Settings::parse(&format!("{MODEL}{addition}\n")).unwrap_err());
            assert!(error.contains(message) && !error.contains("sk-abc"), "{addition}: {error}");
        }
    }

    #[test]
    fn answer_keys_are_found_behind_a_dot_at_any_depth_and_in_any_case() {
        let keys = Settings::parse(MODEL).unwrap().answer_keys;
        for path in
            ["key/a", ".key/a", "x/y/key/z/a", "x/Answer Key.docx", "answer_key/a", "answerkey.txt", "rubric.json"]
        {
            assert!(keys.covers_anywhere(path), "{path}");
        }
        for path in ["monkey/a", "key.txt", "keys/a", "answers.csv"] {
            assert!(!keys.covers_anywhere(path), "{path}");
        }
    }
}
