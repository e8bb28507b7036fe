//! Writes a harness's hooks as the settings file, or the plugin, of one agent CLI.
//!
//! Invariant: the file is made from the parsed hooks alone, so no edit of a harness can reach a CLI's permissions,
//! environment or model.

use serde_json::{Map, Value, json};

use super::target::RenderTarget;
use crate::config::AgentCli;
use crate::error::Result;
use crate::harness::hooks::{Hook, HookEvent, Hooks};
use crate::harness::layout::paths::AgentCliLayout;

/// This environment variable names a file that gets one line for each hook that runs.
pub(crate) const HOOK_LOG: &str = "HONE_HOOK_LOG";

/// The OpenCode plugin starts with this text. The rest of its first line is the hooks, where `import` finds them again.
pub(in crate::harness::layout) const PLUGIN_PREFIX: &str = "const { hooks } = ";

/// An exported command that uses `HONE_HARNESS` starts with this, since hone is not there to set the variable.
pub(in crate::harness::layout) const SET_HARNESS_FOLDER: &str =
    r#"export HONE_HARNESS="${CLAUDE_PROJECT_DIR:-$(git rev-parse --show-toplevel 2>/dev/null || pwd)}/.harness"; "#;

const PLUGIN: &str = include_str!("plugin.js");

pub(in crate::harness::layout) fn hooks_file(cli: AgentCli, target: RenderTarget, hooks: &Hooks) -> Result<String> {
    // `opencode run` exits as soon as the agent stops, so in a unit hone runs the Stop hooks itself.
    let hone_runs_stop_hooks = cli == AgentCli::Opencode && target == RenderTarget::Home;
    let mut events = Map::new();
    for hook in hooks.iter() {
        if hook.event == HookEvent::Stop && hone_runs_stop_hooks {
            continue;
        }
        let mut group = json!({"hooks": [handler(cli, target, hook)]});
        if let Some(matcher) = matcher(cli, target, hook) {
            group["matcher"] = matcher.into();
        }
        let groups = events.entry(format!("{:?}", hook.event)).or_insert_with(|| json!([]));
        if let Value::Array(groups) = groups {
            groups.push(group);
        }
    }
    let file = json!({"hooks": Value::Object(events)});
    match cli {
        AgentCli::Opencode => Ok(format!("{PLUGIN_PREFIX}{file}\n{PLUGIN}")),
        AgentCli::Claude | AgentCli::Codex => Ok(serde_json::to_string_pretty(&file)? + "\n"),
    }
}

fn handler(cli: AgentCli, target: RenderTarget, hook: &Hook) -> Value {
    let command = command(target, hook);
    let timeout_seconds = hook.timeout.as_secs_f64().ceil() as u64;
    let mut handler = json!({"type": "command", "command": command, "timeout": timeout_seconds});
    if hook.blocks_on_failure {
        if cli == AgentCli::Codex {
            // Codex has no `onFailure`, so the command turns a failure into exit code 2, which blocks.
            handler["command"] = format!("({command}\n) || {{ echo 'The hook failed.' >&2; exit 2; }}").into();
        } else {
            handler["onFailure"] = "block".into();
        }
    }
    handler
}

fn command(target: RenderTarget, hook: &Hook) -> String {
    match target {
        RenderTarget::Home => format!("echo >> \"${HOOK_LOG}\"; {}", hook.command),
        RenderTarget::Project if hook.command.contains("HONE_HARNESS") => {
            format!("{SET_HARNESS_FOLDER}{}", hook.command)
        }
        RenderTarget::Project => hook.command.clone(),
    }
}

/// Widens the hook's matcher to the CLI's own names for the tools that it covers.
/// Returns `None` if it matches any tool.
fn matcher(cli: AgentCli, target: RenderTarget, hook: &Hook) -> Option<String> {
    let mut extra_names = Vec::new();
    for tool in AgentCliLayout::of(cli).tool_names {
        let would_miss = hook.matcher.covers(tool.built_in) && !hook.matcher.matches(tool.in_cli);
        if would_miss && !extra_names.contains(&tool.in_cli) {
            extra_names.push(tool.in_cli);
        }
    }
    // Codex writes each hyphen in the name of an MCP tool as an underscore, so a guard would otherwise miss the tool.
    if cli == AgentCli::Codex && target == RenderTarget::Home {
        return hook.matcher.with_underscores().render_with(&extra_names);
    }
    hook.matcher.render_with(&extra_names)
}
