//! The failures of servers, disks and programs around the agent, each with its retry policy and its remedy.

use serde::{Deserialize, Serialize};

use super::Problem;
use super::problem::FREE_SPACE_HINT;

/// A failure outside the agent. It never counts as evidence about a harness, and never leads to a fallback or a lesson.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Outage {
    #[error("the server of model `{model}` cannot be reached at {url}: {detail}")]
    Unreachable { model: String, url: String, detail: String },
    #[error("the server of model `{model}` refused the key: {detail}")]
    KeyRefused { model: String, key_env: Option<String>, detail: String },
    #[error("the server of model `{model}` rejected the request: {detail}")]
    Rejected { model: String, detail: String, hint: String },
    #[error("the model `{model}` does not read the `harmony` wire: {sign}")]
    WrongWire { model: String, sign: String },
    #[error("the account behind model `{model}` has no credit or quota left: {detail}")]
    QuotaSpent { model: String, detail: String },
    #[error("the rate limit of model `{model}` lets nothing through: {detail}")]
    RateLimited { model: String, detail: String },
    #[error(
        "the model `{model}` used all {max_output} tokens of its max_output time after time, and never got to an answer"
    )]
    OutputLimit { model: String, max_output: u32 },
    #[error("the server of model `{model}` keeps failing: {detail}")]
    Unavailable { model: String, detail: String },
    #[error(
        "the server of model `{model}` cuts prompts in silence: it read {read} tokens of a prompt of {words} words"
    )]
    TruncatesPrompts { model: String, read: u32, words: usize },
    #[error(
        "the server of model `{model}` has less context than the stream's {context} tokens: it refused a shorter prompt"
    )]
    ContextTooSmall { model: String, context: u32 },
    #[error("the server of model `{model}` did not come up: {detail}")]
    ServerDidNotStart { model: String, detail: String },
    #[error("the disk of {folder} is nearly full: {free} bytes are free, which is less than limits.min_free_bytes")]
    DiskFull { folder: String, free: u64 },
    #[error("another program has locked the library's git repository: {0}")]
    LibraryLocked(String),
    #[error("the sandbox did not start: {0}")]
    NoSandbox(String),
    #[error("an image needs podman or Docker, and neither works here: {0}")]
    NoContainerEngine(String),
    #[error("{step} failed:\n{output}")]
    EnvironmentFails { step: String, output: String },
    #[error("`{program}` cannot be started inside the sandbox: {detail}")]
    NoProgram { program: String, detail: String },
    #[error("`{program}` cannot be run: {detail}")]
    NoTool { tool: String, program: String, detail: String },
    #[error("the MCP server `{server}` did not start: {detail}")]
    NoMcpServer { server: String, detail: String },
    #[error("the agent does not start: with your own harness, it {0}")]
    AgentFails(String),
    #[error("`{program}` ended before it called its model through the gateway: {detail}")]
    NoModelRequest { program: String, detail: String },
    #[error("the gateway refused the agent's request: {0}")]
    RefusedByGateway(String),
    #[error("`{program}` reported an outage (exit 75): {detail}")]
    ReportedByProgram { program: String, detail: String },
    #[error("the worker {0} left, or was silent until its lease ended")]
    WorkerLost(String),
    #[error("{0}")]
    Transport(String),
}

/// When work that met an outage is worth another attempt. If neither field is set, a person must fix something first.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Retry {
    /// The work is retried a few times within seconds.
    pub at_once: bool,
    /// The work is retried for as long as it takes, which only a daemon does.
    pub later: bool,
}

impl Outage {
    pub(crate) fn retry(&self) -> Retry {
        match self {
            Self::ReportedByProgram { .. } | Self::WorkerLost(_) | Self::Transport(_) | Self::LibraryLocked(_) => {
                Retry { at_once: true, later: true }
            }
            // The model client has made its own quick retries before it reports an outage.
            Self::Unreachable { .. } | Self::Unavailable { .. } | Self::RateLimited { .. } | Self::DiskFull { .. } => {
                Retry { at_once: false, later: true }
            }
            Self::NoSandbox(_) => Retry { at_once: true, later: false },
            Self::KeyRefused { .. }
            | Self::Rejected { .. }
            | Self::WrongWire { .. }
            | Self::QuotaSpent { .. }
            | Self::OutputLimit { .. }
            | Self::TruncatesPrompts { .. }
            | Self::ContextTooSmall { .. }
            | Self::ServerDidNotStart { .. }
            | Self::NoContainerEngine(_)
            | Self::EnvironmentFails { .. }
            | Self::NoProgram { .. }
            | Self::NoMcpServer { .. }
            | Self::AgentFails(_)
            | Self::NoModelRequest { .. }
            | Self::RefusedByGateway(_)
            | Self::NoTool { .. } => Retry::default(),
        }
    }

