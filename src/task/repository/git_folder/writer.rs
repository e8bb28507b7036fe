//! Puts the files of a `.git` folder into the store, and reuses what earlier revisions of the intake have made.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::index::index_of;
use super::object::{CommittedFile, ObjectId, ObjectKind, object_id, pack_entry, to_hex};
use super::pack::{PackBuilder, StoredPack};
use super::split;
use super::trees::trees_of;
use crate::error::Result;
use crate::store::{Batch, Blob, Hash, Tree};

pub(super) const INDEX_FILE: &str = ".git/index";
const AUTHOR: &str = "hone <hone@localhost> 0 +0000";

/// With so many packs, the agent's first commit would otherwise start to repack them all.
const CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\
    [user]\n\tname = agent\n\temail = agent@localhost\n\
    [gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";

const FIXED_FILES: [(&str, &str); 4] = [
    (".git/HEAD", "ref: refs/heads/main\n"),
    (".git/config", CONFIG),
    (".git/info/exclude", "/.harness\n"),
    // The commit holds each file as the agent gets it. A filter, such as that of Git LFS, would make it look changed.
    (".git/info/attributes", "* -filter\n"),
];

/// One writer serves one batch, in which it compresses each object only once.
#[derive(Default)]
pub(crate) struct GitFolderWriter {
    /// The key is the hash of the blob's content.
    blobs: HashMap<Hash, PackedBlob>,
    /// The key lists the content of the files that the pack was made for.
    packs: HashMap<Vec<Hash>, StoredPack>,
    /// Trees are small, so their entries are kept in memory.
    tree_entries: HashMap<ObjectId, Vec<u8>>,
}

/// This says where a blob's entry can be copied from.
struct PackedBlob {
    id: ObjectId,
    pack: Hash,
    range: Range<usize>,
}

impl GitFolderWriter {
    /// Returns the `.git` folder of a repository whose one commit holds `files`. Its paths start with `.git/`.
    pub(crate) fn write(&mut self, files: &Tree, batch: &mut Batch<'_>) -> Result<Tree> {
        let files = Vec::from_iter(files.iter().map(|(path, blob)| (&**path, *blob)));
        let mut folder = Tree::default();
        for members in split::into_packs(&files) {
            let contents = Vec::from_iter(members.iter().map(|(_, blob)| blob.hash));
            let StoredPack { pack, index } = match self.packs.entry(contents) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(pack_blobs(members, &mut self.blobs, batch)?),
            };
            folder.extend([pack.clone(), index.clone()]);
        }

        let mut committed = Vec::with_capacity(files.len());
        for (path, blob) in files {
            committed.push(CommittedFile { path, blob, id: self.blobs[&blob.hash].id });
        }
        let mut of_commit = self.write_commit(&committed, batch)?;
        folder.append(&mut of_commit);
        for (path, text) in FIXED_FILES {
            folder.insert(path.parse()?, batch.put_bytes(text.as_bytes())?);
        }
        Ok(folder)
    }

    /// Returns the files of a `.git` folder that make `files` its commit: a pack of the trees, the index and the
    /// branch.
    pub(super) fn write_commit(&mut self, files: &[CommittedFile<'_>], batch: &mut Batch<'_>) -> Result<Tree> {
        let (commit, StoredPack { pack, index }) = self.pack_commit(files, batch)?;
        let mut folder = Tree::from_iter([pack, index]);
        folder.insert(INDEX_FILE.parse()?, batch.put_bytes(&index_of(files))?);
        folder.insert(".git/refs/heads/main".parse()?, batch.put_bytes(format!("{}\n", to_hex(&commit)).as_bytes())?);
        Ok(folder)
    }

    /// Returns the id of the commit, and a pack that holds it and its trees.
    fn pack_commit(&mut self, files: &[CommittedFile<'_>], batch: &mut Batch<'_>) -> Result<(ObjectId, StoredPack)> {
        let mut builder = PackBuilder::new();
        let (root, trees) = trees_of(files);
        for tree in trees {
            let entry = match self.tree_entries.entry(tree.id) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(pack_entry(ObjectKind::Tree, &tree.content)?),
            };
            builder.add(tree.id, entry);
        }
        let commit = format!("tree {}\nauthor {AUTHOR}\ncommitter {AUTHOR}\n\nThe task's files\n", to_hex(&root));
        let id = object_id(ObjectKind::Commit, commit.as_bytes());
        builder.add(id, &pack_entry(ObjectKind::Commit, commit.as_bytes())?);
        Ok((id, builder.store(batch)?))
    }
}

/// Stores a pack of `members`, and adds those to `packed` that had to be compressed.
fn pack_blobs(
    members: &[(&str, Blob)],
    packed: &mut HashMap<Hash, PackedBlob>,
    batch: &mut Batch<'_>,
) -> Result<StoredPack> {
    let mut builder = PackBuilder::new();
    let mut compressed = Vec::new();
    // Most entries come from one earlier pack, so the last one is kept open.
    let mut open_pack = None;
    for (_, blob) in members {
        if let Some(PackedBlob { id, pack, range }) = packed.get(&blob.hash) {
            let file = match open_pack.take() {
                Some((hash, file)) if hash == *pack => file,
                _ => batch.open(*pack)?,
            };
            let mut entry = vec![0; range.len()];
            file.read_exact_at(&mut entry, range.start as u64)?;
            builder.add(*id, &entry);
            open_pack = Some((*pack, file));
        } else {
            let mut content = Vec::with_capacity(blob.size as usize);
            batch.copy(blob.hash, &mut content)?;
            let id = object_id(ObjectKind::Blob, &content);
            let entry = pack_entry(ObjectKind::Blob, &content)?;
            drop(content);
            compressed.push((blob.hash, id, builder.add(id, &entry)));
        }
    }
    let stored = builder.store(batch)?;
    let (_, pack) = stored.pack;
    for (hash, id, range) in compressed {
        packed.insert(hash, PackedBlob { id, pack: pack.hash, range });
    }
    Ok(stored)
}
