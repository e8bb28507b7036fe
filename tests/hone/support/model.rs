//! A fake model server on loopback that speaks OpenAI's formats and Anthropic's.
//!
//! Each test gives it a behaviour, which is a function from a request to a reply. The server outlives hone and keeps a
//! bill of its own, which tests compare with hone's ledger.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::stream::{self, StreamExt};
use serde_json::{Value, json};

use super::Provider;
use super::wire::{self, ModelReply, TokenCounts};

const DEFAULT_OUTPUT_TOKENS: u64 = 20;
const BYTES_PER_TOKEN: u64 = 4;

#[derive(Clone)]
pub(crate) struct Request {
    pub route: String,
    pub body: Value,
    messages: Vec<Value>,
    pub key: String,
    pub headers: HeaderMap,
    /// The server numbers its requests from 0, in the order of their arrival.
    pub number: usize,
}

impl Request {
    /// Returns the text of all the messages, including the system prompt.
    pub(crate) fn text(&self) -> String {
        self.messages.iter().filter_map(|message| message["content"].as_str()).collect::<Vec<_>>().join("\n")
    }

    /// Returns the text of the last message.
    pub(crate) fn last_message(&self) -> &str {
        self.messages.last().unwrap()["content"].as_str().unwrap()
    }

    /// Returns how many replies the model has given in this conversation.
    pub(crate) fn turn(&self) -> usize {
        self.messages.iter().filter(|message| message["role"] == "assistant").count()
    }

    /// Returns whether this is the tiny request that hone sends to find out if an outage has ended.
    pub(crate) fn is_probe(&self) -> bool {
        self.text() == "Hi."
    }

    /// Returns the role that the prompt gives the model: `propose`, `compose`, `choose`, `record`, `judge`, `match` or
    /// `distil`. A prompt that names no role belongs to a `rollout`.
    pub(crate) fn role(&self) -> String {
        match self.text().rsplit_once("# Your part: ") {
            Some((_, heading)) => heading.split(' ').next().unwrap().into(),
            None => "rollout".into(),
        }
    }
}

