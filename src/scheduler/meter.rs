//! Pays for one attempt's model requests, and is where every request meets the spending caps.
//!
//! `hold` first reserves the request's worst case in the budget, which refuses it if a cap has no room. It then waits
//! for one of the model's slots, and records the hold in the ledger. `settle` replaces the worst case with the real
//! cost.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::{BoxFuture, FutureExt};
use tokio::sync::OwnedSemaphorePermit;

use super::budget::{AttemptBudget, Reservation, StallGuard};
use super::dispatch::StepId;
use super::overruns::{Overrun, PricedUsage};
use super::spans::{AttemptSpan, RequestSpan};
use super::state::SchedulerState;
use super::waits::{Wait, WaitGuard, WaitKind};
use crate::error::{Error, Pause, PausedBy, Result, bail};
use crate::ledger::{EventKind, NewEvent, Payer, TaskId};
use crate::model::{Charge, Hold, Meter, Slot};
use crate::money::{Cost, Price, Usage};
use crate::project::{ConfigSnapshot, unpriced_model};

/// A waiting request checks the disk, the date and the settings this often.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Work outside any stream has no task. The budget ranks it before every task.
const NO_TASK: TaskId = 0;

pub(crate) struct LedgerMeter<'a> {
    state: &'a SchedulerState,
    snapshot: &'a ConfigSnapshot,
    payer: Payer,
    /// This is `None` for work outside any stream.
    step_id: Option<StepId>,
    /// A worker has model servers and slots of its own, so its requests take only money from this meter.
    pub(super) is_for_worker: bool,
    pub(super) span: Option<AttemptSpan>,
    attempt_budget: Arc<AttemptBudget>,
    prices: HashMap<String, Option<Price>>,
    /// The holds that are not settled yet are listed under their ids in the ledger.
    open_holds: Mutex<HashMap<i64, OpenHold>>,
}

/// A request keeps all of these until it is settled.
struct RequestPermit {
    reservation: Reservation,
    _turn: Option<OwnedSemaphorePermit>,
    _slot: Option<Slot>,
}

struct OpenHold {
    worst_case: PricedUsage,
    /// The request counts against this day's cap, even if it ends on the next day.
    day: i64,
    span: Option<RequestSpan>,
}

/// While this lives, the step is listed as waiting, and the budget keeps no headroom for its attempt.
struct WaitingRequest<'a> {
    _wait: WaitGuard<'a>,
    _stall: StallGuard,
}

impl<'a> LedgerMeter<'a> {
    /// Makes a meter for work outside any stream. `for_attempt` ties it to a step.
    pub(crate) fn new(
        state: &'a SchedulerState,
        snapshot: &'a ConfigSnapshot,
        prices: HashMap<String, Option<Price>>,
    ) -> Self {
        Self {
            state,
            snapshot,
            payer: Payer::default(),
            step_id: None,
            is_for_worker: false,
            span: None,
            attempt_budget: AttemptBudget::open(&state.budget, None, NO_TASK),
            prices,
            open_holds: Mutex::default(),
        }
    }

    pub(super) fn for_attempt(self, step_id: StepId, attempt: i64) -> Self {
        let stream = Some(step_id.stream);
        let attempt_budget = AttemptBudget::open(&self.state.budget, stream, step_id.task);
        let payer = Payer { stream, attempt: Some(attempt) };
        Self { payer, step_id: Some(step_id), attempt_budget, ..self }
    }

    fn price(&self, model: &str) -> Option<&Price> {
        self.prices.get(model)?.as_ref()
    }

