//! A model's settings, and the part of them that is frozen with a stream.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::env_variable::is_variable_name;
use super::header::HeaderSource;
use super::timeout::Timeout;
use crate::error::{Context, Result, ensure};
use crate::money::Price;
use crate::text;

const DEFAULT_CONTEXT_TOKENS: u32 = 32_768;
/// By default a reply may take a quarter of the context, but no more than this.
const MAX_DEFAULT_OUTPUT_TOKENS: u32 = 4096;
const DEFAULT_CONCURRENCY: usize = 32;
const DEFAULT_REQUEST_TIMEOUT: Timeout = Timeout::minutes(120);
const DEFAULT_IDLE_TIMEOUT: Timeout = Timeout::minutes(10);
const DEFAULT_SERVE_TIMEOUT: Timeout = Timeout::minutes(20);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ModelSettings {
    /// This is the server's address, which usually ends in /v1.
    pub url: String,
    /// This is the model's name at the server.
    pub name: String,
    /// The server speaks this API.
    #[serde(default)]
    pub api: Api,
    /// This is the name of the environment variable that holds the key. It is never the key itself.
    pub key_env: Option<String>,
    /// These headers are sent with every request.
    #[serde(default)]
    pub headers: BTreeMap<String, HeaderSource>,
    /// A prompt and its reply together may have this many tokens. The default is 32768.
    context: Option<NonZeroU32>,
    /// A reply may have this many tokens, thinking included. The default is a quarter of `context`, and at most 4096.
    max_output: Option<NonZeroU32>,
    /// At most this many requests are in flight at once. The default is 32.
    concurrency: Option<NonZeroU32>,
    /// This is true if the model takes pictures.
    #[serde(default)]
    sees: bool,
    /// Without this the model is unpriced, which is not the same as free.
    pub usd_per_million: Option<Price>,
    /// This command starts the model's server.
    #[serde(default)]
    pub serve: Vec<String>,
    /// The server may take this long to start. The default is 20m.
    serve_timeout: Option<Timeout>,
    /// A whole request may take this long. The default is 2h.
    request_timeout: Option<Timeout>,
    /// The server may be silent for this long. The default is `request_timeout` if that is set, and otherwise 10m.
    idle_timeout: Option<Timeout>,
    /// Chat Completions gets `max_output` in this field, which is max_tokens or max_completion_tokens.
    max_output_field: Option<String>,
    /// These fields are added to every request. A `null` removes a field that the server rejects.
    #[serde(default)]
    extra: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Api {
    /// Chat Completions, which most servers speak
    #[default]
    Openai,
    /// OpenAI's Responses
    Responses,
    /// Anthropic's Messages
    Anthropic,
}

impl Api {
    pub(crate) const ALL: [Self; 3] = [Self::Openai, Self::Responses, Self::Anthropic];
}

/// The settings of a model that shape a result, and are frozen with a stream. Its address, key and price may change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Model {
    pub alias: String,
    pub name: String,
    pub context: u32,
    pub max_output: u32,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sees: bool,
    pub extra: Map<String, Value>,
}

/// `extra` may not set these request fields, because the hold is computed from them or they change how the
/// reply is read.
const RESERVED_FIELDS: [&str; 10] = [
    "model",
    "messages",
    "input",
    "stream_options",
    "max_output_tokens",
    "max_tokens",
    "max_completion_tokens",
    "n",
    "best_of",
    "stream",
];

impl ModelSettings {
    pub(crate) fn frozen(&self, alias: &str) -> Model {
        let context = self.context.map_or(DEFAULT_CONTEXT_TOKENS, NonZeroU32::get);
        let default_max_output = (context / 4).clamp(1, MAX_DEFAULT_OUTPUT_TOKENS);
        let max_output = self.max_output.map_or(default_max_output, NonZeroU32::get);
        Model {
            alias: alias.into(),
            name: self.name.clone(),
            context,
            max_output,
            sees: self.sees,
            extra: self.extra.clone(),
        }
    }

    pub(crate) fn concurrency(&self) -> usize {
        self.concurrency.map_or(DEFAULT_CONCURRENCY, |limit| limit.get() as usize)
    }

