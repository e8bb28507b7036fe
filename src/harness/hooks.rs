//! `hooks.json`, in the schema that Claude Code and Codex share.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Event {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    Stop,
}

pub(crate) struct Hook {
    pub event: Event,
    /// The matcher as it was written.
    pub pattern: Option<String>,
    matcher: Option<Regex>,
    pub command: String,
    pub timeout: Duration,
}

#[derive(Default)]
pub(crate) struct Hooks(Vec<Hook>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    hooks: Map<String, Value>,
    #[serde(rename = "description")]
    _description: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    matcher: Option<String>,
    hooks: Vec<Handler>,
}

#[derive(Deserialize)]
struct Handler {
    r#type: String,
    command: String,
    timeout: Option<f64>,
}

impl Hook {
    pub(crate) fn matches(&self, name: &str) -> bool {
        self.matcher.as_ref().is_none_or(|matcher| matcher.is_match(name))
    }
}

impl Hooks {
    /// The hooks that are well formed, and what is wrong with each of the others.
    pub(crate) fn parse(text: &str) -> (Self, Vec<String>) {
        let file: File = match serde_json::from_str(text) {
            Ok(file) => file,
            Err(error) => return (Self::default(), vec![error.to_string()]),
        };
        let (mut hooks, mut faults) = (Vec::new(), Vec::new());
        for (event, groups) in file.hooks {
            let Value::Array(groups) = groups else {
                faults.push(format!("{event}: expected a list of matchers with their hooks"));
                continue;
            };
            for group in groups {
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

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The hooks of an event. A matcher is tried against each of the names that a tool goes by.
    pub(crate) fn matching(&self, event: Event, names: &[&str]) -> Vec<&Hook> {
        let matches = |hook: &Hook| names.is_empty() || names.iter().any(|name| hook.matches(name));
        self.iter().filter(|hook| hook.event == event && matches(hook)).collect()
    }
}

fn parse_group(event: &str, group: Value) -> Result<Vec<Hook>> {
    let event: Event = serde_json::from_value(event.into())
        .ok()
        .context("hone runs only SessionStart, UserPromptSubmit, PreToolUse, PostToolUse and Stop")?;
    let group: Group = serde_json::from_value(group)?;
    let pattern = group.matcher.filter(|pattern| !matches!(pattern.as_str(), "" | "*"));
    let matcher = pattern.as_ref().map(|pattern| Regex::new(&format!("^(?:{pattern})$"))).transpose();
    let matcher = matcher.ok().context("`matcher` is not a regular expression")?;
    if let (Event::PreToolUse | Event::PostToolUse, Some(matcher)) = (event, &matcher) {
        // Other names are let through, since they may be another agent's tools.
        let meant =
            ["Bash", "Task"].into_iter().find(|tool| !matcher.is_match(tool) && matcher.is_match(&tool.to_lowercase()));
        ensure!(
            meant.is_none() || matcher.is_match("any tool"),
            "`matcher` must write the tool as {}",
            meant.unwrap_or_default()
        );
    }
    let hook = |handler: Handler| {
        ensure!(handler.r#type == "command", "a hook's `type` must be \"command\"");
        ensure!(!handler.command.trim().is_empty(), "a hook's `command` is empty");
        let timeout =
            handler.timeout.map_or(Some(DEFAULT_TIMEOUT), |seconds| Duration::try_from_secs_f64(seconds).ok());
        let timeout = timeout
            .filter(|time| !time.is_zero())
            .context("a hook's `timeout` must be a positive number of seconds")?;
        Ok(Hook { event, pattern: pattern.clone(), matcher: matcher.clone(), command: handler.command, timeout })
    };
    group.hooks.into_iter().map(hook).collect()
}
