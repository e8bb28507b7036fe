//! Tells from a project's files which agent CLIs are used on it.

use crate::config::AgentCli;

/// Each CLI is listed with a path that suggests it. Codex and OpenCode both read `AGENTS.md`, so that comes last.
const SIGNS: [(&str, AgentCli); 11] = [
    ("CLAUDE.md", AgentCli::Claude),
    (".claude", AgentCli::Claude),
    (".codex", AgentCli::Codex),
    (".opencode", AgentCli::Opencode),
    ("opencode.json", AgentCli::Opencode),
    ("opencode.jsonc", AgentCli::Opencode),
    (".mcp.json", AgentCli::Claude),
    (".agents", AgentCli::Codex),
    ("AGENTS.md", AgentCli::Codex),
    ("AGENTS.md", AgentCli::Opencode),
    (".agents", AgentCli::Opencode),
];

/// Returns each CLI that the project has files for, with the path that suggests it. The likeliest is first.
pub(crate) fn likely_clis(has_path: impl Fn(&str) -> bool) -> Vec<(AgentCli, &'static str)> {
    let mut found: Vec<(AgentCli, &str)> = Vec::new();
    for (path, cli) in SIGNS {
        if has_path(path) && found.iter().all(|(known, _)| *known != cli) {
            found.push((cli, path));
        }
    }
    found
}

/// Returns whether a file or folder of this name, at the top of a project, is there for an agent CLI.
pub(super) fn is_agent_cli_path(name: &str) -> bool {
    SIGNS.iter().any(|(sign, _)| *sign == name)
}

/// Returns the CLI in whose layout a harness goes into a project. `executor` is the CLI that runs the rollouts, if any.
pub(crate) fn cli_to_export_for(executor: Option<AgentCli>, has_path: impl Fn(&str) -> bool) -> AgentCli {
    // The layout of Codex is `AGENTS.md`, which most other agents read too.
    executor.or_else(|| Some(likely_clis(has_path).first()?.0)).unwrap_or(AgentCli::Codex)
}
