//! Defines the request that makes tasks from the saved sessions of Claude Code, Codex and OpenCode.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::harvest::HarvestBill;
use super::route::{ApiRequest, Route};
use crate::config::AgentCli;
use crate::error::Problem;
use crate::money::MicroUsd;

/// Relative paths start at the project's folder.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct HarvestSessionsRequest {
    /// This is the top folder of a git repository.
    pub repository: PathBuf,
    /// The tasks are written into this folder.
    pub out: PathBuf,
    pub logs: SessionLogFolders,
    /// This shell command becomes each task's `check`. The default is `repository.test`.
    pub test: Option<String>,
    /// If this is true, a log of an unknown format is left out. Otherwise it fails the request.
    #[serde(default)]
    pub skip_unknown: bool,
    /// If this is true, nothing is written, and nothing is sent.
    #[serde(default)]
    pub dry_run: bool,
    /// If this is true, a model says which later prompts are corrections. Unless it is a dry run, that needs `consent`.
    #[serde(default)]
    pub ask_model: bool,
    /// This is the `digest` of an earlier response's `disclosure`. Only what that described can be sent.
    pub consent: Option<String>,
    /// This request may spend at most so many dollars.
    pub max_usd: Option<MicroUsd>,
}

impl ApiRequest for HarvestSessionsRequest {
    type Response = SessionsReport;
    const ROUTE: Route = Route::post("/v1/harvest/sessions", "Makes tasks from the agent CLIs' saved sessions.");
}

/// These have no defaults, since a daemon's environment is not the user's. A tool that is not named is not read.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SessionLogFolders {
    /// This is usually `~/.claude`.
    pub claude: Option<PathBuf>,
    /// This is usually `~/.codex`.
    pub codex: Option<PathBuf>,
    /// This is usually `~/.local/share/opencode`.
    pub opencode: Option<PathBuf>,
    /// This is usually `~/.config/opencode`. Its commands are read, so that their expansions are not taken for prompts.
    pub opencode_settings: Option<PathBuf>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct SessionsReport {
    /// The tasks belong to this domain, which is the repository's name.
    pub domain: String,
    pub searched: Vec<SearchedLogs>,
    /// The tasks are in the order in which they run.
    pub tasks: Vec<SessionTask>,
    pub left_out: Vec<LeftOutSession>,
    /// This says what `ask_model` would send. It is `null` if there is no model, or nothing left to ask it.
    pub disclosure: Option<ModelDisclosure>,
    #[serde(flatten)]
    pub bill: HarvestBill,
    /// If the model could not be asked about every session, this says why. Those sessions still gave their tasks.
    pub stopped: Option<Problem>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct SearchedLogs {
    pub tool: AgentCli,
    pub folder: PathBuf,
    /// So many of its sessions ran in the repository.
    pub sessions: usize,
}

/// The fields describe the session. They may differ from the files of a task that is not `new` or `updated`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct SessionTask {
    pub id: String,
    pub state: SessionTaskState,
    pub tool: AgentCli,
    pub session: String,
    /// This is the time of the first prompt, in UTC.
    pub date: String,
    /// This is the start of the first prompt, masked.
    pub prompt: String,
    pub commit: String,
    pub branch: Option<String>,
    pub headless: bool,
    /// This is `null` if the log does not say whether the session began with uncommitted work.
    pub uncommitted_work: Option<bool>,
    /// The task's rubric has so many criteria.
    pub corrections: usize,
    /// This is true if a model wrote the rubric.
    pub reviewed: bool,
    /// This counts refused calls too.
    pub interruptions: usize,
    pub tool_errors: usize,
    /// These are the tokens that the session itself took in and gave out, without those of its subagents and forks.
    pub tokens: u64,
    pub marks: Vec<SessionMark>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum SessionTaskState {
    New,
    /// The task was written again, because its content would differ or a model was asked about it.
    Updated,
    Unchanged,
    /// The user has changed the task, so it is never written again.
    Edited,
}

/// A mark gives a reason to read a task before relying on it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum SessionMark {
    Uncommitted,
    AfterCommand,
    Subfolder,
    AbsolutePath,
    Attachment,
    Masked,
    Unmasked,
    Damaged,
    OldFormat,
}

impl SessionMark {
    pub(crate) fn meaning(self) -> &'static str {
        match self {
            Self::Uncommitted => "The session began with uncommitted work, which the task does not have.",
            Self::AfterCommand => "A command had run before the prompt, and the task lacks its results.",
            Self::Subfolder => "The prompt was typed in a subfolder, but the task starts at the repository's top.",
            Self::AbsolutePath => "The prompt names the checkout by a path that the agent will not have.",
            Self::Attachment => "A picture or a file came with the prompt, and the task lacks it.",
            Self::Masked => "A secret in the prompt was masked.",
            Self::Unmasked => "The task holds a secret. You have edited the task, so take the secret out yourself.",
            Self::Damaged => "Some of the log could not be read, so a prompt may be missing.",
            Self::OldFormat => "The log is too old to mark what you typed, so check that the prompt is yours.",
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct LeftOutSession {
    pub tool: AgentCli,
    /// This is `null` for a file that could not be read.
    pub session: Option<String>,
    pub file: PathBuf,
    pub reason: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ModelDisclosure {
    pub model: String,
    pub host: String,
    pub sessions: usize,
    pub later_prompts: usize,
    pub characters: usize,
    /// Give this as `consent` to have exactly these texts sent to this model and host.
    pub digest: String,
    /// Each excerpt is one request. They are listed only in a dry run with `ask_model`.
    pub excerpts: Vec<SessionExcerpt>,
}

/// This is all that one request to the model holds of a transcript. Its texts are masked.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SessionExcerpt {
    pub prompt: String,
    pub later_prompts: Vec<ExcerptPrompt>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ExcerptPrompt {
    /// The agent had last written this.
    pub reply_before: String,
    pub text: String,
    /// This is true if the user had just stopped the agent, or wrote while it was working.
    pub interrupts: bool,
}