/// What a behaviour tells the server to do with a request.
pub(crate) enum Reply {
    /// The server sends this message, which is written in the Chat Completions format whatever the API.
    Message(Value),
    /// The inner reply is billed for these numbers of input tokens and output tokens.
    Costing(u64, u64, Box<Reply>),
    /// The inner reply is sent after this delay.
    After(Duration, Box<Reply>),
    /// The inner reply is streamed with this pause before each event.
    Trickling(Duration, Box<Reply>),
    /// The inner reply has this finish reason.
    FinishReason(&'static str, Box<Reply>),
    /// The server sends this status and body, with a `Retry-After` of 0. Only a 5xx other than 529 is billed.
    Status(u16, &'static str),
    /// The server sends this status, these seconds in `Retry-After` if any are given, and this body. It bills nothing.
    RateLimited(u16, Option<u64>, &'static str),
    /// The server sends this body with status 200, and bills nothing.
    Error(&'static str),
    /// The server sends this body with status 200, and bills the request whatever the body holds.
    Body(&'static str),
    /// The server bills the request, and closes the connection in the middle of the body.
    Disconnect,
    /// The server bills the request, and never answers it.
    Stall,
}

pub(crate) fn says(text: impl ToString) -> Reply {
    Reply::Message(json!({"role": "assistant", "content": text.to_string()}))
}

pub(crate) fn calls(tool: &str, arguments: impl ToString) -> Reply {
    let call = json!({"type": "function", "function": {"name": tool, "arguments": arguments.to_string()}});
    Reply::Message(json!({"role": "assistant", "content": null, "tool_calls": [call]}))
}

/// This behaviour plays every role: the editors add a rule, the agent obeys it, and the selector prefers the result.
pub(crate) fn sensible(request: &Request) -> Reply {
    let text = request.text();
    match request.role().as_str() {
        "rollout" if text.contains("Be exact.") => says("exactly 4"),
        "rollout" => says("about 4"),
        "propose" => {
            says(json!({"edits": [{"path": "system.md", "old": "", "new": "Be exact."}], "notes": "It guessed."}))
        }
        "compose" => take_first_candidate(&text),
        "match" => compare_reply_with_key(&text),
        "choose" => {
            let choice = if text.contains("A/answer.md\n```\nexactly") { "A" } else { "B" };
            says(json!({"reason": "Exact.", "choice": choice}))
        }
        _ => {
            let lesson = json!({"cue": "Sums", "lesson": "Be precise.", "evidence": "inv1.1", "confidence": "low"});
            says(json!({"edits": [], "lesson": lesson}))
        }
    }
}

fn take_first_candidate(prompt: &str) -> Reply {
    let candidates = prompt.split("The candidates ").nth(1).unwrap();
    let candidate = candidates.split(',').next().unwrap();
    let observations = [format!("{candidate}.1")];
    let decision = json!({"candidate": candidate, "observations": observations, "reason": "Exact.", "verdict": "take"});
    says(json!({"decisions": [decision], "start_from": candidate}))
}

fn compare_reply_with_key(prompt: &str) -> Reply {
    let code_block_after = |heading: &str| {
        let (_, section) = prompt.split_once(heading).unwrap();
        section.split("```").nth(1).unwrap().trim().to_lowercase()
    };
    let reply = code_block_after("## evidence/reply.md");
    let key = code_block_after("This is the key");
    let verdict = if reply == key.trim_end_matches('.') { "equal" } else { "different" };
    says(json!({"final_answer": "a", "reason": "r", "verdict": verdict}))
}

#[derive(Default)]
struct ServerState {
    requests: Vec<Request>,
    /// These are the errors with which a strict profile refused requests. A refused request is not in `requests`.
    refusals: Vec<String>,
    micro_usd: u64,
    in_flight: usize,
    most_in_flight: usize,
}

type Behaviour = Box<dyn Fn(&Request) -> Reply + Send + Sync>;

struct Shared {
    behaviour: Behaviour,
    provider: Option<Provider>,
    state: Mutex<ServerState>,
}

pub(crate) struct FakeModel {
    pub url: String,
    shared: Arc<Shared>,
    _runtime: tokio::runtime::Runtime,
}

impl FakeModel {
    /// Starts a server that takes any request, over any of the three APIs. It refuses to list its models for the key
    /// `refused`.
    pub(crate) fn new(behaviour: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let models = |headers: HeaderMap| async move {
            if api_key(&headers) == "refused" { StatusCode::UNAUTHORIZED.into_response() } else { "{}".into_response() }
        };
        let routes = Router::new().route("/v1/models", get(models)).route("/v1/{*route}", post(complete));
        let routes = routes.route("/v1/embeddings", post(embed)).route("/v1/rerank", post(rerank));
        Self::serve(routes, "/v1", None, Box::new(behaviour))
    }

    /// Starts a server that names itself in each reply as llama.cpp does.
    pub(crate) fn like_llama_cpp(behaviour: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let name_server = map_response(|response: Response| async { ([("server", "llama.cpp")], response) });
        let routes = Router::new().route("/v1/models", get(|| async { "{}" })).route("/v1/{*route}", post(complete));
        Self::serve(routes.layer(name_server), "/v1", None, Box::new(behaviour))
    }

    /// Starts a server that is as strict as the provider. Its `url` has no path, so hone must add the provider's own.
    pub(crate) fn strict(provider: Provider, behaviour: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let list = move |uri: Uri| async move { provider.listing(uri.path()).map(Json).ok_or(StatusCode::NOT_FOUND) };
        let routes = Router::new().route(&format!("{}{{*route}}", provider.base_path()), post(complete).get(list));
        Self::serve(routes.fallback(list), "", Some(provider), Box::new(behaviour))
    }

    fn serve(routes: Router<Arc<Shared>>, path: &str, provider: Option<Provider>, behaviour: Behaviour) -> Self {
        let shared = Arc::new(Shared { behaviour, provider, state: Mutex::default() });
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}{path}", listener.local_addr().unwrap());
        let routes = routes.layer(DefaultBodyLimit::disable()).with_state(shared.clone());
        runtime.spawn(axum::serve(listener, routes).into_future());
        Self { url, shared, _runtime: runtime }
    }

    pub(crate) fn refusals(&self) -> Vec<String> {
        self.shared.state.lock().unwrap().refusals.clone()
    }

    pub(crate) fn request_count(&self) -> usize {
        self.shared.state.lock().unwrap().requests.len()
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.shared.state.lock().unwrap().requests.clone()
    }

    /// Returns the bill in micro-dollars. A strict server bills at its provider's prices. Any other
    /// bills $1 for a million input tokens and $2 for a million output tokens.
    pub(crate) fn billed(&self) -> u64 {
        self.shared.state.lock().unwrap().micro_usd
    }

    pub(crate) fn most_in_flight(&self) -> usize {
        self.shared.state.lock().unwrap().most_in_flight
    }
}

fn api_key(headers: &HeaderMap) -> String {
    let Some(header) = headers.get("authorization").or(headers.get("x-api-key")) else { return String::new() };
    header.to_str().unwrap().trim_start_matches("Bearer").trim().into()
}

/// A behaviour's innermost reply, with the settings that the variants around it give.
struct ReplyPlan {
    reply: Reply,
    input_tokens: u64,
    output_tokens: u64,
    delay: Duration,
    event_gap: Duration,
    finish_reason: Option<&'static str>,
}

impl ReplyPlan {
    fn new(reply: Reply, input_tokens: u64) -> Self {
        match reply {
            Reply::Costing(input_tokens, output_tokens, inner) => {
                Self { output_tokens, ..Self::new(*inner, input_tokens) }
            }
            Reply::After(delay, inner) => Self { delay, ..Self::new(*inner, input_tokens) },
            Reply::Trickling(event_gap, inner) => Self { event_gap, ..Self::new(*inner, input_tokens) },
            Reply::FinishReason(reason, inner) => {
                Self { finish_reason: Some(reason), ..Self::new(*inner, input_tokens) }
            }
            reply => Self {
                reply,
                input_tokens,
                output_tokens: DEFAULT_OUTPUT_TOKENS,
                delay: Duration::ZERO,
                event_gap: Duration::ZERO,
                finish_reason: None,
            },
        }
    }
}

impl Shared {
    /// Numbers and records a request, has the behaviour answer it, and bills it. The error is a
    /// strict profile's refusal.
    fn accept(&self, request: &mut Request) -> Result<(ReplyPlan, TokenCounts), Box<Response>> {
        let mut state = self.state.lock().unwrap();
        let input_tokens = request.body.to_string().len() as u64 / BYTES_PER_TOKEN;
        if let Some(provider) = self.provider
            && let Err(refusal) = provider.check(request, input_tokens)
        {
            state.refusals.push(refusal.body.to_string());
            return Err((StatusCode::from_u16(refusal.status).unwrap(), Json(refusal.body)).into_response().into());
        }
        request.number = state.requests.len();
        let plan = ReplyPlan::new((self.behaviour)(request), input_tokens);
        let (counts, micro_usd) = self.price(&request.route, plan.input_tokens, plan.output_tokens);
        let is_free = matches!(plan.reply, Reply::Status(..500 | 529, _) | Reply::RateLimited(..) | Reply::Error(_));
        if !is_free {
            state.micro_usd += micro_usd;
        }
        state.requests.push(request.clone());
        state.in_flight += 1;
        state.most_in_flight = state.most_in_flight.max(state.in_flight);
        Ok((plan, counts))
    }

    /// Returns the counts to report for a request, and its price in micro-dollars.
    fn price(&self, route: &str, input: u64, output: u64) -> (TokenCounts, u64) {
        if let Some(provider) = self.provider {
            return provider.bill(input, output);
        }
        let counts = TokenCounts { input, output, ..TokenCounts::default() };
        let micro_usd = input + 2 * output;
        if route == "messages" {
            // Four tokens that are written to Anthropic's cache cost as much as five plain ones.
            (TokenCounts { cache_read: 3, cache_write: 4, ..counts }, micro_usd + 1)
        } else {
            (counts, micro_usd)
        }
    }
}

async fn complete(
    State(shared): State<Arc<Shared>>,
    Path(route): Path<String>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let messages = wire::messages(&body);
    let mut request = Request { route, body, messages, key: api_key(&headers), headers, number: 0 };
    let (plan, counts) = match shared.accept(&mut request) {
        Ok(accepted) => accepted,
        Err(refusal) => return *refusal,
    };
    tokio::time::sleep(plan.delay).await;
    shared.state.lock().unwrap().in_flight -= 1;
    let status = |code| StatusCode::from_u16(code).unwrap();
    match plan.reply {
        Reply::Message(mut message) => {
            if let Some(provider) = shared.provider {
                provider.add_reasoning(&request, &mut message);
            }
            let dialect = shared.provider.map(Provider::dialect).unwrap_or_default();
            let reply =
                ModelReply { message, number: request.number, finish_reason: plan.finish_reason, counts, dialect };
            respond(&request, &reply, plan.event_gap)
        }
        Reply::Status(code, body) => (status(code), [("retry-after", "0")], body).into_response(),
        Reply::RateLimited(code, seconds, body) => {
            (status(code), seconds.map(|seconds| [("retry-after", seconds.to_string())]), body).into_response()
        }
        Reply::Body(body) | Reply::Error(body) => body.into_response(),
        Reply::Disconnect => {
            let broken = stream::once(async {
                tokio::time::sleep(Duration::from_millis(50)).await;
                Err(std::io::Error::other("cut"))
            });
            Body::from_stream(stream::iter([Ok(r#"{"choices": ["#)]).chain(broken)).into_response()
        }
        _ => std::future::pending().await,
    }
}

fn respond(request: &Request, reply: &ModelReply, event_gap: Duration) -> Response {
    let encoded = reply.encode(&request.route, &request.body);
    if request.body["stream"] != true {
        return Json(encoded.whole).into_response();
    }
    let mut lines = vec![": keep-alive\n\n".to_owned()];
    lines.extend(encoded.events.iter().map(wire::server_sent_event));
    if request.route == "chat/completions" {
        lines.push("data: [DONE]\n\n".into());
    }
    let body = if event_gap.is_zero() {
        Body::from(lines.concat())
    } else {
        Body::from_stream(stream::iter(lines).then(move |line| async move {
            tokio::time::sleep(event_gap).await;
            Ok::<_, std::io::Error>(line)
        }))
    };
    ([("content-type", "text/event-stream")], body).into_response()
}

/// Gives one vector to texts that mention a ferry or a boat, and another to all the rest. The vectors come in reverse
/// order, which a real server is free to do.
async fn embed(Json(body): Json<Value>) -> Json<Value> {
    let mut data = Vec::new();
    for (index, text) in body["input"].as_array().unwrap().iter().enumerate().rev() {
        let text = text.to_string();
        let vector = if text.contains("ferry") || text.contains("boat") { [1, 0] } else { [0, 1] };
        data.push(json!({"index": index, "embedding": vector}));
    }
    Json(json!({"data": data, "usage": {"prompt_tokens": 7}}))
}

/// Ranks shorter texts higher. The model named `sglang` answers in the format of sglang 1.0.1.
async fn rerank(Json(body): Json<Value>) -> Json<Value> {
    let is_sglang = body["model"] == "sglang";
    let field = if is_sglang { "score" } else { "relevance_score" };
    let texts = body["documents"].as_array().unwrap().iter().enumerate();
    let results: Value =
        texts.map(|(index, text)| json!({"index": index, field: -(text.to_string().len() as f64)})).collect();
    Json(if is_sglang { results } else { json!({"results": results, "usage": {"total_tokens": 9}}) })
}
