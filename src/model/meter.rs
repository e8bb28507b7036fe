//! How a request is paid for, and how the user learns what delays it.
//!
//! A request takes a hold on its worst-case cost before it is sent, and settles the hold with a `Charge` afterwards.

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::money::{MicroUsd, Usage};

/// The modules that keep the bill implement this, so that `model` need not know the ledger.
#[async_trait]
pub(crate) trait Meter: Send + Sync {
    /// Starts the model's server if hone runs it, for a call that costs nothing and so takes no hold.
    async fn ensure_server(&self, _model: &str) -> Result<()> {
        Ok(())
    }

    /// Waits for a slot, and durably reserves the most that one request can cost.
    async fn hold(&self, model: &str, worst_case: Usage) -> Result<Hold>;

    /// Records what the request cost. Settling a hold again changes nothing.
    async fn settle(&self, hold: Hold, charge: Charge) -> Result<()>;

    /// Tells the user of something that stops no work.
    fn warn(&self, text: String);

    /// Returns whether a request waits for as long as an outage lasts. Otherwise the request gives up after about half
    /// a minute.
    fn waits_out_outages(&self) -> bool;

    /// Runs `until`, and meanwhile shows that the work waits for `model`, and why.
    async fn wait(&self, model: &str, why: String, until: BoxFuture<'_, Result<()>>) -> Result<()>;
}

/// A hold is the right to send exactly one request.
#[must_use = "settle this hold"]
pub(crate) struct Hold {
    pub id: i64,
    pub model: String,
    /// Dropping this gives the request's slot back.
    pub _slot: Box<dyn Send + Sync>,
}

/// A charge is what one request cost, as far as hone can tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Charge {
    /// The request was never sent, or was refused before any work was done.
    Nothing,
    /// The server counted the tokens.
    Used(Usage),
    /// The server also said what it billed. A router does so, since its price depends on where it sent the request.
    Billed(Usage, MicroUsd),
    /// The provider may have billed the request, so the whole hold stays charged.
    #[default]
    Unknown,
}

impl Charge {
    pub(crate) fn usage(self) -> Option<Usage> {
        match self {
            Self::Used(usage) | Self::Billed(usage, _) => Some(usage),
            Self::Nothing | Self::Unknown => None,
        }
    }
}

impl From<Option<Usage>> for Charge {
    /// A reply that does not count its tokens has an unknown cost. It is never free.
    fn from(usage: Option<Usage>) -> Self {
        usage.map_or(Self::Unknown, Self::Used)
    }
}
