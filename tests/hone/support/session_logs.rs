//! Writes small logs in the formats of Claude Code, Codex and OpenCode, into a scratch home.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{ConnectOptions, Connection, SqliteConnection};
use tokio::runtime::Runtime;

use super::Project;

/// The logs count their times in seconds from this one, which is 2026-03-01T00:00:00Z.
pub(crate) const START_SECONDS: u64 = 1_772_323_200;

fn timestamp(seconds: u64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_secs(START_SECONDS + seconds)).to_string()
}

fn merged(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

fn json_lines(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

/// Each line is one second later than the one before, and is its child.
#[derive(Clone)]
pub(crate) struct ClaudeLog {
    cwd: String,
    start: u64,
    lines: Vec<Value>,
}

impl ClaudeLog {
    pub(crate) fn new(cwd: &Path, start: u64) -> Self {
        Self { cwd: cwd.display().to_string(), start, lines: vec![json!({"type": "mode", "mode": "normal"})] }
    }

    pub(crate) fn line(mut self, line_type: &str, fields: Value) -> Self {
        let number = self.lines.len() as u64;
        let line = json!({
            "type": line_type, "uuid": format!("u{number}"), "parentUuid": self.lines.last().unwrap()["uuid"],
            "cwd": self.cwd, "timestamp": timestamp(self.start + number), "gitBranch": "main", "version": "2.1.358",
        });
        self.lines.push(merged(line, fields));
        self
    }

    pub(crate) fn user(self, content: impl Into<Value>, fields: Value) -> Self {
        self.line("user", merged(json!({"message": {"role": "user", "content": content.into()}}), fields))
    }

    pub(crate) fn typed(self, content: impl Into<Value>) -> Self {
        self.user(content, json!({"promptSource": "typed"}))
    }

    pub(crate) fn reply(self, text: &str) -> Self {
        let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 100, "output_tokens": 1});
        let message = json!({"id": text, "content": [{"type": "text", "text": text}], "usage": usage});
        self.line("assistant", json!({"message": message}))
    }

    pub(crate) fn interrupted(self) -> Self {
        self.user(json!([{"type": "text", "text": "[Request interrupted by user]"}]), json!({"rowSource": "harness"}))
    }

    pub(crate) fn attachment(self, attachment: Value) -> Self {
        self.line("attachment", json!({"attachment": attachment}))
    }

    pub(crate) fn git_status(self, status: &str, commit: &str) -> Self {
        let text = format!("Status:\n{status}\n\nRecent commits:\n{} newest\n0000000 older", &commit[..7]);
        self.attachment(json!({"type": "session_context", "context": {"gitStatus": text}}))
    }

    /// Returns the file's path within the project.
    pub(crate) fn save(&self, project: &Project, id: &str) -> String {
        let slug = self.cwd.replace(|character: char| !character.is_ascii_alphanumeric(), "-");
        let path = format!("home/.claude/projects/{slug}/{id}.jsonl");
        project.write(&path, &json_lines(&self.lines));
        path
    }
}

/// Each line is one second later than the one before.
#[derive(Clone)]
pub(crate) struct CodexLog {
    id: String,
    start: u64,
    lines: Vec<Value>,
}

impl CodexLog {
    /// `fields` are added to the `session_meta`.
    pub(crate) fn new(id: &str, cwd: &Path, commit: &str, start: u64, fields: Value) -> Self {
        let meta = json!({"id": id, "cwd": cwd, "source": "cli", "git": {"commit_hash": commit, "branch": "main"}});
        Self { id: id.into(), start, lines: Vec::new() }.line("session_meta", merged(meta, fields))
    }

    pub(crate) fn line(mut self, line_type: &str, payload: Value) -> Self {
        let time = timestamp(self.start + self.lines.len() as u64);
        self.lines.push(json!({"timestamp": time, "type": line_type, "payload": payload}));
        self
    }

    pub(crate) fn item(self, turn: &str, item: Value) -> Self {
        self.line("event_msg", json!({"type": "item_completed", "turn_id": turn, "item": item}))
    }

    pub(crate) fn typed(self, turn: &str, text: &str) -> Self {
        self.item(turn, json!({"type": "UserMessage", "content": [{"type": "text", "text": text}]}))
    }

    pub(crate) fn aborted(self, reason: &str) -> Self {
        self.line("event_msg", json!({"type": "turn_aborted", "reason": reason}))
    }

    pub(crate) fn text(&self) -> String {
        json_lines(&self.lines)
    }

    /// Returns the file's path within the project.
    pub(crate) fn save(&self, project: &Project) -> String {
        let path = format!("home/.codex/sessions/2026/03/01/rollout-{}.jsonl", self.id);
        project.write(&path, &self.text());
        path
    }
}