    fn open_holds(&self) -> MutexGuard<'_, HashMap<i64, OpenHold>> {
        self.open_holds.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns `None` for work outside any stream, which has no step to list.
    fn begin_waiting(&self, reason: String, kind: WaitKind) -> Option<WaitingRequest<'_>> {
        let wait = Wait { step_id: self.step_id?, reason, kind };
        Some(WaitingRequest { _wait: self.state.waits.begin(wait), _stall: self.attempt_budget.stall() })
    }

    async fn wait_for_disk_space(&self) -> Result<()> {
        let live_config = &self.state.live_config;
        let Err(disk_full) = live_config.check_free_space(&live_config.current()) else { return Ok(()) };
        if !self.waits_out_outages() {
            return Err(disk_full);
        }
        let _waiting = self.begin_waiting(disk_full.to_string(), WaitKind::Fault);
        while live_config.check_free_space(&live_config.current()).is_err() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        self.state.project.reserve_disk_space();
        Ok(())
    }

    /// Fails with a pause if a cap has no room. At the daily cap, a daemon waits for the next day or a higher cap
    /// instead.
    async fn reserve(&self, cost: Cost) -> Result<Reservation> {
        let SchedulerState { budget, live_config, .. } = self.state;
        loop {
            let pause = match self.attempt_budget.reserve(cost).await {
                Ok(reservation) => return Ok(reservation),
                Err(pause) => pause,
            };
            let can_wait = pause.by == PausedBy::DailyCap && self.waits_out_outages() && budget.fits_in_a_day(cost);
            if !can_wait {
                bail!(pause);
            }
            let reason = format!("{}; it goes on at midnight UTC, or when max_usd_per_day is raised", pause.cause);
            let _waiting = self.begin_waiting(reason, WaitKind::Planned);
            while budget.is_daily_cap_reached() {
                tokio::time::sleep(POLL_INTERVAL).await;
                budget.set_daily_cap(live_config.current().settings.max_usd_per_day);
            }
        }
    }

    /// Waits for money and then for a slot. In the other order, a request that waits for money could keep the slot
    /// from the request that it waits for.
    async fn acquire_permit(&self, model: &str, cost: Cost) -> Result<RequestPermit> {
        let SchedulerState { budget, overruns, .. } = self.state;
        loop {
            let reservation = self.reserve(cost).await?;
            let is_capped = budget.counts_against_a_cap(self.payer.stream, cost);
            let turn = if is_capped { overruns.wait_for_turn(self.payer.stream, model).await } else { None };
            if self.is_for_worker {
                return Ok(RequestPermit { reservation, _turn: turn, _slot: None });
            }
            let (_, client) = self.snapshot.model(model)?;
            let rate_limit = match client.slot().await {
                Ok(slot) => return Ok(RequestPermit { reservation, _turn: turn, _slot: Some(slot) }),
                Err(rate_limit) if rate_limit.is_long && !self.waits_out_outages() => bail!(rate_limit.outage),
                Err(rate_limit) => rate_limit,
            };
            // The wait may last for hours, in which other models' requests can use the money.
            drop(reservation);
            drop(turn);
            self.wait_for_model(model, rate_limit.outage.to_string(), client.until_worth_trying().map(Ok)).await?;
        }
    }

    /// A unit keeps the settings that it began with. If the user changes the model's server while the unit waits, this
    /// cancels the unit, so that it starts over with the new settings.
    async fn wait_for_model(&self, model: &str, reason: String, until: impl Future<Output = Result<()>>) -> Result<()> {
        let _waiting = self.begin_waiting(reason, WaitKind::Fault);
        tokio::select! {
            result = until => result,
            () = self.until_server_changes(model) => bail!(Error::cancelled()),
        }
    }

    /// Never returns for work outside a stream, which nothing would start over.
    async fn until_server_changes(&self, model: &str) {
        while self.step_id.is_none() || self.has_same_server(model) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn has_same_server(&self, model: &str) -> bool {
        let current = self.state.live_config.current();
        let Some(old_settings) = self.snapshot.settings.models.get(model) else { return false };
        current.settings.models.get(model).is_some_and(|new_settings| old_settings.has_same_server(new_settings))
    }

    /// A cap can be kept only if no reply overruns its hold. When one has, nothing more is sent under that cap.
    fn report_overrun(&self, model: &str, overrun: Overrun, excess: Cost) {
        let Overrun { cause, hint } = overrun;
        let warning = format!("{cause}; {hint}");
        // Recording the overrun gives the next request its turn, so the stream must be blocked before that.
        if let Some(stream) = self.payer.stream {
            self.state.budget.block_after_overrun(stream, excess, Pause::new(PausedBy::Outage, cause, Some(hint)));
        }
        let is_first = self.state.overruns.record_overrun(self.payer.stream, model);
        if is_first {
            self.warn(warning);
        }
    }
}

