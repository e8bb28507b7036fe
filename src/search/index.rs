//! Makes a project's corpus from a folder of documents, or brings it up to date.

use std::path::Path;

use super::corpus::{Embedder, IndexBuilder, IndexReport, IndexStage};
use crate::config::{Model, Settings};
use crate::error::{Problem, Result};
use crate::project::{Project, stock};

/// The tasks of this domain search the corpus that their submission names.
pub(crate) const SEARCH_DOMAIN: &str = "search";

pub(crate) fn index(
    project: &Project,
    source: &Path,
    corpus: &str,
    embedding: Option<Embedder<'_>>,
    progress: &dyn Fn(IndexStage, u64, u64),
) -> Result<IndexReport> {
    let unopened = Problem::bad_input(
        format!("{} cannot be opened", source.display()),
        "name a folder of documents, or a JSONL file",
    );
    let source = &source.canonicalize().map_err(|error| unopened.because(error))?;
    let settings = project.settings()?;
    let corpus_settings = settings.corpora.get(corpus).cloned().unwrap_or_default();
    if corpus_settings.chroma.is_some() {
        return Err(Problem::bad_input(
            format!("the corpus `{corpus}` is a Chroma collection, which hone only reads"),
            "choose another --name",
        )
        .into());
    }
    project.create_state_folder()?;
    // Otherwise earlier answers would come back as evidence.
    let excluded =
        &["hone.yaml", "out", "library", "harness", "search-harness", "templates"].map(|own| project.root.join(own));
    let indexed = IndexBuilder {
        corpora: &project.corpora(),
        corpus,
        source,
        excluded,
        limits: &settings.limits,
        settings: &corpus_settings,
        embedder: embedding,
        progress,
    }
    .run()?;
    stock::add_search_harness(project).map(|()| indexed)
}

/// Returns the model that gives a corpus its vectors, if the settings name one.
pub(crate) fn embedder_of(settings: &Settings, corpus: &str) -> Result<Option<Model>> {
    let alias = settings.corpora.get(corpus).and_then(|corpus| corpus.embedder.as_deref());
    alias.map(|alias| settings.model(alias)).transpose()
}
