//! The settings of one MCP server, under `environment.mcp`.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::env_variable::is_variable_name;
use super::timeout::Timeout;
use crate::error::{Result, ensure};

const DEFAULT_TIMEOUT: Timeout = Timeout::minutes(2);
/// Providers allow 64 characters for the whole of `mcp__SERVER__TOOL`.
const MAX_NAME_CHARS: usize = 32;

/// The server speaks over its standard input and output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct McpServerSettings {
    /// This lists the program and its arguments.
    pub command: Vec<String>,
    /// The server gets these environment variables.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// The server may take this long to start, and as long to answer each call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Timeout>,
}

impl McpServerSettings {
    pub(crate) fn check(&self, name: &str) -> Result<()> {
        check_name(name)?;
        let has_program = self.command.first().is_some_and(|program| !program.is_empty());
        ensure!(has_program, "it needs a `command`, such as [python3, server.py]");
        for variable in self.env.keys() {
            let is_valid = is_variable_name(variable) && !variable.starts_with(|first: char| first.is_ascii_digit());
            ensure!(is_valid, "each key of `env` must be the name of a variable");
        }
        let has_nul = self.command.iter().chain(self.env.values()).any(|text| text.contains('\0'));
        ensure!(!has_nul, "no program can be given a NUL character");
        Ok(())
    }

    pub(crate) fn time_limit(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT).0
    }
}

fn check_name(name: &str) -> Result<()> {
    let has_plain_characters = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    ensure!(
        has_plain_characters && (1..=MAX_NAME_CHARS).contains(&name.len()),
        "a server's name must be 1 to {MAX_NAME_CHARS} letters, digits, hyphens and underscores"
    );
    ensure!(
        name.split('_').all(|part| !part.is_empty()),
        "a server's name cannot have `_` at an end or twice in a row, since its tools are named mcp__SERVER__TOOL"
    );
    Ok(())
}
