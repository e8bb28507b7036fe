//! The settings under `environment:`, which say what a task needs around it in order to run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::mcp::McpServerSettings;
use super::timeout::Timeout;
use crate::error::{Context, Result, ensure};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct EnvironmentSettings {
    /// This shell command runs once in the task's folder, with network.
    pub setup: Option<String>,
    /// Tasks run in this container image. Without it, they use this machine's programs.
    pub image: Option<String>,
    /// Tasks run in the image that this file builds.
    pub dockerfile: Option<PathBuf>,
    /// Building the image may take this long, and so may `setup`.
    pub timeout: Option<Timeout>,
    /// The agent gets the tools of these MCP servers.
    pub mcp: BTreeMap<String, McpServerSettings>,
}

impl EnvironmentSettings {
    pub(crate) fn check(&self) -> Result<()> {
        ensure!(self.image.is_none() || self.dockerfile.is_none(), "give `image` or `dockerfile`, and not both");
        if let Some(image) = &self.image {
            check_image_name(image).context("image")?;
        }
        for (name, server) in &self.mcp {
            server.check(name).with_context(|| format!("mcp.{name}"))?;
        }
        Ok(())
    }
}

/// The name becomes an argument of podman or Docker, so it must not pass for an option.
pub(super) fn check_image_name(name: &str) -> Result<()> {
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphanumeric());
    let has_only_name_characters = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c));
    ensure!(starts_well && has_only_name_characters, "it is not the name of an image, such as python:3.12");
    Ok(())
}
