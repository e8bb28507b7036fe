//! Retries one request, and waits out transient failures between its attempts.
//!
//! Invariant: each attempt takes its own hold before it is sent, and that hold is settled before the next attempt
//! begins. If the caller is cancelled in between, nothing here settles the hold, and it is left to the `Meter`.

use std::time::Duration;

use tokio::time::Instant;

use super::client::ModelClient;
use super::failure::{FailureKind, RequestFailure};
use super::health::{Downtime, HealthCheck, HealthCheckClaim, HealthCheckKind};
use super::meter::{Charge, Hold, Meter};
use super::ping::PingTemplate;
use crate::config::Model;
use crate::error::{Error, Result, format_error};
use crate::money::Usage;
use crate::system::activity::{Activity, ActivityKind};
use crate::system::clock;

/// Each failure may have been billed, so one request gets only this many that may be its own fault. After this many
/// failures of any cause, its waits count as an outage.
const MAX_FAILURES: u32 = 6;
/// A request that is rate limited this often, while others get through, is too large for the limit.
const MAX_TIMES_OVERTAKEN: u32 = 50;
const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const MAX_BACK_OFF: Duration = Duration::from_secs(3600);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);
/// A caller that does not wait out outages gives up when the next health check is further off than this.
const MAX_WAIT_FOR_CHECK: Duration = Duration::from_secs(20);

pub(super) struct RequestRetrier<'a> {
    client: &'a ModelClient,
    model: &'a Model,
    meter: &'a dyn Meter,
    ping: PingTemplate<'a>,
    failures: u32,
    /// This counts the failures that this request itself may have caused.
    suspect_failures: u32,
    /// This counts the times that the request was rate limited after the server had served another.
    times_overtaken: u32,
    /// The server had served this many requests when this one began or was last rate limited.
    successes_seen: u64,
}

/// An attempt has its hold, and so may be sent.
#[must_use = "settle or abandon this attempt"]
pub(super) struct RequestAttempt {
    hold: Hold,
    sent_at: Instant,
    /// This is set if the attempt is the one request that a server which is down may get.
    health_check: Option<HealthCheck>,
}

pub(super) struct ChargedReply<T> {
    pub reply: T,
    pub charge: Charge,
}

pub(super) struct TimedReply<T> {
    pub reply: T,
    /// This counts only the attempt that succeeded.
    pub elapsed: Duration,
}

impl<'a> RequestRetrier<'a> {
    pub(super) fn new(client: &'a ModelClient, model: &'a Model, meter: &'a dyn Meter, ping: PingTemplate<'a>) -> Self {
        let successes_seen = client.health.successes();
        Self { client, model, meter, ping, failures: 0, suspect_failures: 0, times_overtaken: 0, successes_seen }
    }

    /// Calls `send_once`, under a new hold each time, until it gives a reply or a failure that is not transient. The
    /// inner result holds either of those. The outer error means that the meter failed, or that the retries ran out.
    pub(super) async fn send<T, Sending>(
        &mut self,
        worst_case: Usage,
        send_once: impl Fn() -> Sending,
    ) -> Result<Result<TimedReply<T>, RequestFailure>>
    where
        Sending: Future<Output = Result<ChargedReply<T>, RequestFailure>>,
    {
        loop {
            let attempt = self.begin_attempt(worst_case).await?;
            let started_at = Instant::now();
            let result = send_once().await;
            let elapsed = started_at.elapsed();
            self.settle_attempt(attempt, result.as_ref().map(|charged| charged.charge)).await?;
            match result {
                Ok(charged) => return Ok(Ok(TimedReply { reply: charged.reply, elapsed })),
                Err(failure) if failure.kind.is_transient() => self.wait_before_retry(&failure).await?,
                Err(failure) => return Ok(Err(failure)),
            }
        }
    }

    /// Waits until the server may get this request, and then for money and a slot.
    pub(super) async fn begin_attempt(&self, worst_case: Usage) -> Result<RequestAttempt> {
        loop {
            let claim = self.wait_for_server().await?;
            if let Some(attempt) = self.take_hold(worst_case, claim).await? {
                return Ok(attempt);
            }
        }
    }

