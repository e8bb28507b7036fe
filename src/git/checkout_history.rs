//! Answers where a repository's checkouts are, and which commit each had at some time in the past.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use git2::{ObjectType, Oid, Repository, TreeWalkMode, TreeWalkResult};

use crate::error::Result;
use crate::text;

pub(crate) struct CheckoutHistory {
    repository: Repository,
    /// Each reflog is read once. The key is a checkout's folder and the name of a reference.
    reflogs: HashMap<(PathBuf, String), Vec<ReflogMove>>,
    /// This maps each tree to the commits that have it, with their times. It is built when it is first needed.
    commits_by_tree: Option<HashMap<Oid, Vec<(i64, Oid)>>>,
}

/// One entry of a reflog.
struct ReflogMove {
    unix_seconds: i64,
    from: Oid,
    to: Oid,
}

impl CheckoutHistory {
    /// `root` may be the main checkout or any linked worktree.
    pub(crate) fn open(root: &Path) -> Result<Self> {
        Ok(Self { repository: Repository::open(root)?, reflogs: HashMap::new(), commits_by_tree: None })
    }

    /// Returns the main checkout and the linked worktrees, with those that were deleted but not yet pruned.
    pub(crate) fn checkouts(&self) -> Result<Vec<PathBuf>> {
        let main = Repository::open(self.repository.commondir())?;
        let mut folders = Vec::from_iter(main.workdir().map(Path::to_owned));
        folders.extend(self.repository.workdir().map(Path::to_owned));
        for name in main.worktrees()?.iter().flatten().flatten() {
            folders.extend(main.find_worktree(name).ok().map(|worktree| worktree.path().to_owned()));
        }
        for folder in &mut folders {
            *folder = folder.canonicalize().unwrap_or_else(|_| folder.components().collect());
        }
        folders.sort();
        folders.dedup();
        Ok(folders)
    }

    /// Returns the `.git` folder that all the checkouts share.
    pub(crate) fn git_folder(&self) -> &Path {
        self.repository.commondir()
    }

    /// Finds the one commit whose hash starts with these digits. A branch of the same name does not count.
    pub(crate) fn commit_with_prefix(&self, digits: &str) -> Option<Oid> {
        Some(self.repository.find_commit_by_prefix(digits).ok()?.id())
    }

    /// Returns `None` if the repository no longer has the commit.
    pub(crate) fn tree_of(&self, commit: Oid) -> Option<Oid> {
        Some(self.repository.find_commit(commit).ok()?.tree_id())
    }

    /// Returns the commits that a reference had during one second, the latest first. The list is empty if the reflog
    /// does not reach back so far, or if git has expired its entries around that time. Only `HEAD` needs a
    /// `checkout`, since all checkouts share their branches.
    pub(crate) fn commits_at(&mut self, checkout: Option<&Path>, reference: &str, unix_seconds: i64) -> Vec<Oid> {
        let checkout = checkout.unwrap_or(self.repository.commondir());
        let key = (checkout.to_owned(), reference.to_owned());
        let moves = self.reflogs.entry(key).or_insert_with(|| read_reflog(checkout, reference).unwrap_or_default());
        let Some(position) = moves.iter().position(|entry| entry.unix_seconds <= unix_seconds) else {
            return Vec::new();
        };
        let next_move = position.checked_sub(1).map(|newer| &moves[newer]);
        if next_move.is_some_and(|next| !next.from.is_zero() && next.from != moves[position].to) {
            return Vec::new();
        }
        let mut commits = Vec::new();
        for entry in &moves[position..] {
            commits.push(entry.to);
            if entry.unix_seconds < unix_seconds {
                break;
            }
        }
        commits
    }

    /// Finds the latest commit, up to a time, that has exactly this tree.
    pub(crate) fn commit_with_tree(&mut self, tree: Oid, unix_seconds: i64) -> Option<Oid> {
        let index = self.commits_by_tree.get_or_insert_with(|| index_by_tree(&self.repository).unwrap_or_default());
        let earlier = index.get(&tree)?.iter().filter(|(time, _)| *time <= unix_seconds);
        earlier.max().map(|&(_, commit)| commit)
    }

    /// Returns the id of the file or the folder that a commit has at a path.
    pub(crate) fn object_at(&self, commit: Oid, path: &Path) -> Option<Oid> {
        Some(self.repository.find_commit(commit).ok()?.tree().ok()?.get_path(path).ok()?.id())
    }

    /// Returns the name and the text of each wanted file under an object. If the object is a file, its name is `name`.
    pub(crate) fn texts_under(&self, object: Oid, name: &str, is_wanted: fn(&str) -> bool) -> Vec<(String, String)> {
        let mut files = Vec::new();
        match self.repository.find_tree(object) {
            Ok(tree) => {
                // A partial clone may lack some folders. The files that it has are still of use.
                let _ = tree.walk(TreeWalkMode::PreOrder, |_, entry| {
                    if entry.kind() == Some(ObjectType::Blob) {
                        files.push((String::from_utf8_lossy(entry.name_bytes()).into_owned(), entry.id()));
                    }
                    TreeWalkResult::Ok
                });
            }
            Err(_) => files.push((name.to_owned(), object)),
        }
        let read = |id| Some(text::decode(self.repository.find_blob(id).ok()?.content())?.into_owned());
        files.into_iter().filter(|(name, _)| is_wanted(name)).filter_map(|(name, id)| Some((name, read(id)?))).collect()
    }
}

/// Returns the entries, the latest first.
fn read_reflog(checkout: &Path, reference: &str) -> Result<Vec<ReflogMove>> {
    let repository = Repository::open(checkout)?;
    // libgit2 would make an empty reflog where there is none, and hone must not write to the repository.
    if !git2::Reference::is_valid_name(reference) || !repository.reference_has_log(reference)? {
        return Ok(Vec::new());
    }
    let mut moves = Vec::new();
    for entry in repository.reflog(reference)?.iter() {
        let unix_seconds = entry.committer().when().seconds();
        moves.push(ReflogMove { unix_seconds, from: entry.id_old(), to: entry.id_new() });
    }
    Ok(moves)
}

fn index_by_tree(repository: &Repository) -> Result<HashMap<Oid, Vec<(i64, Oid)>>> {
    let mut walk = repository.revwalk()?;
    walk.push_head()?;
    walk.push_glob("refs/heads")?;
    walk.push_glob("refs/remotes")?;
    let mut index: HashMap<Oid, Vec<(i64, Oid)>> = HashMap::new();
    for id in walk {
        let commit = repository.find_commit(id?)?;
        index.entry(commit.tree_id()).or_default().push((commit.time().seconds(), commit.id()));
    }
    Ok(index)
}
