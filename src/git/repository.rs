//! Opens a repository of the user's, and says what state it is in.

use std::path::{Path, PathBuf};

use git2::{Commit, IndexEntryExtendedFlag, ObjectType, Oid, Repository, StatusOptions, TreeWalkMode, TreeWalkResult};

use crate::error::{Problem, Result, bail};
use crate::text;

/// A settings file that is larger than this is not read.
const MAX_TEXT_BYTES: usize = 4 << 20;

pub(crate) struct UserRepository {
    /// This is the canonical path of the checkout or, if there is none, of the bare repository.
    pub root: PathBuf,
    pub(super) git: Repository,
}

impl UserRepository {
    /// Fails, with the cause, unless `folder` is the top of a repository that has a commit.
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let unusable = |what: &str, hint: &str| Problem::bad_input(format!("{} {what}", folder.display()), hint);
        let hint = "name the top folder of a git repository";
        let canonical = folder.canonicalize().map_err(|error| unusable("cannot be opened", hint).because(error))?;
        let git = Repository::discover(&canonical)
            .map_err(|error| unusable("is not a git repository", hint).because(error.message()))?;
        let root = git.workdir().unwrap_or(git.path()).canonicalize()?;
        if root != canonical {
            bail!(unusable("is not the top of its git repository", &format!("name {}", root.display())));
        }
        if git.head().is_err() {
            bail!(unusable("has no commit yet", "commit its files first"));
        }
        Ok(Self { root, git })
    }

    /// Returns the name of the repository's folder, which is the domain of the tasks that are made from it.
    pub(crate) fn name(&self) -> String {
        let name = self.root.file_name().unwrap_or_default().to_string_lossy();
        let name = name.trim_end_matches(".git").trim_start_matches('.');
        if name.is_empty() { "repository".into() } else { name.into() }
    }

    /// Returns the full id of the commit that is checked out.
    pub(crate) fn head(&self) -> Result<String> {
        Ok(self.git.head()?.peel_to_commit()?.id().to_string())
    }

    pub(crate) fn is_shallow(&self) -> bool {
        self.git.is_shallow()
    }

    pub(crate) fn has_commit(&self, id: &str) -> bool {
        self.commit(id).is_ok()
    }

    /// Returns the commit that the history of `HEAD` began with. Every clone and worktree has the same one.
    pub(crate) fn first_commit(&self) -> Result<String> {
        let mut commit = self.git.head()?.peel_to_commit()?;
        while let Ok(parent) = commit.parent(0) {
            commit = parent;
        }
        Ok(commit.id().to_string())
    }

    /// Lists the tracked files that differ from `HEAD`, whether or not the change is staged.
    pub(crate) fn uncommitted_files(&self) -> Result<Vec<String>> {
        if self.git.is_bare() {
            return Ok(Vec::new());
        }
        let statuses = self.git.statuses(Some(StatusOptions::new().exclude_submodules(true)))?;
        // Libgit2 takes the files that a sparse checkout leaves out for deleted ones.
        let index = self.git.index()?;
        let is_left_out = |path: &str| {
            let flags = index.get_path(Path::new(path), 0).map_or(0, |entry| entry.flags_extended);
            IndexEntryExtendedFlag::from_bits_truncate(flags).is_skip_worktree()
        };
        let paths = statuses.iter().map(|entry| String::from_utf8_lossy(entry.path_bytes()).into_owned());
        Ok(paths.filter(|path| !is_left_out(path)).collect())
    }

    /// Returns whether the absolute `path`, which need not exist, lies in the checkout, in git's own folder, or in the
    /// main checkout of a worktree.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        let existing = path.ancestors().find_map(|ancestor| ancestor.canonicalize().ok()).unwrap_or_default();
        let git_folder = self.git.commondir().canonicalize().unwrap_or_else(|_| self.root.clone());
        let main_checkout = git_folder.parent().filter(|_| git_folder.ends_with(".git")).unwrap_or(&git_folder);
        existing.starts_with(&self.root) || existing.starts_with(main_checkout)
    }

    /// `path` starts at the top of the checkout.
    pub(crate) fn is_ignored(&self, path: &Path) -> bool {
        self.git.is_path_ignored(path).unwrap_or(false)
    }

    /// Returns whether git's index has a file or a link at `path`.
    pub(crate) fn is_tracked(&self, path: &Path) -> bool {
        self.git.index().is_ok_and(|index| index.get_path(path, 0).is_some())
    }

    /// Lists the paths of a commit's files and links.
    pub(crate) fn paths_in(&self, commit: &str) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        self.commit(commit)?.tree()?.walk(TreeWalkMode::PreOrder, |folder, entry| {
            if entry.kind() == Some(ObjectType::Blob) {
                paths.push(format!("{folder}{}", String::from_utf8_lossy(entry.name_bytes())));
            }
            TreeWalkResult::Ok
        })?;
        Ok(paths)
    }

    /// Returns `None` if the commit has no text file at `path`.
    pub(crate) fn text_in(&self, commit: &str, path: &str) -> Option<String> {
        let entry = self.commit(commit).ok()?.tree().ok()?.get_path(Path::new(path)).ok()?;
        let blob = self.git.find_blob(entry.id()).ok().filter(|blob| blob.size() <= MAX_TEXT_BYTES)?;
        text::decode(blob.content()).map(|text| text::unix_lines(&text))
    }

    pub(super) fn commit(&self, id: &str) -> Result<Commit<'_>> {
        Ok(self.git.find_commit(Oid::from_str(id)?)?)
    }
}
