//! Makes search tasks from a corpus that has no labelled queries.
//!
//! `step.rs` tells the story. `linked.rs` finds passages that belong together, `question.rs` has a model ask about them
//! and checks its evidence, and `task_file.rs` keeps the results.
//!
//! Invariant: a document is listed as relevant only if the model quoted words that are in it.

mod linked;
mod question;
mod step;
mod task_file;

pub(crate) use self::step::write_questions;
