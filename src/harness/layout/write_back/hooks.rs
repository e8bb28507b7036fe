//! Applies a change of `hooks.json` to an agent CLI's settings, and leaves every other hook as the user wrote it.

use serde_json::{Map, Value, json};

use super::inputs::WriteBack;
use crate::config::AgentCli;
use crate::error::{Context, Result};
use crate::harness::hooks::Hooks;
use crate::harness::layout::import::ImportedHandler;
use crate::harness::layout::paths::{AgentCliLayout, HOOK_HELPERS};
use crate::harness::layout::render::{self, RenderTarget, render};
use crate::harness::parsed::Harness;
use crate::store::{Tree, text_or_empty};
use crate::text;
use crate::text::json::{one_or_many, without_nulls};

const MAX_SETTINGS_BYTES: u64 = 16 << 20;

/// This is one hook in a group of its own, which is how an import writes it.
struct SingleHook {
    event: String,
    group: Value,
}

impl SingleHook {
    fn is_import_of(&self, handler: &ImportedHandler) -> bool {
        handler.event == self.event && handler.as_imported == self.group
    }
}

impl WriteBack<'_> {
    /// A harness without hooks is rendered without a hooks file. If it has lost its last hook, this adds an empty one
    /// to `files`, so that the hook leaves the user's settings too.
    pub(crate) fn rewrite_hooks_if_none_is_left(&self, files: &mut Tree) -> Result<()> {
        let has_none_left = Harness::of(self.store, self.harness)?.hooks.is_empty();
        if has_none_left && !self.read_by_cli.handlers.is_empty() {
            let empty = render::hooks_file(self.cli, RenderTarget::Project, &Hooks::default())?;
            files.insert(AgentCliLayout::of(self.cli).hooks_file().parse()?, self.store.put_bytes(empty.as_bytes())?);
        }
        Ok(())
    }

    /// `files` is the rendered harness. If it has a hooks file, that is replaced by an edit of the user's settings.
    pub(crate) fn redirect_hooks(&self, files: &mut Tree) -> Result<()> {
        let hooks_file = AgentCliLayout::of(self.cli).hooks_file();
        let settings_path = self.read_by_cli.root.join(&hooks_file);
        // OpenCode's hooks are a plugin that hone writes whole.
        if self.cli == AgentCli::Opencode || !files.contains_key(hooks_file.as_str()) || !settings_path.exists() {
            return Ok(());
        }
        let harness_hooks = text_or_empty(self.store, self.harness.get("hooks.json"))?;
        let wanted = if harness_hooks.trim().is_empty() {
            Vec::new()
        } else {
            split_into_hooks(&serde_json::from_str(&harness_hooks)?)
        };
        let existing = &self.read_by_cli.handlers;

        let mut added = json!({});
        for hook in &wanted {
            if !existing.iter().any(|handler| hook.is_import_of(handler)) {
                groups_of(&mut added, &hook.event)?.push(hook.group.clone());
            }
        }
        let added = added.to_string();
        // The hooks that stay in the user's settings run their scripts from the original paths.
        if !added.contains(HOOK_HELPERS) {
            self.remove_imported_hook_scripts(files);
        }

        let source = text::read_file(&settings_path, MAX_SETTINGS_BYTES, None)?;
        let mut settings = Value::Object(serde_json::from_str::<Map<String, Value>>(&source)?);
        for handler in existing {
            if !wanted.iter().any(|hook| hook.is_import_of(handler)) {
                remove_handler(&mut settings, handler)?;
            }
        }
        for hook in self.render_hooks(&added, &hooks_file)? {
            groups_of(&mut settings, &hook.event)?.push(hook.group);
        }
        files.insert(hooks_file.parse()?, self.store.put_bytes(format!("{settings:#}\n").as_bytes())?);
        Ok(())
    }

    /// Returns the hooks of the text `hooks_json` as an export writes them into the CLI's `hooks_file`.
    fn render_hooks(&self, hooks_json: &str, hooks_file: &str) -> Result<Vec<SingleHook>> {
        let mut harness = Tree::default();
        harness.insert("hooks.json".parse()?, self.store.put_bytes(hooks_json.as_bytes())?);
        let rendered = render(self.cli, RenderTarget::Project, &harness, self.templates, self.store)?;
        let Some(blob) = rendered.get(hooks_file) else { return Ok(Vec::new()) };
        let file = serde_json::from_slice(&self.store.bytes(blob.hash)?)?;
        Ok(split_into_hooks(&file))
    }
}

/// Removes a handler from the user's settings, and any group that is left empty.
fn remove_handler(settings: &mut Value, outdated: &ImportedHandler) -> Result<()> {
    groups_of(settings, &outdated.event)?.retain_mut(|group| {
        if group["matcher"] == outdated.as_imported["matcher"]
            && let Some(Value::Array(handlers)) = group.get_mut("hooks")
        {
            handlers.retain(|handler| *handler != outdated.as_written);
            return !handlers.is_empty();
        }
        // The user may have written the handler in the place of a group.
        *group != outdated.as_written
    });
    Ok(())
}

fn split_into_hooks(file: &Value) -> Vec<SingleHook> {
    let mut hooks = Vec::new();
    for (event, groups) in file["hooks"].as_object().into_iter().flatten() {
        for group in one_or_many(groups) {
            for handler in one_or_many(&group["hooks"]) {
                let own_group = without_nulls(json!({"matcher": group["matcher"], "hooks": [handler]}));
                hooks.push(SingleHook { event: event.clone(), group: own_group });
            }
        }
    }
    hooks
}

/// Returns the list of an event's groups, and first adds an empty one if the file has none.
fn groups_of<'a>(file: &'a mut Value, event: &str) -> Result<&'a mut Vec<Value>> {
    let events = file.as_object_mut().and_then(|file| file.entry("hooks").or_insert(json!({})).as_object_mut());
    let events = events.context("its `hooks` is not an object")?;
    let groups = events.entry(event).or_insert(json!([]));
    groups.as_array_mut().context("an event has no list")
}
