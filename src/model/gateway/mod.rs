//! Lets a program in a sandbox call its model, under a throwaway key, through the same meter as hone's own requests.
//!
//! Invariant: the real key never passes inwards, and no request passes outwards without a hold.

mod protocol;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use async_openai::error::OpenAIError;
use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, FuturesUnordered, StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::net::UnixListener;
use tokio::sync::{Semaphore, mpsc, oneshot};

use self::protocol::Protocol;
use super::back_off::TRIES;
use super::fault::{Fault, Kind, Overflow, Refusal};
use super::{Charge, Client, Meter, bounded, worst_case};
use crate::config::Model;
use crate::money::Usage;

/// They choose a version of the format, and carry no secret.
const PASSED_ON: [&str; 4] = ["anthropic-version", "anthropic-beta", "openai-beta", "user-agent"];
/// So many of one unit's requests are in memory at once.
const AT_ONCE: usize = 16;
/// How long a reply that nobody waits for is still read, to learn what it cost.
const LAST_REPLIES: Duration = Duration::from_secs(20);
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub(crate) struct Gateway<'a> {
    client: &'a Client,
    model: &'a Model,
    meter: &'a dyn Meter,
    overhear: &'a (dyn Fn(&Value) + Sync),
    pub key: String,
    most_requests: u32,
    log: Mutex<Log>,
}

struct Log {
    opened: Instant,
    requests: u32,
    in_flight: u32,
    busy_since: Instant,
    /// With any request in flight, and the part of that which went on tries that succeeded.
    busy: Duration,
    useful: Duration,
    /// By conversation, until its next request succeeds. A tool goes on without a subagent that the provider failed.
    faults: BTreeMap<u64, Fault>,
    /// The latest.
    overflow: Option<Overflow>,
    answered: bool,
}

/// How a request that was given up on had failed, where it was not the caller's own doing.
pub(crate) enum Trouble {
    Overflow,
    Outage(anyhow::Error),
}

struct Call {
    protocol: Protocol,
    query: Option<String>,
    headers: HeaderMap,
    body: Bytes,
    answer: oneshot::Sender<Response>,
}

