//! The settings under `nats:`, which say how a daemon and its workers reach each other.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::env_variable::is_variable_name;
use super::timeout::Timeout;
use crate::error::{Result, ensure};

const MAX_FLEET_NAME_BYTES: usize = 64;
const SMALLEST_MAX_BYTES: i64 = 1 << 20;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NatsSettings {
    /// This is the NATS server's address, such as nats://127.0.0.1:4222.
    pub url: String,
    /// The fleet's name separates the projects that share a server.
    pub fleet: String,
    /// A silent worker keeps its units for this long.
    pub lease: Timeout,
    /// The files in transit may take this much room on the server. Some accounts demand such a limit.
    pub max_bytes: Option<i64>,
    /// hone logs in as this user.
    pub user: Option<String>,
    /// This environment variable holds the user's password.
    pub password_env: Option<String>,
    /// This environment variable holds a token to log in with.
    pub token_env: Option<String>,
    /// This is a `.creds` file. Its path, like those of the PEM files below, is relative to the project.
    pub credentials: Option<PathBuf>,
    /// This PEM file holds the authority that signed the server's certificate.
    pub ca: Option<PathBuf>,
    /// This PEM file holds the client's certificate.
    pub certificate: Option<PathBuf>,
    /// This PEM file holds the key of the client's certificate.
    pub key: Option<PathBuf>,
}

impl Default for NatsSettings {
    fn default() -> Self {
        Self {
            url: String::new(),
            fleet: "hone".into(),
            lease: Timeout(Duration::from_secs(30)),
            max_bytes: None,
            user: None,
            password_env: None,
            token_env: None,
            credentials: None,
            ca: None,
            certificate: None,
            key: None,
        }
    }
}

impl NatsSettings {
    pub(crate) fn check(&self) -> Result<()> {
        let url =
            reqwest::Url::parse(&self.url).ok().filter(|url| ["nats", "tls"].contains(&url.scheme()) && url.has_host());
        ensure!(url.is_some(), "nats.url must be an address such as nats://127.0.0.1:4222 or tls://HOST:4222");
        let has_no_secret = url.is_some_and(|url| url.username().is_empty() && url.password().is_none());
        ensure!(
            has_no_secret,
            "nats.url must hold no password or token; name its variable in password_env or token_env"
        );
        let is_word = self.fleet.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        ensure!(
            is_word && (1..=MAX_FLEET_NAME_BYTES).contains(&self.fleet.len()),
            "nats.fleet must be up to {MAX_FLEET_NAME_BYTES} letters, digits and hyphens"
        );
        ensure!(
            self.max_bytes.is_none_or(|bytes| bytes >= SMALLEST_MAX_BYTES),
            "nats.max_bytes must be at least {SMALLEST_MAX_BYTES}"
        );
        ensure!(self.lease.0 >= Duration::from_secs(1), "nats.lease must be at least 1s");
        ensure!(
            self.password_env.iter().chain(&self.token_env).all(|name| is_variable_name(name)),
            "nats.password_env and nats.token_env must name an environment variable, and not hold the secret itself"
        );
        ensure!(self.user.is_some() == self.password_env.is_some(), "nats.user and nats.password_env go together");
        ensure!(self.certificate.is_some() == self.key.is_some(), "nats.certificate and nats.key go together");
        Ok(())
    }
}
