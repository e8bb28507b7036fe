//! What an agent did, step by step, whatever the executor.

mod atif;

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::money::Usage;
use crate::text;
use crate::tripwire::{MASK, Tripwire};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trajectory {
    pub agent: String,
    pub version: String,
    pub model: Option<String>,
    pub steps: Vec<Step>,
    pub subagents: Vec<Trajectory>,
    /// `None` where the executor does not say.
    pub hooks_fired: Option<u64>,
    pub search: Option<SearchRecord>,
}

/// What a search episode came to. Documents go by their owner's names for them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SearchRecord {
    pub found: Vec<String>,
    pub curated: Vec<String>,
    pub turns: usize,
    /// How many different ones it used.
    pub tools: usize,
    /// Those that were put in its context.
    pub skills: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Source {
    System,
    User,
    #[default]
    Agent,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Step {
    pub source: Source,
    pub message: String,
    pub reasoning: Option<String>,
    pub calls: Vec<Call>,
    /// What the agent saw that belongs to no single call.
    pub observed: Vec<String>,
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Call {
    pub name: String,
    /// Always an object.
    pub arguments: Value,
    pub result: String,
    pub failed: bool,
    /// The place in `subagents` of the run that this call started.
    pub subagent: Option<usize>,
}

impl Step {
    pub(crate) fn said(source: Source, message: &str) -> Self {
        Self { source, message: message.into(), ..Self::default() }
    }
}

impl Call {
    /// The command, if this is a call to a shell.
    pub(crate) fn command(&self) -> Option<&str> {
        ["command", "cmd", "keystrokes"].into_iter().find_map(|key| self.arguments[key].as_str())
    }

    /// The arguments as a person would read them.
    pub(crate) fn input(&self) -> String {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let fields = self.arguments.as_object().into_iter().flatten();
        let fields = fields.map(|(key, value)| format!("{key}={}", plain(value)));
        self.command().map_or_else(|| fields.collect::<Vec<_>>().join(" "), |command| command.trim().into())
    }
}

impl Trajectory {
    pub(crate) fn turns(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| step.source == Source::Agent)
    }

    /// Its subagents' calls too.
    pub(crate) fn all_calls(&self) -> Vec<&Call> {
        self.steps.iter().flat_map(|step| &step.calls).chain(self.subagents.iter().flat_map(Self::all_calls)).collect()
    }

    pub(crate) fn tokens(&self) -> u64 {
        let own = self.steps.iter().filter_map(|step| step.usage).map(|usage| usage.tokens().unsigned_abs());
        own.chain(self.subagents.iter().map(Self::tokens)).sum()
    }

    /// Withholds whatever looks like a grader's verdict, and says whether anything did.
    pub(crate) fn mask(&mut self, tripwire: &Tripwire) -> bool {
        let mut masked = false;
        let mut mask = |text: &mut String, suspect: bool| {
            if suspect || tripwire.finds_in_text(text) {
                (*text, masked) = (MASK.into(), true);
            }
        };
        for step in &mut self.steps {
            let mut any_named = false;
            for call in &mut step.calls {
                let named = tripwire.finds_named(&call.input());
                any_named |= named;
                mask(&mut call.result, named && !call.failed);
                if tripwire.finds_in_text(&call.arguments.to_string()) {
                    let mut withheld = String::new();
                    mask(&mut withheld, true);
                    call.arguments = serde_json::json!({ "arguments": withheld });
                }
            }
            step.observed.iter_mut().for_each(|text| mask(text, any_named));
            step.reasoning.iter_mut().chain([&mut step.message]).for_each(|text| mask(text, false));
        }
        self.subagents.iter_mut().fold(masked, |masked, subagent| subagent.mask(tripwire) | masked)
    }

    /// For a reader who has the task and the harness already, so the opening prompts are left out.
    pub(crate) fn markdown(&self) -> String {
        let (mut page, mut turn) = (String::new(), 0);
        for step in self.steps.iter().skip_while(|step| step.source != Source::Agent) {
            let mut parts = Vec::new();
            if step.source == Source::Agent {
                turn += 1;
                parts.push(format!("Step {turn}"));
            } else {
                parts.push("The agent was told:".into());
            }
            parts.extend(
                step.reasoning.iter().map(|thought| format!("(thinking) {}", text::clip(thought.trim(), 2000))),
            );
            parts.push(step.message.trim().into());
            for call in &step.calls {
                parts.push(format!("> {}: {}", call.name, call.input()));
                let inner = call.subagent.and_then(|place| self.subagents.get(place));
                parts.extend(inner.map(|inner| inner.markdown().lines().map(|line| format!("    {line}\n")).collect()));
                parts.push(call.result.trim_end().into());
            }
            parts.extend(step.observed.iter().map(|text| text.trim_end().into()));
            parts.retain(|part| !part.is_empty());
            let _ = writeln!(page, "{}\n", parts.join("\n"));
        }
        page
    }
}
