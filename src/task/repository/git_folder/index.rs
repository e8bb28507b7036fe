//! Makes git's index, in version 2 of its format, and reads one that was made here.

use std::collections::HashMap;

use super::object::{CommittedFile, ObjectId, append_checksum};

const SIGNATURE: &[u8] = b"DIRC\0\0\0\x02";
/// The two times, the device and the inode are zero, so git compares the content of a file before it trusts the entry.
const TIMES_AND_INODE: [u8; 24] = [0; 24];
const OWNER_AND_GROUP: [u8; 8] = [0; 8];
const ENTRY_ALIGNMENT: usize = 8;

/// `files` must be sorted by path.
pub(super) fn index_of(files: &[CommittedFile<'_>]) -> Vec<u8> {
    let mut index = SIGNATURE.to_vec();
    index.extend_from_slice(&(files.len() as u32).to_be_bytes());
    for file in files {
        let start = index.len();
        let (mode, _) = file.mode();
        index.extend_from_slice(&TIMES_AND_INODE);
        index.extend_from_slice(&mode.to_be_bytes());
        index.extend_from_slice(&OWNER_AND_GROUP);
        // Git too keeps only the low 32 bits of a size.
        index.extend_from_slice(&(file.blob.size as u32).to_be_bytes());
        index.extend_from_slice(&file.id);
        // The flags hold only the path's length, for which their 12 bits are enough with any `TreePath`.
        index.extend_from_slice(&(file.path.len() as u16).to_be_bytes());
        index.extend_from_slice(file.path.as_bytes());
        // At least one NUL ends the path.
        let entry_bytes = (index.len() - start + 1).next_multiple_of(ENTRY_ALIGNMENT);
        index.resize(start + entry_bytes, 0);
    }
    append_checksum(&mut index);
    index
}

/// Returns the id of each path's content. `index` must come from `index_of`.
pub(super) fn ids_in_index(index: &[u8]) -> HashMap<&[u8], ObjectId> {
    const HEADER_BYTES: usize = SIGNATURE.len() + 4;
    let mut ids = HashMap::new();
    let mut entries = index.get(HEADER_BYTES..).unwrap_or_default();
    while let Some((path, id, rest)) = read_entry(entries) {
        ids.insert(path, id);
        entries = rest;
    }
    ids
}

/// Returns `None` at the checksum, which is shorter than any entry.
fn read_entry(entries: &[u8]) -> Option<(&[u8], ObjectId, &[u8])> {
    // The mode and the size take four bytes each.
    const BYTES_BEFORE_ID: usize = TIMES_AND_INODE.len() + 4 + OWNER_AND_GROUP.len() + 4;
    let (id, rest): (&ObjectId, _) = entries.get(BYTES_BEFORE_ID..)?.split_first_chunk()?;
    let (flags, rest) = rest.split_first_chunk()?;
    let path = rest.get(..usize::from(u16::from_be_bytes(*flags)))?;
    let entry_bytes = (entries.len() - rest.len() + path.len() + 1).next_multiple_of(ENTRY_ALIGNMENT);
    Some((path, *id, entries.get(entry_bytes..)?))
}
