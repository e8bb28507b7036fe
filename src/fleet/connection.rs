//! The connection to the NATS server, and requests and replies in JSON over it.
//!
//! A topic is the part of a subject that follows the fleet's own prefix.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event, Message, Request, Subscriber, jetstream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::config::NatsSettings;
use crate::error::{Context, Error, Problem, Result};

/// A request counts as lost if it has no reply after this long.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REQUEST_TIMEOUT: Duration = Duration::from_secs(16);
/// Two tries of the same thing start at least this far apart.
pub(super) const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// The delay before reconnecting grows by `RETRY_INTERVAL` with each failure, up to this many times.
const MAX_RECONNECT_INTERVALS: usize = 5;
/// The server forgets offers, files and idle consumers after this long. Whatever is still wanted is sent again.
pub(super) const RETENTION: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub(crate) struct NatsConnection {
    client: Client,
    pub(super) jetstream: jetstream::Context,
    fleet: String,
    /// The files in transit may take at most this many bytes on the server.
    pub(super) max_bytes: Option<i64>,
}

impl NatsConnection {
    /// Fails if the first connection cannot be made. After that, the client reconnects whenever the connection breaks.
    pub(crate) async fn open(settings: &NatsSettings, project_root: &Path) -> Result<Self> {
        let unusable = Problem::bad_input("the `nats` settings cannot be used", "correct them; see `hone help fleet`");
        let options = connect_options(settings, project_root).await.map_err(|error| unusable.because(error))?;
        let client = options.connect(&settings.url).await.map_err(|error| {
            let hint = match error.kind() {
                ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                    "check the credentials under `nats` in hone.yaml"
                }
                _ => "check that it runs there and, if it speaks TLS, nats.ca and nats.certificate in hone.yaml",
            };
            Problem::bad_input(format!("the NATS server at {} cannot be used", settings.url), hint).because(error)
        })?;
        Ok(Self {
            jetstream: jetstream::new(client.clone()),
            client,
            fleet: settings.fleet.clone(),
            max_bytes: settings.max_bytes,
        })
    }

    pub(super) fn is_connected(&self) -> bool {
        self.client.connection_state() == async_nats::connection::State::Connected
    }

    /// Returns the name that both the fleet's queue and its bucket have on the server.
    pub(super) fn storage_name(&self) -> String {
        format!("hone-{}", self.fleet)
    }

    pub(super) fn subject(&self, topic: &str) -> String {
        format!("hone.{}.{topic}", self.fleet)
    }

    pub(super) async fn subscribe(&self, topic: &str) -> Result<Subscriber> {
        Ok(self.client.subscribe(self.subject(topic)).await?)
    }

    pub(super) async fn publish_empty(&self, topic: &str) {
        let _ = self.client.publish(self.subject(topic), "".into()).await;
    }

    /// Returns `None` if no valid reply comes in time.
    pub(super) async fn request_once<T: DeserializeOwned>(&self, topic: &str, request: &impl Serialize) -> Option<T> {
        self.request_within(REQUEST_TIMEOUT, topic, request).await
    }

    /// The request must be harmless to repeat. This never gives up, so the caller relies on a lease to cancel it.
    pub(super) async fn request_until_answered<T: DeserializeOwned>(&self, topic: &str, request: &impl Serialize) -> T {
        let mut timeout = REQUEST_TIMEOUT;
        loop {
            let retry_delay = tokio::time::sleep(RETRY_INTERVAL);
            let sent_at = Instant::now();
            if let Some(reply) = self.request_within(timeout, topic, request).await {
                return reply;
            }
            // Over a slow link, the work behind a reply can outlast the timeout, however often it is asked for.
            if sent_at.elapsed() >= timeout {
                timeout = MAX_REQUEST_TIMEOUT.min(2 * timeout);
            }
            retry_delay.await;
        }
    }

    async fn request_within<T: DeserializeOwned>(
        &self,
        timeout: Duration,
        topic: &str,
        request: &impl Serialize,
    ) -> Option<T> {
        let payload = serde_json::to_vec(request).ok()?;
        let nats_request = Request::new().payload(payload.into()).timeout(None);
        let exchange = self.client.send_request(self.subject(topic), nats_request);
        let Ok(Ok(reply)) = tokio::time::timeout(timeout, exchange).await else { return None };
        serde_json::from_slice(&reply.payload).ok()
    }

    pub(super) async fn reply(&self, request: Message, reply: &impl Serialize) {
        let Some(reply_subject) = request.reply else { return };
        let Ok(payload) = serde_json::to_vec(reply) else { return };
        let _ = self.client.publish(reply_subject, payload.into()).await;
    }
}

/// Explains why the server did not create the fleet's queue or its bucket.
pub(super) fn explain_creation_failure(error: Error) -> Problem {
    let server_message = format!("{error:#}");
    let is_size_limit = server_message.contains("max bytes") || server_message.contains("insufficient storage");
    let problem = if is_size_limit {
        Problem::bad_input(
            "the NATS account limits the size of its streams",
            "set nats.max_bytes in hone.yaml, for the daemon and its workers, to a size that the account allows",
        )
    } else {
        Problem::bad_input(
            "the NATS server offers no JetStream",
            "start the server with `--jetstream`, and let this account use it",
        )
    };
    problem.because(error.root_cause())
}

async fn connect_options(settings: &NatsSettings, project_root: &Path) -> Result<ConnectOptions> {
    let has_connected = AtomicBool::new(false);
    let mut options = ConnectOptions::new()
        .name("hone")
        .require_tls(settings.ca.is_some() || settings.certificate.is_some())
        .reconnect_delay_callback(reconnect_delay)
        .event_callback(move |event| {
            log_event(&event, &has_connected);
            std::future::ready(())
        });
    if let Some(user) = &settings.user
        && let Some(password_variable) = &settings.password_env
    {
        options = options.user_and_password(user.clone(), read_secret(password_variable)?);
    }
    if let Some(token_variable) = &settings.token_env {
        options = options.token(read_secret(token_variable)?);
    }
    if let Some(credentials) = &settings.credentials {
        options = options.credentials_file(find_file(project_root, credentials)?).await.context("nats.credentials")?;
    }
    if let Some(ca) = &settings.ca {
        options = options.add_root_certificates(find_file(project_root, ca)?);
    }
    if let Some(certificate) = &settings.certificate
        && let Some(key) = &settings.key
    {
        options = options.add_client_certificate(find_file(project_root, certificate)?, find_file(project_root, key)?);
    }
    Ok(options)
}

fn reconnect_delay(attempt_number: usize) -> Duration {
    let intervals = attempt_number.saturating_sub(1).min(MAX_RECONNECT_INTERVALS);
    RETRY_INTERVAL * intervals as u32
}

fn log_event(event: &Event, has_connected: &AtomicBool) {
    let is_first_connection = matches!(event, Event::Connected) && !has_connected.swap(true, Ordering::Relaxed);
    if !is_first_connection && !matches!(event, Event::ClientError(_) | Event::Closed) {
        tracing::warn!("NATS: {event}");
    }
}

fn read_secret(variable: &str) -> Result<String> {
    let secret = std::env::var(variable).ok().filter(|secret| !secret.is_empty());
    secret.with_context(|| format!("the variable {variable} is not set; export it where hone starts"))
}

fn find_file(project_root: &Path, path: &Path) -> Result<PathBuf> {
    project_root.join(path).canonicalize().with_context(|| format!("cannot read {}", path.display()))
}
