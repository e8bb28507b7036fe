//! Finds the harness that `hone export` is to write: a base harness, or the one that an entry adopted.

use std::path::{Path, PathBuf};

use crate::api::import_export::NotCarried;
use crate::error::{Problem, Result, bail, ensure};
use crate::harness;
use crate::harness::generalise_change;
use crate::library::{self, Branch};
use crate::promotion::refusals::{entry_is_revoked, merge_conflict};
use crate::records::reader::ProjectReader;
use crate::store::{Store, Tree, TreePath, text_or_empty};
use crate::text;
use crate::views::entries::{adopted_tree, entry_view, locate_entry};

pub(super) enum ExportSource {
    Base { domain: Option<String> },
    Entry { id: String, experiment: Option<String>, with_memorised: bool },
}

pub(super) struct ExportedHarness {
    pub tree: Tree,
    /// This is the base of the next merge. It leaves out an entry's own change, or else the next export would take that
    /// change back.
    pub next_merge_base: Tree,
    pub not_carried: Vec<NotCarried>,
}

/// Returns the folder of the user's harness that is exported, or that the exported entry was adopted on.
pub(super) fn harness_folder_of(reader: &ProjectReader, source: &ExportSource) -> Result<PathBuf> {
    let settings = reader.project.settings()?;
    let domain = match source {
        ExportSource::Base { domain: None } => None,
        ExportSource::Base { domain: Some(name) } => {
            let Some(domain) = settings.domains.get(name) else {
                let what = format!("hone.yaml has no settings for a domain {name}");
                bail!(Problem::bad_input(what, "leave out --domain"));
            };
            Some(domain)
        }
        ExportSource::Entry { id, experiment, .. } => {
            let (_, id) = locate_entry(reader, id, experiment.as_deref())?;
            let is_domain_of_entry = |name: &str| id.starts_with(&format!("{}/", text::slug(name)));
            settings.domains.iter().find(|(name, _)| is_domain_of_entry(name)).map(|(_, domain)| domain)
        }
    };
    Ok(domain.and_then(|domain| domain.harness.clone()).unwrap_or_else(|| "harness".into()))
}

/// If the target folder has a merge base with the user's harness, an entry's change is merged into that harness.
/// Otherwise the entry's harness is exported as it stands.
pub(super) async fn harness_to_export(
    reader: &ProjectReader,
    source: &ExportSource,
    harness_folder: &Path,
    has_merge_base: bool,
    store: &Store,
) -> Result<ExportedHarness> {
    let harness_folder = harness_folder.to_string_lossy();
    let users_harness = reader.read_user_harness(&harness_folder, store);
    let ExportSource::Entry { id, experiment, with_memorised } = source else {
        let tree = without_blank_files(&users_harness?, store)?;
        return Ok(ExportedHarness { next_merge_base: tree.clone(), tree, not_carried: Vec::new() });
    };
    let entry = entry_view(reader, id, experiment.as_deref()).await?;
    let adopted = adopted_tree(reader, id, experiment.as_deref(), store)?;
    ensure!(!entry.listed.revoked, entry_is_revoked(id));
    // Without a merge, the user's harness only supplies secrets, so it need not be readable.
    let users_harness = if has_merge_base { users_harness? } else { users_harness.unwrap_or_default() };
    let adoption = reader.library.adoption(&Branch(entry.branch), &entry.listed.id, store, &reader.limits())?;
    let base = adoption.map(|adoption| adoption.base).unwrap_or_default();
    let lines_to_leave_out = if *with_memorised { &[] } else { &entry.listed.experience.memorised[..] };
    let change = generalise_change(&reader.secrets(), &base, &adopted, lines_to_leave_out, &users_harness, store)?;

    let mut tree = change.tree;
    let mut next_merge_base = &change.base;
    // The entry may be older than the last import, and must not take back what came in with that.
    if has_merge_base {
        tree = library::merge_prose(store, &change.base, &users_harness, &tree)?.map_err(|paths| {
            let hint = format!("promote the entry's domain first, and export {harness_folder}");
            merge_conflict(&harness_folder, &paths, hint)
        })?;
        next_merge_base = &users_harness;
    }
    let mut not_carried = Vec::new();
    for memorised in change.left_out {
        let cause = format!("a memorised line, which --with-memorised keeps: {}", memorised.line);
        not_carried.push(NotCarried { path: memorised.path, cause });
    }
    Ok(ExportedHarness {
        next_merge_base: without_blank_files(next_merge_base, store)?,
        tree: without_blank_files(&tree, store)?,
        not_carried,
    })
}

/// Removes placeholders and blank top-level files, since an agent CLI's folder keeps no trace of either.
fn without_blank_files(tree: &Tree, store: &Store) -> Result<Tree> {
    let mut tree = harness::without_placeholders(store, tree)?;
    let top_level_paths: Vec<TreePath> = tree.keys().filter(|path| !path.contains('/')).cloned().collect();
    for path in top_level_paths {
        if text_or_empty(store, tree.get(&path))?.trim().is_empty() {
            tree.remove(&path);
        }
    }
    Ok(tree)
}
