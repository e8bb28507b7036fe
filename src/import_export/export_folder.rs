//! Writes a harness into a folder as an agent CLI's files.

use super::export_merge::{ExportOrder, MergedExport};
use super::merge_base::{MergeBase, MergeBaseFile};
use super::write::{FilesToWrite, write_files};
use crate::api::import_export::{NotCarried, TransferReport};
use crate::error::Result;
use crate::harness::layout::{ExportTarget, ImportedHarness, RenderedExport};
use crate::screen::verdicts::VerdictFilter;
use crate::store::Tree;

pub(super) async fn export_to_folder(order: &ExportOrder<'_>) -> Result<TransferReport> {
    let ExportOrder { reader, harness_folder, folder, options, .. } = order;
    let project = &reader.project;
    let scratch = tempfile::tempdir()?;
    let store = &reader.store.draft(scratch.path().into());
    let verdict_filter = &VerdictFilter::new(&project.settings()?.verdicts)?;
    let target = ExportTarget { folder, cli: order.cli, store, limits: reader.limits(), verdict_filter };
    let MergedExport { tree, next_merge_base, users_side, rendered, mut not_carried, .. } =
        order.merge(&target).await?;
    not_carried.extend(users_side.iter().flat_map(|imported| obsolete_files(imported, &tree)));

    let RenderedExport { files, unchanged, warnings } = rendered;
    let to_write = FilesToWrite { files: &files, folder, is_merged: users_side.is_some(), is_stock: |_, _| false };
    let mut report = write_files(reader, to_write, *options, store)?;

    if !options.dry_run
        && let Some(merge_base_file) = MergeBaseFile::of(project, harness_folder, folder)
    {
        let converted = converted_files(&target, &tree, &next_merge_base)?;
        project.create_state_folder()?;
        merge_base_file.write(&MergeBase { common: next_merge_base, converted, on_branches: Vec::new() }, store)?;
    }
    report.unchanged.extend(unchanged.into_iter().filter(|path| !files.contains_key(path.as_str())));
    report.warnings.extend(warnings);
    report.not_carried = not_carried;
    Ok(report)
}

/// Lists the files in the target folder whose parts the merged harness does not have.
fn obsolete_files(imported: &ImportedHarness<'_>, merged: &Tree) -> Vec<NotCarried> {
    let cause = "the harness no longer has it, and export removes no file";
    let mut not_carried = Vec::new();
    for (path, origins) in &imported.origins {
        if merged.contains_key(path.as_str()) {
            continue;
        }
        for file in origins {
            not_carried.push(NotCarried { path: file.display().to_string(), cause: cause.into() });
        }
    }
    not_carried
}

/// Imports the folder that has just been written, to find the files of `common` that were changed by conversion alone.
fn converted_files(target: &ExportTarget<'_>, exported: &Tree, common: &Tree) -> Result<Tree> {
    let mut converted = target.import_all()?.tree.changed_since(common);
    converted.retain(|path, _| {
        let is_convertible = path.starts_with("agents/") || &**path == "hooks.json";
        let was_exported_unchanged = common.contains_key(path) && exported.get(path) == common.get(path);
        is_convertible && was_exported_unchanged
    });
    Ok(converted)
}
