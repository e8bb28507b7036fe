//! The settings under `sandbox:`, which say how units are confined.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::environment::check_image_name;
use super::network::Network;
use crate::error::{Context, Result, ensure};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SandboxSettings {
    /// This says what confines an agent. `auto` takes the strongest that the machine has.
    pub kind: SandboxKind,
    /// An agent may reach no host, any host, or the hosts of a list.
    pub network: Network,
    /// An agent may also read these files and folders of the machine.
    pub read: Vec<PathBuf>,
    /// An agent gets these environment variables.
    pub env: BTreeMap<String, String>,
    /// All the processes of one unit together may use this much memory.
    pub max_memory_bytes: Option<u64>,
    /// One unit may have this many processes.
    pub max_processes: Option<usize>,
    /// This is the name or the path of podman or Docker.
    pub engine: Option<String>,
    /// With `kind: container`, a unit whose task names no image runs in this one.
    pub image: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SandboxKind {
    #[default]
    Auto,
    Bubblewrap,
    Landlock,
    Container,
    None,
}

impl SandboxSettings {
    pub(super) fn check<'a>(&self, secret_variables: impl Iterator<Item = &'a String>) -> Result<()> {
        let lists_hosts = matches!(self.network, Network::Hosts(_));
        ensure!(
            self.kind != SandboxKind::None || !lists_hosts,
            "sandbox.network lists hosts, but with `kind: none` nothing holds an agent to them"
        );
        if let Some(image) = &self.image {
            check_image_name(image).context("sandbox.image")?;
        }
        for name in secret_variables {
            ensure!(!self.env.contains_key(name), "sandbox.env sets {name}, but no agent may hold a model's key");
        }
        Ok(())
    }
}
