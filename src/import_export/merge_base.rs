//! Remembers what a harness and an agent CLI's folder last had in common, which is the base of their next merge.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::git::UserRepository;
use crate::library;
use crate::project::Project;
use crate::store::{Hash, Store, Tree};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct MergeBase {
    /// This is the harness as it was last imported or exported.
    pub common: Tree,
    /// Some files of `common`, such as a converted subagent, change when they are exported and imported again.
    /// This tree has those files in their changed form.
    pub converted: Tree,
    /// An export to a branch leaves the folder alone, so it moves the merge base only once that branch is merged.
    /// The oldest export is first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub on_branches: Vec<BranchExport>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct BranchExport {
    pub commit: String,
    /// This tree becomes `common`.
    pub common: Tree,
}

impl MergeBase {
    /// Copies the merge base's files into `store`. Returns `None` if nothing has passed between the two folders yet.
    pub(super) fn load(
        project: &Project,
        harness_folder: &Path,
        cli_folder: &Path,
        store: &Store,
    ) -> Result<Option<Self>> {
        match MergeBaseFile::of(project, harness_folder, cli_folder) {
            Some(file) => file.read(store),
            None => Ok(None),
        }
    }

    /// Moves the merge base on to the latest export whose branch has been merged into `folder`.
    /// `imported` is the import of that folder.
    pub(super) fn note_merged_branch(&mut self, folder: &Path, imported: &Tree, store: &Store) -> Result<()> {
        let repository = UserRepository::open(folder).ok();
        let users_side = self.undo_conversions(imported);
        for (index, export) in self.on_branches.iter().enumerate().rev() {
            let has_commit = repository.as_ref().is_some_and(|repository| repository.head_includes(&export.commit));
            // Git forgets the commit of a deleted branch in time, and then only the content tells.
            let merged = library::merge_prose(store, &self.common, &users_side, &export.common)?;
            if has_commit || merged.is_ok_and(|merged| merged == users_side) {
                self.common = export.common.clone();
                self.on_branches.drain(..=index);
                break;
            }
        }
        Ok(())
    }

    /// Returns `imported` without the differences that come only from exporting and importing.
    pub(super) fn undo_conversions(&self, imported: &Tree) -> Tree {
        let mut tree = imported.clone();
        for (path, converted) in self.converted.iter() {
            if imported.get(path) == Some(converted)
                && let Some(original) = self.common.get(path)
            {
                tree.insert(path.clone(), *original);
            }
        }
        tree
    }

    fn hashes(&self) -> impl Iterator<Item = Hash> {
        let on_branch = self.on_branches.iter().flat_map(|export| export.common.hashes());
        self.common.hashes().chain(self.converted.hashes()).chain(on_branch)
    }
}

/// The file that holds the merge base of one harness and one folder.
pub(super) struct MergeBaseFile {
    path: PathBuf,
    /// Merge bases have a store of their own, which `hone gc` leaves alone.
    store: Store,
}

impl MergeBaseFile {
    /// Returns `None` if either folder does not exist.
    pub(super) fn of(project: &Project, harness_folder: &Path, cli_folder: &Path) -> Option<Self> {
        let harness_folder = project.root.join(harness_folder).canonicalize().ok()?;
        // The harness is known by its relative path, since the project may be moved with it.
        let harness_folder = harness_folder.strip_prefix(&project.root).unwrap_or(&harness_folder);
        let cli_folder = cli_folder.canonicalize().ok()?;
        let both_paths =
            [harness_folder.as_os_str().as_encoded_bytes(), cli_folder.as_os_str().as_encoded_bytes()].join(&0);
        let folder = project.state_folder().join("exchanges");
        let path = folder.join(format!("{}.json", Hash::of(&both_paths)));
        Some(Self { path, store: Store::at(project.exchanged_files()) })
    }

    /// Copies the merge base's files into `store`. Returns `None` if no merge base has been written.
    pub(super) fn read(&self, store: &Store) -> Result<Option<MergeBase>> {
        if !self.path.exists() {
            return Ok(None);
        }
        let json = fs::read(&self.path)?;
        let merge_base: MergeBase =
            serde_json::from_slice(&json).with_context(|| format!("{} is damaged", self.path.display()))?;
        store.copy_from(&self.store, merge_base.hashes())?;
        Ok(Some(merge_base))
    }

    pub(super) fn write(&self, merge_base: &MergeBase, store: &Store) -> Result<()> {
        let folder = self.path.parent().context("it has no folder")?;
        fs::create_dir_all(folder)?;
        self.store.copy_from(store, merge_base.hashes())?;
        let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
        temporary.write_all(&serde_json::to_vec(merge_base)?)?;
        temporary.as_file().sync_all()?;
        temporary.persist(&self.path)?;
        Ok(())
    }
}
