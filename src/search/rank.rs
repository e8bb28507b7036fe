//! Ranks a corpus's documents by retrieval alone, with no agent.

use std::collections::HashSet;

use super::corpus::{CorpusConfig, Retriever};
use crate::error::Result;
use crate::model::Meter;
use crate::project::{ConfigSnapshot, Project};

/// The embedder is sent this many queries at once.
const QUERIES_PER_BATCH: usize = 32;

/// Returns, for each query, the documents that one search would put first.
pub(crate) async fn rank_documents(
    project: &Project,
    snapshot: &ConfigSnapshot,
    meter: &dyn Meter,
    corpus: &str,
    queries: &[String],
) -> Result<Vec<Vec<String>>> {
    let corpora = project.corpora();
    let config = CorpusConfig::from_settings(corpus, &snapshot.settings, &corpora)?;
    for model in config.models() {
        snapshot.model(&model.alias)?;
    }
    let retriever = Retriever::open(&config, &corpora, &snapshot.clients, meter).await?;
    let mut rankings = Vec::new();
    for batch in queries.chunks(QUERIES_PER_BATCH) {
        for passages in retriever.search_each(batch, &HashSet::new()).await? {
            let mut documents: Vec<String> = Vec::new();
            for passage in passages {
                if !documents.contains(&passage.name) {
                    documents.push(passage.name);
                }
            }
            rankings.push(documents);
        }
    }
    Ok(rankings)
}
