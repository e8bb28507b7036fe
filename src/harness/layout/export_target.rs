//! Renders a harness as an agent CLI's files, fitted to the way in which the user has laid out the target folder.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::import::ImportedHarness;
use super::paths::{AgentCliLayout, FOLDER_INSTRUCTIONS, HOOK_HELPERS};
use super::render::{RenderTarget, render};
use super::write_back::WriteBack;
use crate::config::templates::Templates;
use crate::config::{AgentCli, Limits};
use crate::error::{Context, Problem, Result};

use crate::screen::verdicts::VerdictFilter;
use crate::store::{Blob, Store, Tree, TreeChanges, TreePath};
use crate::unit::HARNESS_FOLDER;

/// Codex reads no more than this of `AGENTS.md`, unless its `project_doc_max_bytes` is raised.
const CODEX_MAX_INSTRUCTION_BYTES: u64 = 32_768;

/// The folder that a harness is exported into, with what it takes to read that folder.
pub(crate) struct ExportTarget<'a> {
    pub folder: &'a Path,
    pub cli: AgentCli,
    pub store: &'a Store,
    pub limits: Limits,
    pub verdict_filter: &'a VerdictFilter,
}

pub(crate) struct RenderedExport {
    /// The paths of these files are relative to the target folder.
    pub files: Tree,
    /// The target folder already has the content of these paths, so they are left out of `files`.
    pub unchanged: Vec<String>,
    pub warnings: Vec<String>,
}

impl ExportTarget<'_> {
    /// Reads the files of every agent CLI in the folder as one harness.
    pub(crate) fn import_all(&self) -> Result<ImportedHarness<'_>> {
        self.import(None)
    }

    fn import(&self, only: Option<AgentCli>) -> Result<ImportedHarness<'_>> {
        let imported = ImportedHarness::from_folder(self.folder, only, self.store, &self.limits, self.verdict_filter);
        imported.map_err(|error| {
            let what = format!("{} cannot be written into", self.folder.display());
            Problem::bad_input(what, "name a project's folder").because(error).into()
        })
    }

    /// `merged_import` is the import of the whole folder, if that has been merged into `harness`.
    pub(crate) fn render(
        &self,
        harness: &Tree,
        merged_import: Option<&ImportedHarness<'_>>,
        templates: &Templates,
    ) -> Result<RenderedExport> {
        let files = render(self.cli, RenderTarget::Project, harness, templates, self.store)?;
        let mut export = RenderedExport { files, unchanged: Vec::new(), warnings: Vec::new() };
        for path in harness.subtree(FOLDER_INSTRUCTIONS).keys() {
            if !self.folder.join(&**path).parent().is_some_and(Path::is_dir) {
                export.files.remove(path);
                export.warnings.push(format!("{path} is not written, since there is no such folder"));
            }
        }
        if self.folder.exists() {
            self.fit_to_existing_files(&mut export, harness, merged_import, templates)?;
        }
        if self.cli == AgentCli::Codex {
            export.warnings.extend(codex_warnings(&export.files));
        }
        Ok(export)
    }

    /// Returns the changes to the folder's own files that writing `files` makes, where that follows the folder's links.
    /// The files of the skills, subagents, scripts and folder instructions that `harness` lacks are removed.
    pub(crate) fn as_changes(
        &self,
        files: &Tree,
        harness: &Tree,
        imported: &ImportedHarness<'_>,
    ) -> Result<TreeChanges> {
        let mut changes = TreeChanges::default();
        for (path, origins) in &imported.origins {
            // A hook's script may serve the repository in other ways too.
            if !harness.contains_key(path.as_str()) && !path.starts_with(HOOK_HELPERS) {
                changes.removed.extend(origins.iter().filter_map(|origin| origin.to_str()?.parse().ok()));
            }
        }
        for (path, &blob) in files.iter() {
            let path = behind_links(&imported.root, path)?;
            let is_script =
                imported.root.join(&*path).metadata().is_ok_and(|old| old.permissions().mode() & 0o100 != 0);
            changes.removed.remove(&path);
            changes.written.insert(path, Blob { executable: blob.executable || is_script, ..blob });
        }
        changes.removed.extend(links_left_dangling(&changes, imported)?);
        Ok(changes)
    }

    fn fit_to_existing_files(
        &self,
        export: &mut RenderedExport,
        harness: &Tree,
        merged_import: Option<&ImportedHarness<'_>>,
        templates: &Templates,
    ) -> Result<()> {
        let Self { folder, cli, store, .. } = *self;
        let RenderedExport { files, unchanged, warnings } = export;
        let mut read_by_cli = self.import(Some(cli))?;
        if merged_import.is_none() {
            forget_markdown_subagents(&mut read_by_cli, |_| true);
        }
        let existing_files = render(cli, RenderTarget::Project, &read_by_cli.tree, templates, store)?;
        *unchanged = remove_unchanged(files, &existing_files, cli);

        let source = merged_import.unwrap_or(&read_by_cli);
        let write_back = WriteBack { harness, source, read_by_cli: &read_by_cli, cli, templates, store };
        let mut redirected_parts = write_back.redirect_parts(files)?;
        if merged_import.is_some() {
            warnings.extend(write_back.redirect_texts(files)?);
            write_back.rewrite_hooks_if_none_is_left(files)?;
        }
        write_back.redirect_hooks(files).map_err(|error| {
            let hooks_file = folder.join(AgentCliLayout::of(cli).hooks_file());
            let what = format!("{} cannot take the hooks", hooks_file.display());
            Problem::bad_input(what, "mend it, or move it aside").because(error)
        })?;
        warnings.extend(redirect_subagents(files, &read_by_cli, cli)?);
        files.append(&mut redirected_parts);
        Ok(())
    }
}

