//! The settings of a command that has a model, and their implementation of `Executor`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::installation;
use super::recorder::TrajectoryRecorder;
use super::run::CommandRun;
use crate::config::{ExecutorSettings, Model, ReplySource, Settings};
use crate::error::{Context, Problem, Result, bail};
use crate::executor::command_line::CommandLine;
use crate::executor::gateway::{GatewaySpec, run_with_gateway};
use crate::executor::{Executor, Outputs, RunRequest, RunResult, Services, Workspace, WorkspaceSpec};
use crate::harness::Component;
use crate::model::BridgeSpec;
use crate::sandbox::Sandbox;
use crate::screen::secrets::Secrets;
use crate::store::{Store, Tree};

const DEFAULT_MAX_STEPS: u32 = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct MeteredCommandExecutor {
    #[serde(rename = "run")]
    command_line: CommandLine,
    /// These copies of the project's files go in the sandbox's home folder.
    pub home: Tree,
    model: Model,
    /// A step is one model request.
    max_steps: u32,
    inject: bool,
    reply: ReplySource,
}

#[async_trait]
impl Executor for MeteredCommandExecutor {
    async fn run(
        &self,
        services: Services<'_>,
        request: &RunRequest<'_>,
        time: Duration,
        mut spec: WorkspaceSpec,
    ) -> Result<(RunResult, Outputs)> {
        for (path, &blob) in self.home.iter() {
            spec.home.insert(path.clone(), blob);
        }
        let injected_text = self.injected_text(request)?;
        let recorder = TrajectoryRecorder::default();
        let bridge = BridgeSpec { injected_text: &injected_text, observer: &recorder, seed: request.seed };
        let gateway_spec = GatewaySpec { model: &self.model, max_requests: self.max_steps, bridge: Some(bridge) };
        let run = CommandRun {
            command_line: &self.command_line,
            copies: &self.home,
            model: &self.model,
            reads_harness_itself: !self.inject,
            request,
            time,
        };
        let (mut result, outputs) =
            run_with_gateway(services, request, gateway_spec, spec, &self.readable(), async |connection, instance| {
                run.run(connection, instance).await
            })
            .await?;

        let mut trajectory = recorder.finish();
        trajectory.agent = self.command_line.display_name();
        trajectory.model = Some(self.model.name.clone());
        if self.reply == ReplySource::Model {
            let texts = trajectory.turns().map(|step| step.message.trim());
            result.message = texts.filter(|text| !text.is_empty()).last().unwrap_or_default().into();
        }
        result.trajectory = Some(trajectory);
        Ok((result, outputs))
    }

    async fn check(&self, sandbox: &Sandbox, store: &Store) -> Result<Option<String>> {
        sandbox.check_gateway("`kind: command` with a `model`")?;
        let spec = WorkspaceSpec { home: self.home.clone(), ..WorkspaceSpec::default() };
        let workspace = Workspace::open(sandbox, store, spec, &self.readable()).await?;
        self.command_line.check_program(workspace, store).await?;
        Ok(None)
    }

    fn models(&self) -> Vec<&Model> {
        vec![&self.model]
    }

    fn models_mut(&mut self) -> Vec<&mut Model> {
        vec![&mut self.model]
    }

    /// The agent runs its own tool loop, in which hone can start neither a hook nor a subagent.
    fn ignores(&self) -> &'static [Component] {
        &[Component::Subagent, Component::Hooks, Component::Search]
    }
}

impl MeteredCommandExecutor {
    /// Makes the executor from its settings. Later changes to the files that it copies do not affect it.
    pub(crate) fn freeze(
        executor: &ExecutorSettings,
        settings: &Settings,
        project: &Path,
        store: &Store,
    ) -> Result<Self> {
        let argv = Vec::from_iter(executor.run.iter().map(|word| installation::with_absolute_path(word, project)));
        let is_copied = |file: &Path| !installation::is_in_virtual_environment(file);
        let (command_line, mut home) = CommandLine::freeze_if(&argv, project, store, is_copied)?;
        for name in &executor.files {
            installation::copy_listed(name, project, &settings.limits, store, &mut home)
                .with_context(|| format!("`files` lists {name}"))?;
        }
        check_holds_no_key(&argv, &home, settings, store)?;
        Ok(Self {
            command_line,
            home,
            model: settings.model_of(executor)?,
            max_steps: executor.max_steps.map_or(DEFAULT_MAX_STEPS, Into::into),
            inject: executor.inject.unwrap_or(true),
            reply: executor.reply.unwrap_or_default(),
        })
    }

    pub(crate) fn injects_harness(&self) -> bool {
        self.inject
    }

    pub(crate) fn has_same_command_line(&self, other: &Self) -> bool {
        self.command_line == other.command_line
    }

    fn readable(&self) -> Vec<PathBuf> {
        installation::readable_paths(self.command_line.host_files())
    }

    /// A session edits or studies a harness, and never runs under it.
    fn injected_text(&self, request: &RunRequest<'_>) -> Result<String> {
        if request.is_session() {
            request.templates.render("session.md", &json!({"has_tools": true}))
        } else if self.inject {
            request.templates.render("injected.md", &json!({"harness": request.harness}))
        } else {
            Ok(String::new())
        }
    }
}

/// An agent's folder often has a `.env` file with the real key, with which the agent could go past the meter.
fn check_holds_no_key(argv: &[String], files: &Tree, settings: &Settings, store: &Store) -> Result<()> {
    let mut model_keys = Secrets::default();
    model_keys.add_keys(settings.models.values());
    let check = |place: &str, bytes: &[u8]| {
        if let Some(variable) = model_keys.first_known_in(bytes) {
            let what = format!("the agent would be given the value of {variable}, in {place}");
            let problem = Problem::bad_input(what, "take it out; hone gives the agent a key of its own");
            bail!(problem.because("nothing in a sandbox may hold a model's key"));
        }
        Ok(())
    };
    for (path, blob) in files.iter() {
        check(path.split_once('/').unwrap_or_default().1, &store.bytes(blob.hash)?)?;
    }
    check("`run`", argv.join(" ").as_bytes())
}
