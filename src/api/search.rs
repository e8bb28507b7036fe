//! Defines the requests that index and search a corpus, and the one that gives the episodes of search tasks.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::route::{ApiRequest, Route};
use crate::config::SearchWire;
use crate::executor::Ending;
use crate::ledger::StreamId;
use crate::search::corpus::IndexReport;
use crate::search::metrics::SearchScore;
use crate::search::turns::PromptAndAction;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EmbedRequest {
    /// This is the alias that `hone.yaml` gives the embedding model.
    pub model: String,
    pub texts: Vec<String>,
}

impl ApiRequest for EmbedRequest {
    type Response = Vec<Vec<f32>>;
    const ROUTE: Route = Route::post("/v1/embed", "Gives a vector for each text.");
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RankRequest {
    /// This names the corpus to search.
    pub corpus: String,
    pub queries: Vec<String>,
}

impl ApiRequest for RankRequest {
    type Response = Vec<Vec<String>>;
    const ROUTE: Route = Route::post("/v1/rank", "Gives the documents that retrieval finds for each query.");
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct IndexRequest {
    /// The documents are read from this folder or file. A relative path starts at the project's folder.
    pub path: PathBuf,
    /// This names the corpus to create or update. It must not be empty.
    pub name: String,
}

impl ApiRequest for IndexRequest {
    type Response = IndexReport;
    const ROUTE: Route = Route::post("/v1/index", "Makes documents into a corpus, or brings one up to date.");
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct EpisodesRequest {
    pub stream: StreamId,
    /// Episodes whose recall is lower than this are left out.
    #[serde(default)]
    pub min_recall: f64,
}

impl ApiRequest for EpisodesRequest {
    type Response = Vec<ScoredEpisode>;
    const ROUTE: Route =
        Route::get("/v1/streams/{stream}/episodes", "Gives a stream's search episodes with their rewards.");
}

/// An episode is one rollout of a search task.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ScoredEpisode {
    /// The id has the form `STREAM/DOMAIN/TASK/UNIT`.
    pub id: String,
    pub query: String,
    /// This is true if the episode is the rollout that the task delivered.
    pub delivered: bool,
    pub ending: Ending,
    #[serde(flatten)]
    pub score: SearchScore,
    /// The trajectory is in the Agent Trajectory Interchange Format (ATIF).
    pub trajectory: Value,
}

/// A stream's turns can be too many for one response, so a request asks for those of one episode.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct TurnsRequest {
    pub stream: StreamId,
    /// This is an `id` from the stream's episodes.
    pub episode: String,
    /// The turns are given in the form of this wire. The default is just as they were sent.
    pub wire: Option<SearchWire>,
    /// An episode that saw a secret, or what looks like one, is given only if this is true.
    #[serde(default)]
    pub with_secrets: bool,
}

impl ApiRequest for TurnsRequest {
    type Response = Vec<EpisodeTurn>;
    const ROUTE: Route = Route::get("/v1/streams/{stream}/turns", "Gives each prompt and reply of a search episode.");
}

/// A turn is one request to the search agent's model, with its reply.
#[derive(Serialize, JsonSchema)]
pub(crate) struct EpisodeTurn {
    #[serde(flatten)]
    pub episode: EpisodeFacts,
    /// The turns of an episode are numbered from 1. A reply that could not be read counts too.
    pub turn: usize,
    /// This is false for a reply that held neither a call that could be read nor an answer.
    pub readable: bool,
    pub wire: SearchWire,
    #[serde(flatten)]
    pub content: PromptAndAction,
}

/// These are the same for every turn of an episode.
#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct EpisodeFacts {
    /// The episodes of a group ran the same task with the same harness.
    pub group: String,
    pub episode: String,
    pub query: String,
    /// The reward and the score are null if the task has no `relevant`.
    pub reward: Option<f64>,
    pub score: Option<SearchScore>,
    pub ending: Ending,
    /// The episode ran calls in so many turns, used so many different tools, and curated so many documents.
    pub turns_taken: usize,
    pub tools_used: usize,
    pub curated: usize,
}
