//! Decides whether the folder in which a session ran belongs to the repository.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

/// The checkouts of one repository, which are its main folder and its linked worktrees.
pub(super) struct RepositoryFolders {
    checkouts: Vec<PathBuf>,
    /// A log repeats its folder on every line, so each answer is kept.
    known: HashMap<String, Option<SessionFolder>>,
}

#[derive(Clone)]
pub(super) struct SessionFolder {
    pub checkout: PathBuf,
    /// This path starts at the checkout, and is empty for the checkout itself.
    pub subfolder: PathBuf,
}

impl RepositoryFolders {
    pub(super) fn new(checkouts: Vec<PathBuf>) -> Self {
        Self { checkouts, known: HashMap::new() }
    }

    pub(super) fn checkouts(&self) -> &[PathBuf] {
        &self.checkouts
    }

    /// Returns `None` for a folder outside the repository, and for one in another repository that lies inside it.
    pub(super) fn locate(&mut self, folder: &str) -> Option<SessionFolder> {
        if let Some(answer) = self.known.get(folder) {
            return answer.clone();
        }
        let answer = self.search(Path::new(folder));
        self.known.insert(folder.to_owned(), answer.clone());
        answer
    }

    fn search(&self, folder: &Path) -> Option<SessionFolder> {
        let folder = without_links(folder)?;
        for ancestor in folder.ancestors() {
            if self.checkouts.iter().any(|checkout| checkout == ancestor) {
                let subfolder = folder.strip_prefix(ancestor).ok()?;
                return Some(SessionFolder { checkout: ancestor.to_owned(), subfolder: subfolder.to_owned() });
            }
            if ancestor.join(".git").exists() {
                return None;
            }
        }
        None
    }
}

impl SessionFolder {
    pub(super) fn path(&self) -> PathBuf {
        self.checkout.join(&self.subfolder)
    }
}

/// Follows the links in as much of a path as still exists.
fn without_links(folder: &Path) -> Option<PathBuf> {
    if folder.is_relative() {
        return None;
    }
    let (ancestor, real) = folder.ancestors().find_map(|ancestor| Some((ancestor, ancestor.canonicalize().ok()?)))?;
    let missing = folder.strip_prefix(ancestor).ok()?;
    let leads_upwards = missing.components().any(|part| part == Component::ParentDir);
    if leads_upwards { None } else { Some(real.join(missing)) }
}
