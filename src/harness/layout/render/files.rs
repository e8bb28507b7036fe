//! Decides which files an agent CLI gets for a harness, and where each one goes.

use serde_json::json;

use super::target::RenderTarget;
use super::{documents, hooks};
use crate::config::AgentCli;
use crate::config::templates::Templates;
use crate::error::Result;
use crate::harness::document::PromptDocument;
use crate::harness::layout::paths::{AgentCliLayout, FOLDER_INSTRUCTIONS, HOOK_HELPERS};
use crate::harness::parsed::Harness;
use crate::store::{Store, Tree, read_text};
use crate::unit::HARNESS_FOLDER;

/// A path into the harness's folder starts in one of these ways.
const HARNESS_ROOTS: [&str; 4] = [HARNESS_FOLDER, "HONE_HARNESS", "HONE_HARNESS}", "HONE_HARNESS\""];

/// Returns the files by their paths from the target's root. `tree` must have no placeholders.
pub(crate) fn render(
    cli: AgentCli,
    target: RenderTarget,
    tree: &Tree,
    templates: &Templates,
    store: &Store,
) -> Result<Tree> {
    let mut harness = Harness::of(store, tree)?;
    harness.scripts.retain(|script| !script.starts_with(HOOK_HELPERS));

    let mut renderer = HarnessRenderer::new(cli, target);
    renderer.add_instructions(&harness, templates)?;
    renderer.add_skills(&harness, tree);
    for subagent in &harness.subagents {
        renderer.add_subagent(subagent, tree)?;
    }
    renderer.add_hooks(&harness)?;
    let mut files = renderer.finish(store)?;

    if target == RenderTarget::Project {
        files.insert_under(HARNESS_FOLDER, &files_used_by_path(tree, store)?);
        files.append(&mut tree.subtree(FOLDER_INSTRUCTIONS));
    }
    Ok(files)
}

/// Returns the files of a unit's home, for when its work folder holds the harness as it would be exported.
pub(crate) fn render_beside_export(cli: AgentCli, tree: &Tree, templates: &Templates, store: &Store) -> Result<Tree> {
    // Codex skips the subagents and hooks of a project until it is trusted. Trust would also let a task's files change
    // its settings, so it gets those two from its home.
    if cli == AgentCli::Codex {
        let mut parts = tree.clone();
        parts.retain(|path, _| path.starts_with("agents/") || &**path == "hooks.json");
        return render(cli, RenderTarget::Home, &parts, templates, store);
    }
    // An exported hook does not log that it ran, so a hook that does only that runs beside each.
    let mut renderer = HarnessRenderer::new(cli, RenderTarget::Home);
    renderer.add_hooks(&Harness { hooks: Harness::of(store, tree)?.hooks.doing_nothing(), ..Harness::default() })?;
    renderer.finish(store)
}

struct HarnessRenderer {
    cli: AgentCli,
    target: RenderTarget,
    cli_folder: &'static str,
    instructions_file: String,
    skills_folder: String,
    /// These files are taken from the harness unchanged.
    copied: Tree,
    /// These are paths with their texts. Each replaces any copied file at its path.
    generated: Vec<(String, String)>,
}

impl HarnessRenderer {
    fn new(cli: AgentCli, target: RenderTarget) -> Self {
        let layout = AgentCliLayout::of(cli);
        let cli_folder = match target {
            RenderTarget::Home => layout.home,
            RenderTarget::Project => layout.project,
        };
        let instructions_file = match target {
            RenderTarget::Home => format!("{cli_folder}/{}", layout.instructions),
            RenderTarget::Project => layout.instructions.into(),
        };
        let skills_folder = match target {
            RenderTarget::Home => format!("{cli_folder}/skills"),
            RenderTarget::Project => layout.project_skills.into(),
        };
        Self {
            cli,
            target,
            cli_folder,
            instructions_file,
            skills_folder,
            copied: Tree::default(),
            generated: Vec::new(),
        }
    }

    fn add_instructions(&mut self, harness: &Harness, templates: &Templates) -> Result<()> {
        let text = templates.render("instructions.md", &json!({"harness": harness}))?;
        if !text.is_empty() {
            self.generated.push((self.instructions_file.clone(), text + "\n"));
        }
        Ok(())
    }

    fn add_skills(&mut self, harness: &Harness, tree: &Tree) {
        self.copied.insert_under(&self.skills_folder, &tree.subtree("skills"));
        if self.target == RenderTarget::Project {
            return;
        }
        // The CLIs skip a skill whose front matter they cannot read, while hone is lenient.
        for skill in harness.skills.iter().filter(|skill| !skill.is_well_formed) {
            let path = format!("{}/{}/SKILL.md", self.skills_folder, skill.name);
            self.generated.push((path, documents::markdown(skill, &skill.fields)));
        }
        // Each CLI knows only its own way to mark a manual skill, and would offer the others to its model.
        for skill in &harness.manual_skills {
            let folder = format!("{}/{}/", self.skills_folder, skill.name);
            if self.cli == AgentCli::Claude {
                self.generated.push((folder + "SKILL.md", documents::claude_manual_skill(skill)));
            } else {
                self.copied.retain(|path, _| !path.starts_with(&folder));
            }
        }
    }

    fn add_subagent(&mut self, subagent: &PromptDocument, tree: &Tree) -> Result<()> {
        let stem = format!("{}/agents/{}", self.cli_folder, subagent.name);
        match self.cli {
            AgentCli::Claude if documents::suits_claude_unchanged(subagent, self.target) => {
                if let Some(&blob) = tree.get(format!("agents/{}.md", subagent.name).as_str()) {
                    self.copied.insert(format!("{stem}.md").parse()?, blob);
                }
            }
            AgentCli::Claude => self.generated.push((stem + ".md", documents::claude_subagent(subagent, self.target))),
            AgentCli::Opencode => {
                self.generated.push((stem + ".md", documents::opencode_subagent(subagent, self.target)))
            }
            AgentCli::Codex => self.generated.push((stem + ".toml", documents::codex_subagent(subagent)?)),
        }
        Ok(())
    }

    fn add_hooks(&mut self, harness: &Harness) -> Result<()> {
        if !harness.hooks.is_empty() {
            let path = format!("{}/{}", self.cli_folder, AgentCliLayout::of(self.cli).hooks);
            self.generated.push((path, hooks::hooks_file(self.cli, self.target, &harness.hooks)?));
        }
        Ok(())
    }

    fn finish(self, store: &Store) -> Result<Tree> {
        let mut files = self.copied;
        for (path, text) in self.generated {
            files.insert(path.parse()?, store.put_bytes(text.as_bytes())?);
        }
        Ok(files)
    }
}

/// Returns the scripts, and each skill that some file refers to by its path in the harness.
fn files_used_by_path(tree: &Tree, store: &Store) -> Result<Tree> {
    let mut texts = Vec::new();
    for &blob in tree.values() {
        texts.push(read_text(store, blob)?.unwrap_or_default());
    }
    let mut files = Tree::default();
    for (path, &blob) in tree.iter() {
        if path.starts_with("scripts/") || is_in_referenced_skill(path, &texts) {
            files.insert(path.clone(), blob);
        }
    }
    Ok(files)
}

fn is_in_referenced_skill(path: &str, texts: &[String]) -> bool {
    let Some(below_skills) = path.strip_prefix("skills/") else { return false };
    let skill = below_skills.split('/').next().unwrap_or_default();
    let references = HARNESS_ROOTS.map(|root| format!("{root}/skills/{skill}/"));
    texts.iter().any(|text| references.iter().any(|reference| text.contains(reference)))
}
