//! Recognises the expansion of a slash command, which Codex and OpenCode save as if the user had typed it.
//!
//! Nothing in a log marks one, so each prompt is compared with the templates of the commands that the user has.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use walkdir::WalkDir;

use crate::config::{AgentCli, yaml};
use crate::text::{self, pattern};

/// The expansions of the tools' own commands start like this.
const BUILT_IN_STARTS: [(AgentCli, &str); 5] = [
    (AgentCli::Codex, "Generate a file named AGENTS.md that serves"),
    (AgentCli::Codex, "A previous agent produced the plan"),
    (AgentCli::Opencode, "Create or update `AGENTS.md` for this repository."),
    (AgentCli::Opencode, "Please analyze this codebase and create an AGENTS.md"),
    (AgentCli::Opencode, "You are a code reviewer. Your job"),
];
const MAX_FILE_BYTES: u64 = 1 << 20;
/// A template with fewer characters of its own, such as `Fix $1`, would also match what a user really typed.
const MIN_FIXED_CHARS: usize = 16;

/// A command fills these places with its arguments, or with the output of a shell command.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$(?:[A-Z][A-Z0-9_]*|[0-9]+)|!`[^`]+`"));
/// OpenCode's settings may have comments, so they are searched and not parsed.
static TEMPLATE_SETTING: LazyLock<Regex> = LazyLock::new(|| pattern(r#""template"\s*:\s*("(?:\\.|[^"\\])*")"#));

/// The templates of one tool's commands.
pub(crate) struct CommandTemplates {
    tool: AgentCli,
    /// Each template is held as the pieces of text between its placeholders.
    templates: BTreeSet<Vec<String>>,
}

impl CommandTemplates {
    /// OpenCode finds commands at these paths of a project. It also offers each skill as a command.
    pub(crate) const OPENCODE_PROJECT_PATHS: [&str; 10] = [
        "opencode.json",
        "opencode.jsonc",
        ".opencode/opencode.json",
        ".opencode/opencode.jsonc",
        ".opencode/command",
        ".opencode/commands",
        ".opencode/skill",
        ".opencode/skills",
        ".claude/skills",
        ".agents/skills",
    ];
    /// OpenCode finds commands at these paths of the folder that holds the user's settings.
    pub(crate) const OPENCODE_USER_PATHS: [&str; 6] =
        ["opencode.json", "opencode.jsonc", "command", "commands", "skill", "skills"];

    pub(crate) fn new(tool: AgentCli) -> Self {
        Self { tool, templates: BTreeSet::new() }
    }

    /// Tells whether a file of this name can define a command.
    pub(crate) fn may_define_one(path: &str) -> bool {
        path.ends_with(".md") || path.ends_with("opencode.json") || path.ends_with("opencode.jsonc")
    }

    /// Adds the commands of a file, or of the files under a folder.
    pub(crate) fn add_files_at(&mut self, path: &Path) {
        for entry in WalkDir::new(path).follow_links(true).into_iter().flatten() {
            let name = entry.file_name().to_string_lossy();
            if Self::may_define_one(&name)
                && entry.file_type().is_file()
                && let Ok(content) = text::read_file(entry.path(), MAX_FILE_BYTES, None)
            {
                self.add_file(&name, &content);
            }
        }
    }

    pub(crate) fn add_file(&mut self, name: &str, content: &str) {
        if name.ends_with(".md") {
            return self.add_template(yaml::front_matter(content).map_or(content, |(_, body)| body));
        }
        for found in TEMPLATE_SETTING.captures_iter(content) {
            if let Ok(template) = serde_json::from_str::<String>(&found[1]) {
                self.add_template(&template);
            }
        }
    }

    fn add_template(&mut self, template: &str) {
        let template = text::unix_lines(template);
        let pieces: Vec<String> = PLACEHOLDER.split(&template).map(|piece| piece.trim().to_owned()).collect();
        let fixed_chars: usize = pieces.iter().map(|piece| piece.chars().count()).sum();
        if fixed_chars >= MIN_FIXED_CHARS {
            self.templates.insert(pieces);
        }
    }

    pub(crate) fn is_expansion(&self, prompt: &str) -> bool {
        let prompt = text::unix_lines(prompt);
        let is_built_in = BUILT_IN_STARTS.iter().any(|(tool, start)| *tool == self.tool && prompt.starts_with(start));
        is_built_in || self.templates.iter().any(|pieces| fills(&prompt, pieces))
    }
}

/// Tells whether the prompt is the pieces in order, with any text between them.
fn fills(prompt: &str, pieces: &[String]) -> bool {
    let Some((first, others)) = pieces.split_first() else { return false };
    let Some(mut rest) = prompt.strip_prefix(first.as_str()) else { return false };
    for piece in others {
        let Some((_, after)) = rest.split_once(piece.as_str()) else { return false };
        rest = after;
    }
    // A template with no placeholder gets its arguments on a later line.
    !others.is_empty() || rest.is_empty() || rest.starts_with('\n')
}
