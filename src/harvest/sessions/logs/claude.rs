//! Reads Claude Code's transcripts, which are `projects/SLUG/ID.jsonl` in its folder.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::lines::{LogLines, log_files, log_name, sum_of, text_of_content, time_of};
use super::saved_session::{FoundLogs, SavedSession, SessionEvent, TypedText};
use crate::config::AgentCli;
use crate::error::{Context, Result, ensure};
use crate::harvest::sessions::folders::{RepositoryFolders, SessionFolder};
use crate::text::json::one_or_many;
use crate::text::pattern;

const MESSAGE_TYPES: [&str; 4] = ["user", "assistant", "system", "attachment"];
/// A transcript that has no message yet has lines of these types.
const BOOKKEEPING_TYPES: [&str; 9] = [
    "summary",
    "mode",
    "permission-mode",
    "file-history-snapshot",
    "queue-operation",
    "api-request-route",
    "last-prompt",
    "custom-title",
    "cost-state",
];
const HUMAN_SOURCES: [&str; 3] = ["typed", "queued", "sdk"];
/// A `user` line with one of these fields comes from a version that marks the user's own prompts.
const SOURCE_FIELDS: [&str; 3] = ["promptSource", "rowSource", "turnOrigin"];
const TOKEN_FIELDS: [&str; 4] =
    ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];
const INTERRUPTION_MARKER: &str = "[Request interrupted by user";
/// Claude Code cuts a longer slug here, and adds a hash.
const MAX_SLUG_CHARS: usize = 200;

/// A line that starts like this records a slash command, a `!command` or a notice.
static NOT_TYPED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\A<(?:(?:command|local-command|bash)-[a-z]+|task-notification)>"));
/// Claude Code and its editor extensions put these elements beside the user's words.
static ADDED_ELEMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?ms)^<(?:system-reminder|ide_[a-z_]+)>.*?</(?:system-reminder|ide_[a-z_]+)>\s*"));
/// These tags surround text that the user pasted.
static PASTE_TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?m)^</?pasted_content id="\w+">(?:\n|\z)"#));
static NEWEST_COMMIT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^Recent commits:\n([0-9a-f]{4,64})\b"));
static FIRST_STATUS_LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^Status:\n(.*)"));

pub(crate) fn read_all(home: &Path, folders: &mut RepositoryFolders, found: &mut FoundLogs) -> Result<()> {
    let projects = home.join("projects");
    if !projects.is_dir() {
        return Ok(());
    }
    let slugs: Vec<String> = folders.checkouts().iter().map(|checkout| slug_of(checkout)).collect();
    for entry in projects.read_dir().with_context(|| format!("{} cannot be listed", projects.display()))? {
        let entry = entry?;
        if !slugs.iter().any(|slug| may_lie_under(&entry.file_name().to_string_lossy(), slug)) {
            continue;
        }
        // The transcripts of subagents lie deeper, and are never opened.
        for file in log_files(&entry.path(), 1)? {
            found.add(AgentCli::Claude, &file, read_transcript(&file, folders));
        }
    }
    Ok(())
}

fn slug_of(folder: &Path) -> String {
    let mut slug = String::new();
    for character in folder.to_string_lossy().chars() {
        if character.is_ascii_alphanumeric() {
            slug.push(character);
        } else {
            slug += &"-".repeat(character.len_utf16());
        }
    }
    slug.truncate(MAX_SLUG_CHARS);
    slug
}

/// Different folders can have one slug, so a match only says which transcripts are worth opening.
fn may_lie_under(name: &str, slug: &str) -> bool {
    name.strip_prefix(slug).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}

