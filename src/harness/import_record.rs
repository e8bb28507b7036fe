//! Remembers which folders a harness was imported from, and the files that it came from as they were then.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::git::UserRepository;
use crate::project::Project;
use crate::store::{Hash, Store, Stored, Tree};

#[derive(Serialize, Deserialize)]
pub(crate) struct ImportRecord {
    /// This is the canonical path of the imported folder.
    pub source: PathBuf,
    /// If the folder is a git repository, its history began with this commit.
    first_commit: Option<String>,
    /// The paths start at the imported folder.
    files: Tree,
}

/// An import as a stream holds it, with no path of this machine.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FrozenImport {
    /// This is the hash of the imported folder's path. A task on that folder carries it as `Task::imported_from`.
    pub id: Hash,
    first_commit: Option<String>,
    pub files: Stored<Tree>,
}

impl ImportRecord {
    /// `source` must be canonical, and `store` must hold `files`.
    pub(crate) fn write(
        project: &Project,
        harness_folder: &Path,
        source: &Path,
        files: Tree,
        store: &Store,
    ) -> Result<()> {
        let folder = records_folder(project, harness_folder).context("the harness's folder is missing")?;
        fs::create_dir_all(&folder)?;
        Store::at(project.exchanged_files()).copy_from(store, files.hashes())?;
        let first_commit = UserRepository::open(source).ok().map(|repository| repository.first_commit()).transpose()?;
        let mut temp_file = tempfile::NamedTempFile::new_in(project.state_folder())?;
        temp_file.write_all(&serde_json::to_vec(&Self { source: source.into(), first_commit, files })?)?;
        temp_file.as_file().sync_all()?;
        temp_file.persist(folder.join(format!("{}.json", hash_of_path(source))))?;
        Ok(())
    }

    /// Lists the imports into a harness, the latest first. `harness_folder` is relative to the project.
    pub(crate) fn all(project: &Project, harness_folder: &Path) -> Result<Vec<Self>> {
        let Some(folder) = records_folder(project, harness_folder).filter(|folder| folder.is_dir()) else {
            return Ok(Vec::new());
        };
        let mut records = Vec::new();
        for entry in folder.read_dir()? {
            let path = entry?.path();
            let record: Self =
                serde_json::from_slice(&fs::read(&path)?).with_context(|| format!("{} is damaged", path.display()))?;
            records.push((path.metadata()?.modified()?, record));
        }
        records.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
        Ok(records.into_iter().map(|(_, record)| record).collect())
    }

    pub(crate) fn id(&self) -> Hash {
        hash_of_path(&self.source)
    }

    pub(crate) fn is_repository(&self) -> bool {
        self.first_commit.is_some()
    }

    /// Returns whether the import read a file at or below `path`.
    pub(crate) fn has_path(&self, path: &str) -> bool {
        self.files.files_at(path).next().is_some()
    }

    /// Lists the files that have been changed or removed in the imported folder since.
    pub(crate) fn changed_files(&self) -> Vec<&str> {
        let files = self.files.iter().filter(|(_, blob)| !blob.link);
        let changed = files.filter(|(path, blob)| {
            !fs::read(self.source.join(&***path)).is_ok_and(|content| Hash::of(&content) == blob.hash)
        });
        changed.map(|(path, _)| &**path).collect()
    }

    pub(crate) fn freeze(&self, project: &Project, store: &Store) -> Result<FrozenImport> {
        store.copy_from(&Store::at(project.exchanged_files()), self.files.hashes())?;
        Ok(FrozenImport { id: self.id(), first_commit: self.first_commit.clone(), files: store.put(&self.files)? })
    }
}

impl FrozenImport {
    /// Returns the import that was made from `folder` or, failing that, from a clone or a worktree of it.
    pub(crate) fn find<'a>(imports: &'a [Self], folder: &Path) -> Option<&'a Self> {
        let id = hash_of_path(&folder.canonicalize().ok()?);
        imports.iter().find(|import| import.id == id).or_else(|| {
            let repository = UserRepository::open(folder).ok()?;
            imports.iter().find(|import| import.first_commit.as_ref().is_some_and(|first| repository.has_commit(first)))
        })
    }
}

fn hash_of_path(path: &Path) -> Hash {
    Hash::of(path.as_os_str().as_encoded_bytes())
}

/// Returns `None` if the harness's folder does not exist.
fn records_folder(project: &Project, harness_folder: &Path) -> Option<PathBuf> {
    let harness_folder = project.root.join(harness_folder).canonicalize().ok()?;
    // The harness is known by its relative path, since the project may be moved with it.
    let harness_folder = harness_folder.strip_prefix(&project.root).unwrap_or(&harness_folder);
    Some(project.state_folder().join("imports").join(hash_of_path(harness_folder).to_string()))
}
