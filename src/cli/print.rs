//! Writes to the terminal. Results go to standard output, and progress to standard error.
//!
//! Invariant: all text passes `text::printable`, so nothing that a model wrote can drive the terminal.
//!
//! Failed writes are ignored, so that no work stops when a pipe's reader exits early, as `head` does.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use console::{Style, style};
use serde::Serialize;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::error::{Problem, Result};
use crate::text;

/// This is the folder that the user's shell is in. It is recorded before `-C` changes the current folder.
static STARTING_FOLDER: OnceLock<PathBuf> = OnceLock::new();
static IS_VERBOSE: OnceLock<bool> = OnceLock::new();

#[derive(Clone, Copy, Default, clap::Args)]
pub(super) struct OutputFormat {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl OutputFormat {
    pub(super) fn print<T: Serialize>(self, view: &T, describe: impl FnOnce(&T) -> String) -> Result<()> {
        if self.json {
            return pretty_json(view);
        }
        result(describe(view));
        Ok(())
    }
}

pub(super) enum LogFormat {
    Plain,
    Json,
}

/// Records the starting folder and sets up logging. It must be called before the current folder changes.
pub(super) fn init(log_format: LogFormat, is_verbose: bool) {
    IS_VERBOSE.get_or_init(|| is_verbose);
    STARTING_FOLDER.get_or_init(|| std::env::current_dir().unwrap_or_default());
    let logger = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let only_hone = Targets::new().with_target("hone", tracing::Level::INFO);
    match log_format {
        LogFormat::Json => logger.json().flatten_event(true).finish().with(only_hone).init(),
        LogFormat::Plain => logger.without_time().with_level(false).finish().with(only_hone).init(),
    }
}

/// Returns whether the user has asked for detail, with `-v`.
pub(super) fn is_verbose() -> bool {
    IS_VERBOSE.get() == Some(&true)
}

pub(super) fn result(text: impl AsRef<str>) {
    write_stdout_line(text::printable(text.as_ref()).trim_end_matches('\n'));
}

pub(super) fn progress(text: impl AsRef<str>) {
    let _ = writeln!(std::io::stderr(), "{}", text::printable(text.as_ref()));
}

pub(super) fn warnings(warnings: &[String]) {
    for warning in warnings {
        progress(format!("warning: {warning}"));
    }
}

pub(super) fn pretty_json(value: &impl Serialize) -> Result<()> {
    write_json(&serde_json::to_string_pretty(value)?);
    Ok(())
}

pub(super) fn json_line(value: &impl Serialize) -> Result<()> {
    write_json(&serde_json::to_string(value)?);
    Ok(())
}

pub(super) fn diff(diff: &str) {
    for line in text::printable(diff).lines() {
        write_stdout_line(&diff_line_style(line).apply_to(line).to_string());
    }
}

fn diff_line_style(line: &str) -> Style {
    if line.starts_with("+++") || line.starts_with("---") {
        Style::new().bold()
    } else if line.starts_with('+') {
        Style::new().green()
    } else if line.starts_with('-') {
        Style::new().red()
    } else {
        Style::new()
    }
}

pub(super) fn problem(problem: &Problem) {
    if let Some(conflict) = &problem.conflict {
        progress(format!(
            "In this conflict, the lines with - are yours, and those with + are the change's:\n{conflict}"
        ));
    }
    write_labelled("error:", &problem.what);
    if let Some(cause) = &problem.cause {
        write_labelled("cause:", cause);
    }
    write_labelled("hint:", &problem.hint);
}

/// Returns the path as the user would type it: relative to their shell's folder if it is inside that, and quoted.
pub(super) fn shell_path(path: &Path) -> String {
    let relative = STARTING_FOLDER.get().and_then(|folder| path.strip_prefix(folder).ok());
    let mut shortest = relative.unwrap_or(path);
    if shortest.as_os_str().is_empty() {
        shortest = Path::new(".");
    }
    text::shell_word(&shortest.to_string_lossy())
}

/// serde_json escapes only the first 32 control codes. A terminal obeys others too, so those are escaped here.
fn write_json(json: &str) {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if text::is_invisible(character) {
            for code_unit in character.encode_utf16(&mut [0; 2]) {
                escaped += &format!("\\u{code_unit:04x}");
            }
        } else {
            escaped.push(character);
        }
    }
    write_stdout_line(&escaped);
}

fn write_labelled(label: &str, text: &str) {
    let _ = writeln!(std::io::stderr(), "{} {}", style(label).for_stderr().bold(), text::printable(text));
}

fn write_stdout_line(line: &str) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
