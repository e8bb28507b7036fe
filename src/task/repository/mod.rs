//! Handles a task whose files are a git repository: one revision goes in, and a patch comes out.
//!
//! Invariant: the user's repository is only read, and none of its history reaches a work folder.

mod diff;
mod folders;
mod git_folder;
mod ignore;
mod lfs;
mod pool;
mod revision;
mod scratch;
mod submodules;

pub(crate) use self::diff::{PATCH_FILE, patch};
pub(super) use self::folders::is_in_git_folder;
pub(super) use self::git_folder::GitFolderWriter;
pub(crate) use self::git_folder::amend_commit;
pub(crate) use self::ignore::IgnoreRules;
pub(super) use self::lfs::{lfs_pointer_path, put_lfs_object};
pub(super) use self::pool::{RepositoryPool, is_repository};
pub(super) use self::revision::RevisionLister;
