//! Makes the `.git` folder that an agent finds in its work folder.
//!
//! Invariant: the same files always give the same bytes, whatever else the intake holds.
//!
//! The formats are written here, because libgit2 writes them only to files, and compresses every object again for each
//! pack. `gitformat-pack(5)` and `gitformat-index(5)` describe them.

mod amend;
mod index;
mod object;
mod pack;
mod split;
mod trees;
mod writer;

pub(crate) use self::amend::amend_commit;
pub(crate) use self::writer::GitFolderWriter;
