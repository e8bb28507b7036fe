//! Indexed documents, to search by keyword, by meaning and by pattern.
//!
//! `IndexBuilder` makes a version of a corpus from files. `Retriever` searches such a version, or a Chroma collection.
//!
//! Invariant: a version never changes. Indexing makes a new one, so a stream keeps the corpus that it began with.

mod analyzer;
mod bm25;
mod build;
mod chroma;
mod config;
mod dense;
mod draft;
mod graph_update;
mod keyword_schema;
mod keyword_writer;
mod keywords;
mod local;
mod manifest;
mod passage;
mod ranking;
mod retriever;
mod source;
#[cfg(test)]
mod tests;
mod tokenizer;
mod vector_graph;
mod vectors;
mod version;

pub(crate) use self::build::{ApproximateIndexReport, IndexBuilder, IndexReport, IndexStage};
pub(crate) use self::config::{CorpusConfig, CorpusLocation};
pub(crate) use self::draft::Embedder;
pub(crate) use self::local::LocalCorpus;
pub(crate) use self::passage::Passage;
pub(crate) use self::retriever::Retriever;
pub(crate) use self::version::{CorpusVersion, stale_versions};
