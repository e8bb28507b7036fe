//! Pays for one attempt's requests: money first, then a slot, then the durable hold.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use async_trait::async_trait;

use super::Site;
use super::machine::{Live, unpriced};
use super::purse::Tab;
use crate::ledger::{Bill, BillScope, Payer, TaskId};
use crate::model::{Charge, Hold, Meter};
use crate::money::{Cost, Price, Usage};

pub(crate) struct Till<'a> {
    site: &'a Site,
    live: &'a Live,
    payer: Payer,
    /// A worker has servers and slots of its own.
    pub(super) is_for_worker: bool,
    tab: Arc<Tab>,
    prices: HashMap<String, Option<Price>>,
    /// The worst case of each request that is not settled yet, and the day that it counts on.
    open: Mutex<HashMap<i64, (Cost, i64)>>,
    requests: Mutex<Vec<i64>>,
}

impl<'a> Till<'a> {
    pub(crate) fn new(
        site: &'a Site,
        live: &'a Live,
        payer: Payer,
        task: TaskId,
        prices: HashMap<String, Option<Price>>,
    ) -> Self {
        Self {
            site,
            live,
            payer,
            is_for_worker: false,
            tab: site.purse.tab(payer.stream, task),
            prices,
            open: Mutex::default(),
            requests: Mutex::default(),
        }
    }

    /// Of all that it has paid for.
    pub(crate) async fn bill(&self) -> Result<Bill> {
        let requests = self.requests.lock().unwrap_or_else(PoisonError::into_inner).clone();
        self.site.ledger.bill(BillScope::Requests(requests)).await
    }

    fn price(&self, model: &str) -> Option<Price> {
        self.prices.get(model).copied().flatten()
    }
}

#[async_trait]
impl Meter for Till<'_> {
    async fn hold(&self, model: &str, worst: Usage) -> Result<Hold> {
        let Site { purse, ledger, machine, .. } = self.site;
        purse.set_daily_cap(machine.live().settings.max_usd_per_day);
        let usd = self.price(model).map(|price| price.ceiling(worst));
        if usd.is_none() && purse.counts_dollars(self.payer.stream) {
            return Err(unpriced(model).into());
        }
        machine.check_room(self.live)?;
        if !self.is_for_worker {
            machine.servers.ensure(model, self.live).await?;
        }
        let cost = Cost { usd: usd.unwrap_or_default(), tokens: worst.tokens() };
        let mut reservation = self.tab.reserve(cost).await?;
        let slot = if self.is_for_worker { None } else { Some(self.live.slot(model).await?) };
        reservation.committed = true;
        let id = ledger.hold(self.payer, model, reservation.day, usd, cost.tokens).await?;
        self.open.lock().unwrap_or_else(PoisonError::into_inner).insert(id, (cost, reservation.day));
        self.requests.lock().unwrap_or_else(PoisonError::into_inner).push(id);
        Ok(Hold { id, model: model.into(), _slot: Box::new((slot, reservation)) })
    }

    async fn settle(&self, hold: Hold, charge: Charge) -> Result<()> {
        let Some((worst, day)) = self.open.lock().unwrap_or_else(PoisonError::into_inner).remove(&hold.id) else {
            return Ok(());
        };
        self.site.project.trim_ballast();
        if !matches!(charge, Charge::Used(_)) {
            *self.site.failed_requests.lock().await.entry(hold.model.clone()).or_default() += 1;
        }
        let usage = match charge {
            Charge::Unknown => {
                self.site.machine.servers.doubt(&hold.model, self.live).await;
                return self.site.ledger.leave_uncertain(hold.id).await;
            }
            Charge::Nothing => Usage::default(),
            Charge::Used(usage) => usage,
        };
        let usd = self.price(&hold.model).map(|price| price.of(usage));
        self.site.ledger.settle(hold.id, usd, usage).await?;
        self.tab.correct(day, Cost { usd: usd.unwrap_or_default(), tokens: usage.tokens() } - worst);
        Ok(())
    }
}
