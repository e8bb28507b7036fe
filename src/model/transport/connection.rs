//! Addresses and authenticates the requests to one model's server, and keeps its secrets out of messages.

use async_openai::config::OpenAIConfig;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;

use super::events::{ReplyEvents, events_from_body};
use super::sender::HttpSender;
use crate::config::{Api, HeaderSource, ModelSettings};
use crate::error::{Problem, Result};
use crate::model::failure::RequestFailure;

const ANTHROPIC_VERSION: &str = "2023-06-01";

pub(in crate::model) struct Transport {
    /// The OpenAI client library sends its requests through `sender` too.
    pub openai: async_openai::Client<OpenAIConfig>,
    sender: HttpSender,
    base_url: String,
    api: Api,
    key: String,
    /// These are the key, and the values of the headers that were read from environment variables.
    secrets: Vec<String>,
}

impl Transport {
    pub(in crate::model) fn new(alias: &str, settings: &ModelSettings, max_reply_bytes: usize) -> Result<Self> {
        let mut secrets = Vec::new();
        let mut key = String::new();
        if let Some(variable) = &settings.key_env {
            key = read_secret(alias, variable)?;
            secrets.push(key.clone());
        }
        let mut headers = HeaderMap::new();
        for (name, source) in &settings.headers {
            let value = match source {
                HeaderSource::Text(text) => text.clone(),
                HeaderSource::Variable { env } => {
                    let secret = read_secret(alias, env)?;
                    secrets.push(secret.clone());
                    secret
                }
            };
            headers.insert(HeaderName::try_from(name)?, HeaderValue::try_from(value)?);
        }
        let sender = HttpSender::new(settings, headers, max_reply_bytes)?;
        let base_url = settings.url.trim_end_matches('/').to_owned();
        let openai = openai_client(&sender, &base_url, &key);
        Ok(Self { openai, sender, base_url, api: settings.api, key, secrets })
    }

    /// Returns `None` until the server has answered some request, such as the check before a stream begins.
    pub(in crate::model) fn is_llama_cpp(&self) -> Option<bool> {
        self.sender.is_llama_cpp.get().copied()
    }

    pub(in crate::model) fn max_reply_bytes(&self) -> usize {
        self.sender.max_reply_bytes
    }

    /// Starts to build a request that carries the key. `route` starts at the model's `url` or, with a leading `../`,
    /// above it.
    pub(in crate::model) fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let request = self.sender.http.request(method, format!("{}/{route}", self.base_url));
        match self.api {
            Api::Openai | Api::Responses => request.bearer_auth(&self.key),
            Api::Anthropic => request.header("x-api-key", &self.key).header("anthropic-version", ANTHROPIC_VERSION),
        }
    }

    /// Returns once a reply with a successful status has begun. Its body is still unread.
    pub(in crate::model) async fn send(&self, request: RequestBuilder) -> Result<Response, RequestFailure> {
        self.sender.send(request.build()?).await
    }

    pub(in crate::model) async fn read_body(&self, response: Response) -> Result<String, RequestFailure> {
        self.sender.read_body(response).await
    }

    pub(in crate::model) async fn get(&self, route: &str) -> Result<Value, RequestFailure> {
        self.send_for_json(self.request(Method::GET, route)).await
    }

    /// Serves the routes that the client library lacks, or knows only in OpenAI's own format.
    pub(in crate::model) async fn post(&self, route: &str, body: &Value) -> Result<Value, RequestFailure> {
        self.send_for_json(self.request(Method::POST, route).json(body)).await
    }

    pub(in crate::model) async fn post_for_events(
        &self,
        route: &str,
        body: &Value,
    ) -> Result<ReplyEvents, RequestFailure> {
        let response = self.send(self.request(Method::POST, route).json(body)).await?;
        let reply_body = self.sender.read_body(response).await?;
        Ok(events_from_body(reply_body))
    }

    /// Servers quote a refused key in their error messages, and hone stores those messages.
    pub(in crate::model) fn redact_secrets(&self, text: &str) -> String {
        let mut redacted = text.to_owned();
        for secret in &self.secrets {
            redacted = redacted.replace(secret, "[key]");
        }
        redacted
    }

    async fn send_for_json(&self, request: RequestBuilder) -> Result<Value, RequestFailure> {
        let response = self.send(request).await?;
        let body = self.sender.read_body(response).await?;
        serde_json::from_str(&body).map_err(|_| RequestFailure::reply_not_json(&body))
    }
}

fn openai_client(sender: &HttpSender, base_url: &str, key: &str) -> async_openai::Client<OpenAIConfig> {
    // The library would otherwise take each of these from the environment, and send it to whatever server this is.
    let config = OpenAIConfig::new().with_api_base(base_url).with_api_key(key).with_org_id("").with_project_id("");
    let service = tower::service_fn({
        let sender = sender.clone();
        move |request| sender.clone().send_for_library(request)
    });
    async_openai::Client::build(sender.http.clone(), config).with_http_service(service)
}

fn read_secret(alias: &str, variable: &str) -> Result<String, Problem> {
    let secret = std::env::var(variable).unwrap_or_default().trim().to_owned();
    if secret.is_empty() || HeaderValue::from_str(&secret).is_err() {
        let message = format!("model `{alias}` needs a key, and the variable {variable} holds none");
        let hint = format!("export {variable}=YOUR_KEY, where hone or its daemon starts");
        return Err(Problem::bad_input(message, hint));
    }
    Ok(secret)
}