fn read_transcript(file: &Path, folders: &mut RepositoryFolders) -> Result<Option<SavedSession>> {
    let mut lines = LogLines::open(file)?;
    let mut transcript: Option<ClaudeTranscript> = None;
    let mut has_known_lines = false;
    let mut has_other_lines = false;
    while let Some(line_type) = lines.next_type()? {
        if !MESSAGE_TYPES.contains(&line_type.as_str()) {
            has_known_lines |= BOOKKEEPING_TYPES.contains(&line_type.as_str());
            has_other_lines = true;
            continue;
        }
        let Some(line) = lines.value() else { continue };
        let folder = line["cwd"].as_str().map(|cwd| folders.locate(cwd));
        match (&mut transcript, folder) {
            (Some(transcript), Some(folder)) => {
                transcript.folder = folder;
                transcript.add_line(&line)?;
            }
            (Some(transcript), None) => transcript.add_line(&line)?,
            (None, Some(Some(folder))) => {
                transcript.insert(ClaudeTranscript::new(file, &line, folder)?).add_line(&line)?
            }
            (None, Some(None)) => return Ok(None),
            (None, None) => ensure!(line_type != "user", "its messages have no `cwd`"),
        }
    }
    let Some(transcript) = transcript else {
        ensure!(has_known_lines || !has_other_lines, "none of its lines has a `type` that hone knows");
        ensure!(has_known_lines || !lines.has_foreign_lines(), "none of its lines is a JSON object with a `type`");
        return Ok(None);
    };
    Ok(Some(SavedSession { damaged_lines: lines.damaged, ..transcript.finish() }))
}

struct ClaudeTranscript {
    session: SavedSession,
    /// This is `None` while the session is in a folder outside the repository.
    folder: Option<SessionFolder>,
    /// Each block of a reply has a line of its own, which repeats the usage of the whole reply.
    tokens_by_message: HashMap<String, u64>,
    /// This is the `parentUuid` of the last prompt, for as long as nothing has followed that prompt.
    unanswered_parent: Option<Value>,
    /// The git status after a compaction is no longer that of the start.
    is_past_first_status: bool,
    versions_that_mark: HashSet<String>,
    /// This maps the position of each event that is only presumed to be a prompt to the version that wrote it.
    unmarked_prompts: HashMap<usize, String>,
}

impl ClaudeTranscript {
    fn new(file: &Path, first_message: &Value, folder: SessionFolder) -> Result<Self> {
        let metadata = file.metadata()?;
        let created = metadata.created().or_else(|_| metadata.modified())?;
        let mut session = SavedSession::new(AgentCli::Claude, log_name(file).unwrap_or_default(), file, created);
        session.is_subagent = first_message["isSidechain"] == true;
        session.is_headless = first_message["entrypoint"].as_str().is_some_and(|name| name.starts_with("sdk"));
        session.branch = first_message["gitBranch"].as_str().map(String::from);
        Ok(Self {
            session,
            folder: Some(folder),
            tokens_by_message: HashMap::new(),
            unanswered_parent: None,
            is_past_first_status: false,
            versions_that_mark: HashSet::new(),
            unmarked_prompts: HashMap::new(),
        })
    }

    fn add_line(&mut self, line: &Value) -> Result<()> {
        if line["isSidechain"] == true || self.folder.is_none() {
            return Ok(());
        }
        match line["type"].as_str().unwrap_or_default() {
            "user" => self.add_user_line(line)?,
            "attachment" => self.add_attachment(line)?,
            "assistant" => self.add_assistant_message(&line["message"]),
            _ => self.is_past_first_status |= line["subtype"] == "compact_boundary",
        }
        Ok(())
    }

    fn add_assistant_message(&mut self, message: &Value) {
        // Claude Code writes its own notices as messages from a model of this name.
        if message["model"] == "<synthetic>" {
            return;
        }
        self.unanswered_parent = None;
        let id = message["id"].as_str().unwrap_or_default();
        self.tokens_by_message.insert(id.to_owned(), sum_of(&message["usage"], &TOKEN_FIELDS));
        self.session.add_reply(text_of_content(&message["content"]));
    }

    fn add_attachment(&mut self, line: &Value) -> Result<()> {
        let attachment = &line["attachment"];
        if attachment["type"] == "queued_command" && attachment["origin"]["kind"] == "human" {
            self.add_prompt(line, &attachment["prompt"], true)?;
        } else if attachment["type"] == "session_context" && !self.is_past_first_status {
            self.is_past_first_status = true;
            let status = attachment["context"]["gitStatus"].as_str().unwrap_or_default();
            self.session.commit = NEWEST_COMMIT.captures(status).map(|found| found[1].to_owned());
            let is_dirty = FIRST_STATUS_LINE.captures(status).map(|found| !matches!(&found[1], "(clean)" | ""));
            self.session.had_uncommitted_work = is_dirty;
        }
        Ok(())
    }

