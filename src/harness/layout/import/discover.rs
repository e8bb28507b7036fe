//! Runs an import: looks in every place where a folder may keep part of a harness, and assembles the result.

use std::path::Path;

use serde_json::json;

use super::documents::{is_skill_file, is_subagent_file};
use super::imported::ImportedHarness;
use crate::config::{AgentCli, Limits};
use crate::error::{Result, ensure, format_error};
use crate::harness::folder::quota;
use crate::harness::layout::paths::{AgentCliLayout, FOLDER_INSTRUCTIONS};
use crate::screen::verdicts::VerdictFilter;
use crate::store::Store;

/// A folder with one of these at its root is itself a harness, of hone's or of the original Harness².
const HARNESS_TREE_MARKERS: [&str; 3] = ["systemprompt.md", "system.md", "sub_agents"];

/// Each always-on file of such a folder is listed with the component that it becomes.
const ALWAYS_ON_FILES: [(&str, &str); 7] = [
    ("systemprompt.md", "system.md"),
    ("system.md", "system.md"),
    ("guardrails.md", "guardrails.md"),
    ("LongTermMEMORY.md", "memory.md"),
    ("memory.md", "memory.md"),
    ("tool_descriptions/tool_guidance.md", "tools.md"),
    ("tools.md", "tools.md"),
];

/// The files at these locations have no counterpart in a harness.
struct UnsupportedFiles {
    locations: &'static [&'static str],
    cause: &'static str,
}

const UNSUPPORTED_FILES: [UnsupportedFiles; 4] = [
    UnsupportedFiles {
        locations: &[".claude/commands", "commands", ".opencode/commands", ".opencode/command", ".codex/prompts"],
        cause: "a slash command is typed by a person; make it a skill",
    },
    UnsupportedFiles {
        locations: &[".claude/rules", ".codex/rules", ".claude/output-styles"],
        cause: "a harness has no such component; add what matters to system.md",
    },
    UnsupportedFiles {
        locations: &[".opencode/plugins", ".opencode/plugin", "plugin", ".opencode/tools", ".opencode/tool"],
        cause: "code that runs inside OpenCode cannot be converted; write it as a hook or a script",
    },
    UnsupportedFiles {
        locations: &["CLAUDE.local.md", "AGENTS.override.md", ".claude/settings.local.json"],
        cause: "it is personal",
    },
];

impl<'a> ImportedHarness<'a> {
    /// Imports `folder`. If `only` names a CLI, the import has just what that CLI itself would read there.
    pub(crate) fn from_folder(
        folder: &Path,
        only: Option<AgentCli>,
        store: &'a Store,
        limits: &'a Limits,
        verdict_filter: &'a VerdictFilter,
    ) -> Result<Self> {
        let root = folder.canonicalize()?;
        ensure!(root.is_dir(), "it is not a folder");
        let mut imported = Self::empty(root, store, limits, verdict_filter);
        if let Some(cli) = only {
            imported.import_cli_files(AgentCliLayout::of(cli));
        } else {
            for cli in AgentCli::ALL {
                imported.import_cli_files(AgentCliLayout::of(cli));
            }
            imported.import_harness_tree();
            imported.import_top_level_parts();
            imported.report_unsupported_files();
            imported.import_folder_instructions();
        }
        imported.add_joined_files()?;
        quota(limits).check(imported.tree.len(), imported.tree.size())?;
        imported.warn_about_documents()?;
        Ok(imported)
    }

    fn import_cli_files(&mut self, layout: &AgentCliLayout) {
        let in_cli_folder = |name: &str| format!("{}/{name}", layout.project);
        for file in [layout.instructions.into(), in_cli_folder(layout.instructions)] {
            self.import_texts(&file, "system.md");
        }
        for folder in [layout.project_skills.into(), in_cli_folder("skills"), in_cli_folder("skill")] {
            self.visit_matching(&folder, is_skill_file, Self::import_skill);
        }
        for folder in [in_cli_folder("agents"), in_cli_folder("agent")] {
            self.visit_matching(&folder, is_subagent_file, Self::import_subagent);
        }
        self.visit_all(&layout.hooks_file(), Self::import_hooks);
        self.import_scripts(".harness/scripts");
    }

    fn import_harness_tree(&mut self) {
        // In any other project, `memory.md` and `scripts` are the project's own files and no part of its harness.
        if !HARNESS_TREE_MARKERS.iter().any(|marker| self.root.join(marker).exists()) {
            return;
        }
        for (file, component) in ALWAYS_ON_FILES {
            self.import_texts(file, component);
        }
        self.import_scripts("scripts");
        self.visit_all(FOLDER_INSTRUCTIONS, |imported, path| imported.copy_file(path, path));
    }

    /// Imports the parts that lie at the root if the folder is a plugin, a CLI's own folder or a harness tree.
    fn import_top_level_parts(&mut self) {
        self.visit_matching("skills", is_skill_file, Self::import_skill);
        for folder in ["agents", "sub_agents"] {
            self.visit_matching(folder, is_subagent_file, Self::import_subagent);
        }
        for file in ["settings.json", "hooks.json"] {
            self.visit_all(file, Self::import_hooks);
        }
        self.visit_matching("hooks", |path| path.ends_with("hooks.json"), Self::import_hooks);
    }

    fn import_scripts(&mut self, folder: &str) {
        self.visit_all(folder, |imported, path| {
            let destination = Path::new("scripts").join(path.strip_prefix(folder)?);
            imported.copy_file(path, &destination)
        });
    }

    fn report_unsupported_files(&mut self) {
        for UnsupportedFiles { locations, cause } in UNSUPPORTED_FILES {
            for location in locations {
                self.visit_all(location, |_, _| Err(format_error!(cause)));
            }
        }
    }

    /// Adds the files that are joined from several sources: the always-on texts and `hooks.json`.
    fn add_joined_files(&mut self) -> Result<()> {
        for (component, texts) in &self.texts {
            let text = texts.join("\n\n") + "\n";
            self.tree.insert(component.parse()?, self.store.put_bytes(text.as_bytes())?);
        }
        if !self.hooks.is_empty() {
            let text = format!("{:#}\n", json!({"hooks": self.hooks}));
            self.tree.insert("hooks.json".parse()?, self.store.put_bytes(text.as_bytes())?);
        }
        Ok(())
    }
}
