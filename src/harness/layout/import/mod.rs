//! Makes a harness from the files of any agent CLI, or from an original Harness² tree.
//!
//! `discover` says where to look. `texts`, `documents` and `hooks` each convert one kind of file, and add it to the
//! `ImportedHarness` of `imported`.
//!
//! Invariant: whatever is found and not imported is reported, and no link is followed out of the folder.

mod discover;
mod documents;
mod folders;
mod hook_scripts;
mod hooks;
mod imported;
mod listing;
mod source_files;
#[cfg(test)]
mod tests;
mod texts;

pub(super) use self::folders::is_folder_instructions;
pub(crate) use self::imported::ImportedHarness;
pub(super) use self::imported::{ImportedHandler, ImportedText};
