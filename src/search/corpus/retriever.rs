//! Searches a corpus, wherever it lies, with the help of its embedder and its reranker.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use regex::Regex;
use tokio::task::block_in_place;

use super::chroma::ChromaCollection;
use super::config::{CorpusConfig, CorpusLocation};
use super::local::LocalCorpus;
use super::passage::Passage;
use super::ranking::{self, ScoredPassage};
use crate::config::Model;
use crate::error::{Context, Result};
use crate::model::{Meter, ModelClient};

const QUERIES_PER_EMBEDDING: usize = 32;

enum CorpusBackend {
    Local(Box<LocalCorpus>),
    Chroma(ChromaCollection),
}

pub(crate) struct Retriever<'a> {
    config: &'a CorpusConfig,
    backend: CorpusBackend,
    clients: &'a BTreeMap<String, ModelClient>,
    meter: &'a dyn Meter,
}

impl<'a> Retriever<'a> {
    pub(crate) async fn open(
        config: &'a CorpusConfig,
        corpora: &Path,
        clients: &'a BTreeMap<String, ModelClient>,
        meter: &'a dyn Meter,
    ) -> Result<Self> {
        let backend = match &config.place {
            CorpusLocation::Local(version) => {
                let corpus = block_in_place(|| match config.embedder {
                    Some(_) => LocalCorpus::open_with_vectors(corpora, version, config.exact_up_to),
                    None => LocalCorpus::open(corpora, version),
                })?;
                CorpusBackend::Local(Box::new(corpus))
            }
            CorpusLocation::Chroma(settings) => CorpusBackend::Chroma(ChromaCollection::open(settings).await?),
        };
        Ok(Self { config, backend, clients, meter })
    }

    /// Returns the passages for a query with the best first, and leaves out those whose ids are in `seen`.
    pub(crate) async fn search(&self, query: &str, seen: &HashSet<String>) -> Result<Vec<Passage>> {
        let mut rankings = self.search_each(&[query.into()], seen).await?;
        Ok(rankings.pop().unwrap_or_default())
    }

    /// Returns, for each query, the name of the document of each passage that `search` would give.
    pub(crate) async fn search_names(&self, queries: &[String]) -> Result<Vec<Vec<String>>> {
        // BM25 alone needs no passage's text.
        if let CorpusBackend::Local(corpus) = &self.backend
            && self.config.models().next().is_none()
        {
            return block_in_place(|| corpus.search_names(queries));
        }
        let mut rankings = Vec::new();
        for batch in queries.chunks(QUERIES_PER_EMBEDDING) {
            for passages in self.search_each(batch, &HashSet::new()).await? {
                rankings.push(passages.into_iter().map(|passage| passage.name).collect());
            }
        }
        Ok(rankings)
    }

    /// Searches as `search` does, with one request to the embedder for all the queries.
    async fn search_each(&self, queries: &[String], seen: &HashSet<String>) -> Result<Vec<Vec<Passage>>> {
        let vectors = self.embed(queries).await?;
        let vector_of = |index: usize| vectors.get(index).map(Vec::as_slice);
        let mut retrieved = Vec::new();
        match &self.backend {
            CorpusBackend::Local(corpus) => {
                let search = |(index, query): (usize, &String)| corpus.search(query, vector_of(index), seen);
                retrieved = block_in_place(|| queries.iter().enumerate().map(search).collect::<Result<_>>())?;
            }
            CorpusBackend::Chroma(collection) => {
                for index in 0..queries.len() {
                    let vector = vector_of(index).context("a Chroma corpus needs an embedder")?;
                    retrieved.push(collection.nearest(vector, seen).await?);
                }
            }
        }
        let mut rankings = Vec::new();
        for (query, passages) in queries.iter().zip(retrieved) {
            rankings.push(self.rerank(query, passages).await?);
        }
        Ok(rankings)
    }

    /// Puts the most relevant passages first. If the corpus has no reranker, the order stays as it is.
    pub(crate) async fn rerank(&self, query: &str, passages: Vec<Passage>) -> Result<Vec<Passage>> {
        let Some(model) = &self.config.reranker else { return Ok(passages) };
        if passages.len() <= 1 {
            return Ok(passages);
        }
        let texts: Vec<String> = passages.iter().map(|passage| passage.text.clone()).collect();
        let scores = self.client(model)?.rerank(model, query, &texts, self.meter).await?;
        let scored = scores.into_iter().zip(passages).map(|(score, passage)| ScoredPassage { score, passage });
        Ok(ranking::best_first(scored.collect()))
    }

    pub(crate) async fn grep(&self, pattern: &Regex, limit: usize) -> Result<Vec<Passage>> {
        match &self.backend {
            CorpusBackend::Local(corpus) => block_in_place(|| corpus.grep(pattern, limit)),
            CorpusBackend::Chroma(collection) => collection.grep(pattern, limit).await,
        }
    }

    /// Returns a document's passages in order. An unknown document has none.
    pub(crate) async fn read(&self, document: &str) -> Result<Vec<Passage>> {
        match &self.backend {
            CorpusBackend::Local(corpus) => block_in_place(|| corpus.read(document)),
            CorpusBackend::Chroma(collection) => collection.read(document).await,
        }
    }

    /// Returns no vectors if the corpus has no embedder.
    async fn embed(&self, queries: &[String]) -> Result<Vec<Vec<f32>>> {
        let Some(model) = &self.config.embedder else { return Ok(Vec::new()) };
        self.client(model)?.embed(model, queries, self.meter).await
    }

    fn client(&self, model: &Model) -> Result<&ModelClient> {
        self.clients.get(&model.alias).with_context(|| format!("there is no model `{}`", model.alias))
    }
}