    /// Makes an outage of a failure to pass a message or a blob through the NATS server.
    pub(crate) fn transport(error: impl std::fmt::Display) -> Self {
        Self::Transport(format!("{error:#}"))
    }

    /// Tells the user how to end the outage.
    pub(crate) fn hint(&self) -> String {
        match self {
            Self::Unreachable { model, .. } => format!("start the server, or correct models.{model}.url in hone.yaml"),
            Self::KeyRefused { key_env: Some(name), .. } => {
                format!("export a valid key as {name}, where hone or its daemon starts")
            }
            Self::KeyRefused { model, .. } => {
                format!("set models.{model}.key_env in hone.yaml to the name of the variable that holds the key")
            }
            Self::Rejected { hint, .. } => hint.clone(),
            Self::WrongWire { .. } => {
                "serve Harness-1 or another gpt-oss model; or set `wire: chat`, and start a new stream".into()
            }
            Self::QuotaSpent { model, detail } if detail.contains("max_tokens") => {
                format!("add credit with the provider, or lower models.{model}.max_output in hone.yaml")
            }
            Self::QuotaSpent { .. } => "add credit, or raise the account's limit on spending, with the provider".into(),
            Self::RateLimited { .. } => {
                "raise the account's rate limit, or let it recover; `hone daemon` waits for that by itself".into()
            }
            Self::OutputLimit { model, .. } => {
                format!(
                    "raise models.{model}.max_output in hone.yaml, or lower the model's reasoning effort in its `extra`"
                )
            }
            Self::Unavailable { .. } => {
                "check the server's log or its status page; `hone daemon` waits for it by itself".into()
            }
            Self::TruncatesPrompts { model, .. } | Self::ContextTooSmall { model, .. } => {
                format!(
                    "give the server a context as large as models.{model}.context (for Ollama, set OLLAMA_CONTEXT_LENGTH), or lower that setting"
                )
            }
            Self::ServerDidNotStart { model, .. } => {
                format!("check models.{model}.serve in hone.yaml, and the log in .hone/servers/")
            }
            Self::DiskFull { .. } => FREE_SPACE_HINT.into(),
            Self::LibraryLocked(_) => "let git finish in library/; if no git is running, remove that .lock file".into(),
            Self::NoSandbox(_) => "check the `sandbox` settings in hone.yaml".into(),
            Self::NoContainerEngine(_) => "install one and start it, or name it as sandbox.engine; `--without-image` runs a benchmark on this machine's programs".into(),
            Self::EnvironmentFails { .. } => {
                "mend `environment` in hone.yaml or in the task; see `hone help environments`".into()
            }
            Self::NoProgram { .. } => {
                "install it under /usr, or add its folder to sandbox.read and sandbox.env.PATH in hone.yaml".into()
            }
            Self::NoTool { tool, .. } => {
                format!("install {tool}, or give its path as the executor's `program`; see `hone help agents`")
            }
            Self::NoMcpServer { server, .. } => format!(
                "correct environment.mcp.{server} in hone.yaml, or install the server with environment.setup; see `hone help mcp`"
            ),
            Self::AgentFails(_) => {
                "mend the program or the `sandbox` settings; if only this task makes it fail, `hone cancel` the task"
                    .into()
            }
            Self::NoModelRequest { .. } => {
                "mend the agent or `run`; it must take its server from OPENAI_BASE_URL or ANTHROPIC_BASE_URL, and what it imports from the project must be listed, as in `files: [node_modules]`; see `hone help own-agent`".into()
            }
            Self::RefusedByGateway(_) => "`hone help own-agent` lists what the gateway takes, and what it translates".into(),
            Self::ReportedByProgram { .. } => "mend what the program depends on".into(),
            Self::WorkerLost(_) => "check the worker's log and its machine, or raise nats.lease in hone.yaml".into(),
            Self::Transport(_) => "check the NATS server's log, and that its storage and both disks have room".into(),
        }
    }
}

impl From<Outage> for Problem {
    fn from(outage: Outage) -> Self {
        Self::bad_input(outage.to_string(), outage.hint())
    }
}
