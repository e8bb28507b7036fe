//! Holds what all the steps of one stream share: its settings and its sandbox.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use crate::config::SandboxSettings;
use crate::error::Result;
use crate::ledger::{Stream, TaskRow};
use crate::method::StreamConfig;
use crate::records::task_config::config_of_task;
use crate::sandbox::Sandbox;
use crate::scheduler::state::SchedulerState;

pub(crate) struct StepRunner {
    pub(crate) state: Arc<SchedulerState>,
    pub(crate) stream: Stream,
    pub(crate) config: StreamConfig,
    /// `sandbox` is made from these settings and `private_folders`. A worker makes its own sandbox from the same.
    pub(super) sandbox_settings: SandboxSettings,
    /// The sandbox hides these folders, which are the tasks' sources and the project.
    pub(super) private_folders: Vec<PathBuf>,
    pub(super) sandbox: Sandbox,
}

impl StepRunner {
    pub(crate) async fn new(state: Arc<SchedulerState>, stream: Stream) -> Result<Self> {
        let config: StreamConfig = state.store.get(stream.config.into())?;
        let private_folders: Vec<_> = stream.sources.iter().chain([&state.project.root]).cloned().collect();
        // A stream keeps the sandbox level that it began with, so that no resumed result is confined less.
        let sandbox_settings = SandboxSettings { kind: stream.sandbox.into(), ..config.sandbox.clone() };
        let sandbox = Sandbox::choose(&sandbox_settings, &state.live_config.scratch, &private_folders).await?;
        Ok(Self { state, stream, config, sandbox_settings, private_folders, sandbox })
    }

    /// Returns the stream's configuration or, for a task with a plan and a base of its own, the task's.
    pub(super) fn config_of(&self, task: &TaskRow) -> Result<Cow<'_, StreamConfig>> {
        config_of_task(&self.config, task)
    }

    /// Returns whether the runner was made for the stream's present settings and folders of tasks.
    pub(crate) fn is_up_to_date(&self, stream: &Stream) -> bool {
        self.stream.sources == stream.sources && self.stream.config == stream.config
    }
}
