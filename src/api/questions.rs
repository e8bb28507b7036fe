//! Defines the request that has a model write search tasks from a corpus.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::harvest::HarvestBill;
use super::route::{ApiRequest, Route};
use crate::money::MicroUsd;

pub(crate) const DEFAULT_DOCUMENTS_PER_QUESTION: usize = 3;

/// One request writes a few questions, and adds them to `out`. Send it again until the response says `finished`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct QuestionsRequest {
    pub corpus: String,
    /// The tasks are added to this JSONL file. A relative path starts at the project's folder.
    pub out: PathBuf,
    /// The file is to hold so many tasks in the end.
    pub count: usize,
    /// The model is shown so many linked documents for each question, from 1 to 8. The default is 3.
    pub documents: Option<usize>,
    /// This request may spend at most so many dollars.
    pub max_usd: Option<MicroUsd>,
}

impl ApiRequest for QuestionsRequest {
    type Response = QuestionsReport;
    const ROUTE: Route = Route::post("/v1/questions", "Takes one step in writing search tasks from a corpus.");
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct QuestionsReport {
    /// This is true once the file has enough tasks, or every document has been tried.
    pub finished: bool,
    pub domain: String,
    /// The model with this name writes the questions, and says which documents are relevant.
    pub model: String,
    /// The file now holds so many tasks.
    pub tasks: usize,
    /// These documents were tried in this step.
    pub tried: Vec<TriedDocument>,
    #[serde(flatten)]
    pub bill: HarvestBill,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct TriedDocument {
    pub document: String,
    pub question: Option<String>,
    /// This says why there is no question.
    pub left_out: Option<String>,
}
