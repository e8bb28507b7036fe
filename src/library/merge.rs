//! Three-way merges of the store's trees. `merge_text.rs` merges the text of a file that both sides changed.

use git2::{FileFavor, MergeFileOptions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::merge_text::{MergeSides, git_merge, line_merge};
use crate::error::Result;
use crate::store::{Blob, Store, Tree, TreePath};
use crate::text::{self, with_line_endings_of};

/// The merged tree, or else the files in which the two sides conflict.
type MergedTree = Result<Tree, Vec<TreePath>>;

/// This says which lines stay where a change conflicts with the user's own files.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum ConflictChoice {
    /// Your lines, and then those of the change
    Both,
    /// Your lines
    Mine,
    /// The lines of the change
    Theirs,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct MergeStrategy {
    /// If this is set, Markdown files are merged line by line. Other files are always merged as git would merge them.
    pub is_prose: bool,
    /// Without a choice, a conflict fails the merge.
    pub keep: Option<ConflictChoice>,
}

enum MergedFile {
    Present(Blob),
    Deleted,
    Conflict,
}

/// Applies the changes that lead from `base` to `theirs` to `ours`, as git would merge them.
pub(crate) fn merge(store: &Store, base: &Tree, ours: &Tree, theirs: &Tree) -> Result<MergedTree> {
    MergeStrategy::default().merge(store, base, ours, theirs)
}

/// Works like `merge`, except in Markdown files. There, only a line that both sides changed is a conflict, and lines
/// that both sides add in one place are all kept.
pub(crate) fn merge_prose(store: &Store, base: &Tree, ours: &Tree, theirs: &Tree) -> Result<MergedTree> {
    MergeStrategy { is_prose: true, keep: None }.merge(store, base, ours, theirs)
}

impl MergeStrategy {
    pub(crate) fn merge(self, store: &Store, base: &Tree, ours: &Tree, theirs: &Tree) -> Result<MergedTree> {
        merge_trees(store, MergeSides { base, ours, theirs }, self)
    }
}

fn merge_trees(store: &Store, trees: MergeSides<&Tree>, strategy: MergeStrategy) -> Result<MergedTree> {
    let mut merged = trees.ours.clone();
    let mut conflicts = Vec::new();
    for path in trees.base.differences(trees.theirs) {
        let files = trees.map(|tree| tree.get(path).copied());
        let merged_file = match merge_file(store, path, files, strategy)? {
            MergedFile::Conflict => choose_whole_file(files, strategy.keep),
            merged_file => merged_file,
        };
        match merged_file {
            MergedFile::Present(blob) => {
                merged.insert(path.clone(), blob);
            }
            MergedFile::Deleted => {
                merged.remove(path);
            }
            MergedFile::Conflict => conflicts.push(path.clone()),
        }
    }
    // One side may have made a file where the other made a folder.
    for path in merged.keys() {
        if merged.conflicting_file(path).is_some() {
            conflicts.push(path.clone());
        }
    }
    if conflicts.is_empty() { Ok(Ok(merged)) } else { Ok(Err(conflicts)) }
}

/// Settles a conflict that is not between lines, as when one side has deleted the file, or it is not text.
fn choose_whole_file(files: MergeSides<Option<Blob>>, keep: Option<ConflictChoice>) -> MergedFile {
    let chosen = match (keep, files.ours.xor(files.theirs)) {
        (Some(ConflictChoice::Mine), _) => files.ours,
        (Some(ConflictChoice::Theirs), _) => files.theirs,
        (Some(ConflictChoice::Both), Some(only_file)) => Some(only_file),
        (Some(ConflictChoice::Both), None) | (None, _) => return MergedFile::Conflict,
    };
    chosen.map_or(MergedFile::Deleted, MergedFile::Present)
}

/// Merges a file that their side added, changed or deleted. A side that lacks the file is `None`.
fn merge_file(
    store: &Store,
    path: &str,
    files: MergeSides<Option<Blob>>,
    strategy: MergeStrategy,
) -> Result<MergedFile> {
    if files.ours == files.base || files.ours == files.theirs {
        return Ok(files.theirs.map_or(MergedFile::Deleted, MergedFile::Present));
    }
    let (Some(ours), Some(theirs)) = (files.ours, files.theirs) else { return Ok(MergedFile::Conflict) };
    let base = match files.base {
        Some(base) => base,
        // Both sides may have filled one of the always-on texts at the top of a harness, which count as present even
        // while they are empty.
        None if !path.contains('/') || strategy.keep.is_some() => store.put_bytes(b"")?,
        None => return Ok(MergedFile::Conflict),
    };
    merge_contents(store, path, MergeSides { base, ours, theirs }, strategy)
}

/// The merge ignores line endings and its result takes ours, so that saving a file with other endings is no conflict.
fn merge_contents(store: &Store, path: &str, blobs: MergeSides<Blob>, strategy: MergeStrategy) -> Result<MergedFile> {
    let base = String::from_utf8(store.bytes(blobs.base.hash)?);
    let ours = String::from_utf8(store.bytes(blobs.ours.hash)?);
    let theirs = String::from_utf8(store.bytes(blobs.theirs.hash)?);
    let (Ok(base), Ok(ours), Ok(theirs)) = (base, ours, theirs) else { return Ok(MergedFile::Conflict) };

    let texts = MergeSides { base: &base, ours: &ours, theirs: &theirs }.map(|content| text::unix_lines(content));
    let is_by_lines = strategy.is_prose && path.ends_with(".md");
    let mut merged = if is_by_lines { line_merge(&texts) } else { git_merge(&texts, None)? };
    if let (None, Some(keep)) = (&merged, strategy.keep) {
        let favor = match keep {
            ConflictChoice::Both => FileFavor::Union,
            ConflictChoice::Mine => FileFavor::Ours,
            ConflictChoice::Theirs => FileFavor::Theirs,
        };
        merged = git_merge(&texts, Some(MergeFileOptions::new().favor(favor)))?;
    }
    let Some(merged) = merged else { return Ok(MergedFile::Conflict) };

    let blob = store.put_bytes(with_line_endings_of(&ours, &merged).as_bytes())?;
    let they_changed_mode = blobs.base.executable != blobs.theirs.executable;
    let executable = if they_changed_mode { blobs.theirs.executable } else { blobs.ours.executable };
    Ok(MergedFile::Present(Blob { executable, ..blob }))
}
