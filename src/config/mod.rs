//! Reads and checks `hone.yaml`, and loads a project's templates.
//!
//! `settings.rs` holds the top level of the file, and each section has a file of its own.

mod corpus;
mod env_variable;
mod environment;
mod executor;
mod globs;
mod header;
mod language;
mod limits;
mod mcp;
mod model;
mod nats;
mod network;
mod notify;
mod prompt_argument;
mod repository;
mod sandbox;
mod schema;
mod settings;
pub(crate) mod templates;
mod timeout;
mod verdicts;
pub(crate) mod yaml;

pub(crate) use self::corpus::{ChromaSettings, CorpusSettings};
pub(crate) use self::environment::EnvironmentSettings;
pub(crate) use self::executor::{AgentCli, ExecutorKind, ExecutorSettings, ReplySource, SearchWire};
pub(crate) use self::globs::Globs;
pub(crate) use self::header::HeaderSource;
pub(crate) use self::language::CorpusLanguage;
pub(crate) use self::limits::Limits;
pub(crate) use self::mcp::McpServerSettings;
pub(crate) use self::model::{Api, Model, ModelSettings};
pub(crate) use self::nats::NatsSettings;
pub(crate) use self::network::{HostPattern, Network};
pub(crate) use self::prompt_argument::{PROMPT_FILE_MARK, PROMPT_MARK};
pub(crate) use self::sandbox::{SandboxKind, SandboxSettings};
pub(crate) use self::schema::{SCHEMA_FILE, settings_schema};
pub(crate) use self::settings::{DomainSettings, FILE, SelectionRule, Settings};
pub(crate) use self::timeout::Timeout;
pub(crate) use self::verdicts::VerdictSettings;
