//! What a gateway has seen during one run of a tool: its requests, their failures, and the time that they took.

use std::time::{Duration, Instant};

use super::abandoned::AbandonedRequests;
use super::unresolved::UnresolvedFailures;
use crate::error::Error;

pub(super) struct GatewayState {
    pub timer: ToolTimer,
    pub requests: u32,
    pub unresolved: UnresolvedFailures,
    pub has_had_reply: bool,
    /// This is true if the latest reply reached `max_output` while the model was still thinking.
    pub was_cut_while_thinking: bool,
    /// This is true once a reply has brought an error that ends the run. The tool may send another request before it
    /// is stopped.
    pub is_over: bool,
    /// This holds the error that ended the run, until that is passed on.
    pub fatal_error: Option<Error>,
    /// This says why the gateway refused a request of a user's own agent, if that agent has had no reply since.
    pub refusal: Option<String>,
    pub abandoned: Option<AbandonedRequests>,
    /// This counts the replies that such an agent has been given.
    pub deliveries: u32,
    /// This is true once the tool is out of time or steps, and so is about to be stopped.
    pub has_reached_limit: bool,
    pub is_out_of_time: bool,
}

/// Measures the time that counts against a tool's limit. Waiting for money, for a slot or for an attempt that failed
/// does not count.
pub(super) struct ToolTimer {
    started_at: Instant,
    in_flight: u32,
    busy_since: Instant,
    /// This sums the finished periods in which any request was in flight.
    busy_time: Duration,
    /// This is the part of the time in flight that went on attempts that succeeded, or that are still streaming.
    pub reply_time: Duration,
    /// These are the holds of a user's own agent's attempts that have not ended, with their starts. Such an attempt
    /// counts against the limit until it turns out to have failed.
    open_attempts: Vec<(i64, Instant)>,
}

impl GatewayState {
    pub(super) fn new() -> Self {
        Self {
            timer: ToolTimer::start(),
            requests: 0,
            unresolved: UnresolvedFailures::default(),
            has_had_reply: false,
            was_cut_while_thinking: false,
            is_over: false,
            fatal_error: None,
            refusal: None,
            abandoned: None,
            deliveries: 0,
            has_reached_limit: false,
            is_out_of_time: false,
        }
    }

    /// Records that a user's own agent has been given a reply, and so has got past whatever came before.
    pub(super) fn record_delivery(&mut self) {
        self.refusal = None;
        self.abandoned = None;
        self.deliveries += 1;
    }

    /// Records that such an agent hung up on a request, which it made when it had had `deliveries_before` replies.
    pub(super) fn record_hang_up(&mut self, deliveries_before: u32, was_held_back: bool) {
        // An agent that is stopped hangs up on all its requests.
        if self.has_reached_limit {
            return;
        }
        if self.deliveries == deliveries_before {
            self.abandoned.get_or_insert_with(AbandonedRequests::starting_now).record_hang_up(was_held_back);
        }
        // A request that hone held back is no step, so the agent may try again for as long as it will.
        if was_held_back {
            self.requests -= 1;
        }
    }

    pub(super) fn record_request(&mut self) {
        self.requests += 1;
        if let Some(abandoned) = &mut self.abandoned {
            abandoned.record_new_request();
        }
    }

    pub(super) fn end_run(&mut self, error: Error) {
        self.is_over = true;
        self.fatal_error = Some(error);
    }
}

impl ToolTimer {
    fn start() -> Self {
        let now = Instant::now();
        Self {
            started_at: now,
            in_flight: 0,
            busy_since: now,
            busy_time: Duration::ZERO,
            reply_time: Duration::ZERO,
            open_attempts: Vec::new(),
        }
    }

    pub(super) fn begin_request(&mut self) {
        self.in_flight += 1;
        if self.in_flight == 1 {
            self.busy_since = Instant::now();
        }
    }

    pub(super) fn end_request(&mut self) {
        self.in_flight -= 1;
        if self.in_flight == 0 {
            self.busy_time += self.busy_since.elapsed();
        }
    }

    pub(super) fn begin_attempt(&mut self, hold_id: i64) {
        self.open_attempts.push((hold_id, Instant::now()));
    }

    pub(super) fn end_attempt(&mut self, hold_id: i64) {
        self.open_attempts.retain(|&(id, _)| id != hold_id);
    }

    pub(super) fn has_open_attempt(&self) -> bool {
        !self.open_attempts.is_empty()
    }

    pub(super) fn time_used(&self) -> Duration {
        let mut busy_time = self.busy_time;
        if self.in_flight > 0 {
            busy_time += self.busy_since.elapsed();
        }
        let open_time: Duration = self.open_attempts.iter().map(|(_, start)| start.elapsed()).sum();
        let waiting_time = busy_time.saturating_sub(self.reply_time + open_time);
        self.started_at.elapsed().saturating_sub(waiting_time)
    }
}