    fn add_user_line(&mut self, line: &Value) -> Result<()> {
        let content = &line["message"]["content"];
        ensure!(content.is_string() || content.is_array(), "one of its `user` lines has no `message.content`");
        let version = line["version"].as_str().unwrap_or_default();
        let is_marked = names_its_source(line);
        if is_marked {
            self.versions_that_mark.insert(version.to_owned());
        }
        if one_or_many(content).iter().any(|block| block["type"] == "tool_result") {
            return self.add_tool_results(line, content);
        }
        self.note_withdrawal(line);
        // A session that carries out an approved plan starts with that plan, which the agent wrote.
        let is_from_a_program =
            line["origin"]["kind"].as_str().is_some_and(|kind| kind != "human") || line["planContent"].is_string();
        if line["isMeta"] == true || line["isCompactSummary"] == true || is_from_a_program {
            return Ok(());
        }
        let source = line["promptSource"].as_str().unwrap_or_default();
        let words = users_words(line, content);
        if words.starts_with(INTERRUPTION_MARKER) {
            self.unanswered_parent = None;
            self.session.add_stop(time_of(line)?);
        } else if HUMAN_SOURCES.contains(&source) {
            if self.add_prompt(line, content, source == "queued")? {
                self.unanswered_parent = line.get("parentUuid").cloned();
            }
        } else if !is_marked && !words.starts_with('<') && self.add_prompt(line, content, false)? {
            self.unmarked_prompts.insert(self.session.events.len() - 1, version.to_owned());
        }
        Ok(())
    }

    fn add_tool_results(&mut self, line: &Value, content: &Value) -> Result<()> {
        let is_refused = line["toolDenialKind"] == "user-rejected" || line["toolDenialByPerson"] == true;
        if !is_refused {
            self.session.tool_errors += one_or_many(content).iter().filter(|block| block["is_error"] == true).count();
            return Ok(());
        }
        self.session.add_stop(time_of(line)?);
        // The user can say what to do instead while they refuse a call.
        self.add_prompt(line, &line["userFeedback"], false)?;
        Ok(())
    }

    /// Esc before any reply leaves no mark, but the next prompt or command then has the same parent.
    fn note_withdrawal(&mut self, line: &Value) {
        let parent = line.get("parentUuid");
        let follows_a_prompt = matches!(self.session.events.last(), Some(SessionEvent::Prompt(_)));
        if follows_a_prompt && parent.is_some() && parent == self.unanswered_parent.as_ref() {
            self.session.events.push(SessionEvent::Withdrawn);
            self.unanswered_parent = None;
        }
    }

    /// Returns whether the content held any words of the user's.
    fn add_prompt(&mut self, line: &Value, content: &Value, is_during_turn: bool) -> Result<bool> {
        let text = users_words(line, content);
        let Some(folder) = self.folder.clone() else { return Ok(false) };
        if text.is_empty() || NOT_TYPED.is_match(&text) {
            return Ok(false);
        }
        let has_attachment = one_or_many(content).iter().any(|block| block.get("source").is_some());
        let prompt = TypedText { text, time: time_of(line)?, folder, is_during_turn, has_attachment };
        self.session.events.push(SessionEvent::Prompt(prompt));
        Ok(true)
    }

    fn finish(mut self) -> SavedSession {
        self.session.tokens = self.tokens_by_message.into_values().fold(0, u64::saturating_add);
        for (position, event) in std::mem::take(&mut self.session.events).into_iter().enumerate() {
            match self.unmarked_prompts.get(&position) {
                Some(version) if self.versions_that_mark.contains(version) => continue,
                Some(_) => self.session.has_unmarked_prompts = true,
                None => {}
            }
            self.session.events.push(event);
        }
        self.session
    }
}

fn names_its_source(line: &Value) -> bool {
    SOURCE_FIELDS.iter().any(|field| !line[field].is_null())
}

/// An added element has a block of its own, so one among the user's words was typed. Only a version too old to mark
/// its prompts may have put both in one text.
fn users_words(line: &Value, content: &Value) -> String {
    let is_added = |block: &&Value| {
        block["text"].as_str().is_some_and(|text| ADDED_ELEMENT.replace_all(text, "").trim().is_empty())
    };
    let mut text = match content {
        Value::Array(blocks) => text_of_content(&blocks.iter().filter(|block| !is_added(block)).cloned().collect()),
        _ => text_of_content(content),
    };
    if line["type"] == "user" && !names_its_source(line) {
        text = ADDED_ELEMENT.replace_all(&text, "").into_owned();
    }
    PASTE_TAG.replace_all(&text, "").trim().to_owned()
}
