//! Keeps hone from paying for a request whose agent has hung up, and tells whether hone was holding that request back.
//!
//! An agent has timeouts of its own, which hone cannot turn off. They can fire while a request waits for money, for a
//! slot or for its server, and what the agent does then is no evidence about its harness.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use crate::error::{Error, Result};
use crate::model::gateway::relay::GatewayRelay;
use crate::model::meter::{Charge, Hold, Meter};
use crate::money::Usage;

/// This stands between one request and the run's meter. It also tells the run's timer when an attempt begins and ends.
pub(super) struct HangUpMeter<'a> {
    relay: &'a GatewayRelay<'a>,
    holds: AtomicU32,
    settled_holds: AtomicU32,
    has_hung_up: AtomicBool,
    has_refused_hold: AtomicBool,
}

impl<'a> HangUpMeter<'a> {
    pub(super) fn new(relay: &'a GatewayRelay<'a>) -> Self {
        Self {
            relay,
            holds: 0.into(),
            settled_holds: 0.into(),
            has_hung_up: false.into(),
            has_refused_hold: false.into(),
        }
    }

    pub(super) fn record_hang_up(&self) {
        self.has_hung_up.store(true, Relaxed);
    }

    /// Returns whether the request has not been sent yet, or has had to be tried again.
    pub(super) fn is_held_back(&self) -> bool {
        self.holds.load(Relaxed) == 0 || self.settled_holds.load(Relaxed) > 0
    }

    pub(super) fn has_open_attempt(&self) -> bool {
        self.holds.load(Relaxed) > self.settled_holds.load(Relaxed)
    }

    /// Returns whether the request ended only because its agent had hung up.
    pub(super) fn has_refused_hold(&self) -> bool {
        self.has_refused_hold.load(Relaxed)
    }
}

#[async_trait]
impl Meter for HangUpMeter<'_> {
    async fn hold(&self, model: &str, worst_case: Usage) -> Result<Hold> {
        if !self.has_hung_up.load(Relaxed) {
            let hold = self.relay.meter.hold(model, worst_case).await?;
            if !self.has_hung_up.load(Relaxed) {
                self.holds.fetch_add(1, Relaxed);
                self.relay.state().timer.begin_attempt(hold.id);
                return Ok(hold);
            }
            self.relay.meter.settle(hold, Charge::Nothing).await?;
        }
        self.has_refused_hold.store(true, Relaxed);
        Err(Error::cancelled())
    }

    async fn settle(&self, hold: Hold, charge: Charge) -> Result<()> {
        self.settled_holds.fetch_add(1, Relaxed);
        let hold_id = hold.id;
        let settled = self.relay.meter.settle(hold, charge).await;
        self.relay.state().timer.end_attempt(hold_id);
        settled
    }

    fn warn(&self, text: String) {
        self.relay.meter.warn(text);
    }

    fn waits_out_outages(&self) -> bool {
        self.relay.meter.waits_out_outages()
    }

    async fn wait(&self, model: &str, why: String, until: BoxFuture<'_, Result<()>>) -> Result<()> {
        self.relay.meter.wait(model, why, until).await
    }
}
