//! Reads Codex's rollout files, which lie under `sessions/` and `archived_sessions/` in its folder.

use std::path::Path;

use serde_json::Value;

use super::lines::{LogLines, log_files, sum_of, text_of_content, time_of};
use super::saved_session::{FoundLogs, SavedSession, SessionEvent, TypedText};
use crate::config::AgentCli;
use crate::error::{Context, Result, ensure};
use crate::harvest::sessions::folders::{RepositoryFolders, SessionFolder};
use crate::text::json::one_or_many;

/// The files lie under a year, a month and a day.
const FOLDER_DEPTH: usize = 4;
/// An editor extension or the desktop app starts a message like one of these if it adds context of its own.
const PREAMBLE_STARTS: [&str; 10] = [
    "# Context from my IDE setup:",
    "# Files mentioned by the user:",
    "# Files pasted by the user:",
    "# Selected text:",
    "# Diff comments:",
    "# Review findings:",
    "# Response annotations:",
    "# Browser comments:",
    "# In app browser:",
    "<in-app-browser-context",
];
/// The user's words follow such context, under one of these headings.
const REQUEST_HEADINGS: [&str; 2] = ["\n## My request for Codex:", "\n## My request:"];
/// Some versions save their own context and notices as a user's message. They start like this.
const INJECTED_STARTS: [&str; 7] = [
    "<environment_context>",
    "<user_instructions>",
    "<user_shell_command>",
    "<subagent_notification>",
    "<turn_aborted>",
    "<hook_prompt",
    "# AGENTS.md instructions",
];

pub(crate) fn read_all(home: &Path, folders: &mut RepositoryFolders, found: &mut FoundLogs) -> Result<()> {
    for name in ["sessions", "archived_sessions"] {
        for file in log_files(&home.join(name), FOLDER_DEPTH)? {
            found.add(AgentCli::Codex, &file, read_rollout(&file, folders));
        }
    }
    Ok(())
}

fn read_rollout(file: &Path, folders: &mut RepositoryFolders) -> Result<Option<SavedSession>> {
    let mut lines = LogLines::open(file)?;
    let first_type = lines.next_type()?;
    if first_type.is_none() && !lines.has_foreign_lines() {
        return Ok(None);
    }
    ensure!(first_type.is_some_and(|name| name == "session_meta"), "it does not start with a `session_meta` line");
    let first_line = lines.value().unwrap_or_default();
    let cwd = first_line["payload"]["cwd"].as_str().context("its `session_meta` has no `cwd`")?;
    let Some(folder) = folders.locate(cwd) else { return Ok(None) };
    let session = session_of(file, &first_line)?;
    if session.is_subagent {
        return Ok(Some(session));
    }

    let mut rollout = CodexRollout { session, folder: Some(folder), turn_of_last_prompt: None, is_in_review: false };
    let mut has_known_lines = false;
    let mut has_other_lines = false;
    while let Some(line_type) = lines.next_type()? {
        match line_type.as_str() {
            "event_msg" | "turn_context" | "token_usage_record" => {
                has_known_lines = true;
                rollout.add_line(&lines.value().unwrap_or_default(), folders)?;
            }
            // These lines hold what the model was sent, in which AGENTS.md looks like a prompt.
            "response_item" => has_known_lines = true,
            _ => has_other_lines = true,
        }
    }
    ensure!(has_known_lines || !has_other_lines, "no line after its first has a `type` that hone knows");
    Ok(Some(SavedSession { damaged_lines: lines.damaged, ..rollout.session }))
}

fn session_of(file: &Path, first_line: &Value) -> Result<SavedSession> {
    let meta = &first_line["payload"];
    // A subagent's `session_id` is that of its parent, so only `id` tells sessions apart.
    let id = meta["id"].as_str().context("its `session_meta` has no `id`")?;
    let mut session = SavedSession::new(AgentCli::Codex, id, file, time_of(first_line)?);
    session.is_subagent = meta["thread_source"] == "subagent"
        || meta["parent_thread_id"].is_string()
        || meta["source"].get("subagent").is_some();
    session.is_headless = meta["source"] == "exec";
    session.forked_from = meta["forked_from_id"].as_str().map(String::from);
    session.branch = meta["git"]["branch"].as_str().map(String::from);
    session.commit = meta["git"]["commit_hash"].as_str().map(String::from);
    Ok(session)
}

