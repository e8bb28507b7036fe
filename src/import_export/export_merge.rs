//! Merges the harness that is exported with what the user has changed in the target, and renders the result.

use std::path::PathBuf;

use super::export_source::{ExportSource, ExportedHarness, harness_to_export};
use super::merge_base::MergeBase;
use super::write::WriteOptions;
use crate::api::import_export::NotCarried;
use crate::config::AgentCli;
use crate::config::templates::{self, Templates};
use crate::error::Result;
use crate::harness::hooks::Hooks;
use crate::harness::layout::{ExportTarget, ImportedHarness, RenderedExport, forget_markdown_subagents};
use crate::harness::{Component, HarnessPart};
use crate::library;
use crate::promotion::refusals::merge_conflict;
use crate::records::reader::ProjectReader;
use crate::store::{Store, Tree, text_or_empty};

/// What is to be exported, and where to.
pub(super) struct ExportOrder<'a> {
    pub reader: &'a ProjectReader,
    pub source: ExportSource,
    /// The harness's folder is relative to the project.
    pub harness_folder: PathBuf,
    /// This is the user's folder or repository.
    pub folder: PathBuf,
    pub cli: AgentCli,
    pub options: WriteOptions,
}

pub(super) struct MergedExport<'a> {
    /// The target is to hold this harness.
    pub tree: Tree,
    pub next_merge_base: Tree,
    /// These are `None` if nothing has passed between the harness and the folder yet.
    pub merge_base: Option<MergeBase>,
    pub users_side: Option<ImportedHarness<'a>>,
    pub rendered: RenderedExport,
    pub not_carried: Vec<NotCarried>,
}

impl ExportOrder<'_> {
    /// `target` is the user's folder, or a copy of its last commit.
    pub(super) async fn merge<'a>(&self, target: &'a ExportTarget<'_>) -> Result<MergedExport<'a>> {
        let Self { reader, source, harness_folder, folder, .. } = self;
        let store = target.store;
        let mut merge_base = MergeBase::load(&reader.project, harness_folder, folder, store)?;
        let ExportedHarness { mut tree, next_merge_base, mut not_carried } =
            harness_to_export(reader, source, harness_folder, merge_base.is_some(), store).await?;
        not_carried.extend(unsupported_parts(&tree, self.cli, store)?);

        let mut users_side = None;
        if let Some(merge_base) = &mut merge_base {
            let imported = import_users_side(target, merge_base)?;
            merge_base.note_merged_branch(folder, &imported.tree, store)?;
            tree = library::merge_prose(store, &merge_base.common, &imported.tree, &tree)?.map_err(|paths| {
                let hint =
                    format!("make those lines agree, there or in {}, and export again", harness_folder.display());
                merge_conflict(&folder.display().to_string(), &paths, hint)
            })?;
            users_side = Some(imported);
        }

        let templates = Templates::compile(&templates::sources(&reader.project.root.join("templates"))?)?;
        let rendered = target.render(&tree, users_side.as_ref(), &templates)?;
        Ok(MergedExport { tree, next_merge_base, merge_base, users_side, rendered, not_carried })
    }
}

/// Lists the files that the CLI has no place for, and the hooks that cannot be read.
fn unsupported_parts(harness: &Tree, cli: AgentCli, store: &Store) -> Result<Vec<NotCarried>> {
    let mut not_carried = Vec::new();
    for path in harness.keys() {
        let is_read_by_cli = HarnessPart::of(path).is_some_and(|part| part.component != Component::Search);
        if !is_read_by_cli {
            not_carried.push(NotCarried { path: path.to_string(), cause: format!("{cli} has no place for it") });
        }
    }
    if let Some(hooks_file) = harness.get("hooks.json") {
        let (_, faults) = Hooks::parse(&text_or_empty(store, Some(hooks_file))?);
        for cause in faults {
            not_carried.push(NotCarried { path: "hooks.json".into(), cause });
        }
    }
    Ok(not_carried)
}

/// Imports the target folder so that it differs from the merge base only where the user has changed it.
fn import_users_side<'a>(target: &'a ExportTarget<'_>, merge_base: &MergeBase) -> Result<ImportedHarness<'a>> {
    let mut imported = target.import_all()?;
    imported.tree = merge_base.undo_conversions(&imported.tree);
    forget_markdown_subagents(&mut imported, |path| merge_base.converted.contains_key(path));
    Ok(imported)
}
