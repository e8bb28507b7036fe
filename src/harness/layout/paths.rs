//! Says where each agent CLI keeps the parts of a harness. Its executor, `export` and `import` all use this one table.

use crate::config::AgentCli;

/// The scripts of imported hooks go into this folder of the harness. An agent is not told of them.
pub(crate) const HOOK_HELPERS: &str = "scripts/hooks/";

/// The instructions for one folder of a repository lie below this folder of the harness, at the same path.
pub(super) const FOLDER_INSTRUCTIONS: &str = "folders";

pub(crate) struct AgentCliLayout {
    /// This is the CLI's own folder in a user's home.
    pub home: &'static str,
    /// This is the CLI's own folder in a project.
    pub project: &'static str,
    pub instructions: &'static str,
    /// This path starts at a project's root. In a home, skills are in the CLI's own folder instead.
    pub project_skills: &'static str,
    /// This path starts at the CLI's own folder.
    pub(super) hooks: &'static str,
    pub(super) tool_names: &'static [CliToolName],
}

/// A hook's matcher may cover a built-in tool under a name that the CLI does not use for that tool.
pub(super) struct CliToolName {
    pub built_in: &'static str,
    pub in_cli: &'static str,
}

const CLAUDE: AgentCliLayout = AgentCliLayout {
    home: ".claude",
    project: ".claude",
    instructions: "CLAUDE.md",
    project_skills: ".claude/skills",
    hooks: "settings.json",
    tool_names: &[
        CliToolName { built_in: "Task", in_cli: "Agent" },
        CliToolName { built_in: "Edit", in_cli: "Edit" },
        CliToolName { built_in: "Write", in_cli: "Write" },
        CliToolName { built_in: "Bash", in_cli: "Bash" },
    ],
};

const CODEX: AgentCliLayout = AgentCliLayout {
    home: ".codex",
    project: ".codex",
    instructions: "AGENTS.md",
    project_skills: ".agents/skills",
    hooks: "hooks.json",
    tool_names: &[
        CliToolName { built_in: "Task", in_cli: "spawn_agent" },
        CliToolName { built_in: "Edit", in_cli: "apply_patch" },
        CliToolName { built_in: "Write", in_cli: "apply_patch" },
        CliToolName { built_in: "Bash", in_cli: "Bash" },
    ],
};

const OPENCODE: AgentCliLayout = AgentCliLayout {
    home: ".config/opencode",
    project: ".opencode",
    instructions: "AGENTS.md",
    project_skills: ".opencode/skills",
    hooks: "plugins/hone-hooks.js",
    tool_names: &[
        CliToolName { built_in: "Task", in_cli: "Task" },
        CliToolName { built_in: "Edit", in_cli: "Edit" },
        CliToolName { built_in: "Write", in_cli: "Write" },
        CliToolName { built_in: "Bash", in_cli: "Bash" },
    ],
};

impl AgentCliLayout {
    pub(crate) fn of(cli: AgentCli) -> &'static Self {
        match cli {
            AgentCli::Claude => &CLAUDE,
            AgentCli::Codex => &CODEX,
            AgentCli::Opencode => &OPENCODE,
        }
    }

    /// Lists the files and folders, from a project's root, in which the CLI finds the parts of a harness.
    pub(super) fn locations(&self) -> Vec<String> {
        let in_cli_folder = [self.instructions, self.hooks, "skills", "skill", "agents", "agent"];
        let mut locations = vec![self.instructions.to_owned(), self.project_skills.to_owned()];
        locations.extend(in_cli_folder.map(|name| format!("{}/{name}", self.project)));
        locations
    }

    /// Returns the path of the file that holds the hooks, from a project's root.
    pub(crate) fn hooks_file(&self) -> String {
        format!("{}/{}", self.project, self.hooks)
    }
}