    /// Settles an attempt that was never sent, at no cost.
    pub(super) async fn abandon_attempt(&self, attempt: RequestAttempt) -> Result<()> {
        self.meter.settle(attempt.hold, Charge::Nothing).await
    }

    /// Settles an attempt that was sent. The server's health and pace are updated first, since settling frees the
    /// attempt's slot, and the request that gets the slot must know how this one ended.
    pub(super) async fn settle_attempt(
        &self,
        attempt: RequestAttempt,
        result: Result<Charge, &RequestFailure>,
    ) -> Result<()> {
        self.client.health.record(attempt.health_check, result.err());
        let charge = match result {
            Ok(charge) => {
                self.client.pacer.speed_up();
                charge
            }
            Err(failure) => {
                if failure.kind == FailureKind::RateLimited {
                    self.slow_down(attempt.sent_at, failure);
                }
                failure.charge
            }
        };
        self.meter.settle(attempt.hold, charge).await
    }

    /// Waits after a transient failure. Fails if another attempt is not worth its hold.
    pub(super) async fn wait_before_retry(&mut self, failure: &RequestFailure) -> Result<()> {
        // A rate limit that struck in the middle of a reply may have been billed, so it counts like any other failure.
        if failure.kind == FailureKind::RateLimited && failure.charge == Charge::Nothing {
            // The pacer does the waiting, for all requests together.
            return self.count_free_rate_limit(failure);
        }
        self.failures += 1;
        if !matches!(failure.kind, FailureKind::Unreachable | FailureKind::Overloaded) {
            self.suspect_failures += 1;
        }
        if self.suspect_failures >= MAX_FAILURES {
            // The server has answered other requests, or pings, between these failures, so the request is at fault.
            self.client.health.clear_failures();
            return Err(self.keeps_failing_error(failure));
        }
        self.back_off(failure).await
    }

    fn slow_down(&self, sent_at: Instant, failure: &RequestFailure) {
        let detail = self.client.redacted_detail(failure);
        let is_first_rate_limit = self.client.pacer.slow_down(sent_at, failure.retry_after, detail);
        if is_first_rate_limit {
            let alias = &self.client.alias;
            self.meter.warn(format!("the server of model `{alias}` limits the rate of requests, so hone paces them"));
        }
    }

    /// Fails once other requests have overtaken this one too often.
    fn count_free_rate_limit(&mut self, failure: &RequestFailure) -> Result<()> {
        let successes = self.client.health.successes();
        if successes > self.successes_seen {
            self.times_overtaken += 1;
        }
        self.successes_seen = successes;
        if self.times_overtaken >= MAX_TIMES_OVERTAKEN {
            return Err(self.keeps_failing_error(failure));
        }
        Ok(())
    }

    /// Waits before the next try. The first few failures are only logged. After more of them the wait is reported as
    /// an outage or, if the caller does not wait for outages, the request fails.
    async fn back_off(&self, failure: &RequestFailure) -> Result<()> {
        let outage = self.client.error_for(failure, self.model);
        let back_off = clock::back_off(FIRST_BACK_OFF, self.failures, MAX_BACK_OFF);
        if self.failures < MAX_FAILURES {
            tracing::warn!(
                model = self.client.alias,
                "a request failed, and will be tried again: {}",
                self.client.redacted_detail(failure)
            );
            let _activity = Activity::begin(ActivityKind::Retry, outage.to_string());
            let wait = failure.retry_after.map_or(back_off, |retry_after| retry_after.min(MAX_RETRY_AFTER));
            self.client.health.sleep_unless_woken(wait).await;
            return Ok(());
        }
        if !self.meter.waits_out_outages() {
            return Err(outage);
        }
        let sleep = async {
            self.client.health.sleep_unless_woken(back_off).await;
            Ok(())
        };
        self.meter.wait(&self.client.alias, outage.to_string(), Box::pin(sleep)).await
    }

