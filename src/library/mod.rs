//! The library: a git repository of entries and adopted harnesses. Only this module writes its refs.
//!
//! An entry is a folder `DOMAIN/TASK` on `main` or on an experiment's branch, and holds what one task taught. If the
//! task adopted a harness, the entry also has a branch `adopted/DOMAIN/TASK`, which starts from a snapshot of the base.
//! `write.rs` adds an entry, and `serve.rs` chooses the entries that a later task is given.
//!
//! Invariant: git is the source of truth. Every read starts from a commit, so a user's own commits count as hone's do.

mod adoption;
mod branch;
mod champion;
mod checkout;
mod create;
pub(crate) mod experience;
mod index_lock;
mod index_page;
mod merge;
mod merge_text;
mod new_entry;
mod notes;
mod objects;
mod read;
mod relevance;
mod repository;
mod revoke;
mod secrets;
mod serve;
mod similarity;
mod summary;
mod transaction;
mod write;

pub(crate) use self::branch::Branch;
pub(crate) use self::merge::{ConflictChoice, MergeStrategy, merge, merge_prose};
pub(crate) use self::merge_text::merge_texts;
pub(crate) use self::new_entry::NewEntry;
pub(crate) use self::repository::Library;
pub(crate) use self::serve::ServeRequest;
pub(crate) use self::summary::REVOKED_FILE;

#[cfg(test)]
mod tests;
pub(crate) use self::champion::champion_branch;
