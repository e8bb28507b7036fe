//! The settings of a corpus, as they are frozen with a stream.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::chroma::ChromaCollection;
use super::version::CorpusVersion;
use crate::config::{ChromaSettings, CorpusSettings, Model, Settings};
use crate::error::{Problem, Result, bail, ensure};
use crate::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CorpusConfig {
    pub place: CorpusLocation,
    pub embedder: Option<Model>,
    pub reranker: Option<Model>,
    #[serde(default = "default_exact_up_to")]
    pub exact_up_to: u64,
}

fn default_exact_up_to() -> u64 {
    CorpusSettings::default().exact_up_to
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CorpusLocation {
    Local(CorpusVersion),
    /// A collection's owner can change its content at any time, so only its address is frozen.
    Chroma(ChromaSettings),
}

impl CorpusConfig {
    pub(crate) fn from_settings(name: &str, settings: &Settings, corpora: &Path) -> Result<Self> {
        let corpus_settings = settings.corpora.get(name).cloned().unwrap_or_default();
        let embedder = corpus_settings.embedder.as_deref().map(|alias| settings.model(alias)).transpose()?;
        let reranker = corpus_settings.reranker.as_deref().map(|alias| settings.model(alias)).transpose()?;
        let location = match corpus_settings.chroma {
            Some(chroma) => CorpusLocation::Chroma(chroma),
            None => CorpusLocation::Local(CorpusVersion::current(corpora, name)?),
        };
        if let CorpusLocation::Local(version) = &location
            && let Some(embedder) = &embedder
            && version.embedder.as_ref() != Some(&embedder.name)
        {
            let what = format!("the corpus `{name}` was not indexed with the embedder that it has now");
            let hint = format!("index it again: hone index PATH --name {}", text::shell_word(name));
            bail!(Problem::bad_input(what, hint));
        }
        Ok(Self { place: location, embedder, reranker, exact_up_to: corpus_settings.exact_up_to })
    }

    pub(crate) fn models(&self) -> impl Iterator<Item = &Model> {
        self.embedder.iter().chain(&self.reranker)
    }

    /// Checks that this machine, which need not be the one that indexed the corpus, has the frozen version.
    pub(crate) fn check_copy(&self, corpora: &Path) -> Result<()> {
        let CorpusLocation::Local(version) = &self.place else { return Ok(()) };
        let CorpusVersion { corpus, id, .. } = version;
        ensure!(version.folder(corpora).is_dir(), "it has no copy of the corpus `{corpus}` at version {id}");
        Ok(())
    }

    /// Checks that a Chroma corpus's server and collection are there. The check costs no money.
    pub(crate) async fn check(&self) -> Result<()> {
        if let CorpusLocation::Chroma(settings) = &self.place {
            ChromaCollection::open(settings).await?;
        }
        Ok(())
    }
}