#[async_trait]
impl Meter for LedgerMeter<'_> {
    async fn ensure_server(&self, model: &str) -> Result<()> {
        if !self.is_for_worker {
            self.state.live_config.servers.ensure(model, self.snapshot).await?;
        }
        Ok(())
    }

    async fn hold(&self, model: &str, worst_case: Usage) -> Result<Hold> {
        let SchedulerState { budget, ledger, live_config, .. } = self.state;
        budget.set_daily_cap(live_config.after_pending_edit().await.settings.max_usd_per_day);
        let usd = self.price(model).map(|price| price.ceiling(worst_case));
        if usd.is_none() && budget.has_dollar_cap(self.payer.stream) {
            return Err(unpriced_model(model).into());
        }
        self.wait_for_disk_space().await?;
        self.ensure_server(model).await?;
        let cost = Cost { usd: usd.unwrap_or_default(), tokens: worst_case.tokens() };
        let mut permit = self.acquire_permit(model, cost).await?;
        // Another reply may have overrun its hold while this request waited for its slot.
        budget.check_not_blocked(self.payer.stream)?;
        permit.reservation.commit();
        let day = permit.reservation.day();
        let id = ledger.hold(self.payer, model, day, usd, cost.tokens).await?;
        let name = self.snapshot.settings.models.get(model).map_or(model, |settings| &settings.name);
        let span = self.span.as_ref().map(|attempt| attempt.begin_request(name));
        self.open_holds().insert(id, OpenHold { worst_case: PricedUsage { usage: worst_case, cost }, day, span });
        Ok(Hold { id, model: model.into(), _slot: Box::new(permit) })
    }

    async fn settle(&self, hold: Hold, charge: Charge) -> Result<()> {
        let Some(OpenHold { worst_case, day, span }) = self.open_holds().remove(&hold.id) else { return Ok(()) };
        let usage = charge.usage().unwrap_or_default();
        let usd = self.price(&hold.model).map(|price| match charge {
            Charge::Billed(_, billed) => billed,
            _ => price.cost(usage),
        });
        if let Some(span) = span {
            span.end(charge.usage(), usd);
        }
        self.state.project.release_reserve_if_full();
        if charge.usage().is_none() {
            *self.state.failed_requests.lock().await.entry(hold.model.clone()).or_default() += 1;
        }
        if charge == Charge::Unknown {
            self.state.live_config.servers.mark_suspect(&hold.model, self.snapshot).await;
            return self.state.ledger.leave_uncertain(hold.id).await;
        }

        let cost = Cost { usd: usd.unwrap_or_default(), tokens: usage.tokens() };
        let difference = cost - worst_case.cost;
        if let Some(overrun) = Overrun::detect(&hold.model, worst_case, PricedUsage { usage, cost }) {
            self.report_overrun(&hold.model, overrun, difference);
        } else if charge != Charge::Nothing {
            self.state.overruns.record_within_hold(self.payer.stream, &hold.model);
        }
        self.state.ledger.settle(hold.id, usd, usage).await?;
        self.attempt_budget.correct(day, difference);
        drop(hold);

        // The unit is about to act on a reply that is paid for, and on a full disk its work would be lost.
        if self.waits_out_outages() {
            self.wait_for_disk_space().await?;
        }
        Ok(())
    }

    fn warn(&self, text: String) {
        match self.payer.stream {
            Some(stream) => self.state.ledger.record_event_later(NewEvent::on_stream(stream, EventKind::Warning, text)),
            None => tracing::warn!("{text}"),
        }
    }

    fn waits_out_outages(&self) -> bool {
        self.state.is_daemon && self.step_id.is_some()
    }

    async fn wait(&self, model: &str, why: String, until: BoxFuture<'_, Result<()>>) -> Result<()> {
        self.wait_for_model(model, why, until).await
    }
}