/// Lists the links that lead only to files which `changes` removes.
fn links_left_dangling(changes: &TreeChanges, imported: &ImportedHarness<'_>) -> Result<Vec<TreePath>> {
    let before = imported.source_files()?;
    let after = changes.applied_to(&before);
    let mut dangling = Vec::new();
    for (link, _) in before.iter().filter(|(_, blob)| blob.link) {
        let target = behind_links(&imported.root, link)?;
        if before.files_at(&target).next().is_some() && after.files_at(&target).next().is_none() {
            dangling.push(link.clone());
        }
    }
    Ok(dangling)
}

/// Returns the path that a write to `path` lands on. A link that leads out of `root` is not followed.
fn behind_links(root: &Path, path: &TreePath) -> Result<TreePath> {
    let file = root.join(&**path);
    let existing = file.ancestors().find(|part| part.exists()).unwrap_or(root);
    let real: PathBuf = existing.canonicalize()?.join(file.strip_prefix(existing)?).components().collect();
    match real.strip_prefix(root) {
        Ok(inside) => inside.to_str().context("a file's name is not UTF-8")?.parse(),
        Err(_) => Ok(path.clone()),
    }
}

/// Forgets which Markdown files the chosen subagents came from, so that they are converted again and not copied back.
/// A subagent that the harness did not import from such a file is not in that CLI's form.
pub(crate) fn forget_markdown_subagents(imported: &mut ImportedHarness<'_>, is_chosen: impl Fn(&str) -> bool) {
    for (path, origins) in &mut imported.origins {
        if path.starts_with("agents/") && is_chosen(path) {
            origins.retain(|origin| origin.extension().is_some_and(|extension| extension == "toml"));
        }
    }
}

/// A part that the folder already has is left as the user wrote it, in whatever form. Returns the paths of those parts.
fn remove_unchanged(files: &mut Tree, existing_files: &Tree, cli: AgentCli) -> Vec<String> {
    // Hooks and their scripts change together, since the user's hooks may name the scripts by other paths.
    let hooks_file = AgentCliLayout::of(cli).hooks_file();
    let belongs_to_hooks = |path: &str| {
        let is_hook_script = path.contains(HOOK_HELPERS) && path.starts_with(HARNESS_FOLDER);
        path == hooks_file || is_hook_script
    };
    let hooks_differ =
        files.iter().any(|(path, blob)| belongs_to_hooks(path) && existing_files.get(path) != Some(blob));
    let unchanged = files.extract_if(.., |path, blob| {
        let must_be_written = hooks_differ && belongs_to_hooks(path);
        existing_files.get(path) == Some(blob) && !must_be_written
    });
    unchanged.map(|(path, _)| path.to_string()).collect()
}

/// Moves each converted subagent to the file in which the user keeps it. Returns warnings.
fn redirect_subagents(files: &mut Tree, read_by_cli: &ImportedHarness<'_>, cli: AgentCli) -> Result<Vec<String>> {
    let cli_folder = AgentCliLayout::of(cli).project;
    let mut warnings = Vec::new();
    for (name, users_file) in &read_by_cli.subagent_files {
        let extension = users_file.extension().unwrap_or_default();
        let rendered_path = format!("{cli_folder}/agents/{name}.{}", extension.display());
        let Some(blob) = files.remove(&*rendered_path) else { continue };
        files.insert(users_file.to_string_lossy().parse()?, blob);
        if cli != AgentCli::Claude {
            let file = users_file.display();
            warnings.push(format!("{file} is replaced whole: put back any model or permission that it set"));
        }
    }
    Ok(warnings)
}

fn codex_warnings(files: &Tree) -> Vec<String> {
    let layout = AgentCliLayout::of(AgentCli::Codex);
    let mut warnings = Vec::new();
    if files.get(layout.instructions).is_some_and(|blob| blob.size > CODEX_MAX_INSTRUCTION_BYTES) {
        warnings.push("Codex reads only 32 KiB of AGENTS.md, unless you raise its project_doc_max_bytes".into());
    }
    if files.keys().any(|path| path.starts_with(layout.project) && !path.contains("/skills/")) {
        warnings.push("Codex skips subagents and hooks until you trust the project, and its hooks".into());
    }
    warnings
}
