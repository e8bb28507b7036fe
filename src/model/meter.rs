//! How a request is paid for.

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::money::Usage;

/// Implemented above this floor, by whoever keeps the bill.
#[async_trait]
pub(crate) trait Meter: Send + Sync {
    /// Waits for a slot, and durably reserves the worst that one request can cost.
    async fn hold(&self, model: &str, worst: Usage) -> Result<Hold>;

    /// Records what the request cost. Settling a hold again changes nothing.
    async fn settle(&self, hold: Hold, charge: Charge) -> Result<()>;
}

/// The right to send exactly one request.
#[must_use = "settle this hold"]
pub(crate) struct Hold {
    pub id: i64,
    pub model: String,
    /// Gives the slot back when dropped.
    pub _slot: Box<dyn Send + Sync>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Charge {
    /// Never sent, or refused with a 4xx.
    Nothing,
    Used(Usage),
    /// The provider may have billed it, so the whole hold stays charged.
    Unknown,
}
