//! Talks to OpenAI-compatible servers, and to Anthropic's API.
//!
//! Invariant: one hold, one request. Nothing below this module retries or follows a redirect.
#![expect(clippy::disallowed_methods, reason = "this is where model requests are made")]

mod anthropic;
mod back_off;
mod chat;
mod fault;
mod gateway;
pub(crate) mod harmony;
mod meter;
mod retrieval;

use std::time::{Duration, Instant};

use anyhow::Result;
use async_openai::config::OpenAIConfig;
use async_openai::error::OpenAIError;
use async_openai::middleware::HttpRequestFactory;
use reqwest::Method;
use reqwest::header::{HeaderValue, RETRY_AFTER};
use serde_json::Value;

use self::back_off::{BackOff, TRIES};
pub(crate) use self::chat::{Call, Chat, Completion, Reply};
pub(crate) use self::fault::Overflow;
use self::fault::{Fault, Kind, Refusal};
pub(crate) use self::gateway::{Gateway, Trouble};
pub(crate) use self::meter::{Charge, Hold, Meter};
use crate::config::{Api, Model, ModelSettings};
use crate::error::{Outage, Problem};
use crate::money::Usage;
use crate::text;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Room in a hold for the tokens that a chat template adds.
const TEMPLATE_TOKENS: u32 = 1024;
/// Room in a hold for one picture.
const PICTURE_TOKENS: usize = 50_000;

pub(crate) struct Client {
    alias: String,
    settings: ModelSettings,
    key: String,
    http: reqwest::Client,
    max_reply_bytes: usize,
    back_off: BackOff,
    api: async_openai::Client<OpenAIConfig>,
}

impl Client {
    pub(crate) fn new(alias: &str, settings: &ModelSettings, max_reply_bytes: usize) -> Result<Self> {
        let key = settings.key_env.as_deref().map(|name| read_key(alias, name)).transpose()?.unwrap_or_default();
        let mut http = reqwest::Client::builder()
            .retry(reqwest::retry::never())
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(settings.request_timeout().0);
        if is_loopback(&settings.url) {
            http = http.no_proxy();
        }
        let http = http.build()?;
        let service = tower::service_fn({
            let http = http.clone();
            move |request| send_once(http.clone(), request, max_reply_bytes)
        });
        // Each of these would otherwise be taken from the environment, and sent to whatever server this is.
        let config = OpenAIConfig::new()
            .with_api_base(settings.url.trim_end_matches('/'))
            .with_api_key(&key)
            .with_org_id("")
            .with_project_id("");
        let api = async_openai::Client::build(http.clone(), config).with_http_service(service);
        Ok(Self {
            alias: alias.into(),
            settings: settings.clone(),
            key,
            http,
            max_reply_bytes,
            back_off: BackOff::default(),
            api,
        })
    }

    pub(crate) fn api(&self) -> Api {
        self.settings.api
    }

    async fn list_models(&self) -> Result<(), OpenAIError> {
        match self.settings.api {
            Api::Openai => self.api.models().list_byot::<Value>().await.map(drop),
            Api::Anthropic => {
                bounded(self.request(Method::GET, "models").send().await?, self.max_reply_bytes).await.map(drop)
            }
        }
    }

