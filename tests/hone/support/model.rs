//! A server on loopback that speaks OpenAI's formats and Anthropic's. It outlives hone, and keeps a bill of its own.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::stream::{self, StreamExt};
use serde_json::{Value, json};

use super::wire;

const OUTPUT_TOKENS: u64 = 20;

#[derive(Clone)]
pub(crate) struct Request {
    pub route: String,
    pub body: Value,
    messages: Vec<Value>,
    pub key: String,
    /// From 0, over the server's life.
    pub number: usize,
}

impl Request {
    pub(crate) fn text(&self) -> String {
        self.messages.iter().filter_map(|message| message["content"].as_str()).collect::<Vec<_>>().join("\n")
    }

    pub(crate) fn last(&self) -> &str {
        self.messages.last().unwrap()["content"].as_str().unwrap()
    }

    /// How many replies the model has given in this conversation.
    pub(crate) fn turn(&self) -> usize {
        self.messages.iter().filter(|message| message["role"] == "assistant").count()
    }

    /// `rollout`, `propose`, `compose`, `choose`, `record`, `judge` or `distil`.
    pub(crate) fn part(&self) -> String {
        self.text().rsplit_once("# Your part: ").map_or("rollout", |(_, rest)| rest.split(' ').next().unwrap()).into()
    }
}

