//! Makes task folders from a repository's own past: from its commits, in `commits/`, and from the
//! sessions that the user had in it, in `sessions/`. `questions/` makes search tasks from a corpus.
//!
//! Invariant: the repository is only read, and no task that the user has changed is written again.

mod capped_meter;
mod commits;
mod harvest_model;
mod questions;
mod revision_tester;
mod sessions;
mod task_folder;

pub(crate) use self::commits::harvest_commits;
pub(crate) use self::questions::write_questions;
pub(crate) use self::revision_tester::RevisionTester;
pub(crate) use self::sessions::harvest_sessions;
