//! Queries OpenCode's SQLite database.
//!
//! Invariant: only the tables `session`, `message` and `part` are queried, since others hold the user's credentials.
//!
//! Invariant: no file of OpenCode's is made or changed. An ordinary read-only connection would do both.

use std::collections::HashMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, FromRow, SqliteConnection, query, query_as};
use tempfile::TempDir;

use crate::error::{Result, ensure};
use crate::harvest::sessions::private_files::private_temp_folder;

const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

const SESSIONS: &str = "SELECT id, project_id, parent_id, directory, title, permission, time_created FROM session ORDER BY time_created, id";

/// A message can hold whole diffs, and a part a tool's whole output, so SQLite picks out the few fields that count.
const MESSAGES: &str = "
    SELECT id, time_created,
        CAST(data ->> '$.role' AS TEXT) AS role,
        CAST(data ->> '$.time.completed' AS INTEGER) AS time_completed,
        CAST(data ->> '$.error.name' AS TEXT) AS error_name,
        data -> '$.tokens' AS tokens,
        json_type(data, '$.summary') IS 'true' AS is_summary
    FROM (SELECT id, time_created, iif(json_valid(data), data, '{}') AS data FROM message WHERE session_id = ?)
    ORDER BY time_created, id";

const PARTS: &str = "
    SELECT message_id, NOT is_valid AS is_damaged,
        CASE WHEN data ->> '$.type' = 'text' AND data ->> '$.synthetic' IS NOT 1 AND data ->> '$.ignored' IS NOT 1
            THEN CAST(data ->> '$.text' AS TEXT) END AS text,
        CASE WHEN data ->> '$.type' = 'step-start' THEN CAST(data ->> '$.snapshot' AS TEXT) END AS snapshot,
        data ->> '$.type' IS 'file' AND data ->> '$.source.path' IS NULL AS is_attachment,
        CAST(data ->> '$.state.error' AS TEXT) AS error,
        CAST(data ->> '$.state.metadata.exit' AS INTEGER) AS exit_code
    FROM (
        SELECT id, message_id, time_created, json_valid(data) IS 1 AS is_valid, iif(json_valid(data), data, '{}') AS data
        FROM part WHERE session_id = ?)
    ORDER BY time_created, id";

#[derive(FromRow)]
pub(super) struct OpencodeSession {
    pub id: String,
    pub project_id: String,
    pub parent_id: Option<String>,
    pub directory: String,
    pub title: String,
    /// This is a list of rules, in JSON.
    pub permission: Option<String>,
    pub time_created: i64,
}

#[derive(FromRow)]
pub(super) struct OpencodeMessage {
    id: String,
    pub time_created: i64,
    /// This is `None` if the row is damaged.
    pub role: Option<String>,
    pub time_completed: Option<i64>,
    pub error_name: Option<String>,
    /// These are the counts, in JSON.
    pub tokens: Option<String>,
    /// This is true for the summary that a compaction wrote.
    pub is_summary: bool,
    #[sqlx(skip)]
    pub parts: Vec<OpencodePart>,
}

#[derive(FromRow)]
pub(super) struct OpencodePart {
    message_id: String,
    pub is_damaged: bool,
    /// This is `None` for text that OpenCode added itself, such as the content of an `@file`.
    pub text: Option<String>,
    pub snapshot: Option<String>,
    /// This is true for a file that the prompt's text does not name.
    pub is_attachment: bool,
    /// This and the next field belong to a tool call.
    pub error: Option<String>,
    pub exit_code: Option<i64>,
}

pub(super) struct OpencodeDatabase {
    connection: SqliteConnection,
    file: PathBuf,
    /// If the file is read without locks, this is the time of its last change, which must stay the same.
    unlocked_since: Option<SystemTime>,
    _copy: Option<TempDir>,
}

impl OpencodeDatabase {
    pub(super) async fn open(file: &Path) -> Result<Self> {
        let mut file = file.canonicalize()?;
        let mut unlocked_since = None;
        let mut copy = None;
        let has_write_ahead_log = with_suffix(&file, "-wal").metadata().is_ok_and(|log| log.len() > 0);
        let parameters = if !has_write_ahead_log {
            unlocked_since = Some(file.metadata()?.modified()?);
            "immutable=1"
        } else if with_suffix(&file, "-shm").exists() {
            // OpenCode is running, or was killed. Its newest rows are only in the log.
            "readonly_shm=1"
        } else {
            // SQLite reads a log only through its index, and would make the missing index beside it.
            let copied_file = copy.insert(private_temp_folder(&std::env::temp_dir())?).path().join("opencode.db");
            fs::copy(&file, &copied_file)?;
            fs::copy(with_suffix(&file, "-wal"), with_suffix(&copied_file, "-wal"))?;
            file = copied_file;
            "mode=ro"
        };
        let address = format!("file:{}?{parameters}", percent_encode(file.as_os_str().as_bytes(), NON_ALPHANUMERIC));
        let options = SqliteConnectOptions::new().filename(address).read_only(true).busy_timeout(BUSY_TIMEOUT);
        let mut connection = options.disable_statement_logging().connect().await?;
        // In one transaction, all queries see the same moment.
        query("BEGIN").execute(&mut connection).await?;
        Ok(Self { connection, file, unlocked_since, _copy: copy })
    }

    pub(super) async fn sessions(&mut self) -> Result<Vec<OpencodeSession>> {
        Ok(query_as(SESSIONS).fetch_all(&mut self.connection).await?)
    }

    pub(super) async fn messages(&mut self, session_id: &str) -> Result<Vec<OpencodeMessage>> {
        let parts: Vec<OpencodePart> = query_as(PARTS).bind(session_id).fetch_all(&mut self.connection).await?;
        let mut parts_by_message: HashMap<String, Vec<OpencodePart>> = HashMap::new();
        for part in parts {
            parts_by_message.entry(part.message_id.clone()).or_default().push(part);
        }
        let mut messages: Vec<OpencodeMessage> =
            query_as(MESSAGES).bind(session_id).fetch_all(&mut self.connection).await?;
        for message in &mut messages {
            message.parts = parts_by_message.remove(&message.id).unwrap_or_default();
        }
        Ok(messages)
    }

    /// Fails if what was read cannot be trusted.
    pub(super) async fn close(self) -> Result<()> {
        self.connection.close().await?;
        if let Some(modified) = self.unlocked_since {
            ensure!(self.file.metadata()?.modified()? == modified, "OpenCode changed it meanwhile, so try again");
        }
        Ok(())
    }
}

fn with_suffix(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
