//! Checks the name and the content of one file of a harness.

use crate::harness::component::{Component, HarnessPart};
use crate::harness::document::PromptDocument;
use crate::harness::hooks::Hooks;
use crate::harness::search::SearchSettings;
use crate::store::Tree;
use crate::text;

const OFF_THE_SURFACE: &str = "it is off the surface; a harness holds only system.md, guardrails.md, memory.md, tools.md, \
                       hooks.json, skills/NAME/..., scripts/..., agents/NAME.md and folders/PATH/AGENTS.md or CLAUDE.md";
pub(super) const NOT_READ: &str = "the executor of this harness does not read such a file";
const BACKUP_SUFFIXES: [&str; 6] = [".bak", ".orig", ".rej", ".swp", ".tmp", "~"];
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1024;

/// `text` is `None` if the file is not text. `ignored` lists the components that the harness's executor does not read.
pub(super) fn file_problems(tree: &Tree, path: &str, text: Option<&str>, ignored: &[Component]) -> Vec<String> {
    let Some(part) = HarnessPart::of(path) else { return vec![OFF_THE_SURFACE.into()] };
    let mut problems = Vec::new();
    if let Some(problem) = name_problem(path) {
        problems.push(problem.into());
    }
    let main_file = part.main_file();
    let is_main_file = main_file == path;
    if !tree.contains_key(main_file.as_str()) {
        problems.push("its skill has no SKILL.md".into());
    }
    let Some(text) = text else {
        if is_main_file && part.component != Component::Script {
            problems.push(text::NOT_TEXT.into());
        }
        return problems;
    };
    if let Some(invisible) = text.chars().chain(path.chars()).find(|&c| text::is_invisible(c)) {
        problems.push(format!("it holds the invisible character U+{:04X}", u32::from(invisible)));
    }
    if ignored.contains(&part.component) {
        problems.push(NOT_READ.into());
    } else if is_main_file {
        problems.extend(content_problems(&part, text));
    }
    problems
}

fn name_problem(path: &str) -> Option<&'static str> {
    if BACKUP_SUFFIXES.iter().any(|suffix| path.ends_with(suffix)) {
        return Some("it is a stray backup; remove it");
    }
    if path.contains('\\') || path.split('/').any(is_special_to_git) {
        return Some("its name has a meaning of its own to git");
    }
    None
}

fn is_special_to_git(name: &str) -> bool {
    let name = name.to_lowercase();
    name.starts_with(".git") || name.starts_with("git~")
}

/// `text` is the content of the part's main file.
fn content_problems(part: &HarnessPart, text: &str) -> Vec<String> {
    match part.component {
        Component::Search => match SearchSettings::parse(text) {
            Ok(_) => Vec::new(),
            Err(error) => vec![format!("{error:#}")],
        },
        Component::Skill | Component::Subagent => document_problems(&PromptDocument::parse(part.name(), text)),
        Component::Hooks => {
            let (_hooks, faults) = Hooks::parse(text);
            faults
        }
        Component::System
        | Component::Guardrails
        | Component::Memory
        | Component::Tools
        | Component::Script
        | Component::Folder => Vec::new(),
    }
}

fn document_problems(document: &PromptDocument) -> Vec<String> {
    let mut problems = Vec::new();
    if document.name.len() > MAX_NAME_CHARS || !is_kebab_case(&document.name) {
        problems.push(format!(
            "its name must be lower-case words joined by hyphens, in at most {MAX_NAME_CHARS} characters"
        ));
    }
    if document.declared_name.as_ref() != Some(&document.name) {
        problems.push("its front matter needs a `name` equal to the name in its path".into());
    }
    if !document.is_described {
        problems.push("its front matter needs a `description` that says when to use it".into());
    }
    if document.description.chars().count() > MAX_DESCRIPTION_CHARS {
        problems.push(format!("its `description` is longer than {MAX_DESCRIPTION_CHARS} characters"));
    }
    if document.body.is_empty() {
        problems.push("it has no instructions below its front matter".into());
    }
    problems
}

fn is_kebab_case(name: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    name.split('-').all(is_word)
}