struct CodexRollout {
    session: SavedSession,
    /// This is `None` while the session is in a folder outside the repository.
    folder: Option<SessionFolder>,
    turn_of_last_prompt: Option<String>,
    /// `/review` saves the reviewer's instructions as if the user had typed them.
    is_in_review: bool,
}

impl CodexRollout {
    fn add_line(&mut self, line: &Value, folders: &mut RepositoryFolders) -> Result<()> {
        let payload = &line["payload"];
        if line["type"] == "turn_context" {
            if let Some(cwd) = payload["cwd"].as_str() {
                self.folder = folders.locate(cwd);
            }
        } else if line["type"] == "token_usage_record" {
            let tokens = sum_of(&payload["usage"], &["input_tokens", "output_tokens"]);
            self.session.tokens = self.session.tokens.saturating_add(tokens);
        } else if self.folder.is_some() {
            self.add_event(line, payload)?;
        }
        Ok(())
    }

    /// The names in snake case, apart from `turn_aborted`, are those of older versions.
    fn add_event(&mut self, line: &Value, payload: &Value) -> Result<()> {
        let event = if payload["type"] == "item_completed" { &payload["item"] } else { payload };
        match event["type"].as_str().unwrap_or_default() {
            "UserMessage" => {
                let has_attachment = one_or_many(&event["content"]).iter().any(|block| block.get("text").is_none());
                self.add_prompt(line, &event["content"], has_attachment)?;
            }
            "user_message" => {
                let has_attachment = event["images"].as_array().is_some_and(|images| !images.is_empty());
                self.add_prompt(line, &event["message"], has_attachment)?;
            }
            "AgentMessage" => self.session.add_reply(text_of_content(&event["content"])),
            "agent_message" => self.session.add_reply(text_of_content(&event["message"])),
            "EnteredReviewMode" | "entered_review_mode" => self.is_in_review = true,
            "ExitedReviewMode" | "exited_review_mode" => self.is_in_review = false,
            "turn_aborted" => {
                self.is_in_review = false;
                if event["reason"] == "interrupted" {
                    self.session.add_stop(time_of(line)?);
                }
            }
            "CommandExecution" if event["source"] == "user_shell" => self.session.add_reply(String::new()),
            "CommandExecution" | "FileChange" if event["status"] == "declined" => self.session.add_stop(time_of(line)?),
            "CommandExecution" | "FileChange" if event["status"] == "failed" => self.session.tool_errors += 1,
            _ => {}
        }
        Ok(())
    }

    fn add_prompt(&mut self, line: &Value, content: &Value, has_attachment: bool) -> Result<()> {
        let whole = text_of_content(content);
        let text = without_preamble(whole.trim());
        let Some(folder) = self.folder.clone() else { return Ok(()) };
        if self.is_in_review || text.is_empty() || INJECTED_STARTS.iter().any(|start| text.starts_with(start)) {
            return Ok(());
        }
        let turn = line["payload"]["turn_id"].as_str().map(String::from);
        let is_during_turn = turn.is_some() && turn == self.turn_of_last_prompt;
        self.turn_of_last_prompt = turn;
        let prompt = TypedText { text: text.to_owned(), time: time_of(line)?, folder, is_during_turn, has_attachment };
        self.session.events.push(SessionEvent::Prompt(prompt));
        Ok(())
    }
}

/// The first heading ends the preamble, since the user may have typed another.
fn without_preamble(message: &str) -> &str {
    if !PREAMBLE_STARTS.iter().any(|start| message.starts_with(start)) {
        return message;
    }
    let requests = REQUEST_HEADINGS.iter().filter_map(|heading| Some(message.split_once(heading)?.1));
    requests.max_by_key(|request| request.len()).map_or(message, str::trim)
}
