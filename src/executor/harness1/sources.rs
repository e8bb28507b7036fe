//! Where an episode's evidence comes from: the corpus, and the models that rank and judge it.

use std::collections::HashSet;

use anyhow::Result;
use async_trait::async_trait;
use regex::Regex;
use serde_json::json;
use tokio::task::block_in_place;

use super::Spec;
use crate::corpus::{Corpus, Passage};
use crate::executor::Host;
use crate::model::{Chat, Completion};

#[async_trait]
pub(super) trait Sources: Sync {
    /// The best first, and none that was `seen`.
    async fn search(&self, query: &str, seen: &HashSet<String>) -> Result<Vec<Passage>>;

    /// `None` if there is no reranker.
    async fn rerank(&self, query: &str, passages: &[Passage]) -> Result<Option<Vec<Passage>>>;

    fn grep(&self, pattern: &Regex, most: usize) -> Result<Vec<Passage>>;

    fn read(&self, document: &str) -> Result<Vec<Passage>>;

    /// The verifier's reply. `None` if it could not give one.
    async fn judge(&self, question: String) -> Result<Option<String>>;
}

pub(super) struct Live<'a> {
    pub spec: &'a Spec,
    pub host: Host<'a>,
    pub corpus: Corpus,
    pub seed: u32,
}

#[async_trait]
impl Sources for Live<'_> {
    async fn search(&self, query: &str, seen: &HashSet<String>) -> Result<Vec<Passage>> {
        let vector = match &self.spec.embedder {
            Some(model) => self.host.client(model)?.embed(model, &[query.into()], self.host.meter).await?.pop(),
            None => None,
        };
        block_in_place(|| self.corpus.search(query, vector.as_deref(), seen))
    }

    async fn rerank(&self, query: &str, passages: &[Passage]) -> Result<Option<Vec<Passage>>> {
        let Some(model) = self.spec.reranker.as_ref().filter(|_| !passages.is_empty()) else { return Ok(None) };
        let texts: Vec<String> = passages.iter().map(|passage| passage.text.clone()).collect();
        let mut scored = Vec::from_iter(
            self.host.client(model)?.rerank(model, query, &texts, self.host.meter).await?.into_iter().zip(passages),
        );
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(Some(scored.into_iter().map(|(_, passage)| passage.clone()).collect()))
    }

    fn grep(&self, pattern: &Regex, most: usize) -> Result<Vec<Passage>> {
        block_in_place(|| self.corpus.grep(pattern, most))
    }

    fn read(&self, document: &str) -> Result<Vec<Passage>> {
        block_in_place(|| self.corpus.read(document))
    }

    async fn judge(&self, question: String) -> Result<Option<String>> {
        let (model, messages) = (&self.spec.verifier, vec![json!({"role": "user", "content": question})]);
        let chat = Chat { model, messages, tools: &[], schema: None, temperature: Some(0.0), seed: self.seed };
        let Completion::Reply(reply) = self.host.client(model)?.chat(&chat, self.host.meter).await? else {
            return Ok(None);
        };
        Ok(Some(reply.text).filter(|text| !text.trim().is_empty()))
    }
}
