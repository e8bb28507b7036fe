//! Says which component each path of a harness belongs to. These paths are the surface that an editor may change.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Component {
    System,
    Guardrails,
    Memory,
    Tools,
    Skill,
    Script,
    Subagent,
    Hooks,
    /// These are the instructions for one folder of the imported repository, such as its `src/AGENTS.md`.
    Folder,
    /// Only the search executor reads this component.
    Search,
}

impl Component {
    /// An always-on component is in every prompt, whether or not the agent asks for it.
    pub(crate) fn is_always_on(self) -> bool {
        matches!(self, Self::System | Self::Guardrails | Self::Memory | Self::Tools)
    }
}

/// A part is what an agent uses as a whole: one file, or all the files in a skill's folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HarnessPart {
    pub component: Component,
    pub path: String,
}

impl HarnessPart {
    /// Returns `None` if the path belongs to no component.
    pub(crate) fn of(path: &str) -> Option<Self> {
        let segments: Vec<&str> = path.split('/').collect();
        let component = match segments[..] {
            ["system.md"] => Component::System,
            ["guardrails.md"] => Component::Guardrails,
            ["memory.md"] => Component::Memory,
            ["tools.md"] => Component::Tools,
            ["hooks.json"] => Component::Hooks,
            ["search.yaml"] => Component::Search,
            ["folders", _, .., "AGENTS.md" | "CLAUDE.md"] => Component::Folder,
            ["scripts", _, ..] => Component::Script,
            ["agents", name] if name.ends_with(".md") && name != ".md" => Component::Subagent,
            ["skills", name, _, ..] => {
                return Some(Self { component: Component::Skill, path: format!("skills/{name}") });
            }
            _ => return None,
        };
        Some(Self { component, path: path.into() })
    }

    /// Returns the name by which an agent asks for this part.
    pub(crate) fn name(&self) -> &str {
        let name = self.path.rsplit('/').next().unwrap_or_default();
        if self.component == Component::Subagent { name.strip_suffix(".md").unwrap_or(name) } else { name }
    }

    pub(crate) fn main_file(&self) -> String {
        if self.component == Component::Skill { format!("{}/SKILL.md", self.path) } else { self.path.clone() }
    }
}
