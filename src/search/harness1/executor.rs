//! The Harness-1 executor: its frozen settings, and how it sets up an episode and reports the result.

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::agent::SearchAgent;
use super::deliverable::{self, DeliveredDocument};
use super::episode::Episode;
use super::messages::{SearchMessages, TASK_TEMPLATE};
use super::skills::matching_skills;
use super::sources::LiveSources;
use super::wire::{PolicyClient, check_reads_harmony};
use crate::config::{ExecutorSettings, Model, SearchWire, Settings};
use crate::error::{Context, Result};
use crate::executor::tool_runner::ToolRunner;
use crate::executor::{Collect, Executor, Outputs, RunRequest, RunResult, Services, Workspace, WorkspaceSpec};
use crate::harness::{Component, PromptDocument};
use crate::project::Project;
use crate::sandbox::{Sandbox, SandboxInstance};
use crate::search::corpus::{CorpusConfig, Retriever};
use crate::search::turns::TurnWriter;
use crate::store::Store;
use crate::trajectory::{SearchRecord, Trajectory};

const DEFAULT_MAX_TURNS: u32 = 40;

/// The search executor's settings, as they are frozen with a stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Harness1Executor {
    /// This model is the policy, which chooses the tool calls.
    pub model: Model,
    pub wire: SearchWire,
    /// This model judges claims for the `verify` tool.
    pub verifier: Model,
    pub corpus: CorpusConfig,
    pub max_turns: u32,
    pub temperature: Option<f64>,
}

#[async_trait]
impl Executor for Harness1Executor {
    async fn run(
        &self,
        services: Services<'_>,
        request: &RunRequest<'_>,
        time: Duration,
        spec: WorkspaceSpec,
    ) -> Result<(RunResult, Outputs)> {
        let mut files = spec.files.clone();
        // Only hooks start processes, so an episode without hooks needs no sandbox.
        let mut workspace = None;
        if !request.harness.hooks.is_empty() {
            let spec = WorkspaceSpec { collect: Collect::Nothing, ..spec };
            workspace = Some(Workspace::open(services.sandbox, services.store, spec, &[]).await?);
        }
        let instance = workspace.as_mut().map(|workspace| &mut workspace.instance);
        let (result, mut outputs) = self.run_episode(services, request, time, instance).await?;
        if let Some(workspace) = workspace {
            workspace.close(services.store).await?;
        }
        files.append(&mut outputs.files);
        Ok((result, Outputs { files, ..outputs }))
    }

    async fn check(&self, _sandbox: &Sandbox, _store: &Store) -> Result<Option<String>> {
        self.corpus.check().await?;
        Ok(None)
    }

    fn models(&self) -> Vec<&Model> {
        [&self.model, &self.verifier].into_iter().chain(self.corpus.models()).collect()
    }

    /// The embedder and the reranker are left out, since they belong to the corpus's index.
    fn models_mut(&mut self) -> Vec<&mut Model> {
        vec![&mut self.model, &mut self.verifier]
    }

    fn ignores(&self) -> &'static [Component] {
        &[Component::Subagent]
    }
}

impl Harness1Executor {
    pub(crate) fn freeze(executor: &ExecutorSettings, settings: &Settings, project: &Project) -> Result<Self> {
        let corpus = executor.corpus.as_deref().context("`kind: harness1` needs a `corpus`")?;
        let model = settings.model_of(executor)?;
        let verifier = settings.model(executor.verifier.as_ref().unwrap_or(&model.alias))?;
        Ok(Self {
            model,
            wire: executor.wire.unwrap_or_default(),
            verifier,
            corpus: CorpusConfig::from_settings(corpus, settings, &project.corpora())?,
            max_turns: executor.max_steps.map_or(DEFAULT_MAX_TURNS, Into::into),
            temperature: executor.temperature,
        })
    }

    /// Returns the episode's result and the files that it delivers. The harness's hooks run in `instance`.
    async fn run_episode(
        &self,
        services: Services<'_>,
        request: &RunRequest<'_>,
        time: Duration,
        instance: Option<&mut SandboxInstance>,
    ) -> Result<(RunResult, Outputs)> {
        let RunRequest { prompt: question, harness, templates, seed, .. } = request;
        if self.wire == SearchWire::Harmony {
            services.meter.ensure_server(&self.model.alias).await?;
            check_reads_harmony(services.client(&self.model)?, &self.model).await?;
        }
        let retriever = Retriever::open(&self.corpus, services.corpora, services.clients, services.meter).await?;
        let sources = LiveSources { retriever, verifier: &self.verifier, services, seed: *seed };
        let skills = matching_skills(&harness.skills, question);
        let variables = json!({"query": question, "harness": harness, "skills": skills, "turns": self.max_turns});
        let task = templates.render_exactly(TASK_TEMPLATE, &variables)?;
        let token_budget = (self.model.context - self.model.max_output) as usize;
        let mut agent = SearchAgent {
            policy: PolicyClient {
                model: &self.model,
                wire: self.wire,
                temperature: self.temperature,
                is_training_sample: request.is_training_sample,
                services,
            },
            max_turns: self.max_turns as usize,
            request,
            on_progress: services.on_progress,
            tool_runner: ToolRunner::new(request, time, instance),
            episode: Episode::new(question, SearchMessages::new(templates), harness.search, token_budget),
            steps: Vec::new(),
            turn_writer: TurnWriter::new()?,
        };

        let ending = agent.run(task, &sources).await?;

        let SearchAgent { episode, tool_runner, steps, turn_writer, .. } = agent;
        let documents = deliverable::documents(&episode.memory);
        let trajectory = Trajectory {
            agent: "harness1".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            model: Some(self.model.name.clone()),
            steps,
            subagents: Vec::new(),
            hooks_fired: Some(tool_runner.hooks_fired),
            search: Some(search_record(&episode, &documents, &skills)),
        };
        let files = deliverable::store_files(&documents, services.store)?;
        let result = RunResult {
            failed_to_start: None,
            ending,
            message: deliverable::markdown(&documents, question),
            trajectory: Some(trajectory),
            elapsed: time - tool_runner.time_left,
        };
        Ok((result, Outputs { files, turns: Some(turn_writer.store(services.store)?), ..Outputs::default() }))
    }
}

fn search_record(
    episode: &Episode<'_>,
    delivered: &[DeliveredDocument<'_>],
    skills: &[&PromptDocument],
) -> SearchRecord {
    let memory = &episode.memory;
    let found = memory.pool.iter().filter_map(|document| memory.first_passage(document));
    SearchRecord {
        found: found.map(|passage| passage.name.clone()).collect(),
        curated: delivered.iter().map(|document| document.id.into()).collect(),
        turns: episode.turns.len(),
        tools: episode.tools_used.len(),
        skills: skills.iter().map(|skill| skill.name.clone()).collect(),
    }
}