    /// Finds an absent server or a refused key, at no cost. A server need not list its models.
    pub(crate) async fn greet(&self) -> Result<(), Outage> {
        match tokio::time::timeout(2 * CONNECT_TIMEOUT, self.list_models()).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) => match Fault::from(error) {
                // A key can be limited to completions.
                fault if fault.detail.contains("api.model.read") => Ok(()),
                fault @ Fault { kind: Kind::Unreachable | Kind::KeyRefused, .. } => Err(self.outage(&fault)),
                _ => Ok(()),
            },
            Err(_) => Err(self.outage(&Fault::unavailable("it does not answer".into(), Charge::Nothing))),
        }
    }

    /// Whether the server has finished starting. llama.cpp lists its model while it is still loading it.
    pub(crate) async fn is_ready(&self) -> bool {
        let loading = async {
            let health = reqwest::Url::parse(&self.settings.url).ok()?.join("/health").ok()?;
            Some(self.http.get(health).send().await.ok()?.status().is_server_error())
        };
        let ready = async { self.list_models().await.is_ok() && loading.await != Some(true) };
        tokio::time::timeout(CONNECT_TIMEOUT, ready).await.unwrap_or(false)
    }

    /// Asks for one reply, paying for every try. An `Outage` comes back once the tries are used up.
    pub(crate) async fn chat(&self, chat: &Chat<'_>, meter: &dyn Meter) -> Result<Completion> {
        let is_anthropic = self.settings.api == Api::Anthropic;
        let body = if is_anthropic { anthropic::body(chat) } else { chat.body(self.settings.max_output_field()) };
        let send = || async {
            if is_anthropic {
                self.post("messages", &body).await
            } else {
                Ok(self.api.chat().create_byot(&body).await?)
            }
        };
        let read = if is_anthropic { anthropic::reply } else { Reply::parse };
        let completion = self.paid(worst_case(&body, chat.model)?, meter, send, "message", read).await?;
        if let Completion::Reply(reply) = &completion {
            self.check_read_whole(&body["messages"], reply.usage)?;
        }
        Ok(completion)
    }

    /// `read` finds the `wanted` part in a reply, which took so long to come.
    async fn paid<T, Sending: Future<Output = Result<Value, Fault>>>(
        &self,
        worst: Usage,
        meter: &dyn Meter,
        send: impl Fn() -> Sending,
        wanted: &str,
        read: impl Fn(&Value, Duration) -> Option<T>,
    ) -> Result<Completion<T>> {
        let mut tries = 0;
        loop {
            let (hold, started) = (meter.hold(&self.alias, worst).await?, Instant::now());
            let (sent, elapsed) = (send().await, started.elapsed());
            let charge = sent.as_ref().map_or_else(|fault| fault.charge, |reply| charge_for(reply, worst));
            meter.settle(hold, charge).await?;
            tries += 1;
            let lacking = |reply: &Value| Fault::unavailable(format!("its reply holds no {wanted}: {reply}"), charge);
            let fault = match sent.and_then(|reply| read(&reply, elapsed).ok_or_else(|| lacking(&reply))) {
                Ok(reply) => {
                    self.back_off.succeeded();
                    return Ok(Completion::Reply(reply));
                }
                Err(fault) => fault,
            };
            match fault.kind {
                Kind::Overflow => return Ok(Completion::Overflow(Overflow(worst))),
                Kind::Garbled => return Ok(Completion::Garbled),
                // No outage, since the other tasks can go on.
                Kind::Filtered => anyhow::bail!("{}", self.outage(&fault)),
                Kind::Unreachable | Kind::Unavailable if tries < TRIES => {
                    tracing::warn!(
                        model = self.alias,
                        tries,
                        "a request failed, and will be tried again: {}",
                        self.detail(&fault)
                    );
                }
                _ => return Err(self.outage(&fault).into()),
            }
            anyhow::ensure!(self.back_off.wait(&fault, tries).await, self.outage(&fault));
        }
    }

    /// For the routes that the client library lacks, or knows only in OpenAI's own form.
    async fn post(&self, route: &str, body: &Value) -> Result<Value, Fault> {
        let request = self.request(Method::POST, route).json(body);
        let response = bounded(request.send().await.map_err(OpenAIError::from)?, self.max_reply_bytes).await?;
        response.json().await.map_err(|_| Fault::unavailable("its reply is not JSON".into(), Charge::Unknown))
    }

    fn request(&self, method: Method, route: &str) -> reqwest::RequestBuilder {
        let request = self.http.request(method, format!("{}/{route}", self.settings.url.trim_end_matches('/')));
        match self.settings.api {
            Api::Openai => request.bearer_auth(&self.key),
            Api::Anthropic => request.header("x-api-key", &self.key).header("anthropic-version", anthropic::VERSION),
        }
    }

    /// No tokenizer makes far fewer tokens than there are words, so a server that counts so few has dropped some.
    fn check_read_whole(&self, messages: &Value, usage: Option<Usage>) -> Result<(), Outage> {
        let texts = messages.as_array().into_iter().flatten().filter_map(|message| message["content"].as_str());
        let words = texts.flat_map(str::split_whitespace).filter(|word| word.contains(char::is_alphanumeric)).count();
        match usage.map(|usage| usage.input) {
            Some(read @ 1..) if words > 200 && (read as usize) < words * 4 / 5 => {
                Err(Outage::CutsPrompts { model: self.alias.clone(), read, words })
            }
            _ => Ok(()),
        }
    }

    /// Servers quote a refused key back, and this text is stored.
    fn without_key(&self, text: &str) -> String {
        if self.key.is_empty() { text.into() } else { text.replace(&self.key, "[key]") }
    }

    fn detail(&self, fault: &Fault) -> String {
        text::headline(&self.without_key(&fault.detail), 400)
    }

    fn outage(&self, fault: &Fault) -> Outage {
        let (model, detail) = (self.alias.clone(), self.detail(fault));
        match fault.kind {
            Kind::Unreachable => Outage::Unreachable { model, url: self.settings.url.clone(), detail },
            Kind::KeyRefused => Outage::KeyRefused { model, key_env: self.settings.key_env.clone(), detail },
            Kind::Unavailable => Outage::Unavailable { model, detail },
            Kind::Rejected | Kind::Overflow | Kind::Garbled | Kind::Filtered => Outage::Rejected { model, detail },
        }
    }
}

