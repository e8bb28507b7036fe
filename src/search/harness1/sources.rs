//! Where an episode's evidence comes from: the corpus, and the verifier model that judges claims.

use std::collections::HashSet;

use async_trait::async_trait;
use regex::Regex;

use crate::config::Model;
use crate::error::Result;
use crate::executor::Services;
use crate::model::{ChatRequest, Completion, Message};
use crate::search::corpus::{Passage, Retriever};

/// This is a trait so that tests can replay the original's episodes with their scripted hits.
#[async_trait]
pub(super) trait SearchSources: Sync {
    async fn search(&self, query: &str, seen: &HashSet<String>) -> Result<Vec<Passage>>;

    async fn rerank(&self, query: &str, passages: Vec<Passage>) -> Result<Vec<Passage>>;

    async fn grep(&self, pattern: &Regex, limit: usize) -> Result<Vec<Passage>>;

    async fn read(&self, document: &str) -> Result<Vec<Passage>>;

    /// Returns the verifier's reply, or `None` if it could not give one.
    async fn ask_verifier(&self, prompt: String) -> Result<Option<String>>;
}

/// A real corpus and a real verifier.
pub(super) struct LiveSources<'a> {
    pub retriever: Retriever<'a>,
    pub verifier: &'a Model,
    pub services: Services<'a>,
    pub seed: u32,
}

#[async_trait]
impl SearchSources for LiveSources<'_> {
    async fn search(&self, query: &str, seen: &HashSet<String>) -> Result<Vec<Passage>> {
        self.retriever.search(query, seen).await
    }

    async fn rerank(&self, query: &str, passages: Vec<Passage>) -> Result<Vec<Passage>> {
        self.retriever.rerank(query, passages).await
    }

    async fn grep(&self, pattern: &Regex, limit: usize) -> Result<Vec<Passage>> {
        self.retriever.grep(pattern, limit).await
    }

    async fn read(&self, document: &str) -> Result<Vec<Passage>> {
        self.retriever.read(document).await
    }

    async fn ask_verifier(&self, prompt: String) -> Result<Option<String>> {
        let model = self.verifier;
        let messages = &[Message::user(prompt)];
        let request = ChatRequest {
            model,
            messages,
            tools: &[],
            schema: None,
            temperature: None,
            seed: self.seed,
            is_training_sample: false,
        };
        match self.services.client(model)?.chat(&request, self.services.meter).await? {
            Completion::Reply(reply) if !reply.turn.text.trim().is_empty() => Ok(Some(reply.turn.text)),
            _ => Ok(None),
        }
    }
}
