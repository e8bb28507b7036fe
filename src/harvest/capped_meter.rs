//! Keeps a harvest's model requests under `--max-usd`, and counts what they cost.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use crate::error::{Exit, Problem, Result, bail};
use crate::model::{Charge, Hold, Meter};
use crate::money::{Cost, MicroUsd, Price, Usage};
use crate::scheduler::LedgerMeter;

/// The meter serves one model. The ledger and the daily cap see each request through `inner`.
pub(super) struct CappedMeter<'a> {
    inner: LedgerMeter<'a>,
    pub price: Option<Price>,
    max_usd: Option<MicroUsd>,
    tally: Mutex<HarvestTally>,
}

#[derive(Default)]
struct HarvestTally {
    /// A request counts at its worst case until its real cost is known.
    total: Cost,
    worst_cases: HashMap<i64, Cost>,
}

impl<'a> CappedMeter<'a> {
    pub(super) fn new(inner: LedgerMeter<'a>, price: Option<Price>, max_usd: Option<MicroUsd>) -> Self {
        Self { inner, price, max_usd, tally: Mutex::default() }
    }

    pub(super) fn spent(&self) -> Cost {
        self.tally().total
    }

    fn tally(&self) -> MutexGuard<'_, HarvestTally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reserve(&self, cost: Cost) -> Result<()> {
        let mut tally = self.tally();
        if self.max_usd.is_some_and(|max_usd| (tally.total + cost).usd > max_usd) {
            let hint = "run the same command again to go on, with a higher --max-usd if you like";
            let problem = Problem::new("the command stopped at its cap", hint).with_exit(Exit::Capped);
            bail!(
                problem.because(format!("its next request could cost {}, which --max-usd has no room for", cost.usd))
            );
        }
        tally.total = tally.total + cost;
        Ok(())
    }

    fn replace(&self, reserved: Cost, real: Cost) {
        let mut tally = self.tally();
        tally.total = tally.total - reserved + real;
    }
}

#[async_trait]
impl Meter for CappedMeter<'_> {
    async fn hold(&self, model: &str, worst_case: Usage) -> Result<Hold> {
        let usd = self.price.as_ref().map(|price| price.ceiling(worst_case)).unwrap_or_default();
        let cost = Cost { usd, tokens: worst_case.tokens() };
        self.reserve(cost)?;
        let hold = self.inner.hold(model, worst_case).await.inspect_err(|_| self.replace(cost, Cost::default()))?;
        self.tally().worst_cases.insert(hold.id, cost);
        Ok(hold)
    }

    async fn settle(&self, hold: Hold, charge: Charge) -> Result<()> {
        let worst_case = self.tally().worst_cases.remove(&hold.id);
        if let Some(worst_case) = worst_case
            && charge != Charge::Unknown
        {
            let usage = charge.usage().unwrap_or_default();
            let usd = match charge {
                Charge::Billed(_, billed) => billed,
                _ => self.price.as_ref().map(|price| price.cost(usage)).unwrap_or_default(),
            };
            self.replace(worst_case, Cost { usd, tokens: usage.tokens() });
        }
        self.inner.settle(hold, charge).await
    }

    fn warn(&self, text: String) {
        self.inner.warn(text);
    }

    fn waits_out_outages(&self) -> bool {
        self.inner.waits_out_outages()
    }

    async fn wait(&self, model: &str, why: String, until: BoxFuture<'_, Result<()>>) -> Result<()> {
        self.inner.wait(model, why, until).await
    }
}
