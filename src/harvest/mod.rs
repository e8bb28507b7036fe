//! Makes task folders from a repository's own past: from its commits, in `commits/`.
//!
//! Invariant: the repository is only read, and no task that exists is written again.

mod capped_meter;
mod commits;
mod harvest_model;
mod revision_tester;
mod task_folder;

pub(crate) use self::commits::harvest_commits;
pub(crate) use self::revision_tester::RevisionTester;
