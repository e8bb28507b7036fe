//! The settings of an executor, which runs a rollout or a session.

use schemars::JsonSchema;
use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::model::{self, Api, Model, ModelSettings};
use super::prompt_argument::check_prompt_argument;
use super::timeout::Timeout;
use crate::error::{Result, bail, ensure};

/// An executor is an agent, and says how that is run.
// The keys of all kinds share one flat table, because the errors of a tagged enum would lose their line.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ExecutorSettings {
    /// This says which program is the agent.
    pub kind: ExecutorKind,
    /// This is the alias of a model. It may be left out if there is only one, except for `kind: command`.
    pub model: Option<String>,
    /// The agent may make this many model requests in one run.
    pub max_steps: Option<NonZeroU32>,
    /// The built-in agent samples at this temperature. The default is the server's.
    pub temperature: Option<f64>,
    /// For `kind: command`, this lists the program and its arguments. `{prompt}` stands for the task.
    pub run: Vec<String>,
    /// For a command with a model, these files and folders of the project go with it into the sandbox.
    pub files: Vec<String>,
    /// For a command with a model, `false` keeps the harness's text out of the system prompt.
    pub inject: Option<bool>,
    /// For a command with a model, this says where its final message is taken from.
    pub reply: Option<ReplySource>,
    /// For Claude Code, Codex or OpenCode, this is the name or the absolute path of the executable.
    pub program: Option<String>,
    /// One run may take this long. The default is 20m.
    pub timeout: Option<Timeout>,
    /// For `kind: harness1`, this is the corpus to search.
    pub corpus: Option<String>,
    /// For `kind: harness1`, this is the format in which the model is spoken to.
    pub wire: Option<SearchWire>,
    /// For `kind: harness1`, the model with this alias checks claims against documents.
    pub verifier: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ExecutorKind {
    #[default]
    Agent,
    Command,
    Harness1,
    Claude,
    Codex,
    Opencode,
}

/// A third party's command-line agent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum AgentCli {
    Claude,
    Codex,
    Opencode,
}

impl AgentCli {
    pub(crate) const ALL: [Self; 3] = [Self::Claude, Self::Codex, Self::Opencode];
}

impl ExecutorKind {
    pub(crate) fn agent_cli(self) -> Option<AgentCli> {
        match self {
            Self::Claude => Some(AgentCli::Claude),
            Self::Codex => Some(AgentCli::Codex),
            Self::Opencode => Some(AgentCli::Opencode),
            Self::Agent | Self::Command | Self::Harness1 => None,
        }
    }
}

/// How the search executor talks to its model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SearchWire {
    #[default]
    Chat,
    Harmony,
}

/// Where the final message of a command with a model is taken from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ReplySource {
    #[default]
    Stdout,
    /// The message is the last text that the model wrote, which suits an agent that prints its whole log.
    Model,
}

impl ExecutorSettings {
    /// Returns whether this is a user's own agent that runs behind the gateway.
    pub(crate) fn is_metered_command(&self) -> bool {
        self.kind == ExecutorKind::Command && self.model.is_some()
    }

    /// Returns the model that this executor names or, if it names none, the only one there is.
    pub(super) fn find_model(&self, models: &BTreeMap<String, ModelSettings>) -> Result<Model> {
        let Some(first_alias) = models.keys().next() else { bail!("an agent needs a model, and `models` lists none") };
        match &self.model {
            Some(alias) => model::find(models, alias),
            None if models.len() == 1 => model::find(models, first_alias),
            None => bail!("`model` must say which of the models to use"),
        }
    }

    pub(super) fn check(&self, models: &BTreeMap<String, ModelSettings>) -> Result<()> {
        self.check_agent_cli_keys(models)?;
        self.check_search_keys(models)?;
        let has_gateway_keys = !self.files.is_empty() || self.inject.is_some() || self.reply.is_some();
        ensure!(
            self.is_metered_command() || !has_gateway_keys,
            "`files`, `inject` and `reply` belong to `kind: command` with a `model`"
        );
        if self.kind == ExecutorKind::Command { self.check_as_command(models) } else { self.check_as_agent(models) }
    }

    fn check_agent_cli_keys(&self, models: &BTreeMap<String, ModelSettings>) -> Result<()> {
        let Some(cli) = self.kind.agent_cli() else {
            ensure!(self.program.is_none(), "`program` belongs to the kinds claude, codex and opencode");
            return Ok(());
        };
        ensure!(
            self.temperature.is_none(),
            "`kind: {cli}` sets its own temperature; to force one, put it in the model's `extra`"
        );
        if cli == AgentCli::Codex
            && let Ok(model) = self.find_model(models)
        {
            ensure!(models[&model.alias].api != Api::Anthropic, "Codex cannot speak to a model with `api: anthropic`");
        }
        if let Some(program) = &self.program {
            let is_name_or_absolute = !program.contains('/') || program.starts_with('/');
            ensure!(is_name_or_absolute, "`program` must be a name on the PATH, or an absolute path");
        }
        Ok(())
    }

    fn check_search_keys(&self, models: &BTreeMap<String, ModelSettings>) -> Result<()> {
        if self.kind != ExecutorKind::Harness1 {
            let has_search_keys = self.corpus.is_some() || self.wire.is_some() || self.verifier.is_some();
            ensure!(!has_search_keys, "`corpus`, `wire` and `verifier` belong to `kind: harness1`");
            return Ok(());
        }
        ensure!(self.corpus.is_some(), "`kind: harness1` needs a `corpus`");
        if let Some(alias) = &self.verifier {
            model::find(models, alias)?;
        }
        Ok(())
    }

    fn check_as_command(&self, models: &BTreeMap<String, ModelSettings>) -> Result<()> {
        ensure!(!self.run.is_empty(), "`kind: command` needs `run`, a list of the program and its arguments");
        ensure!(
            self.temperature.is_none(),
            "`kind: command` sets its own temperature; to force one, put it in the model's `extra`"
        );
        if self.model.is_none() {
            ensure!(
                self.max_steps.is_none(),
                "`max_steps` counts model requests, so `kind: command` needs a `model` for it"
            );
            return Ok(());
        }
        self.find_model(models)?;
        check_prompt_argument(&self.run)
    }

    fn check_as_agent(&self, models: &BTreeMap<String, ModelSettings>) -> Result<()> {
        ensure!(self.run.is_empty(), "`run` needs `kind: command`");
        if let Some(temperature) = self.temperature {
            ensure!((0.0..=2.0).contains(&temperature), "`temperature` must be from 0 to 2");
        }
        self.find_model(models)?;
        Ok(())
    }
}
