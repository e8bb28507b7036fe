//! Ranks a corpus's documents by retrieval alone, with no agent.

use super::corpus::{CorpusConfig, Retriever};
use crate::error::Result;
use crate::model::Meter;
use crate::project::{ConfigSnapshot, Project};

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
    Ok(retriever.search_names(queries).await?.into_iter().map(without_repeats).collect())
}

/// A ranking is short, so a set would be slower.
fn without_repeats(names: Vec<String>) -> Vec<String> {
    let mut distinct = Vec::with_capacity(names.len());
    for name in names {
        if !distinct.contains(&name) {
            distinct.push(name);
        }
    }
    distinct
}
