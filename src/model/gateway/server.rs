//! Serves a tool's requests for the length of one run, within its limit on requests, and reports how they failed.

use std::pin::pin;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt, TryStreamExt};
use serde_json::Value;
use tokio::net::UnixListener;
use tokio::sync::mpsc;

use super::bound::bound_request;
use super::bridge::{Bridge, BridgeSpec};
use super::listener::{GatewayRequest, router};
use super::relay::GatewayRelay;
use super::turned_away::TurnedAwayRequests;
use crate::config::Model;
use crate::error::{Error, Outage, Result, bail, format_error};
use crate::model::client::ModelClient;
use crate::model::failure::FailureKind;
use crate::model::meter::Meter;
use crate::text;

/// After the tool has ended, the replies in flight are still read for this long, to learn what they cost.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
const LIMIT_POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_REFUSAL_CHARS: usize = 400;

pub(crate) struct Gateway<'a> {
    relay: GatewayRelay<'a>,
    /// This is called with each request before it is sent, and may change its text.
    screen: &'a (dyn Fn(&mut Value) + Sync),
    /// The tool gets this throwaway key in place of the real one.
    pub key: String,
    max_requests: u32,
    /// A user's own agent is served through this. An agent CLI's requests and replies are passed on as they come.
    bridge: Option<Bridge<'a>>,
    turned_away: TurnedAwayRequests,
}

/// Says how a request failed that the tool never got past.
pub(crate) enum GatewayFailure {
    /// The prompt was too long. `is_untold` is true if the error came under status 200, where the tool may have taken
    /// the reply for a whole one.
    Overflow { is_untold: bool },
    /// The server could not parse a tool call, and said so under status 200.
    Garbled,
    /// The provider failed. The error is an outage, or one that fails this task alone.
    Provider(Error),
}

