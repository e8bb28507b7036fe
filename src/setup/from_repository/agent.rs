//! Chooses the agent CLI that a repository is worked on with and, if the user named none, that CLI's model.

use std::path::Path;

use serde_json::Value;

use crate::config::AgentCli;
use crate::harness::layout::likely_clis;
use crate::model::providers::Provider;
use crate::sandbox::find_program;
use crate::setup::endpoint::api_required_by;
use crate::setup::model_options::ModelOptions;
use crate::text;

/// Each of Claude Code's aliases is listed with the model that hone takes for it.
const CLAUDE_MODELS: [(&str, &str); 3] =
    [("sonnet", DEFAULT_CLAUDE_MODEL), ("opus", "claude-opus-5-5"), ("haiku", "claude-haiku-5-5")];
const DEFAULT_CLAUDE_MODEL: &str = "claude-sonnet-5-5";
const DEFAULT_CODEX_MODEL: &str = "gpt-5.5";
const MAX_SETTINGS_BYTES: u64 = 1 << 20;
const SHARED_INSTRUCTIONS: &str = "AGENTS.md";

/// Fills in what the user left out of `options`. Returns sentences that say what was chosen, and why.
pub(super) fn choose_agent(root: &Path, options: &mut ModelOptions) -> Vec<String> {
    let mut reasons = Vec::new();
    if options.agent_cli.is_none() {
        let (cli, reason) = choose_cli(root, options);
        options.agent_cli = cli;
        reasons.push(reason);
    }
    let Some(cli) = options.agent_cli else { return reasons };
    if !is_installed(cli) {
        reasons.push(format!("{cli} is not on the PATH, so install it before you run a task."));
    }
    let names_no_model = options.name.is_none() && options.url.is_none() && options.api.is_none();
    if names_no_model && let Some((provider, name)) = usual_model(root, cli) {
        reasons.push(format!("You named no model, so hone took {name}; --provider and --model name another."));
        options.provider = Some(provider);
        options.name = Some(name);
    }
    reasons
}

/// A CLI that the repository has files for comes first, and among those one that is installed.
fn choose_cli(root: &Path, options: &ModelOptions) -> (Option<AgentCli>, String) {
    let suggested = likely_clis(|path| root.join(path).exists());
    let installed = suggested.iter().find(|(cli, _)| is_installed(*cli) && can_call_model(*cli, options));
    let likeliest = suggested.first().filter(|(cli, _)| can_call_model(*cli, options));
    // Any agent reads this file, so it is no reason to make a user who has named a model install one.
    let is_only_guessed = installed.is_none() && likeliest.is_some_and(|(_, path)| *path == SHARED_INSTRUCTIONS);
    if is_only_guessed && options.name.is_some() {
        return (
            None,
            format!("The agent is hone's own, since no tool that reads {SHARED_INSTRUCTIONS} is on the PATH."),
        );
    }
    if let Some((cli, path)) = installed.or(likeliest) {
        return (Some(*cli), format!("The agent is {cli}, since the repository has {path}."));
    }
    if let Some((cli, _)) = suggested.first() {
        return (None, format!("The agent is hone's own, since {cli} cannot speak to that model's server."));
    }
    match AgentCli::ALL.into_iter().find(|&cli| is_installed(cli) && can_call_model(cli, options)) {
        Some(cli) => (Some(cli), format!("The agent is {cli}, since it is on the PATH.")),
        None => (None, "The agent is hone's own, since no sign of Claude Code, Codex or OpenCode was found.".into()),
    }
}

fn is_installed(cli: AgentCli) -> bool {
    find_program(&cli.to_string()).is_some()
}

fn can_call_model(cli: AgentCli, options: &ModelOptions) -> bool {
    let Some(required) = api_required_by(cli) else { return true };
    let provider = options.provider.or_else(|| Provider::of_url(options.url.as_deref()?));
    provider.is_none_or(|provider| provider.apis().contains(&required)) && options.api.is_none_or(|api| api == required)
}

/// Returns the model that the repository's settings name for the CLI, or else its provider's usual one.
fn usual_model(root: &Path, cli: AgentCli) -> Option<(Provider, String)> {
    let read = |path: &str| text::read_file(&root.join(path), MAX_SETTINGS_BYTES, None).unwrap_or_default();
    match cli {
        AgentCli::Claude => {
            let settings: Value = serde_json::from_str(&read(".claude/settings.json")).unwrap_or_default();
            // A name may end in a choice of context, such as `[1m]`.
            let named = settings["model"].as_str().unwrap_or_default().split('[').next().unwrap_or_default();
            let of_alias = CLAUDE_MODELS.iter().find(|(alias, _)| named.starts_with(alias)).map(|(_, name)| *name);
            let name = if named.starts_with("claude-") { named } else { of_alias.unwrap_or(DEFAULT_CLAUDE_MODEL) };
            Some((Provider::Anthropic, name.into()))
        }
        AgentCli::Codex => {
            let settings: Value = toml::from_str(&read(".codex/config.toml")).unwrap_or_default();
            let named = settings["model"].as_str().filter(|_| settings["model_provider"].is_null());
            Some((Provider::Openai, named.unwrap_or(DEFAULT_CODEX_MODEL).into()))
        }
        // OpenCode has no provider of its own.
        AgentCli::Opencode => None,
    }
}
