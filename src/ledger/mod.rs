//! The durable record of what was planned, run and paid. All SQL is here and in `migrations/`.
//!
//! Invariant: a write has reached the disk when it returns, and the schema refuses one that breaks the 4k/3k identity.

mod audit;
mod bill;
mod counts;
mod entries;
mod events;
mod promotions;
mod streams;
mod tasks;
mod units;
mod workers;
mod writer;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use sqlx::migrate::Migrator;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePool, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection};
use tokio::sync::watch;

pub(crate) use self::bill::{Bill, Payer, Scope as BillScope};
pub(crate) use self::counts::{Tally, TaskCounts};
pub(crate) use self::events::{Event, Kind as EventKind, Note};
pub(crate) use self::promotions::{PromotionId, PromotionRow, PromotionState};
pub(crate) use self::streams::{Caps, NewStream, Pause, PausedBy, Stream, StreamState};
pub(crate) use self::tasks::{NewTask, Place, Reading, Subject, TaskRow, TaskState};
pub(crate) use self::units::{Attempt, AttemptEnding, Recorded, UnitRow};
pub(crate) use self::workers::{WorkerRow, WorkerStatus};
use self::writer::{Statement, Writer};
use crate::error::Problem;
use crate::project;

pub(crate) type StreamId = i64;
pub(crate) type TaskId = i64;

static MIGRATOR: Migrator = sqlx::migrate!();

#[derive(Clone)]
pub(crate) struct Ledger {
    readers: SqlitePool,
    writer: Option<Writer>,
}

impl Ledger {
    /// For whoever holds the project's lock.
    pub(crate) async fn own(path: &Path) -> Result<Self> {
        if !path.exists() {
            // Made under another name, so that no reader meets it without its tables, or half way into WAL mode.
            let draft = tempfile::NamedTempFile::new_in(path.parent().context("the ledger has no folder")?)?;
            migrate(durable(draft.path())).await?;
            draft.persist(path)?;
        }
        let readers = Self::read(path).await?.readers;
        Ok(Self { readers, writer: Some(Writer::start(durable(path).connect().await?)) })
    }

    /// A project that has run nothing reads as an empty ledger.
    pub(crate) async fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            let one = SqlitePoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None);
            let readers = one.connect_with(SqliteConnectOptions::new()).await?;
            MIGRATOR.run(&readers).await?;
            return Ok(Self { readers, writer: None });
        }
        let readers = SqlitePoolOptions::new().max_connections(4).test_before_acquire(false).acquire_timeout(PATIENCE);
        let readers = readers.connect_lazy_with(options(path).read_only(true));
        let format: i64 = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations")
            .fetch_one(&readers)
            .await
            .map_err(|error| {
                let hint = if project::is_full(path) {
                    "its disk is full, and SQLite needs a little room even to read; free some"
                } else {
                    "check that you may write to its folder; if the file is damaged, restore it from a backup"
                };
                Problem::new(format!("{} cannot be read", path.display()), hint).because(error)
            })?;
        let newest = MIGRATOR.iter().map(|migration| migration.version).max().unwrap_or_default();
        if format > newest {
            let problem = Problem::new("this project was written by a newer hone", "upgrade hone; nothing was changed");
            return Err(problem
                .because(format!("its ledger has format {format}, and this version reads up to {newest}"))
                .into());
        }
        if format < newest {
            migrate(durable(path)).await?;
        }
        Ok(Self { readers, writer: None })
    }

    /// Changes whenever something has been committed.
    pub(crate) fn commits(&self) -> Result<watch::Receiver<u64>> {
        Ok(self.writer()?.commits.clone())
    }

    /// Leaves the ledger as one file, with no log beside it.
    pub(crate) async fn close(&self) {
        self.readers.close().await;
        if let Some(writer) = &self.writer {
            writer.close().await;
        }
    }

    /// Applies all the statements or none, and returns the id of the row that the first one added.
    async fn write(&self, statements: impl IntoIterator<Item = Statement>) -> Result<i64> {
        self.writer()?.write(statements.into_iter().collect()).await
    }

    fn writer(&self) -> Result<&Writer> {
        self.writer.as_ref().context("the ledger is open for reading only")
    }
}

const PATIENCE: Duration = Duration::from_secs(600);

fn options(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new().filename(path).busy_timeout(PATIENCE).disable_statement_logging()
}

fn durable(path: &Path) -> SqliteConnectOptions {
    options(path).journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full)
}

async fn migrate(options: SqliteConnectOptions) -> Result<()> {
    let mut connection = options.connect().await?;
    MIGRATOR
        .run_direct(None, &mut connection, false)
        .await
        .context("the ledger cannot be brought to this version's format")?;
    Ok(connection.close().await?)
}