impl<'a> Gateway<'a> {
    pub(crate) fn new(
        client: &'a ModelClient,
        model: &'a Model,
        meter: &'a dyn Meter,
        screen: &'a (dyn Fn(&mut Value) + Sync),
        max_requests: u32,
        bridge: Option<BridgeSpec<'a>>,
    ) -> Result<Self> {
        let relay = GatewayRelay::new(client, model, meter);
        let key = format!("hone-{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
        Ok(Self {
            relay,
            screen,
            key,
            max_requests,
            bridge: bridge.map(Bridge::new),
            turned_away: TurnedAwayRequests::default(),
        })
    }

    /// Serves for as long as `work` takes. A spending cap or an outage ends both.
    ///
    /// If `work` succeeds, or runs a user's own agent, the requests in flight then get `DRAIN_TIMEOUT` to finish and
    /// settle their holds. Any others are dropped, and their holds are left to the `Meter`.
    pub(crate) async fn serve_during<T>(
        &self,
        listener: UnixListener,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let (queue, mut incoming) = mpsc::unbounded_channel();
        let routes =
            router(self.key.clone(), self.relay.client.transport.max_reply_bytes(), queue, self.turned_away.clone());
        let mut server = pin!(axum::serve(listener, routes).into_future());
        let mut work = pin!(work);
        let mut in_flight = FuturesUnordered::new();
        let result = loop {
            tokio::select! {
                biased;
                Some(handled) = in_flight.next() => handled?,
                result = &mut work => break result,
                Some(request) = incoming.recv() => in_flight.push(self.handle(request)),
                stopped = &mut server => bail!("the gateway stopped: {stopped:?}"),
            }
        };
        if self.bridge.is_some() {
            // The agent has ended without these replies, so a failure of one takes nothing from its work.
            tokio::select! {
                _ = in_flight.count() => {}
                () = self.until_no_attempt_is_open(), if result.is_err() => {}
                () = tokio::time::sleep(DRAIN_TIMEOUT) => {}
            }
            let fatal_error = self.relay.state().fatal_error.take();
            return result.and_then(|output| fatal_error.map_or(Ok(output), Err));
        }
        let output = result?;
        if let Ok(drained) = tokio::time::timeout(DRAIN_TIMEOUT, in_flight.try_collect::<()>()).await {
            drained?;
        }
        Ok(output)
    }

    /// A request that still waits to be sent has no cost to learn.
    async fn until_no_attempt_is_open(&self) {
        while self.relay.state().timer.has_open_attempt() {
            tokio::time::sleep(LIMIT_POLL_INTERVAL).await;
        }
        // The last attempt may have passed its slot to a request that is now giving its hold back.
        tokio::time::sleep(LIMIT_POLL_INTERVAL).await;
    }

    /// Returns the tool's own time. Waiting for money, for a slot or for an attempt that failed is no part of it.
    pub(crate) fn time_used(&self) -> Duration {
        self.relay.state().timer.time_used()
    }

    pub(crate) fn requests(&self) -> u32 {
        self.relay.state().requests
    }

    /// Returns whether the tool has asked for more requests than it may make. Making exactly that many is allowed.
    pub(crate) fn is_out_of_requests(&self) -> bool {
        self.requests() > self.max_requests
    }

    /// Waits until the tool is out of time or out of requests.
    pub(crate) async fn until_limit_reached(&self, time_limit: Duration) {
        while self.time_used() < time_limit && !self.is_out_of_requests() {
            tokio::time::sleep(LIMIT_POLL_INTERVAL).await;
        }
        let is_out_of_time = !self.is_out_of_requests();
        let mut state = self.relay.state();
        state.has_reached_limit = true;
        state.is_out_of_time = is_out_of_time;
    }

    /// Returns the outage of a user's own agent that gave up waiting for a reply, and got no other. Call it as soon as
    /// the agent has ended. `reports_timeout` says whether the agent's last words name a timeout.
    pub(crate) fn own_timeout(&self, reports_timeout: bool) -> Option<Outage> {
        let state = self.relay.state();
        let abandoned = state.abandoned.as_ref()?;
        let detail = "the agent's own timeout ended a request that was still waiting for it".into();
        let has_given_up = reports_timeout || abandoned.show_a_timeout(state.deliveries > 0);
        has_given_up.then(|| Outage::Unavailable { model: self.relay.model.alias.clone(), detail })
    }

    /// Returns an error if the tool's last request was turned away, for a reason that the tool has never got past.
    pub(crate) fn turned_away_error(&self) -> Option<Error> {
        let reason = self.turned_away.unresolved_reason()?;
        Some(refusal_error(&reason, self.relay.state().has_had_reply))
    }

    /// Returns the failure that spoils the run, if there is one. Call it after the tool has ended.
    pub(crate) fn unresolved_failure(&self) -> Option<GatewayFailure> {
        let mut state = self.relay.state();
        if let Some(error) = state.fatal_error.take() {
            return Some(GatewayFailure::Provider(error));
        }
        if let Some(failure) = state.unresolved.provider_failure() {
            let error = self.relay.error_for_unresolved(failure, state.has_had_reply);
            return Some(GatewayFailure::Provider(error));
        }
        if let Some(reason) = &state.refusal {
            return Some(GatewayFailure::Provider(refusal_error(reason, state.has_had_reply)));
        }
        if state.was_cut_while_thinking {
            return Some(GatewayFailure::Provider(self.relay.output_limit_outage().into()));
        }
        if state.unresolved.has_without_error_status(FailureKind::Garbled) {
            return Some(GatewayFailure::Garbled);
        }
        let overflow = state.unresolved.overflow()?;
        if let Err(outage) = overflow.check_may_exceed_context(self.relay.model) {
            return Some(GatewayFailure::Provider(outage.into()));
        }
        Some(GatewayFailure::Overflow { is_untold: state.unresolved.has_without_error_status(FailureKind::Overflow) })
    }

    /// Refuses or forwards one request. A refused request takes no hold. An error from here ends the run.
    async fn handle(&self, request: GatewayRequest) -> Result<()> {
        let mut body = match bound_request(request.api, &request.body, self.relay.model) {
            Ok(body) => body,
            Err(reason) => {
                self.refuse_for_good(request, &reason);
                return Ok(());
            }
        };
        if self.relay.state().is_over {
            request.refuse("this run is over");
            return Ok(());
        }
        if let Some(bridge) = &self.bridge {
            if let Err(reason) = bridge.expand_references(request.api, &mut body) {
                self.refuse_for_good(request, &reason);
                return Ok(());
            }
            bridge.inject(request.api, &mut body);
        }
        (self.screen)(&mut body);
        // A request that is one too many is still observed, since it holds the results of the last step's calls.
        let observed = self.bridge.as_ref().map(|bridge| bridge.observe(request.api, self.relay.client.api(), &body));
        let observed = match observed.transpose() {
            Ok(observed) => observed,
            Err(reason) => {
                self.refuse_for_good(request, &reason);
                return Ok(());
            }
        };
        self.relay.state().record_request();
        if self.is_out_of_requests() {
            self.relay.state().has_reached_limit = true;
            request.refuse("this run is out of steps");
            return Ok(());
        }
        self.relay.state().timer.begin_request();
        let result = match self.bridge.as_ref().zip(observed) {
            Some((bridge, observed)) => bridge.answer(&self.relay, request, &body, observed).await,
            None => self.relay.forward(request, &body).await,
        };
        self.relay.state().timer.end_request();
        result
    }

    /// Refuses a request that could never be sent. A user's own agent may not know how to do without it.
    fn refuse_for_good(&self, request: GatewayRequest, reason: &str) {
        if self.bridge.is_some() {
            self.relay.state().refusal = Some(text::one_line(reason, MAX_REFUSAL_CHARS));
        }
        request.refuse(reason);
    }
}

/// An agent that has had a reply may be refused only over something in this task, so the other tasks go on.
fn refusal_error(reason: &str, has_had_reply: bool) -> Error {
    let outage = Outage::RefusedByGateway(reason.into());
    if has_had_reply { format_error!("{outage}") } else { outage.into() }
}
