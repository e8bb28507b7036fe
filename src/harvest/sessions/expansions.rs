//! Takes the expansions of slash commands out of the sessions of Codex and OpenCode.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::logs::{CommandTemplates, SavedSession, SessionEvent};
use super::starting_point::find_starting_point;
use crate::api::harvest_sessions::SessionLogFolders;
use crate::config::AgentCli;
use crate::git::CheckoutHistory;

pub(super) fn remove_expansions(
    sessions: &mut [SavedSession],
    logs: &SessionLogFolders,
    history: &mut CheckoutHistory,
) {
    let mut codex = CommandTemplates::new(AgentCli::Codex);
    if let Some(home) = &logs.codex {
        codex.add_files_at(&home.join("prompts"));
    }
    let opencode = opencode_templates(sessions, logs, history);
    for session in sessions {
        let templates = match session.tool {
            AgentCli::Claude => continue,
            AgentCli::Codex => &codex,
            AgentCli::Opencode => &opencode,
        };
        session
            .events
            .retain(|event| !matches!(event, SessionEvent::Prompt(prompt) if templates.is_expansion(&prompt.text)));
    }
}

/// A project's commands are read both as they are now, and as they were committed when each session began.
fn opencode_templates(
    sessions: &[SavedSession],
    logs: &SessionLogFolders,
    history: &mut CheckoutHistory,
) -> CommandTemplates {
    let mut templates = CommandTemplates::new(AgentCli::Opencode);
    let mut paths_on_disk: HashSet<PathBuf> = HashSet::new();
    let mut seen_objects = HashSet::new();
    for session in sessions.iter().filter(|session| session.tool == AgentCli::Opencode) {
        let Some(prompt) = session.first_prompt() else { continue };
        let start = find_starting_point(history, session, prompt).ok();
        for path in project_paths(&prompt.folder.subfolder) {
            paths_on_disk.insert(prompt.folder.checkout.join(&path));
            let object = start.as_ref().and_then(|start| history.object_at(start.commit, &path));
            let Some(object) = object.filter(|&object| seen_objects.insert(object)) else { continue };
            for (name, text) in history.texts_under(object, &path.to_string_lossy(), CommandTemplates::may_define_one) {
                templates.add_file(&name, &text);
            }
        }
    }
    if paths_on_disk.is_empty() {
        return templates;
    }
    if let Some(settings) = &logs.opencode_settings {
        paths_on_disk.extend(CommandTemplates::OPENCODE_USER_PATHS.map(|path| settings.join(path)));
    }
    paths_on_disk.extend(logs.claude.as_ref().map(|home| home.join("skills")));
    for path in &paths_on_disk {
        templates.add_files_at(path);
    }
    templates
}

/// OpenCode looks for commands in the session's folder, and in each above it in the checkout.
fn project_paths(subfolder: &Path) -> impl Iterator<Item = PathBuf> {
    subfolder.ancestors().flat_map(|folder| CommandTemplates::OPENCODE_PROJECT_PATHS.map(|path| folder.join(path)))
}
