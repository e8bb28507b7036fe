//! Indexing a corpus, and the recipe of a single search.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Owner, init};
use crate::config::{CorpusSettings, DomainSettings, ExecutorKind, ExecutorSettings, Settings};
use crate::corpus::{Build, Embedding, Indexed};
use crate::engine::{Live, Till};
use crate::error::Problem;
use crate::ledger::Payer;
use crate::method::Domain;
use crate::project::Project;
use crate::store::Store;

pub(crate) const DOMAIN: &str = "search";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Texts {
    pub model: String,
    pub texts: Vec<String>,
}

/// Runs in the command's own process, so that no document can bring a daemon down.
pub(crate) fn index(
    project: &Project,
    source: &Path,
    corpus: &str,
    embedding: Option<Embedding<'_>>,
    progress: &dyn Fn(u64, u64),
) -> Result<Indexed> {
    let unopened = Problem::bad_input(
        format!("{} cannot be opened", source.display()),
        "name a folder of documents, or a JSONL file",
    );
    let source = &source.canonicalize().map_err(|error| unopened.because(error))?;
    project.make_state()?;
    let indexed =
        Build { corpora: &project.corpora(), corpus, source, limits: &project.settings()?.limits, embedding, progress }
            .run()?;
    init::search_harness(project).map(|()| indexed)
}

impl Owner {
    pub(crate) async fn embed(&self, Texts { model, texts }: &Texts) -> Result<Vec<Vec<f32>>> {
        let live = self.engine.site.machine.reload()?;
        let (settings, client) = live.model(model)?;
        let meter = self.own_meter(model, &live)?;
        client.embed(&settings.frozen(model), texts, &meter).await
    }

    /// `None` unless the model is a corpus's embedder or reranker.
    pub(super) async fn try_corpus_model(&self, alias: &str, live: &Live) -> Result<Option<&'static str>> {
        let serves = |role: fn(&CorpusSettings) -> &Option<String>| {
            live.settings.corpora.values().any(|corpus| role(corpus).as_deref() == Some(alias))
        };
        let (texts, (settings, client)) = (vec!["hello".to_owned()], live.model(alias)?);
        if serves(|corpus| &corpus.embedder) {
            self.embed(&Texts { model: alias.into(), texts }).await.map(|_| Some("it gives vectors"))
        } else if serves(|corpus| &corpus.reranker) {
            client
                .rerank(&settings.frozen(alias), "hello", &texts, &self.own_meter(alias, live)?)
                .await
                .map(|_| Some("it gives scores"))
        } else {
            Ok(None)
        }
    }

    /// For a request outside any stream.
    pub(super) fn own_meter<'a>(&'a self, alias: &str, live: &'a Live) -> Result<Till<'a>> {
        let prices = HashMap::from([(alias.to_owned(), live.model(alias)?.0.usd_per_million)]);
        Ok(Till::new(&self.engine.site, live, Payer::default(), 0, prices))
    }
}

/// The settings that search this corpus, or else any that search. With none, the agent's model drives the stock harness.
pub(super) fn domain(corpus: &str, settings: &Settings, project: &Project, store: &Store) -> Result<Domain> {
    let default = DomainSettings { executor: Some(settings.executor.clone()), ..DomainSettings::default() };
    let searching =
        settings.domains.values().chain([&default]).filter_map(|domain| Some((domain, domain.executor.as_ref()?)));
    let searching = searching.filter(|(_, executor)| executor.kind == ExecutorKind::Harness1);
    let fallback = ExecutorSettings {
        kind: ExecutorKind::Harness1,
        model: settings.executor.model.clone(),
        ..ExecutorSettings::default()
    };
    let (domain, executor) = searching
        .min_by_key(|(_, executor)| executor.corpus.as_deref() != Some(corpus))
        .unwrap_or((&default, &fallback));
    let executor = Some(ExecutorSettings { corpus: Some(corpus.into()), ..executor.clone() });
    Domain::freeze(&DomainSettings { executor, ..domain.clone() }, settings, project, store)
}
