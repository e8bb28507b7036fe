//! Grades results afterwards, by their tasks' hidden parts.
//!
//! Invariant: no grade flows back into the loop.

mod retrieval;

pub(crate) use self::retrieval::{Judgments, Score};
