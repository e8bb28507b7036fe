//! Carries out `hone import`, which makes a harness from the files in an agent CLI's project.

use std::path::Path;

use super::mcp::McpImport;
use super::merge_base::{MergeBase, MergeBaseFile};
use super::write::{FilesToWrite, WriteOptions, write_files};
use crate::api::import_export::{NotCarried, TransferReport};
use crate::config::{AgentCli, Settings};
use crate::error::{Problem, Result, bail};
use crate::harness::layout::{AgentCliLayout, HOOK_HELPERS, ImportedHarness};
use crate::harness::validate::Validator;
use crate::harness::{self, Component, ImportRecord};
use crate::library;
use crate::project::{Project, stock};
use crate::records::reader::ProjectReader;
use crate::screen::verdicts::VerdictFilter;
use crate::store::{Store, Tree, read_text};

/// What an import does with a folder that holds no part of a harness.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfEmpty {
    Refuse,
    /// The folder is still recorded as the harness's source, so that what is learned can be exported to it.
    Record,
}

/// Imports the folder `source` into `harness_folder`, which is relative to the project.
pub(crate) fn import_harness(
    reader: &ProjectReader,
    source: &Path,
    harness_folder: &Path,
    options: WriteOptions,
    if_empty: IfEmpty,
) -> Result<TransferReport> {
    let settings = reader.project.settings()?;
    let scratch = tempfile::tempdir()?;
    let store = &reader.store.draft(scratch.path().into());
    let verdict_filter = VerdictFilter::new(&settings.verdicts)?;
    let imported = read_source(source, &settings, &verdict_filter, store)?;
    let servers = McpImport::plan(source, harness_folder, &reader.project, &settings)?;
    if if_empty == IfEmpty::Refuse {
        check_holds_something(source, &imported, &servers)?;
    }
    let mut warnings = import_warnings(&imported, &settings, &verdict_filter, store)?;

    let merged = merge_with_harness(reader, &imported.tree, source, harness_folder, store)?;
    let to_write = FilesToWrite {
        files: merged.as_ref().unwrap_or(&imported.tree),
        folder: &reader.project.root.join(harness_folder),
        is_merged: merged.is_some(),
        is_stock: stock::is_stock,
    };
    let report = write_files(reader, to_write, options, store)?;
    if !options.dry_run {
        servers.write(&reader.project, store)?;
        warnings.extend(update_merge_base(&reader.project, &imported.tree, source, harness_folder, store)?);
        ImportRecord::write(&reader.project, harness_folder, &imported.root, imported.source_files()?, store)?;
    }
    warnings.extend(report.warnings);
    warnings.extend(servers.warnings);
    let skipped = imported.skipped.into_iter().map(|(path, cause)| NotCarried { path, cause });
    let not_carried = skipped.chain(servers.not_carried).collect();
    Ok(TransferReport { not_carried, warnings, mcp_servers: Vec::from_iter(servers.added), ..report })
}

fn read_source<'a>(
    source: &Path,
    settings: &'a Settings,
    verdict_filter: &'a VerdictFilter,
    store: &'a Store,
) -> Result<ImportedHarness<'a>, Problem> {
    ImportedHarness::from_folder(source, None, store, &settings.limits, verdict_filter)
        .map_err(|error| unusable(source, "cannot be imported").because(error))
}

fn check_holds_something(source: &Path, imported: &ImportedHarness<'_>, servers: &McpImport) -> Result<()> {
    if imported.tree.is_empty() && !servers.has_servers {
        let of_files = imported.skipped.first().map(|(path, cause)| format!("{path}: {cause}"));
        let of_servers = servers.not_carried.first().map(|NotCarried { path, cause }| format!("{path}: {cause}"));
        bail!(Problem { cause: of_files.or(of_servers), ..unusable(source, "holds nothing that a harness can take") });
    }
    Ok(())
}

fn unusable(source: &Path, what: &str) -> Problem {
    let hint = "name the folder that holds CLAUDE.md, AGENTS.md, .claude, .codex, .agents, .opencode or skills";
    Problem::bad_input(format!("{} {what}", source.display()), hint)
}

/// Warns of whatever may not work under hone as it did under the agent CLI.
fn import_warnings(
    imported: &ImportedHarness<'_>,
    settings: &Settings,
    verdict_filter: &VerdictFilter,
    store: &Store,
) -> Result<Vec<String>> {
    let validator = Validator {
        store,
        limits: &settings.limits,
        pinned: &settings.pinned,
        verdict_filter,
        task_files: &Tree::default(),
        ignored: &[Component::Search],
    };
    let mut warnings: Vec<String> = validator.faults(&imported.tree)?.iter().map(ToString::to_string).collect();
    let skill_folders = AgentCli::ALL.map(|cli| AgentCliLayout::of(cli).project_skills);
    for (path, &blob) in imported.tree.iter() {
        let text = read_text(store, blob)?.unwrap_or_default();
        if let Some(folder) = skill_folders.into_iter().find(|folder| text.contains(folder)) {
            warnings.push(format!("{path}: it names {folder}, but under hone skills lie in .harness/skills/"));
        }
    }
    warnings.extend_from_slice(&imported.warnings);
    for script in &imported.moved_scripts {
        let script = script.display();
        warnings.push(format!("{script} is now in {HOOK_HELPERS}, without the files beside it; check the paths in it"));
    }
    Ok(warnings)
}

/// Returns the imported files, with what they have gained in the harness since the last import or export.
/// Returns `None` if there is no merge base, or if the two sides conflict.
fn merge_with_harness(
    reader: &ProjectReader,
    imported: &Tree,
    source: &Path,
    harness_folder: &Path,
    store: &Store,
) -> Result<Option<Tree>> {
    let Some(mut merge_base) = MergeBase::load(&reader.project, harness_folder, source, store)? else {
        return Ok(None);
    };
    merge_base.note_merged_branch(source, imported, store)?;
    let users_harness = reader.read_user_harness(&harness_folder.to_string_lossy(), store)?;
    let mut harness_side = harness::without_placeholders(store, &users_harness)?;
    // A file that is missing from the harness does not count as deleted, so that it is imported again.
    for (path, blob) in merge_base.common.iter() {
        harness_side.entry(path.clone()).or_insert(*blob);
    }
    let source_side = merge_base.undo_conversions(imported);
    let Ok(mut merged) = library::merge_prose(store, &merge_base.common, &harness_side, &source_side)? else {
        return Ok(None);
    };
    merged.retain(|path, _| imported.contains_key(path));
    Ok(Some(merged))
}

/// Records the imported tree as the base of the next merge. Returns a warning for each file that the user has deleted
/// from `source`, and that the harness still has.
fn update_merge_base(
    project: &Project,
    imported: &Tree,
    source: &Path,
    harness_folder: &Path,
    store: &Store,
) -> Result<Vec<String>> {
    let Some(merge_base_file) = MergeBaseFile::of(project, harness_folder, source) else { return Ok(Vec::new()) };
    project.create_state_folder()?;
    let previous = merge_base_file.read(store)?.unwrap_or_default();
    let harness_path = project.root.join(harness_folder);
    let mut common = imported.clone();
    let mut warnings = Vec::new();
    for (path, blob) in previous.common.iter() {
        // A deleted file stays in the merge base, or else the next export would take it for new.
        if !imported.contains_key(path) && harness_path.join(&**path).exists() {
            common.insert(path.clone(), *blob);
            warnings.push(format!("{path} is no longer in {}, and import removes no file", source.display()));
        }
    }
    merge_base_file.write(&MergeBase { common, ..MergeBase::default() }, store)?;
    Ok(warnings)
}
