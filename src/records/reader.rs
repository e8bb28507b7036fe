//! Opens all that a project has recorded, for reading.

use std::sync::Arc;
use std::time::Duration;

use crate::config::Limits;
use crate::error::{PausedBy, Problem, Result, bail};
use crate::ledger::{Ledger, Stream, StreamId, StreamState, TaskRow};
use crate::library::Library;
use crate::method::{Goal, StreamConfig};
use crate::project::Project;
use crate::screen::secrets::Secrets;
use crate::store::{Store, Tree};
use crate::{harness, text};

const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(50);
/// A message shows no more than this of a task's name.
const MAX_SHOWN_NAME_LENGTH: usize = 100;

/// A project's ledger, store and library.
#[derive(Clone)]
pub(crate) struct ProjectReader {
    pub project: Project,
    pub ledger: Ledger,
    pub store: Store,
    pub library: Arc<Library>,
}

impl ProjectReader {
    /// Opens the project's records, whether or not another process owns the project.
    pub(crate) async fn open(project: &Project) -> Result<Self> {
        project.release_reserve_if_full();
        let store = Store::at(project.store());
        let library = Arc::new(Library::at(project.library()));
        let ledger = open_ledger(project).await?;
        Ok(Self { project: project.clone(), ledger, store, library })
    }

    pub(crate) async fn stream_or_latest(&self, stream: Option<StreamId>) -> Result<StreamId> {
        let latest = self.ledger.latest_stream().await?;
        let Some(stream) = stream.or(latest) else {
            bail!(Problem::bad_input("this project has run no stream yet", "hone run TASKS"));
        };
        Ok(stream)
    }

    /// Lists the streams whose tasks are a user's, the oldest first.
    pub(crate) async fn delivering_streams(&self) -> Result<Vec<StreamId>> {
        let mut ids = Vec::new();
        for stream in self.ledger.streams().await? {
            if Goal::try_from(stream.goal)?.delivers() {
                ids.push(stream.id);
            }
        }
        Ok(ids)
    }

    pub(crate) async fn latest_delivering_stream(&self) -> Result<Option<StreamId>> {
        Ok(self.delivering_streams().await?.pop())
    }

    /// Finds a stream's task by its `full_name`, which has the form `DOMAIN/TASK`.
    pub(crate) async fn task(&self, stream: StreamId, full_name: &str) -> Result<TaskRow> {
        // A stream that does not exist gets its own error.
        self.ledger.stream(stream).await?;
        let (domain, name) = full_name.split_once('/').unwrap_or(("", full_name));
        let Some(task) = self.ledger.task_named(stream, domain, name).await? else {
            bail!(Problem::bad_input(
                format!("stream {stream} has no task {}", text::one_line(full_name, MAX_SHOWN_NAME_LENGTH)),
                format!("`hone report {stream}` lists its tasks"),
            ));
        };
        Ok(task)
    }

    pub(crate) fn secrets(&self) -> Secrets {
        self.project.settings().map(|settings| Secrets::of_settings(&settings)).unwrap_or_default()
    }

    /// Falls back to the default limits if `hone.yaml` is invalid, so that reading goes on while it is being corrected.
    pub(crate) fn limits(&self) -> Limits {
        self.project.settings().map(|settings| settings.limits).unwrap_or_default()
    }

    /// Reads a stream. If the ledger has it as running but the project has no owner, it is shown as interrupted.
    pub(crate) async fn current_stream(&self, id: StreamId) -> Result<Stream> {
        // An owner may come or go during the read, so the check is made both before and after it.
        let had_owner = self.project.has_owner();
        let mut stream = self.ledger.stream(id).await?;
        if stream.state == StreamState::Running && !had_owner && !self.project.has_owner() {
            stream.state = StreamState::Paused;
            stream.paused_by.get_or_insert(PausedBy::Interruption);
            stream.cause.get_or_insert("hone was stopped".into());
        }
        Ok(stream)
    }

    /// Reads the harness in one of the project's folders into `store`.
    pub(crate) fn read_user_harness(&self, folder: &str, store: &Store) -> Result<Tree> {
        let path = self.project.root.join(folder);
        harness::read(&path, store, &self.limits()).map_err(|error| {
            let what = format!("the harness in {folder} cannot be used");
            Problem::bad_input(what, "see `hone help harness`").because(error).into()
        })
    }

    pub(crate) fn config(&self, stream: &Stream) -> Result<StreamConfig> {
        self.store.get(stream.config.into())
    }
}

/// An older ledger is migrated under the project's lock, and so never while an older hone is writing to it.
async fn open_ledger(project: &Project) -> Result<Ledger> {
    loop {
        // The owner is checked first, since an owner of this version has migrated the ledger before it answers.
        let has_owner = project.has_owner();
        if let Some(ledger) = Ledger::open_for_reading(project).await? {
            return Ok(ledger);
        }
        if has_owner {
            let problem = Problem::new(
                "an older hone owns this project",
                "stop that daemon or command, and start it again with this version; nothing was changed",
            );
            bail!(problem.because("its ledger must be migrated, and only the project's owner may do that"));
        }
        match project.try_lock()? {
            Some(lock) => Ledger::migrate(&lock).await?,
            None => tokio::time::sleep(LOCK_RETRY_INTERVAL).await,
        }
    }
}
