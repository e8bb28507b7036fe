//! The state that the scheduler, its steps and the owner's request handlers share.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::{Mutex, OnceCell, watch};

use super::budget::Budget;
use super::overruns::OverrunTracker;
use super::spans::Telemetry;
use super::waits::{WaitKind, Waits};
use crate::config::Settings;
use crate::environment::Environments;
use crate::error::Result;
use crate::fleet::{BlobTransfer, Coordinator, Heartbeat, NatsConnection};
use crate::ledger::{BillScope, Ledger, StreamId};
use crate::library::Library;
use crate::project::{ConfigSnapshot, LiveConfig, Project, ProjectLock};
use crate::store::Store;
use crate::system::clock;

pub(crate) struct SchedulerState {
    pub project: Project,
    pub ledger: Ledger,
    pub store: Store,
    pub environments: Arc<Environments>,
    pub library: Arc<Library>,
    pub live_config: Arc<LiveConfig>,
    /// Only a daemon waits out a fault that will pass by itself. A foreground command pauses the stream, and ends.
    pub(super) is_daemon: bool,
    pub(super) budget: Budget,
    pub(super) waits: Waits,
    pub(super) overruns: OverrunTracker,
    pub(super) telemetry: Option<Telemetry>,
    /// A step holds this lock while it reads or writes the library, so that no task is served half an entry.
    pub(super) library_lock: Mutex<()>,
    /// A step holds this lock while it changes a domain's state under `hone evolve`. It is taken before `library_lock`.
    pub(super) evolution_lock: Mutex<()>,
    coordinator: OnceCell<Arc<Coordinator>>,
    /// The coordinator publishes each worker's latest heartbeat here.
    pub(super) workers: watch::Sender<Vec<Heartbeat>>,
    /// This channel changes whenever a stream has paused or ended.
    pub streams_stopped: watch::Sender<()>,
    /// This counts each model's failed requests since this owner began.
    pub failed_requests: Mutex<BTreeMap<String, i64>>,
}

impl SchedulerState {
    /// Opens the project for writing, and closes whatever a killed owner left open.
    pub(super) async fn open(lock: &ProjectLock, scratch: &Path, is_daemon: bool) -> Result<Self> {
        let project = lock.project();
        let live_config = LiveConfig::start(project, scratch, Settings::load)?;
        let ledger = Ledger::open_for_writing(lock, is_daemon).await?;
        let library = Arc::new(Library::at(project.library()));
        ledger.recover().await?;
        library.recover()?;
        let today = clock::today();
        let spent_today = ledger.bill(BillScope::Day(today)).await?.worst_case().usd;
        Ok(Self {
            project: project.clone(),
            ledger,
            store: Store::at(project.store()),
            environments: Arc::new(Environments::new(project.environments(), scratch)),
            library,
            live_config,
            is_daemon,
            budget: Budget::new(today, spent_today),
            waits: Waits::default(),
            overruns: OverrunTracker::default(),
            telemetry: Telemetry::from_environment(),
            library_lock: Mutex::default(),
            evolution_lock: Mutex::default(),
            coordinator: OnceCell::new(),
            workers: watch::Sender::default(),
            streams_stopped: watch::Sender::default(),
            failed_requests: Mutex::default(),
        })
    }

    /// Returns whether one of a stream's steps waits for something that its user did not ask for.
    pub(crate) fn is_held_up_by_fault(&self, stream: StreamId) -> bool {
        self.waits.all().iter().any(|wait| wait.step_id.stream == stream && wait.kind == WaitKind::Fault)
    }

    /// Returns `None` if the project has no fleet, and so runs its units on this machine.
    ///
    /// The connection is made on first use, so that a command which runs nothing needs no NATS server.
    pub(crate) async fn coordinator(&self, snapshot: &ConfigSnapshot) -> Result<Option<&Coordinator>> {
        let Some(nats) = &snapshot.settings.nats else { return Ok(None) };
        let connect = || async {
            let connection = NatsConnection::open(nats, &self.project.root).await?;
            let scratch = self.live_config.scratch.clone();
            let blob_transfer = BlobTransfer::open(&connection, self.store.clone(), scratch).await?;
            Coordinator::open(connection, blob_transfer, nats, self.workers.clone()).await
        };
        Ok(Some(self.coordinator.get_or_try_init(connect).await?))
    }
}
