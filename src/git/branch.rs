//! Commits changes on a new branch, without a checkout.

use std::collections::HashSet;
use std::path::Path;

use git2::build::TreeUpdateBuilder;
use git2::{Branch, BranchType, FileMode, ObjectType, Signature, TreeWalkMode, TreeWalkResult};

use super::repository::UserRepository;
use crate::error::{Problem, Result, bail, ensure};
use crate::store::{Blob, Store, Tree, TreeChanges, TreePath};
use crate::text;

const MAX_NAME_CHARS: usize = 100;

impl UserRepository {
    /// Fails, with the cause, unless a branch of this name can be made.
    pub(crate) fn check_branch_is_free(&self, name: &str) -> Result<()> {
        let shown = text::one_line(name, MAX_NAME_CHARS);
        let is_valid = Branch::name_is_valid(name).unwrap_or(false) && !name.starts_with("refs/");
        ensure!(is_valid, Problem::bad_input(format!("`{shown}` cannot name a branch"), "try --branch hone/agents"));
        for branch in self.git.branches(Some(BranchType::Local))? {
            let existing = String::from_utf8_lossy(branch?.0.name_bytes()?).into_owned();
            let hint = "give --branch another name";
            if existing == name {
                bail!(Problem::bad_input(format!("{} has a branch {shown} already", self.root.display()), hint));
            }
            if existing.starts_with(&format!("{name}/")) || name.starts_with(&format!("{existing}/")) {
                bail!(Problem::bad_input(format!("git allows no branch {shown} beside the branch {existing}"), hint));
            }
        }
        Ok(())
    }

    /// Puts a commit's files and links into the store, as git holds them. A name that no tree can hold is left out.
    pub(crate) fn store_files(&self, commit: &str, store: &Store) -> Result<Tree> {
        let mut entries = Vec::new();
        self.commit(commit)?.tree()?.walk(TreeWalkMode::PreOrder, |folder, entry| {
            let path = entry.name().ok().and_then(|name| format!("{folder}{name}").parse::<TreePath>().ok());
            if let Some(path) = path.filter(|_| entry.kind() == Some(ObjectType::Blob)) {
                entries.push((path, entry.id(), entry.filemode()));
            }
            TreeWalkResult::Ok
        })?;
        let mut batch = store.batch();
        let mut files = Tree::default();
        for (path, id, mode) in entries {
            let blob = batch.put_bytes(self.git.find_blob(id)?.content())?;
            let executable = mode == i32::from(FileMode::BlobExecutable);
            files.insert(path, Blob { executable, link: mode == i32::from(FileMode::Link), ..blob });
        }
        batch.commit()?;
        Ok(files)
    }

    /// Makes the branch `name`, whose one new commit applies `changes` to `parent`. Returns that commit's id.
    pub(crate) fn commit_on_new_branch(
        &self,
        name: &str,
        parent: &str,
        changes: &TreeChanges,
        message: &str,
        store: &Store,
    ) -> Result<String> {
        let parent = self.commit(parent)?;
        let mut update = TreeUpdateBuilder::new();
        for path in &changes.removed {
            update.remove(&**path);
        }
        for (path, blob) in changes.written.iter() {
            let mode = if blob.executable { FileMode::BlobExecutable } else { FileMode::Blob };
            update.upsert(&**path, self.git.blob(&store.bytes(blob.hash)?)?, mode);
        }
        let tree = self.git.find_tree(update.create_updated(&self.git, &parent.tree()?)?)?;
        let author = self.git.signature().or_else(|_| Signature::now("hone", "hone@localhost"))?;
        let id = self.git.commit(None, &author, &author, message, &tree, &[&parent])?;
        self.git.branch(name, &self.git.find_commit(id)?, false)?;
        Ok(id.to_string())
    }

    /// Returns whether the commit has been merged, squashed or rebased into the history of `HEAD`, whatever came later.
    pub(crate) fn head_includes(&self, commit: &str) -> bool {
        self.find_change_in_history(commit).unwrap_or(false)
    }

    fn find_change_in_history(&self, commit: &str) -> Result<bool> {
        let commit = self.commit(commit)?;
        let parent = commit.parent(0)?;
        let (before, after) = (parent.tree()?, commit.tree()?);
        let changed = self.changed_files(&parent.id().to_string(), &commit.id().to_string())?;
        let mut walk = self.git.revwalk()?;
        walk.push_head()?;
        walk.hide(parent.id())?;
        let mut versions_seen = HashSet::new();
        for id in walk {
            let tree = self.git.find_commit(id?)?.tree()?;
            let content_of = |path: &str| tree.get_path(Path::new(path)).ok().map(|entry| entry.id());
            if !versions_seen.insert(Vec::from_iter(changed.iter().map(|file| content_of(&file.path)))) {
                continue;
            }
            // A commit holds the change if merging the change into it does nothing.
            let merged = self.git.merge_trees(&before, &tree, &after, None)?;
            let difference = self.git.diff_tree_to_index(Some(&tree), Some(&merged), None)?;
            if !merged.has_conflicts() && difference.deltas().len() == 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
