//! Runs a harness on a task, or a session over evidence. Both are one prompt in one work folder.
//!
//! `interface.rs` defines `Executor`. To add an executor, copy `command.rs` and register the copy in
//! `method/executor_config.rs`.
//!
//! Invariant: a failure of the agent is an `Ending`. A failure of the world around it is an `Err` holding an `Outage`.

mod agent;
mod agent_cli;
mod command;
mod command_line;
mod gateway;
pub(crate) mod hooks;
mod interface;
mod mcp;
mod metered_command;
mod outputs;
mod read_back;
mod reply_json;
mod request;
mod result;
mod services;
pub(crate) mod tool_runner;
mod workspace;

pub(crate) use self::agent::AgentExecutor;
pub(crate) use self::agent_cli::AgentCliExecutor;
pub(crate) use self::command::CommandExecutor;
pub(crate) use self::interface::Executor;
pub(crate) use self::mcp::{McpServers, McpSetup};
pub(crate) use self::metered_command::MeteredCommandExecutor;
pub(crate) use self::outputs::{Collect, OutputSpec, Outputs};
pub(crate) use self::reply_json::{all_json_in, last_json_in};
pub(crate) use self::request::RunRequest;
pub(crate) use self::result::{Ending, RunResult, StartFailure};
pub(crate) use self::services::Services;
pub(crate) use self::workspace::{Workspace, WorkspaceSpec};
