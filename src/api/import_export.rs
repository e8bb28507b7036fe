//! Defines the requests that import and export a harness, and the one that reads a document.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::route::{ApiRequest, Route};
use crate::config::AgentCli;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ImportRequest {
    /// This is the folder of an agent CLI's project. A relative path starts at the folder of hone's project.
    pub path: PathBuf,
    /// The harness is written into this folder. The default is `harness`.
    pub into: Option<PathBuf>,
    /// If this is true, existing files that have other content are replaced.
    #[serde(default)]
    pub force: bool,
    /// If this is true, the response lists what would be written, and nothing is written.
    #[serde(default)]
    pub dry_run: bool,
}

impl ApiRequest for ImportRequest {
    type Response = TransferReport;
    const ROUTE: Route = Route::post("/v1/import", "Makes a harness from an agent CLI's files.");
}

/// The request may name an entry or a domain, but not both. If it names neither, the base harness is exported.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExportRequest {
    /// The files are written in the layout of this agent CLI. With `branch`, the default is the executor's.
    pub to: Option<AgentCli>,
    /// The files are written into this folder. A relative path starts at the project's folder. With `branch`, the default
    /// is the repository that the harness was imported from.
    pub dir: Option<PathBuf>,
    /// If this is given, the files are committed on a new branch of this name, and the checkout is left alone.
    pub branch: Option<String>,
    /// The harness of the library entry with this id is exported, in place of the base.
    pub entry: Option<String>,
    /// If this is given, the base harness of the domain with this name is exported.
    pub domain: Option<String>,
    /// This names the fork of the library that holds the entry.
    pub experiment: Option<String>,
    /// If this is true, an entry's harness keeps the lines that carry one task's own numbers, names or passages.
    #[serde(default)]
    pub with_memorised: bool,
    /// If this is true, existing files that have other content are replaced.
    #[serde(default)]
    pub force: bool,
    /// If this is true, the response lists what would be written, and nothing is written.
    #[serde(default)]
    pub dry_run: bool,
}

impl ApiRequest for ExportRequest {
    type Response = TransferReport;
    const ROUTE: Route = Route::post("/v1/export", "Writes a harness as an agent CLI's files.");
}

/// The report says what an import or an export wrote.
#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct TransferReport {
    /// The files were written into this folder.
    pub folder: PathBuf,
    pub written: Vec<String>,
    /// Only an export to a branch removes files.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<ExportedBranch>,
    /// These files already had the right content.
    pub unchanged: Vec<String>,
    /// An import added the MCP servers with these names to `hone.yaml`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mcp_servers: Vec<String>,
    pub not_carried: Vec<NotCarried>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ExportedBranch {
    pub name: String,
    /// This is the id of the branch's one new commit. It is null in a dry run.
    pub commit: Option<String>,
    /// This is the commit's message, with the lessons and the evidence.
    pub message: String,
}

/// This names something that was left out of an import or an export, and says why.
#[derive(Serialize, JsonSchema)]
pub(crate) struct NotCarried {
    pub path: String,
    pub cause: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ReadDocumentRequest {
    /// This is the document's path. A relative path starts at the project's folder.
    pub file: PathBuf,
}

impl ApiRequest for ReadDocumentRequest {
    type Response = String;
    const ROUTE: Route = Route::get("/v1/document", "Gives a document as the agent and the search index are given it.");
}
