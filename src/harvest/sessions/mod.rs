//! Makes a task of each session that the user had with Claude Code, Codex or OpenCode in a repository.
//!
//! `run.rs` tells the story. `logs/` reads the tools' files, and `survey.rs` decides which sessions give a task, with
//! `conversation.rs` finding the prompts and `starting_point.rs` the commit. `corrections.rs` makes the rubric from
//! the signs in a log, and `model_review.rs` has a model make it. `output.rs` keeps the folder of tasks.
//!
//! Invariant: nothing of a transcript goes to a model unless the request gives the digest of exactly that.
//!
//! Invariant: no text that a tool put into a conversation becomes a prompt.

mod conversation;
mod corrections;
mod expansions;
mod folders;
mod logs;
mod model_review;
mod output;
mod private_files;
mod run;
mod starting_point;
mod survey;
mod task_content;

pub(crate) use self::run::harvest_sessions;
