//! The settings under `repository:`, which name the repository whose agent the project improves.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RepositorySettings {
    /// A relative path starts at the project's folder.
    pub path: PathBuf,
    /// This shell command runs the repository's tests.
    pub test: Option<String>,
}
