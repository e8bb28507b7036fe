//! Makes a project for a user's repository, for `hone init --from`.
//!
//! `agent.rs` chooses the agent CLI and its model, `trial.rs` finds commands with which the tests pass, and
//! `project.rs` then writes the project.
//!
//! Invariant: the repository is only read, and no project is made unless its tests have passed in the sandbox.

mod agent;
mod project;
mod trial;

pub(crate) use self::project::{ProjectForRepository, RepositoryOptions, create_project_for_repository};
