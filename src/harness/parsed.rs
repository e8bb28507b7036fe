//! Reads a harness tree into the form that agents and templates use.

use serde::Serialize;

use super::component::{Component, HarnessPart};
use super::document::PromptDocument;
use super::hooks::Hooks;
use super::search::SearchSettings;
use crate::error::Result;
use crate::store::{Blob, Store, Tree, read_text, text_or_empty};

/// The parsed content of a harness tree. Whatever does not parse is left out, and the validator reports it.
#[derive(Default, Serialize)]
pub(crate) struct Harness {
    pub system: String,
    pub guardrails: String,
    pub memory: String,
    pub tools: String,
    pub skills: Vec<PromptDocument>,
    /// Only a person may invoke these skills, so no model is told of them.
    #[serde(skip)]
    pub manual_skills: Vec<PromptDocument>,
    pub scripts: Vec<String>,
    pub subagents: Vec<PromptDocument>,
    #[serde(skip)]
    pub hooks: Hooks,
    #[serde(skip)]
    pub search: SearchSettings,
}

impl Harness {
    pub(crate) fn of(store: &Store, tree: &Tree) -> Result<Self> {
        let mut harness = Self::default();
        for (path, &blob) in tree.iter() {
            let Some(part) = HarnessPart::of(path) else { continue };
            if part.main_file() != **path {
                continue;
            }
            let text = || trimmed_text(store, blob);
            match part.component {
                Component::System => harness.system = text()?,
                Component::Guardrails => harness.guardrails = text()?,
                Component::Memory => harness.memory = text()?,
                Component::Tools => harness.tools = text()?,
                Component::Skill => {
                    let skill = PromptDocument::parse(part.name(), &text()?);
                    let policy_path = format!("{}/agents/openai.yaml", part.path);
                    let codex_policy = text_or_empty(store, tree.get(policy_path.as_str()))?;
                    if skill.is_manual(&codex_policy) {
                        harness.manual_skills.push(skill);
                    } else {
                        harness.skills.push(skill);
                    }
                }
                Component::Subagent => harness.subagents.push(PromptDocument::parse(part.name(), &text()?)),
                Component::Script => harness.scripts.push(path.to_string()),
                // An agent CLI finds these in the work folder, when it comes to work there.
                Component::Folder => {}
                Component::Search => harness.search = SearchSettings::parse(&text()?).unwrap_or_default(),
                Component::Hooks => {
                    let (hooks, _faults) = Hooks::parse(&text()?);
                    harness.hooks = hooks;
                }
            }
        }
        Ok(harness)
    }
}

fn trimmed_text(store: &Store, blob: Blob) -> Result<String> {
    let text = read_text(store, blob)?.unwrap_or_default();
    Ok(text.trim().to_owned())
}