    /// This error is no outage, so it fails only the task that made the request.
    fn keeps_failing_error(&self, failure: &RequestFailure) -> Error {
        let alias = &self.client.alias;
        let remedy = match failure.kind {
            FailureKind::TimedOut => format!("; a slow model needs longer ones under models.{alias}"),
            FailureKind::RateLimited => format!("; a lower models.{alias}.context or max_output may fit the limit"),
            _ => String::new(),
        };
        let detail = self.client.redacted_detail(failure);
        format_error!(
            "the server of model `{alias}` answers other requests, but keeps failing this one: {detail}{remedy}"
        )
    }

    /// Waits for money and a slot. If the server is down by then, and this attempt is not its health check, it settles
    /// the hold at no cost and returns `None`.
    async fn take_hold(&self, worst_case: Usage, claim: Option<HealthCheckClaim>) -> Result<Option<RequestAttempt>> {
        let health = &self.client.health;
        let hold = self.meter.hold(&self.client.alias, worst_case).await?;
        let health_check = claim.and_then(|claim| health.begin_check(claim));
        let attempt = RequestAttempt { hold, sent_at: clock::now(), health_check };
        if attempt.health_check.is_none() && health.downtime().is_some() {
            self.abandon_attempt(attempt).await?;
            return Ok(None);
        }
        Ok(Some(attempt))
    }

    /// Returns `None` once the server is up, or a claim once this request may be the check that finds out.
    async fn wait_for_server(&self) -> Result<Option<HealthCheckClaim>> {
        let health = &self.client.health;
        let mut claim = None;
        // A stream is not said to be waiting for a server that is back by the first check.
        while claim.is_none()
            && let Some(downtime) = health.downtime().filter(|downtime| downtime.failed_checks == 0)
        {
            let outage = self.client.error_for(&downtime.last_failure, self.model);
            let _activity = Activity::begin(ActivityKind::Retry, outage.to_string());
            claim = self.wait_for_next_check().await?;
        }
        while claim.is_none()
            && let Some(Downtime { last_failure: shown, .. }) = health.downtime()
        {
            // The wait is shown anew when the server fails in another way.
            let is_as_shown = |downtime: Downtime| {
                downtime.last_failure.kind == shown.kind && downtime.last_failure.status == shown.status
            };
            let until_it_changes = async {
                while claim.is_none() && health.downtime().is_some_and(is_as_shown) {
                    claim = self.wait_for_next_check().await?;
                }
                Ok(())
            };
            let why = self.client.error_for(&shown, self.model).to_string();
            self.meter.wait(&self.client.alias, why, Box::pin(until_it_changes)).await?;
        }
        Ok(claim)
    }

    /// Waits for the next health check. It sends a ping itself, and returns a claim only for a real request.
    async fn wait_for_next_check(&self) -> Result<Option<HealthCheckClaim>> {
        let health = &self.client.health;
        if let Some(downtime) = health.downtime()
            && downtime.next_check_at > clock::now() + MAX_WAIT_FOR_CHECK
            && !self.meter.waits_out_outages()
        {
            return Err(self.client.error_for(&downtime.last_failure, self.model));
        }
        let Some(claim) = health.claim_next_check().await else { return Ok(None) };
        match claim.kind {
            HealthCheckKind::Ping => {
                self.send_ping(claim).await?;
                Ok(None)
            }
            HealthCheckKind::RealRequest => Ok(Some(claim)),
        }
    }

    /// A ping is paid for like any other attempt, under a hold of its own.
    async fn send_ping(&self, claim: HealthCheckClaim) -> Result<()> {
        let ping = self.ping.build(self.client, self.model)?;
        let Some(attempt) = self.take_hold(ping.worst_case, Some(claim)).await? else { return Ok(()) };
        if attempt.health_check.is_none() {
            // The server came back while the ping waited for its hold.
            return self.abandon_attempt(attempt).await;
        }
        let result = ping.send(self.client).await;
        self.settle_attempt(attempt, result.as_ref().copied()).await
    }
}
