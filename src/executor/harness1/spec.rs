//! The search executor's settings, as they are frozen with a stream.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::config::{ExecutorSettings, Model, Settings, Wire};
use crate::corpus::Version;
use crate::error::Problem;
use crate::project::Project;
use crate::text;

const TURNS: u32 = 40;
/// A verdict is one line, but a model may reason first.
const VERDICT_TOKENS: u32 = 512;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spec {
    pub model: Model,
    pub wire: Wire,
    pub verifier: Model,
    pub corpus: Version,
    pub embedder: Option<Model>,
    pub reranker: Option<Model>,
    pub max_turns: u32,
    pub temperature: Option<f64>,
}

impl Spec {
    pub(crate) fn freeze(chosen: &ExecutorSettings, settings: &Settings, project: &Project) -> Result<Self> {
        let (name, model) =
            (chosen.corpus.as_deref().context("`kind: harness1` needs a `corpus`")?, settings.model_of(chosen)?);
        let (corpus, helpers) =
            (Version::current(&project.corpora(), name)?, settings.corpora.get(name).cloned().unwrap_or_default());
        let named = |alias: &Option<String>| alias.as_deref().map(|alias| settings.model(alias)).transpose();
        let (verifier, embedder) =
            (named(&chosen.verifier)?.unwrap_or_else(|| model.clone()), named(&helpers.embedder)?);
        if embedder.as_ref().is_some_and(|embedder| Some(&embedder.name) != corpus.embedder.as_ref()) {
            let hint = format!("index it again: hone index PATH --name {}", text::shell_word(name));
            return Err(Problem::bad_input(
                format!("the corpus `{name}` was not indexed with the embedder that it has now"),
                hint,
            )
            .into());
        }
        Ok(Self {
            model,
            wire: chosen.wire.unwrap_or_default(),
            verifier: Model { max_output: verifier.max_output.min(VERDICT_TOKENS), ..verifier },
            corpus,
            embedder,
            reranker: named(&helpers.reranker)?,
            max_turns: chosen.max_steps.map_or(TURNS, Into::into),
            temperature: chosen.temperature,
        })
    }
}
