//! Makes this process the project's owner, which is the one process that writes to the project and runs its scheduler.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;
use tokio::sync::{Mutex, watch};

use super::command::{CommandInbox, SchedulerCommand, SchedulerHandle};
use super::event_loop::Scheduler;
use super::meter::LedgerMeter;
use super::state::SchedulerState;
use crate::api::upkeep::OwnerInfo;
use crate::error::{Error, Problem, Result};
use crate::fleet::BUILD;
use crate::project::{self, ConfigSnapshot, Project, ProjectLock};
use crate::records::reader::ProjectReader;
use crate::sandbox::WorkFolder;
use crate::sandbox::remove_tree;

/// This file in the project's state folder holds the path of the owner's scratch folder.
const SCRATCH_POINTER: &str = "scratch";
/// This link in the scratch folder points back to the project's state folder.
const PROJECT_LINK: &str = "project";

/// The handlers of requests reach the project through this.
pub(crate) struct Owner {
    pub reader: ProjectReader,
    pub info: OwnerInfo,
    pub state: Arc<SchedulerState>,
    pub scheduler: SchedulerHandle,
    /// Whatever starts work, changes the user's harness or must not overlap with `gc` holds this lock. Stopping work
    /// never needs it.
    pub admission_lock: Mutex<()>,
    /// `gc` and the audit of the store each hold this. An audit is slow, so it must not hold `admission_lock`.
    pub store_audit_lock: Mutex<()>,
}

/// The process owns the project for as long as this lives.
pub(crate) struct Ownership {
    pub owner: Arc<Owner>,
    scheduler_result: SchedulerResultReceiver,
    scratch: TempDir,
    _lock: ProjectLock,
}

/// The value is `None` until the scheduler has ended.
type SchedulerResultReceiver = watch::Receiver<Option<Result<(), Problem>>>;

impl Owner {
    /// Makes a meter for requests outside any stream. Only the daily cap limits those.
    pub(crate) fn meter_outside_streams<'a>(&'a self, snapshot: &'a ConfigSnapshot) -> LedgerMeter<'a> {
        let models = &snapshot.settings.models;
        let prices = models.iter().map(|(alias, model)| (alias.clone(), model.usd_per_million.clone())).collect();
        LedgerMeter::new(&self.state, snapshot, prices)
    }

    /// Connects to the fleet ahead of need, so that workers are listed before there is work, and a mistake in the
    /// `nats` settings shows at once.
    pub(crate) async fn connect_to_fleet(&self) -> Result<()> {
        self.state.coordinator(&self.state.live_config.current()).await?;
        Ok(())
    }
}

impl Ownership {
    /// Takes the project's lock and starts the scheduler. Returns `None` if the project has an owner already.
    pub(crate) async fn claim(project: &Project, is_daemon: bool) -> Result<Option<Self>> {
        project.release_reserve_if_full();
        let Some(lock) = project.try_lock()? else { return Ok(None) };
        project.reserve_disk_space();
        let scratch = create_scratch(&project.state_folder())?;
        let state = Arc::new(SchedulerState::open(&lock, scratch.path(), is_daemon).await?);
        let (scheduler, inbox) = SchedulerHandle::new();
        let scheduler_result = spawn_scheduler(state.clone(), inbox);

        let reader = ProjectReader {
            project: project.clone(),
            ledger: state.ledger.clone(),
            store: state.store.clone(),
            library: state.library.clone(),
        };
        let info = OwnerInfo {
            pid: std::process::id(),
            daemon: is_daemon,
            version: env!("CARGO_PKG_VERSION").into(),
            build: BUILD.into(),
        };
        let owner = Arc::new(Owner {
            reader,
            info,
            state,
            scheduler,
            admission_lock: Mutex::default(),
            store_audit_lock: Mutex::default(),
        });
        Ok(Some(Self { owner, scheduler_result, scratch, _lock: lock }))
    }

    /// Asks the scheduler to stop. Running units finish first, unless `now` is set.
    pub(crate) async fn stop(&self, now: bool) {
        let _ = self.owner.scheduler.send(SchedulerCommand::Stop { now }).await;
    }

    /// Returns once the scheduler has stopped or failed.
    pub(crate) async fn wait_for_scheduler(&self) -> Result<()> {
        let result = self.scheduler_result.clone().wait_for(Option::is_some).await?.clone();
        Ok(result.unwrap_or(Ok(()))?)
    }

    pub(crate) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Gives up the project. Call this only after the scheduler has ended.
    pub(crate) async fn release(self) {
        self.owner.state.live_config.servers.stop().await;
        self.owner.reader.ledger.close().await;
        if let Some(telemetry) = &self.owner.state.telemetry {
            tokio::task::block_in_place(|| telemetry.shut_down());
        }
        WorkFolder::wait_for_removals().await;
        let _ = fs::remove_file(self.owner.reader.project.state_folder().join(SCRATCH_POINTER));
    }
}

/// A second task awaits the scheduler's task, so that a panic is reported like any other failure.
fn spawn_scheduler(state: Arc<SchedulerState>, inbox: CommandInbox) -> SchedulerResultReceiver {
    let scheduler_task = tokio::spawn(Scheduler::new(state).run(inbox));
    let (sender, receiver) = watch::channel(None);
    tokio::spawn(async move {
        let result = scheduler_task.await.map_err(Error::from).flatten();
        sender.send_replace(Some(result.map_err(Problem::from)));
    });
    receiver
}

/// Makes the folder that holds the work folders, and removes the one that a killed owner left.
fn create_scratch(state_folder: &Path) -> Result<TempDir> {
    let pointer = state_folder.join(SCRATCH_POINTER);
    // The two folders point at each other, so a copy of the project leaves the original's scratch folder alone.
    if let Ok(stale_scratch) = fs::read_to_string(&pointer).map(PathBuf::from)
        && let Ok(linked_folder) = fs::read_link(stale_scratch.join(PROJECT_LINK))
        && linked_folder == state_folder
    {
        remove_tree(&stale_scratch);
    }
    let scratch = project::create_scratch_folder()?;
    std::os::unix::fs::symlink(state_folder, scratch.path().join(PROJECT_LINK))?;
    fs::write(pointer, scratch.path().as_os_str().as_encoded_bytes())?;
    Ok(scratch)
}
