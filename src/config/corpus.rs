//! The settings under `corpora:`, which say how each corpus is searched.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::language::CorpusLanguage;
use super::model::{self, ModelSettings};
use crate::error::{Context, Result, ensure};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CorpusSettings {
    /// The model with this alias makes the vectors. Without it, only keywords are searched.
    pub embedder: Option<String>,
    /// The model with this alias orders the results.
    pub reranker: Option<String>,
    /// This collection of a Chroma server is searched, in place of hone's own index.
    pub chroma: Option<ChromaSettings>,
    /// Without this, the language is detected from the documents.
    pub language: Option<CorpusLanguage>,
    /// A search compares its query with every vector of a corpus that has at most this many passages.
    pub exact_up_to: u64,
}

impl Default for CorpusSettings {
    fn default() -> Self {
        Self { embedder: None, reranker: None, chroma: None, language: None, exact_up_to: 50_000 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ChromaSettings {
    /// This is the server's address.
    pub url: String,
    /// This is the name of the collection.
    pub collection: String,
    /// The collection belongs to this tenant. The default is the server's.
    pub tenant: Option<String>,
    /// The collection is in this database. The default is the server's.
    pub database: Option<String>,
}

impl CorpusSettings {
    pub(super) fn check(&self, name: &str, models: &BTreeMap<String, ModelSettings>) -> Result<()> {
        let Self { embedder, reranker, chroma, .. } = self;
        if let Some(chroma) = chroma {
            ensure!(
                embedder.is_some(),
                "corpora.{name} needs an `embedder`: the model that made its collection's vectors"
            );
            let is_address = reqwest::Url::parse(&chroma.url)
                .is_ok_and(|url| url.scheme().starts_with("http") && url.password().is_none());
            ensure!(is_address, "corpora.{name}.chroma.url must be an address such as http://127.0.0.1:8000");
        }
        for alias in [embedder, reranker].into_iter().flatten() {
            model::find(models, alias).with_context(|| format!("corpora.{name}"))?;
        }
        Ok(())
    }
}
