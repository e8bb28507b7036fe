//! What hone keeps of one session's log, whichever tool wrote it.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::config::AgentCli;
use crate::error::Result;
use crate::harvest::sessions::folders::SessionFolder;

pub(crate) struct SavedSession {
    pub tool: AgentCli,
    pub id: String,
    pub file: PathBuf,
    /// Of several sessions with the same first prompt, the one that was made first is the original.
    pub created: SystemTime,
    pub is_subagent: bool,
    pub is_headless: bool,
    /// Only Codex names the session that a fork came from.
    pub forked_from: Option<String>,
    /// Only OpenCode gives the repository an id.
    pub project_id: Option<String>,
    pub branch: Option<String>,
    /// This is the hash, perhaps shortened, of the commit that the tool saw at the start.
    pub commit: Option<String>,
    /// This is the hash of a git tree of the working folder at the start, with its uncommitted files.
    pub snapshot: Option<String>,
    /// This is `None` if the log does not say.
    pub had_uncommitted_work: Option<bool>,
    pub events: Vec<SessionEvent>,
    /// These are the input, cached or not, and the output, without those of subagents.
    pub tokens: u64,
    pub tool_errors: usize,
    pub damaged_lines: usize,
    /// This is true if the tool was too old to mark what the user typed.
    pub has_unmarked_prompts: bool,
}

pub(crate) enum SessionEvent {
    Prompt(TypedText),
    /// The agent answered. The text is the last that it wrote, and is empty if it only called tools.
    Reply(String),
    /// The user interrupted the agent, or refused one of its calls, at this time.
    Stopped(SystemTime),
    /// The user took the last prompt back before any reply, so the agent never acted on it.
    Withdrawn,
}

pub(crate) struct TypedText {
    pub text: String,
    pub time: SystemTime,
    pub folder: SessionFolder,
    /// This is true if the agent was still working when the user sent the text.
    pub is_during_turn: bool,
    /// This is true if a picture or a file came with the text.
    pub has_attachment: bool,
}

#[derive(Default)]
pub(crate) struct FoundLogs {
    pub sessions: Vec<SavedSession>,
    pub unknown: Vec<UnknownLog>,
}

/// A file that may hold a session of the repository, and that hone cannot read.
pub(crate) struct UnknownLog {
    pub tool: AgentCli,
    pub file: PathBuf,
    pub cause: String,
}

impl SavedSession {
    pub(super) fn new(tool: AgentCli, id: &str, file: &Path, created: SystemTime) -> Self {
        Self {
            tool,
            id: id.to_owned(),
            file: file.to_owned(),
            created,
            is_subagent: false,
            is_headless: false,
            forked_from: None,
            project_id: None,
            branch: None,
            commit: None,
            snapshot: None,
            had_uncommitted_work: None,
            events: Vec::new(),
            tokens: 0,
            tool_errors: 0,
            damaged_lines: 0,
            has_unmarked_prompts: false,
        }
    }

    /// Of replies that follow each other only the last text is kept, so a long session takes little memory.
    pub(super) fn add_reply(&mut self, text: String) {
        match self.events.last_mut() {
            Some(SessionEvent::Reply(_)) if text.is_empty() => {}
            Some(SessionEvent::Reply(last)) => *last = text,
            _ => self.events.push(SessionEvent::Reply(text)),
        }
    }

    /// A tool may write several records for one key press, which count as one stop.
    pub(super) fn add_stop(&mut self, time: SystemTime) {
        if !matches!(self.events.last(), Some(SessionEvent::Stopped(_))) {
            self.events.push(SessionEvent::Stopped(time));
        }
    }

    pub(crate) fn first_prompt(&self) -> Option<&TypedText> {
        self.events.iter().find_map(|event| match event {
            SessionEvent::Prompt(prompt) => Some(prompt),
            _ => None,
        })
    }
}

impl FoundLogs {
    /// Takes the result of reading one file, which is `None` if the file holds no session of the repository.
    pub(super) fn add(&mut self, tool: AgentCli, file: &Path, result: Result<Option<SavedSession>>) {
        match result {
            Ok(session) => self.sessions.extend(session),
            Err(error) => self.unknown.push(UnknownLog { tool, file: file.to_owned(), cause: format!("{error:#}") }),
        }
    }
}