    pub(crate) fn request_timeout(&self) -> Timeout {
        self.request_timeout.unwrap_or(DEFAULT_REQUEST_TIMEOUT.max(self.idle_timeout()))
    }

    /// A server is silent while it reads a prompt, so a `request_timeout` is also the default limit on silence.
    pub(crate) fn idle_timeout(&self) -> Timeout {
        self.idle_timeout.or(self.request_timeout).unwrap_or(DEFAULT_IDLE_TIMEOUT)
    }

    /// Returns whether a request would go to the same place, in the same form.
    pub(crate) fn has_same_server(&self, other: &Self) -> bool {
        self.url == other.url
            && self.api == other.api
            && self.key_env == other.key_env
            && self.headers == other.headers
            && self.idle_timeout() == other.idle_timeout()
            && self.request_timeout() == other.request_timeout()
            && self.serve == other.serve
    }

    /// Returns the variables that hold the model's key and its secret headers.
    pub(crate) fn secret_variables(&self) -> impl Iterator<Item = &String> {
        let of_headers = self.headers.values().filter_map(|source| match source {
            HeaderSource::Variable { env } => Some(env),
            HeaderSource::Text(_) => None,
        });
        self.key_env.iter().chain(of_headers)
    }

    pub(crate) fn serve_timeout(&self) -> Timeout {
        self.serve_timeout.unwrap_or(DEFAULT_SERVE_TIMEOUT)
    }

    /// OpenAI's own models refuse `max_tokens`, and several other servers ignore its successor.
    pub(crate) fn max_output_field(&self) -> &str {
        let at_openai = ["api.openai.com/", ".openai.azure.com/"].iter().any(|host| self.url.contains(host));
        let default = if at_openai { "max_completion_tokens" } else { "max_tokens" };
        self.max_output_field.as_deref().unwrap_or(default)
    }

    pub(crate) fn check(&self, alias: &str) -> Result<()> {
        let url = reqwest::Url::parse(&self.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        ensure!(url.is_some(), "models.{alias}.url must be an address such as http://127.0.0.1:8000/v1");
        ensure!(
            !self.url.contains("api-version="),
            "models.{alias}.url is Azure's older kind of address; use https://RESOURCE.openai.azure.com/openai/v1, \
             with the deployment as `name`"
        );
        let has_no_secret = url.is_some_and(|url| url.password().is_none() && url.query().is_none());
        ensure!(has_no_secret, "models.{alias}.url must hold no password or query; name the key's variable in key_env");
        ensure!(!self.name.trim().is_empty(), "models.{alias}.name is empty");
        // The value is never echoed: the usual mistake is to paste the key itself.
        ensure!(
            self.key_env.iter().all(|name| is_variable_name(name)),
            "models.{alias}.key_env must be the name of an environment variable, with no $, and not the key itself"
        );
        for (name, source) in &self.headers {
            source.check(name).with_context(|| format!("models.{alias}.headers.{name}"))?;
        }
        let Model { context, max_output, .. } = self.frozen(alias);
        ensure!(
            max_output < context,
            "models.{alias}.max_output ({max_output}) must be less than its context ({context})"
        );
        ensure!(
            matches!(self.max_output_field(), "max_tokens" | "max_completion_tokens"),
            "models.{alias}.max_output_field must be max_tokens or max_completion_tokens"
        );
        for field in RESERVED_FIELDS {
            ensure!(
                !self.extra.contains_key(field),
                "models.{alias}.extra cannot set `{field}`: the bill depends on it"
            );
        }
        Ok(())
    }
}

/// Looks a model up by its alias. The error suggests the nearest alias.
pub(super) fn find(models: &BTreeMap<String, ModelSettings>, alias: &str) -> Result<Model> {
    let settings = models.get(alias).with_context(|| {
        let nearest = text::nearest(alias, models.keys().map(String::as_str)).unwrap_or_default();
        format!("there is no model `{alias}`; the nearest is `{nearest}`")
    })?;
    Ok(settings.frozen(alias))
}
