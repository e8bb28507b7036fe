//! Searching documents: the corpus, the Harness-1 executor, its Harmony wire and its metrics.
//!
//! - `corpus` indexes documents and retrieves passages from them.
//! - `harness1` is the executor, in which a model searches a corpus and curates a set of documents.
//! - `harmony` renders prompts and parses replies in the token format that the Harness-1 checkpoint was trained on.
//! - `metrics` scores what an episode found and curated against a task's relevance judgments.
//! - `turns` keeps each prompt and reply of an episode, for training.

pub(crate) mod corpus;
pub(crate) mod harmony;
pub(crate) mod harness1;
pub(crate) mod index;
pub(crate) mod metrics;
pub(crate) mod rank;
pub(crate) mod turns;