pub(crate) enum Reply {
    Message(Value),
    /// With so many tokens of prompt and of reply.
    Costing(u64, u64, Box<Reply>),
    After(Duration, Box<Reply>),
    /// Billed only if it is a 5xx.
    Status(u16, &'static str),
    /// Billed, whatever it holds.
    Body(&'static str),
    /// Billed, and the connection is closed in the middle of the body.
    Cut,
    /// Billed, and never answered.
    Stall,
}

pub(crate) fn says(text: impl ToString) -> Reply {
    Reply::Message(json!({"role": "assistant", "content": text.to_string()}))
}

pub(crate) fn calls(tool: &str, arguments: impl ToString) -> Reply {
    let call =
        json!({"id": "call", "type": "function", "function": {"name": tool, "arguments": arguments.to_string()}});
    Reply::Message(json!({"role": "assistant", "content": null, "tool_calls": [call]}))
}

/// Plays every part: the editors add a rule, the agent obeys it, and the selector prefers that.
pub(crate) fn sensible(request: &Request) -> Reply {
    let text = request.text();
    match request.part().as_str() {
        "rollout" => says(if text.contains("Be exact.") { "exactly 4" } else { "about 4" }),
        "propose" => {
            says(json!({"edits": [{"path": "system.md", "old": "", "new": "Be exact."}], "notes": "It guessed."}))
        }
        "compose" => {
            let candidate = text.split("The candidates ").nth(1).unwrap().split(',').next().unwrap();
            let decision = json!({"candidate": candidate, "observations": [format!("{candidate}.1")], "reason": "Exact.", "verdict": "take"});
            says(json!({"decisions": [decision], "start_from": candidate}))
        }
        "choose" => says(
            json!({"reason": "Exact.", "choice": if text.contains("A/answer.md\n```\nexactly") { "A" } else { "B" }}),
        ),
        _ => says(
            json!({"edits": [], "lesson": {"cue": "Sums", "lesson": "Be precise.", "evidence": "inv1.1", "confidence": "low"}}),
        ),
    }
}

#[derive(Default)]
struct Books {
    requests: Vec<Request>,
    micro_usd: u64,
    in_flight: usize,
    most_in_flight: usize,
}

type Behaviour = Box<dyn Fn(&Request) -> Reply + Send + Sync>;

pub(crate) struct FakeModel {
    pub url: String,
    shared: Arc<(Behaviour, Mutex<Books>)>,
    _runtime: tokio::runtime::Runtime,
}

impl FakeModel {
    pub(crate) fn new(behaviour: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let shared = Arc::new((Box::new(behaviour) as Behaviour, Mutex::default()));
        let models = |headers: HeaderMap| async move {
            if key(&headers) == "refused" { StatusCode::UNAUTHORIZED.into_response() } else { "{}".into_response() }
        };
        let routes = Router::new().route("/v1/models", get(models)).route("/v1/{*route}", post(complete));
        let routes = routes.route("/v1/embeddings", post(embed)).route("/v1/rerank", post(rerank));
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        runtime.spawn(
            axum::serve(listener, routes.layer(DefaultBodyLimit::disable()).with_state(shared.clone())).into_future(),
        );
        Self { url, shared, _runtime: runtime }
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.shared.1.lock().unwrap().requests.clone()
    }

    /// In micro-dollars, at $1 for a million tokens of prompt and $2 for a million of reply.
    pub(crate) fn billed(&self) -> u64 {
        self.shared.1.lock().unwrap().micro_usd
    }

    pub(crate) fn most_in_flight(&self) -> usize {
        self.shared.1.lock().unwrap().most_in_flight
    }
}

fn key(headers: &HeaderMap) -> String {
    headers
        .get("authorization")
        .or(headers.get("x-api-key"))
        .map_or("", |value| value.to_str().unwrap())
        .trim_start_matches("Bearer")
        .trim()
        .into()
}

async fn complete(
    State(shared): State<Arc<(Behaviour, Mutex<Books>)>>,
    Path(route): Path<String>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let (mut input, mut output, mut delay) = (body.to_string().len() as u64 / 4, OUTPUT_TOKENS, Duration::ZERO);
    let (streams, counts) =
        (body["stream"] == true, route != "chat/completions" || body["stream_options"]["include_usage"] == true);
    let number;
    let reply = {
        let mut books = shared.1.lock().unwrap();
        number = books.requests.len();
        let request =
            Request { route: route.clone(), messages: wire::messages(&body), body, key: key(&headers), number };
        let mut reply = shared.0(&request);
        let reply = loop {
            match reply {
                Reply::Costing(prompt, completion, inner) => (input, output, reply) = (prompt, completion, *inner),
                Reply::After(time, inner) => (delay, reply) = (time, *inner),
                plain => break plain,
            }
        };
        books.micro_usd += if matches!(reply, Reply::Status(..500, _)) { 0 } else { input + 2 * output };
        books.requests.push(request);
        books.in_flight += 1;
        books.most_in_flight = books.most_in_flight.max(books.in_flight);
        reply
    };
    tokio::time::sleep(delay).await;
    shared.1.lock().unwrap().in_flight -= 1;
    match reply {
        Reply::Message(message) if streams => {
            let mut events = wire::reply(&route, &message, number, (input, output)).1;
            events.truncate(events.len() - usize::from(!counts));
            // One at a time, so that a client can hang up before the last.
            let slowly = stream::iter(events).then(|event| async move {
                tokio::time::sleep(Duration::from_millis(10)).await;
                Ok::<_, std::io::Error>(wire::event(&event))
            });
            ([("content-type", "text/event-stream")], axum::body::Body::from_stream(slowly)).into_response()
        }
        Reply::Message(message) => Json(wire::reply(&route, &message, number, (input, output)).0).into_response(),
        Reply::Status(status, body) => {
            (StatusCode::from_u16(status).unwrap(), [("retry-after", "0")], body).into_response()
        }
        Reply::Body(body) => body.into_response(),
        Reply::Cut => {
            let broken = stream::once(async {
                tokio::time::sleep(Duration::from_millis(50)).await;
                Err(std::io::Error::other("cut"))
            });
            axum::body::Body::from_stream(stream::iter([Ok(r#"{"choices": ["#)]).chain(broken)).into_response()
        }
        _ => std::future::pending().await,
    }
}

/// Texts about the sea point one way, and all others another. The answer comes in reverse, as a server's may.
async fn embed(Json(body): Json<Value>) -> Json<Value> {
    let texts = body["input"].as_array().unwrap().iter().enumerate().rev();
    let vector = |text: &Value| {
        if ["ferry", "boat"].iter().any(|word| text.to_string().contains(word)) { [1, 0] } else { [0, 1] }
    };
    Json(
        json!({"data": texts.map(|(index, text)| json!({"index": index, "embedding": vector(text)})).collect::<Value>(), "usage": {"prompt_tokens": 7}}),
    )
}

/// The shorter a text, the better.
async fn rerank(Json(body): Json<Value>) -> Json<Value> {
    let texts = body["documents"].as_array().unwrap().iter().enumerate();
    let results =
        texts.map(|(index, text)| json!({"index": index, "relevance_score": -(text.to_string().len() as f64)}));
    Json(json!({"results": results.collect::<Value>(), "usage": {"total_tokens": 9}}))
}
