//! Reads OpenCode's sessions from the rows of its database, which is `opencode.db` in its folder.

use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use regex::Regex;
use serde_json::Value;

use super::database::{OpencodeDatabase, OpencodeMessage, OpencodePart, OpencodeSession};
use super::lines::sum_of;
use super::saved_session::{FoundLogs, SavedSession, SessionEvent, TypedText};
use crate::config::AgentCli;
use crate::error::{Context, Result, bail};
use crate::harvest::sessions::folders::{RepositoryFolders, SessionFolder};
use crate::text::json::one_or_many;
use crate::text::pattern;

/// This is the start of the year 10000, which no date can be written for.
const END_OF_TIME_MILLISECONDS: u64 = 253_402_300_800_000;
/// The error of a call starts like one of these if the user refused it.
const REFUSAL_STARTS: [&str; 2] = ["The user rejected permission", "The user dismissed"];
/// What the user typed as they refused a call follows these words in its error.
const FEEDBACK_MARKER: &str = "following feedback: ";

/// `opencode run` puts quotes around an argument that has a space. Its standard input follows on the next line.
static QUOTED_ARGUMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?s)\A"((?:\\"|[^"])*)"(\n.*)?\z"#));

pub(crate) async fn read_all(home: &Path, folders: &mut RepositoryFolders, found: &mut FoundLogs) {
    let file = home.join("opencode.db");
    if !file.exists() {
        let old_store = home.join("storage/session");
        if old_store.is_dir() {
            let cause = "it is in the format from before opencode.db; a newer OpenCode converts it";
            found.add(AgentCli::Opencode, &old_store, Err(cause.into()));
        }
        return;
    }
    match read_database(&file, folders).await {
        Ok(sessions) => found.sessions.extend(sessions),
        Err(error) => found.add(AgentCli::Opencode, &file, Err(error)),
    }
}

async fn read_database(file: &Path, folders: &mut RepositoryFolders) -> Result<Vec<SavedSession>> {
    let mut database = OpencodeDatabase::open(file).await?;
    let mut sessions = Vec::new();
    for row in database.sessions().await? {
        let Some(folder) = folders.locate(&row.directory) else { continue };
        let mut session = SavedSession::new(AgentCli::Opencode, &row.id, file, time_at(row.time_created)?);
        session.project_id = Some(row.project_id.clone());
        session.is_subagent = row.parent_id.is_some();
        session.is_headless = denies_questions(&row);
        if !session.is_subagent {
            // A fork has no permissions of its own, but may have copied the prompts of a headless session.
            let may_be_quoted = session.is_headless || row.title.contains("(fork #");
            let messages = database.messages(&row.id).await?;
            add_messages(&mut session, &folder, messages, may_be_quoted)?;
        }
        sessions.push(session);
    }
    database.close().await?;
    Ok(sessions)
}

/// OpenCode does not record that a session was headless, but it lets such a session ask no questions.
fn denies_questions(row: &OpencodeSession) -> bool {
    let rules: Value = row.permission.as_deref().and_then(|rules| serde_json::from_str(rules).ok()).unwrap_or_default();
    one_or_many(&rules).iter().any(|rule| rule["permission"] == "question" && rule["action"] == "deny")
}

fn add_messages(
    session: &mut SavedSession,
    folder: &SessionFolder,
    messages: Vec<OpencodeMessage>,
    may_be_quoted: bool,
) -> Result<()> {
    let mut is_any_role_known = messages.is_empty();
    let mut busy_until = i64::MIN;
    for message in messages {
        session.damaged_lines += message.parts.iter().filter(|part| part.is_damaged).count();
        match message.role.as_deref() {
            Some("user") => {
                let text = typed_text(&message.parts, may_be_quoted);
                let has_attachment = message.parts.iter().any(|part| part.is_attachment);
                let is_during_turn = message.time_created < busy_until;
                let time = time_at(message.time_created)?;
                add_prompt(session, TypedText { text, time, folder: folder.clone(), is_during_turn, has_attachment });
            }
            Some("assistant") => {
                busy_until = message.time_completed.unwrap_or(i64::MIN);
                add_assistant_message(session, folder, &message)?;
            }
            _ => {
                session.damaged_lines += 1;
                continue;
            }
        }
        is_any_role_known = true;
    }
    if !is_any_role_known {
        bail!("no message of the session {} has a `role` that hone knows", session.id);
    }
    Ok(())
}

fn add_prompt(session: &mut SavedSession, prompt: TypedText) {
    if !prompt.text.is_empty() {
        session.events.push(SessionEvent::Prompt(prompt));
    }
}

fn typed_text(parts: &[OpencodePart], may_be_quoted: bool) -> String {
    let texts: Vec<&str> = parts.iter().filter_map(|part| part.text.as_deref()).collect();
    let text = texts.join("\n");
    match QUOTED_ARGUMENT.captures(&text) {
        Some(found) if may_be_quoted && found[1].contains(' ') => {
            let standard_input = found.get(2).map_or("", |rest| rest.as_str());
            (found[1].replace("\\\"", "\"") + standard_input).trim().to_owned()
        }
        _ => text.trim().to_owned(),
    }
}

fn add_assistant_message(session: &mut SavedSession, folder: &SessionFolder, message: &OpencodeMessage) -> Result<()> {
    let counts: Value = message.tokens.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let uncached = sum_of(&counts, &["input", "output", "reasoning"]);
    let cached = sum_of(&counts["cache"], &["read", "write"]);
    session.tokens = session.tokens.saturating_add(uncached).saturating_add(cached);
    if message.is_summary {
        return Ok(());
    }

    let last_text = message.parts.iter().rev().find_map(|part| part.text.clone());
    session.add_reply(last_text.unwrap_or_default());
    let time = time_at(message.time_completed.unwrap_or(message.time_created))?;
    for part in &message.parts {
        if session.snapshot.is_none() {
            session.snapshot.clone_from(&part.snapshot);
        }
        let error = part.error.as_deref().unwrap_or_default();
        if REFUSAL_STARTS.iter().any(|start| error.starts_with(start)) {
            session.add_stop(time);
            let text = error.split_once(FEEDBACK_MARKER).map_or("", |(_, feedback)| feedback).trim().to_owned();
            let folder = folder.clone();
            add_prompt(session, TypedText { text, time, folder, is_during_turn: false, has_attachment: false });
        } else if part.error.is_some() || part.exit_code.is_some_and(|code| code != 0) {
            session.tool_errors += 1;
        }
    }
    if message.error_name.as_deref() == Some("MessageAbortedError") {
        session.add_stop(time);
    }
    Ok(())
}

fn time_at(unix_milliseconds: i64) -> Result<SystemTime> {
    let milliseconds = u64::try_from(unix_milliseconds).ok().filter(|&time| time < END_OF_TIME_MILLISECONDS);
    Ok(UNIX_EPOCH + Duration::from_millis(milliseconds.context("its times are not in milliseconds since 1970")?))
}