/// While this is open, as while OpenCode runs, its rows are only in the write-ahead log.
pub(crate) struct OpencodeLog {
    connection: SqliteConnection,
    runtime: Runtime,
    session: String,
    milliseconds: i64,
    rows: usize,
}

impl OpencodeLog {
    pub(crate) const FOLDER: &str = "home/.local/share/opencode";
    /// OpenCode notes a project's id in the repository, in `.git/opencode`.
    pub(crate) const PROJECT_ID: &str = "0123456789012345678901234567890123456789";

    pub(crate) fn create(project: &Project) -> Self {
        let folder = project.root.join(Self::FOLDER);
        std::fs::create_dir_all(&folder).unwrap();
        let options = SqliteConnectOptions::new().filename(folder.join("opencode.db")).create_if_missing(true);
        let runtime = Runtime::new().unwrap();
        let mut connection = runtime.block_on(options.journal_mode(SqliteJournalMode::Wal).connect()).unwrap();
        let schema = "
            CREATE TABLE session (id TEXT, parent_id TEXT, directory TEXT, title TEXT, permission TEXT, time_created INTEGER,
                project_id TEXT NOT NULL);
            CREATE TABLE message (id TEXT, session_id TEXT, time_created INTEGER, data TEXT);
            CREATE TABLE part (id TEXT, message_id TEXT, session_id TEXT, time_created INTEGER, data TEXT);";
        runtime.block_on(sqlx::raw_sql(schema).execute(&mut connection)).unwrap();
        Self { connection, runtime, session: String::new(), milliseconds: 0, rows: 0 }
    }

    /// Starts a session. `columns` may give its `project_id`, `parent_id`, `title` and `permission`, and a later
    /// `created`.
    pub(crate) fn session(&mut self, id: &str, cwd: &Path, start: u64, columns: Value) -> &mut Self {
        self.session = id.into();
        self.milliseconds = (START_SECONDS + start) as i64 * 1000;
        let insert = sqlx::query("INSERT INTO session VALUES (?, ?, ?, ?, ?, ?, ?)")
            .bind(id)
            .bind(columns["parent_id"].as_str())
            .bind(cwd.to_str())
            .bind(columns["title"].as_str().unwrap_or("A title"))
            .bind(columns.get("permission").map(Value::to_string))
            .bind(self.milliseconds + columns["created"].as_i64().unwrap_or(0))
            .bind(columns["project_id"].as_str().unwrap_or(Self::PROJECT_ID));
        self.runtime.block_on(insert.execute(&mut self.connection)).unwrap();
        self
    }

    /// Each message is one second later than the one before.
    pub(crate) fn message(&mut self, data: Value, parts: &[Value]) -> &mut Self {
        self.rows += 1;
        let id = format!("m{:04}", self.rows);
        let insert = sqlx::query("INSERT INTO message VALUES (?, ?, ?, ?)");
        let insert = insert.bind(&id).bind(&self.session).bind(self.milliseconds).bind(data.to_string());
        self.runtime.block_on(insert.execute(&mut self.connection)).unwrap();
        for (index, part) in parts.iter().enumerate() {
            let insert = sqlx::query("INSERT INTO part VALUES (?, ?, ?, ?, ?)").bind(format!("{id}p{index}")).bind(&id);
            let insert = insert.bind(&self.session).bind(self.milliseconds).bind(part.to_string());
            self.runtime.block_on(insert.execute(&mut self.connection)).unwrap();
        }
        self.milliseconds += 1000;
        self
    }

    pub(crate) fn typed(&mut self, text: &str) -> &mut Self {
        self.message(json!({"role": "user"}), &[json!({"type": "text", "text": text})])
    }

    /// The reply is complete after so many milliseconds.
    pub(crate) fn reply(&mut self, duration: i64, fields: Value, parts: &[Value]) -> &mut Self {
        let tokens = json!({"input": 10, "output": 1, "reasoning": 2, "cache": {"read": 100, "write": 0}});
        let data = json!({"role": "assistant", "time": {"completed": self.milliseconds + duration}, "tokens": tokens});
        self.message(merged(data, fields), parts)
    }

    /// Cuts off the end of each part of the latest message.
    pub(crate) fn damage_parts(&mut self) {
        let update = sqlx::query("UPDATE part SET data = substr(data, 1, 20) WHERE message_id = ?");
        self.runtime.block_on(update.bind(format!("m{:04}", self.rows)).execute(&mut self.connection)).unwrap();
    }

    pub(crate) fn close(self) {
        self.runtime.block_on(self.connection.close()).unwrap();
    }
}
