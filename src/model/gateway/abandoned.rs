//! Tells an agent that gave up waiting for a reply from one that ended while a request was in flight.
//!
//! Both close their connection in the same way, so only what the agent does next shows which it was.

use std::time::{Duration, Instant};

/// A process may close its connections this long before its end is known.
const MAX_SHUTDOWN_TIME: Duration = Duration::from_secs(2);

/// These are the requests that an agent has hung up on, without having had any reply since it made them.
pub(super) struct AbandonedRequests {
    first_hang_up: Instant,
    were_all_held_back: bool,
    has_asked_again: bool,
}

impl AbandonedRequests {
    pub(super) fn starting_now() -> Self {
        Self { first_hang_up: Instant::now(), were_all_held_back: true, has_asked_again: false }
    }

    pub(super) fn record_hang_up(&mut self, was_held_back: bool) {
        self.were_all_held_back &= was_held_back;
    }

    pub(super) fn record_new_request(&mut self) {
        self.has_asked_again = true;
    }

    /// Returns whether the agent gave up waiting. Call it as soon as the agent has ended.
    pub(super) fn show_a_timeout(&self, has_had_reply: bool) -> bool {
        let has_gone_on = self.has_asked_again || self.first_hang_up.elapsed() > MAX_SHUTDOWN_TIME;
        // An agent that hone kept from its model throughout has done no work that could be evidence.
        has_gone_on || (self.were_all_held_back && !has_had_reply)
    }
}
