//! Parses `hooks.json`, in the schema that Claude Code and Codex share.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::matcher::HookMatcher;
use crate::error::{Context, Result, bail, ensure};
use crate::text;

/// Claude Code and Codex have the same default. A hook that runs out of time normally lets its call pass.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// hone either acts on each of these keys of a handler, or can ignore it safely.
/// Outside a skill, Claude Code too ignores `once`.
const SUPPORTED_OR_HARMLESS_KEYS: [&str; 8] =
    ["type", "command", "timeout", "onFailure", "statusMessage", "description", "comment", "once"];

const MAX_QUOTED_KEY_CHARS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum HookEvent {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    Stop,
}

impl HookEvent {
    pub(super) fn is_tool_event(self) -> bool {
        matches!(self, Self::PreToolUse | Self::PostToolUse)
    }
}

pub(crate) struct Hook {
    pub event: HookEvent,
    pub matcher: HookMatcher,
    pub command: String,
    pub timeout: Duration,
    /// If this is set, the hook also blocks when its command fails or runs out of time.
    pub blocks_on_failure: bool,
}

#[derive(Default)]
pub(crate) struct Hooks(Vec<Hook>);

// serde puts the names of the next three types into its messages, which users and editors read.

/// The whole file has a list of groups for each event.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    hooks: Map<String, Value>,
    #[serde(rename = "description")]
    _description: Option<String>,
}

/// The handlers of a group share one matcher.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    matcher: Option<String>,
    hooks: Vec<Handler>,
}

/// A handler is the command of one hook, with its options.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Handler {
    r#type: String,
    #[serde(default)]
    command: String,
    timeout: Option<f64>,
    on_failure: Option<String>,
}

impl Hooks {
    /// Returns the hooks that are well formed, and a message for each fault in the file.
    pub(crate) fn parse(source: &str) -> (Self, Vec<String>) {
        let file: File = match serde_json::from_str(source) {
            Ok(file) => file,
            Err(error) => return (Self::default(), vec![error.to_string()]),
        };
        let mut hooks = Vec::new();
        let mut faults = Vec::new();
        for (event, groups) in file.hooks {
            let Value::Array(groups) = groups else {
                faults.push(format!("{event}: expected a list of matchers with their hooks"));
                continue;
            };
            for group in groups {
                let handlers = group["hooks"].as_array().into_iter().flatten();
                for key in handlers.flat_map(unsupported_keys) {
                    let key = text::one_line(key, MAX_QUOTED_KEY_CHARS);
                    faults.push(format!("{event}: hone runs a hook as if it had no `{key}`"));
                }
                match parse_group(&event, group) {
                    Ok(parsed) => hooks.extend(parsed),
                    Err(error) => faults.push(format!("{event}: {error:#}")),
                }
            }
        }
        (Self(hooks), faults)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Hook> {
        self.0.iter()
    }

    /// Returns hooks that fire when these do, and whose commands do nothing.
    pub(crate) fn doing_nothing(mut self) -> Self {
        for hook in &mut self.0 {
            hook.command = "true".into();
        }
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `subject` is a tool's name, or says how a session began. An event without a subject ignores matchers.
    pub(crate) fn matching(&self, event: HookEvent, subject: Option<&str>) -> Vec<&Hook> {
        let covers_subject = |hook: &Hook| subject.is_none_or(|subject| hook.matcher.covers(subject));
        self.iter().filter(|hook| hook.event == event && covers_subject(hook)).collect()
    }
}

/// Returns the keys of a handler that would change what it does, and that hone does not act on.
pub(super) fn unsupported_keys(handler: &Value) -> Vec<&str> {
    let mut keys = Vec::new();
    for (key, value) in handler.as_object().into_iter().flatten() {
        let is_default = value.is_null() || *value == false || (key == "shell" && *value == "bash");
        let is_comment = key.starts_with(['_', '$', '/']);
        if !is_default && !is_comment && !SUPPORTED_OR_HARMLESS_KEYS.contains(&key.as_str()) {
            keys.push(key.as_str());
        }
    }
    keys
}

pub(super) fn parse_group(event: &str, group: Value) -> Result<Vec<Hook>> {
    let event: HookEvent = serde_json::from_value(event.into())
        .ok()
        .context("hone runs only SessionStart, UserPromptSubmit, PreToolUse, PostToolUse and Stop")?;
    let group: Group = serde_json::from_value(group)?;
    let matcher = HookMatcher::parse(group.matcher.as_deref())?;
    if event.is_tool_event() {
        check_tool_spelling(&matcher)?;
    }
    group.hooks.into_iter().map(|handler| parse_handler(event, &matcher, handler)).collect()
}

/// Refuses a matcher that has `bash` or `task` in lower case. Any other name may be a tool of another agent.
fn check_tool_spelling(matcher: &HookMatcher) -> Result<()> {
    for tool in ["Bash", "Task"] {
        let matches_only_lower_case = !matcher.matches(tool) && matcher.matches(&tool.to_lowercase());
        // A pattern that matches an arbitrary name leaves the tool out on purpose.
        if matches_only_lower_case && !matcher.matches("any tool") {
            bail!("`matcher` must write the tool as {tool}");
        }
    }
    Ok(())
}

fn parse_handler(event: HookEvent, matcher: &HookMatcher, handler: Handler) -> Result<Hook> {
    ensure!(handler.r#type == "command", "a hook's `type` must be \"command\"");
    ensure!(!handler.command.trim().is_empty(), "a hook's `command` is empty");
    let timeout = match handler.timeout.map(Duration::try_from_secs_f64) {
        None => DEFAULT_TIMEOUT,
        Some(Ok(timeout)) if !timeout.is_zero() => timeout,
        Some(_) => bail!("a hook's `timeout` must be a positive number of seconds"),
    };
    let blocks_on_failure = handler.on_failure.as_deref() == Some("block");
    Ok(Hook { event, matcher: matcher.clone(), command: handler.command, timeout, blocks_on_failure })
}
