//! Reads the logs of Claude Code, Codex and OpenCode into one form, which is `SavedSession`.
//!
//! Invariant: a log is read only as far as the name of its folder, unless that folder belongs to the repository.
//!
//! Invariant: an error here names a file and a cause, and never quotes a log.

pub(super) mod claude;
pub(super) mod codex;
mod command_templates;
mod database;
mod lines;
pub(super) mod opencode;
mod saved_session;

pub(super) use self::command_templates::CommandTemplates;
pub(super) use self::saved_session::{FoundLogs, SavedSession, SessionEvent, TypedText};