impl<'a> Gateway<'a> {
    pub(crate) fn new(
        client: &'a Client,
        model: &'a Model,
        meter: &'a dyn Meter,
        overhear: &'a (dyn Fn(&Value) + Sync),
        most_requests: u32,
    ) -> Result<Self> {
        let (now, key) = (Instant::now(), format!("hone-{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?));
        let log = Log {
            opened: now,
            requests: 0,
            in_flight: 0,
            busy_since: now,
            busy: Duration::ZERO,
            useful: Duration::ZERO,
            faults: BTreeMap::new(),
            overflow: None,
            answered: false,
        };
        Ok(Self { client, model, meter, overhear, key, most_requests, log: log.into() })
    }

    /// Serves for as long as `work` takes. A cap or an outage ends both.
    pub(crate) async fn serve_during<T>(&self, door: UnixListener, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (calls, mut inbox) = mpsc::unbounded_channel();
        let (key, most_bytes, room) =
            (self.key.clone(), self.client.max_reply_bytes, Arc::new(Semaphore::new(AT_ONCE)));
        let routes = axum::Router::new().fallback(move |request| receive(request, key, most_bytes, room, calls));
        let (mut server, mut work) = (std::pin::pin!(axum::serve(door, routes).into_future()), std::pin::pin!(work));
        let mut relays = FuturesUnordered::new();
        let result = loop {
            tokio::select! {
                biased;
                Some(relayed) = relays.next() => relayed?,
                result = &mut work => break result?,
                Some(call) = inbox.recv() => relays.push(self.relay(call)),
                stopped = &mut server => anyhow::bail!("the gateway stopped: {stopped:?}"),
            }
        };
        tokio::time::timeout(LAST_REPLIES, relays.try_collect::<()>()).await.unwrap_or(Ok(()))?;
        Ok(result)
    }

    /// The caller's own time: waiting for money, for a slot or for a try that failed is none of it.
    pub(crate) fn time_used(&self) -> Duration {
        let log = self.log();
        let busy = log.busy + if log.in_flight > 0 { log.busy_since.elapsed() } else { Duration::ZERO };
        log.opened.elapsed().saturating_sub(busy.saturating_sub(log.useful))
    }

    pub(crate) fn requests(&self) -> u32 {
        self.log().requests
    }

    pub(crate) fn is_out_of_requests(&self) -> bool {
        self.requests() > self.most_requests
    }

    pub(crate) async fn until_spent(&self, time: Duration) {
        while self.time_used() < time && !self.is_out_of_requests() {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    pub(crate) fn trouble(&self) -> Option<Trouble> {
        let log = self.log();
        let Some(fault) = log.faults.values().find(|fault| !matches!(fault.kind, Kind::Garbled | Kind::Overflow))
        else {
            let overflow = log.overflow.filter(|_| log.faults.values().any(|fault| fault.kind == Kind::Overflow))?;
            let blamed = overflow.check_is_the_agents(self.model);
            return Some(blamed.map_or_else(|outage| Trouble::Outage(outage.into()), |()| Trouble::Overflow));
        };
        // It is something in this task that the provider will not take, so the other tasks can go on.
        let is_own = fault.kind == Kind::Filtered || (fault.kind == Kind::Rejected && log.answered);
        let outage = self.client.outage(fault);
        Some(Trouble::Outage(if is_own { anyhow::anyhow!("{outage}") } else { outage.into() }))
    }

    fn note(&self, request: &Value, worst: Usage, fault: Option<Fault>) {
        let (mut log, conversation) = (self.log(), protocol::conversation(request));
        if let Some(fault) = fault {
            log.overflow = (fault.kind == Kind::Overflow).then_some(Overflow(worst)).or(log.overflow);
            log.faults.insert(conversation, fault);
        } else {
            // A tool mends an overflow by starting over from a summary.
            log.faults.retain(|other, fault| *other != conversation && fault.kind != Kind::Overflow);
            log.answered = true;
        }
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn relay(&self, call: Call) -> Result<()> {
        let refuse = |call: Call, why: &str| {
            let _ = call.answer.send(refusal(StatusCode::BAD_REQUEST, why));
            Ok(())
        };
        let body = match call.protocol.bound(&call.body, self.model, self.client.settings.max_output_field()) {
            Ok(body) => body,
            Err(why) => return refuse(call, &why),
        };
        self.log().requests += 1;
        if self.is_out_of_requests() {
            return refuse(call, "this run is out of steps");
        }
        (self.overhear)(&body);
        {
            let mut log = self.log();
            log.in_flight += 1;
            if log.in_flight == 1 {
                log.busy_since = Instant::now();
            }
        }
        let result = self.send(call, &body).await;
        let mut log = self.log();
        log.in_flight -= 1;
        if log.in_flight == 0 {
            log.busy = log.busy + log.busy_since.elapsed();
        }
        result
    }

    /// Until a reply begins, hone tries again as it does for itself. After that, only the caller can.
    async fn send(&self, call: Call, body: &Value) -> Result<()> {
        let (client, bytes) = (self.client, Bytes::from(body.to_string()));
        let worst = worst_case(body, self.model)?;
        let route = [call.protocol.route()].into_iter().chain(call.query.as_deref()).collect::<Vec<_>>().join("?");
        let passed_on = call.headers.iter().filter(|(name, _)| PASSED_ON.contains(&name.as_str()));
        let headers = HeaderMap::from_iter(passed_on.map(|(name, value)| (name.clone(), value.clone())));
        for tries in 1.. {
            let (hold, started) = (self.meter.hold(&client.alias, worst).await?, Instant::now());
            if call.answer.is_closed() {
                return self.meter.settle(hold, Charge::Nothing).await;
            }
            let request = client.request(reqwest::Method::POST, &route).headers(headers.clone());
            let error = match request.header(header::CONTENT_TYPE, "application/json").body(bytes.clone()).send().await
            {
                Ok(response) if response.status().is_success() => {
                    let (usage, fault) = self.pass_on(response, call.protocol, call.answer, started).await;
                    if fault.is_none() {
                        client.back_off.succeeded();
                    }
                    self.note(body, worst, fault);
                    self.meter.settle(hold, usage.map_or(Charge::Unknown, Charge::Used)).await?;
                    return Ok(client
                        .check_read_whole(&body["messages"], usage.filter(|_| call.protocol == Protocol::Chat))?);
                }
                Ok(response) => bounded(response, client.max_reply_bytes)
                    .await
                    .err()
                    .unwrap_or_else(|| OpenAIError::Boxed("it failed".into())),
                Err(error) => error.into(),
            };
            let refused = Refusal::within(&error).map(|refused| (refused.status, client.without_key(&refused.body)));
            let fault = Fault::from(error);
            self.meter.settle(hold, fault.charge).await?;
            match (fault.kind, refused) {
                (Kind::Unreachable | Kind::Unavailable, _) if tries < TRIES => {
                    ensure!(client.back_off.wait(&fault, tries).await, client.outage(&fault));
                }
                // The caller may mend these: it compacts its context, or drops a field.
                (Kind::Overflow | Kind::Garbled | Kind::Filtered | Kind::Rejected, Some((status, said))) => {
                    self.note(body, worst, Some(fault));
                    let _ =
                        call.answer.send((status, [(header::CONTENT_TYPE, "application/json")], said).into_response());
                    break;
                }
                _ => return Err(client.outage(&fault).into()),
            }
        }
        Ok(())
    }

    /// Reads to the end even if the caller has hung up, since only the end says what it cost.
    async fn pass_on(
        &self,
        mut response: reqwest::Response,
        protocol: Protocol,
        answer: oneshot::Sender<Response>,
        started: Instant,
    ) -> (Option<Usage>, Option<Fault>) {
        let (chunks, mut sent) = mpsc::unbounded_channel::<std::io::Result<Bytes>>();
        let kind = response.headers().get(header::CONTENT_TYPE).map(|kind| [(header::CONTENT_TYPE, kind.clone())]);
        let _ = answer.send((kind, Body::from_stream(stream::poll_fn(move |cx| sent.poll_recv(cx)))).into_response());
        let (mut reply, mut counted) = (Vec::new(), Duration::ZERO);
        let cut = loop {
            match response.chunk().await {
                Ok(None) => break None,
                Ok(Some(chunk)) if reply.len() + chunk.len() <= self.client.max_reply_bytes => {
                    reply.extend(&chunk);
                    // So a reply that trickles is on the clock, and one that stalls is not.
                    let so_far = started.elapsed();
                    self.log().useful += so_far - std::mem::replace(&mut counted, so_far);
                    let _ = chunks.send(Ok(chunk));
                }
                Ok(Some(_)) => break Some("its reply passed limits.reply_bytes".to_owned()),
                Err(error) => break Some(Fault::from(OpenAIError::from(error)).detail),
            }
        };
        let receipt = protocol.receipt(&reply);
        let fault = (!receipt.whole).then(|| {
            let detail = receipt.error.or(cut).unwrap_or("its reply broke off".into());
            self.log().useful -= counted;
            // Or the caller might take half a reply for the whole.
            let _ = chunks.send(Err(std::io::ErrorKind::UnexpectedEof.into()));
            Fault::in_a_stream(detail)
        });
        (receipt.usage, fault)
    }
}

async fn receive(
    request: Request,
    key: String,
    most_bytes: usize,
    room: Arc<Semaphore>,
    calls: mpsc::UnboundedSender<Call>,
) -> Response {
    let ((head, body), _turn) = (request.into_parts(), room.acquire().await);
    // Before any refusal, which a caller that is still writing would not get to read.
    let Ok(body) = axum::body::to_bytes(body, most_bytes).await else {
        return refusal(StatusCode::PAYLOAD_TOO_LARGE, "the request passed limits.reply_bytes");
    };
    let shown = ["x-api-key", "authorization"].iter().filter_map(|name| head.headers.get(*name)?.to_str().ok());
    if !shown.into_iter().any(|shown| shown.trim_start_matches("Bearer ") == key) {
        return refusal(StatusCode::UNAUTHORIZED, "this is not the key of this run");
    }
    let route = head.uri.path().strip_prefix("/v1/").filter(|_| head.method == "POST");
    let Some(protocol) = Protocol::ALL.into_iter().find(|protocol| Some(protocol.route()) == route) else {
        return refusal(StatusCode::NOT_FOUND, "only requests for a reply pass");
    };
    let (answer, answered) = oneshot::channel();
    let _ =
        calls.send(Call { protocol, query: head.uri.query().map(String::from), headers: head.headers, body, answer });
    answered.await.unwrap_or_else(|_| refusal(StatusCode::GONE, "this run is over"))
}

fn refusal(status: StatusCode, why: &str) -> Response {
    let error = json!({"type": "invalid_request_error", "message": format!("hone's gateway: {why}")});
    (status, axum::Json(json!({"type": "error", "error": error}))).into_response()
}

#[cfg(test)]
mod properties;