/// A token is at least one byte long, but a picture costs by its size on the screen.
fn worst_case(request: &Value, model: &Model) -> Result<Usage> {
    fn pictures(value: &Value) -> Vec<&str> {
        match value {
            Value::String(address) if address.starts_with("data:image/") && !address.contains(' ') => vec![address],
            Value::Object(_) if value["media_type"].as_str().is_some_and(|kind| kind.starts_with("image/")) => {
                Vec::from_iter(value["data"].as_str())
            }
            Value::Object(fields) => {
                let parts = fields.iter().filter(|(name, value)| !value.is_string() || name.ends_with("url"));
                parts.filter(|_| value["type"] != "tool_use").flat_map(|(_, value)| pictures(value)).collect()
            }
            Value::Array(items) => items.iter().flat_map(pictures).collect(),
            _ => Vec::new(),
        }
    }
    let bytes = pictures(request)
        .iter()
        .fold(request.to_string().len(), |bytes, picture| bytes - picture.len() + PICTURE_TOKENS);
    Ok(Usage {
        input: u32::try_from(bytes)?.saturating_add(TEMPLATE_TOKENS),
        output: model.max_output,
        ..Usage::default()
    })
}

/// A request that can have no output, as for embeddings, is complete without a count of it.
fn charge_for(reply: &Value, worst: Usage) -> Charge {
    let input =
        ["prompt_tokens", "total_tokens"].iter().find_map(|count| u32::try_from(reply["usage"][count].as_u64()?).ok());
    let input_only =
        input.filter(|&input| input > 0 && worst.output == 0).map(|input| Usage { input, ..Usage::default() });
    chat::usage(reply).or_else(|| anthropic::usage(reply)).or(input_only).map_or(Charge::Unknown, Charge::Used)
}

fn read_key(alias: &str, variable: &str) -> Result<String, Problem> {
    let key = std::env::var(variable).unwrap_or_default().trim().to_owned();
    if key.is_empty() || HeaderValue::from_str(&key).is_err() {
        let what = format!("model `{alias}` needs a key, and the variable {variable} holds none");
        return Err(Problem::bad_input(what, format!("export {variable}=YOUR_KEY, where hone or its daemon starts")));
    }
    Ok(key)
}

fn is_loopback(url: &str) -> bool {
    reqwest::Url::parse(url).is_ok_and(|url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")))
}

/// Stands in for the library's own transport, which retries unseen and reads replies of any size.
async fn send_once(
    http: reqwest::Client,
    request: HttpRequestFactory,
    max_bytes: usize,
) -> Result<reqwest::Response, OpenAIError> {
    bounded(http.execute(request.build().await?).await?, max_bytes).await
}

async fn bounded(mut response: reqwest::Response, max_bytes: usize) -> Result<reqwest::Response, OpenAIError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        if body.len() > max_bytes {
            return Err(OpenAIError::Boxed(format!("its reply passed {max_bytes} bytes (limits.reply_bytes)").into()));
        }
    }
    // A reply cut in the middle of a character is still a reply.
    let body = String::from_utf8_lossy(&body).into_owned();
    if response.status().is_success() {
        return Ok(http::Response::new(body).into());
    }
    let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
    let retry_after = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    Err(OpenAIError::Boxed(Box::new(Refusal { status: response.status(), retry_after, body })))
}
