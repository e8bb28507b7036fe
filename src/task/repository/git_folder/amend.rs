//! Replaces some files in the one commit of a task's `.git` folder, at the cost of those files alone.

use super::index::ids_in_index;
use super::object::{CommittedFile, ObjectKind, object_id, pack_entry};
use super::pack::{PackBuilder, StoredPack};
use super::writer::{GitFolderWriter, INDEX_FILE};
use crate::error::{Context, Result};
use crate::store::{Store, Tree};
use crate::task::repository::folders::is_in_git_folder;

/// `given` and `wanted` both hold the same `.git` folder, which was made for `given`. Returns `wanted` with a `.git`
/// folder whose commit has its files, so that git shows no change. No commit leads to what was replaced, though the
/// packs still hold it.
pub(crate) fn amend_commit(given: &Tree, mut wanted: Tree, store: &Store) -> Result<Tree> {
    if *given == wanted {
        return Ok(wanted);
    }
    let index = store.bytes(given.get(INDEX_FILE).context("the task's repository has no index")?.hash)?;
    let known_ids = ids_in_index(&index);
    let mut new_blobs = PackBuilder::new();
    let mut committed = Vec::new();
    for (path, &blob) in wanted.iter().filter(|(path, _)| !is_in_git_folder(path)) {
        let is_unchanged = given.get(path).is_some_and(|old| old.hash == blob.hash);
        let id = match known_ids.get(path.as_bytes()) {
            Some(&id) if is_unchanged => id,
            _ => {
                let content = store.bytes(blob.hash)?;
                let id = object_id(ObjectKind::Blob, &content);
                new_blobs.add(id, &pack_entry(ObjectKind::Blob, &content)?);
                id
            }
        };
        committed.push(CommittedFile { path, blob, id });
    }

    let mut batch = store.batch();
    let StoredPack { pack, index } = new_blobs.store(&mut batch)?;
    let mut git_files = GitFolderWriter::default().write_commit(&committed, &mut batch)?;
    batch.commit()?;
    wanted.extend([pack, index]);
    wanted.append(&mut git_files);
    Ok(wanted)
}
