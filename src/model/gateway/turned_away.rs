//! Remembers the requests that the listener turned away, such as those for embeddings, and which of them the tool got
//! past.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The listener and the gateway share this, so a request is recorded before the tool learns of its refusal.
#[derive(Clone, Default)]
pub(super) struct TurnedAwayRequests(Arc<Mutex<TurnedAwayReasons>>);

#[derive(Default)]
struct TurnedAwayReasons {
    latest: Option<String>,
    /// The tool has gone on after each of these, and so is known to do without what it asked for.
    tolerated: HashSet<String>,
}

impl TurnedAwayRequests {
    pub(super) fn record(&self, reason: &str) {
        let mut reasons = self.reasons();
        if !reasons.tolerated.contains(reason) {
            reasons.latest = Some(reason.to_owned());
        }
    }

    /// Records that the tool has gone on to ask for a reply.
    pub(super) fn record_accepted_request(&self) {
        let mut reasons = self.reasons();
        if let Some(reason) = reasons.latest.take() {
            reasons.tolerated.insert(reason);
        }
    }

    pub(super) fn unresolved_reason(&self) -> Option<String> {
        self.reasons().latest.clone()
    }

    fn reasons(&self) -> MutexGuard<'_, TurnedAwayReasons> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
