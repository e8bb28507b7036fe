//! Replaces the agent's files among a task's files by those that an export of a harness would leave.
//!
//! Without this, the repository's own `AGENTS.md` would stay in force beside a candidate's, and a rule that the
//! candidate removed would never be tested.

use std::fs;
use std::path::Path;

use super::export_target::ExportTarget;
use super::import::is_folder_instructions;
use super::likely_cli::{cli_to_export_for, is_agent_cli_path};
use super::paths::{AgentCliLayout, FOLDER_INSTRUCTIONS};
use crate::config::templates::Templates;
use crate::config::{AgentCli, Limits};
use crate::error::Result;
use crate::screen::verdicts::VerdictFilter;
use crate::store::{Blob, Store, Tree, TreeChanges};
use crate::unit::HARNESS_FOLDER;

pub(crate) struct FileReplacement<'a> {
    /// These are the files that the harness was imported from, as they were then.
    pub imported_files: &'a Tree,
    /// These are the task's files, which may be of an older or a newer revision.
    pub task_files: &'a Tree,
    /// This CLI runs the rollout, if one does.
    pub executor: Option<AgentCli>,
    pub limits: Limits,
    pub verdict_filter: &'a VerdictFilter,
    pub templates: &'a Templates,
    pub store: &'a Store,
}

impl FileReplacement<'_> {
    /// Returns the changes to the task's files. They name every file that is only the agent's, even if it stays as it
    /// is.
    pub(crate) fn for_harness(&self, harness: &Tree) -> Result<TreeChanges> {
        let mut written = self.exported_files(harness)?;
        let locations: Vec<String> =
            AgentCli::ALL.iter().flat_map(|&cli| AgentCliLayout::of(cli).locations()).collect();
        let at_locations = locations.iter().flat_map(|location| self.task_files.files_at(location));
        let in_folders = self.task_files.keys().filter(|path| is_folder_instructions(path));
        let of_import = self.imported_files.keys().filter(|path| self.task_files.contains_key(*path));
        let replaced = at_locations.chain(in_folders).chain(of_import);
        let removed = replaced.filter(|path| !written.contains_key(*path)).cloned().collect();
        written.retain(|path, blob| !self.keeps_tasks_version(path, *blob));
        Ok(TreeChanges { written, removed })
    }

    /// A hook's script may be the project's own code too. Today's version would show an old task the future, and the
    /// agent could not work on it.
    fn keeps_tasks_version(&self, path: &str, exported: Blob) -> bool {
        let is_unchanged = self.imported_files.get(path).is_some_and(|imported| imported.hash == exported.hash);
        is_unchanged && self.task_files.contains_key(path) && !is_only_for_agents(path)
    }

    fn exported_files(&self, harness: &Tree) -> Result<Tree> {
        // The instructions for a folder that the task's revision lacks would tell of the future.
        let mut imported_files = self.imported_files.clone();
        imported_files.retain(|path, _| !is_folder_instructions(path) || self.task_has_folder_of(path));
        let folder = tempfile::tempdir()?;
        self.store.check_out(&imported_files, folder.path())?;
        for path in harness.subtree(FOLDER_INSTRUCTIONS).keys().filter(|path| self.task_has_folder_of(path)) {
            fs::create_dir_all(folder.path().join(Path::new(&**path).with_file_name("")))?;
        }

        let target = ExportTarget {
            folder: folder.path(),
            cli: cli_to_export_for(self.executor, |path| imported_files.files_at(path).next().is_some()),
            store: self.store,
            limits: self.limits,
            verdict_filter: self.verdict_filter,
        };
        let imported = target.import_all()?;
        let export = target.render(harness, Some(&imported), self.templates)?;
        let mut files = target.as_changes(&export.files, harness, &imported)?.applied_to(&imported_files);
        // A unit finds the whole harness in this folder.
        files.retain(|path, _| !Path::new(&**path).starts_with(HARNESS_FOLDER));
        Ok(files)
    }

    fn task_has_folder_of(&self, path: &str) -> bool {
        path.rsplit_once('/').is_some_and(|(folder, _)| self.task_files.has_folder(folder))
    }
}

fn is_only_for_agents(path: &str) -> bool {
    let first_name = path.split('/').next().unwrap_or_default();
    path.ends_with(".md") || is_agent_cli_path(first_name)
}
