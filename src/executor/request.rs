//! What an executor is asked to run.

use serde_json::Value;

use super::mcp::McpSetup;
use crate::config::templates::Templates;
use crate::config::{Limits, Timeout};
use crate::harness::Harness;
use crate::model::Picture;
use crate::screen::secrets::Secrets;
use crate::unit::Role;

pub(crate) struct RunRequest<'a> {
    pub role: Role,
    pub label: String,
    pub prompt: String,
    /// So many bytes at the start of the prompt are the same for sibling sessions.
    pub shared_prefix_bytes: usize,
    /// These pictures go with the prompt, if the executor can send pictures.
    pub pictures: &'a [Picture],
    /// A session's reply must satisfy this JSON Schema.
    pub schema: Option<&'a Value>,
    /// When a session is asked again, this says why its last reply was refused.
    pub error: Option<&'a str>,
    /// A session's tools must not show these secrets to its model. A rollout's agent is shown everything, since it may
    /// need a secret for its work.
    pub secrets: Option<&'a Secrets>,
    pub seed: u32,
    /// A search agent then samples from its model's own distribution, and asks for each token's probability.
    pub is_training_sample: bool,
    /// This timeout replaces the executor's own.
    pub timeout: Option<Timeout>,
    pub harness: &'a Harness,
    /// This is `None` if the run has no MCP server.
    pub mcp: Option<McpSetup<'a>>,
    pub templates: &'a Templates,
    pub limits: &'a Limits,
}

impl RunRequest<'_> {
    /// Every run that is not a rollout is a session.
    pub(super) fn is_session(&self) -> bool {
        self.role != Role::Rollout
    }
}
