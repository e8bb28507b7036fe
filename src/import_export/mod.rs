//! Brings an agent CLI's files in as a harness, and hands a harness back as that CLI's files.
//!
//! Invariant: no line of the user's is lost.

mod commit_message;
mod export;
mod export_branch;
mod export_folder;
mod export_merge;
mod export_source;
mod import;
mod mcp;
mod merge_base;
mod write;

pub(crate) use self::export::export_harness;
pub(crate) use self::import::{IfEmpty, import_harness};
pub(crate) use self::write::WriteOptions;
