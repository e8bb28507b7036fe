//! Imports each `AGENTS.md` and `CLAUDE.md` that lies in a subfolder, and so applies to that folder alone.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::imported::ImportedHarness;
use crate::config::AgentCli;
use crate::git::UserRepository;
use crate::harness::layout::paths::{AgentCliLayout, FOLDER_INSTRUCTIONS};

/// Such a file in a folder with one of these names is a test's data, a sample, or another project's.
const FOREIGN_FOLDERS: [&str; 8] =
    ["node_modules", "site-packages", "vendor", "third_party", "fixtures", "__fixtures__", "testdata", "templates"];

/// Returns whether `path` is where the instructions for one of a project's own folders would lie.
pub(in crate::harness::layout) fn is_folder_instructions(path: &str) -> bool {
    let Some((folder, name)) = path.rsplit_once('/') else { return false };
    let has_name = AgentCli::ALL.iter().any(|&cli| name == AgentCliLayout::of(cli).instructions);
    has_name && folder.split('/').all(is_own_folder)
}

fn is_own_folder(name: &str) -> bool {
    !name.starts_with('.') && !FOREIGN_FOLDERS.contains(&name)
}

impl ImportedHarness<'_> {
    pub(super) fn import_folder_instructions(&mut self) {
        // A CLI's own folder in a home holds other people's plugins, and no project.
        let is_cli_folder = AgentCli::ALL.iter().any(|&cli| self.root.ends_with(AgentCliLayout::of(cli).home));
        if is_cli_folder {
            return;
        }
        for path in self.folder_instruction_paths() {
            // A link is not a second file, and its target is imported from its own place.
            if !self.root.join(&path).is_symlink() {
                self.visit_all(&path.to_string_lossy(), |imported, path| {
                    imported.copy_file(path, &Path::new(FOLDER_INSTRUCTIONS).join(path))
                });
            }
        }
    }

    /// Links are listed too. What git ignores is not, and neither is another repository inside this one.
    pub(super) fn folder_instruction_paths(&self) -> Vec<PathBuf> {
        let repository = UserRepository::open(&self.root).ok();
        let is_wanted = |entry: &DirEntry| {
            let is_ignored =
                || repository.as_ref().is_some_and(|repository| repository.is_ignored(entry.relative_path()));
            if entry.depth() == 0 {
                true
            } else if entry.file_type().is_dir() {
                is_own_folder(&entry.file_name().to_string_lossy())
                    && !entry.path().join(".git").exists()
                    && !is_ignored()
            } else {
                entry.relative_path().to_str().is_some_and(is_folder_instructions) && !is_ignored()
            }
        };
        let entries = WalkDir::new(&self.root).sort_by_file_name().into_iter().filter_entry(is_wanted).flatten();
        entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.relative_path().to_owned()).collect()
    }
}
