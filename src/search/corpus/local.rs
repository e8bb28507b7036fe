//! Searches one version of a corpus that hone has indexed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::dense::DenseIndex;
use super::keywords::KeywordIndex;
use super::manifest::{CorpusManifest, LiveDocuments};
use super::passage::Passage;
use super::ranking::{self, PASSAGES_PER_RANKER};
use super::version::CorpusVersion;
use crate::error::{Error, Problem, Result};

pub(crate) struct LocalCorpus {
    folder: PathBuf,
    keywords: KeywordIndex,
    dense: Option<DenseIndex>,
}

impl LocalCorpus {
    pub(crate) fn open(corpora: &Path, version: &CorpusVersion) -> Result<Self> {
        let folder = version.folder(corpora);
        let keywords = KeywordIndex::open(&folder).map_err(|error| cannot_open(version, error))?;
        Ok(Self { folder, keywords, dense: None })
    }

    pub(super) fn open_with_vectors(corpora: &Path, version: &CorpusVersion, exact_up_to: u64) -> Result<Self> {
        let corpus = Self::open(corpora, version)?;
        let dense = DenseIndex::open(&corpus.folder, exact_up_to).map_err(|error| cannot_open(version, error))?;
        Ok(Self { dense: Some(dense), ..corpus })
    }

    /// Ranks passages by BM25 and, given the query's vector, fuses that ranking with the nearest passages.
    ///
    /// Passages whose ids are in `seen` are left out.
    pub(super) fn search(&self, query: &str, vector: Option<&[f32]>, seen: &HashSet<String>) -> Result<Vec<Passage>> {
        let by_keywords = self.keywords.search(query, PASSAGES_PER_RANKER, seen)?;
        let Some((vector, dense)) = vector.zip(self.dense.as_ref()) else { return Ok(by_keywords) };
        let mut by_meaning = Vec::new();
        for key in dense.nearest(vector, PASSAGES_PER_RANKER, seen)? {
            by_meaning.extend(self.keywords.passage(key)?);
        }
        Ok(ranking::fuse([by_keywords, by_meaning]))
    }

    pub(super) fn search_names(&self, queries: &[String]) -> Result<Vec<Vec<String>>> {
        self.keywords.search_names(queries, PASSAGES_PER_RANKER)
    }

    /// Returns the passages that share the rarest terms with one, best first, apart from those whose ids are in `seen`.
    pub(crate) fn linked_to(&self, passage: &Passage, seen: &HashSet<String>) -> Result<Vec<Passage>> {
        self.keywords.sharing_rare_terms(&passage.text, PASSAGES_PER_RANKER, seen)
    }

    pub(crate) fn document_ids(&self) -> Result<Vec<u64>> {
        Ok(LiveDocuments::of(&CorpusManifest::read(&self.folder)?).into_ids())
    }

    pub(super) fn grep(&self, pattern: &Regex, limit: usize) -> Result<Vec<Passage>> {
        self.keywords.grep(pattern, limit)
    }

    /// Returns a document's passages in order. An unknown document has none.
    pub(crate) fn read(&self, document: &str) -> Result<Vec<Passage>> {
        let Ok(document) = document.parse() else { return Ok(Vec::new()) };
        self.keywords.read(document)
    }
}

fn cannot_open(version: &CorpusVersion, error: Error) -> Problem {
    let what = format!("the corpus `{}` cannot be opened as this stream knew it", version.corpus);
    Problem::new(what, "run the tasks as a new stream").because(error)
}
