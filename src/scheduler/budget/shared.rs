//! Shares the budget's accounts between the event loop and the meters, and wakes the requests that wait for money.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

use super::accounts::BudgetAccounts;
use super::caps::{DailyAccount, StreamAccount};
use crate::error::Pause;
use crate::ledger::{Caps, StreamId};
use crate::money::{Cost, MicroUsd};

#[derive(Clone)]
pub(crate) struct Budget {
    accounts: Arc<Mutex<BudgetAccounts>>,
    changes: watch::Sender<()>,
}

impl Budget {
    pub(crate) fn new(day: i64, spent_that_day: MicroUsd) -> Self {
        let accounts = BudgetAccounts::new(DailyAccount { day, spent: spent_that_day, ..DailyAccount::default() });
        Self { accounts: Arc::new(Mutex::new(accounts)), changes: watch::Sender::default() }
    }

    /// Sets a stream's caps. `spent` counts only for a stream that the budget does not know yet.
    pub(crate) fn open_stream(&self, stream: StreamId, caps: Caps, spent: Cost) {
        self.update(|accounts| {
            let new_account = StreamAccount { spent, ..StreamAccount::default() };
            accounts.streams.entry(Some(stream)).or_insert(new_account).caps = caps;
        });
    }

    pub(crate) fn set_daily_cap(&self, cap: Option<MicroUsd>) {
        if self.accounts().daily.cap != cap {
            self.update(|accounts| {
                accounts.daily.cap = cap;
                accounts.daily.cap_reached = None;
            });
        }
    }

    pub(crate) fn fits_in_a_day(&self, worst_case: Cost) -> bool {
        self.accounts().daily.fits_in_a_day(worst_case)
    }

    pub(crate) fn is_daily_cap_reached(&self) -> bool {
        let mut accounts = self.accounts();
        accounts.daily.roll_over();
        accounts.daily.cap_reached.is_some()
    }

    /// Returns whether the stream's dollars are capped, by its own cap or by the daily one.
    pub(crate) fn has_dollar_cap(&self, stream: Option<StreamId>) -> bool {
        let accounts = self.accounts();
        let has_own_cap = accounts.streams.get(&stream).is_some_and(|account| account.caps.max_usd.is_some());
        has_own_cap || accounts.daily.cap.is_some()
    }

    pub(crate) fn has_any_cap(&self, stream: StreamId) -> bool {
        self.has_dollar_cap(Some(stream)) || self.has_token_cap(Some(stream))
    }

    fn has_token_cap(&self, stream: Option<StreamId>) -> bool {
        self.accounts().streams.get(&stream).is_some_and(|account| account.caps.max_tokens.is_some())
    }

    /// Returns whether any part of a cost counts against a cap that applies to the stream.
    pub(crate) fn counts_against_a_cap(&self, stream: Option<StreamId>, cost: Cost) -> bool {
        let has_token_cap = self.has_token_cap(stream);
        (cost.usd.0 > 0 && self.has_dollar_cap(stream)) || (cost.tokens > 0 && has_token_cap)
    }

    /// Refuses the stream's further requests with `pause`, if the `excess` of a reply over its hold counts against a
    /// cap.
    pub(crate) fn block_after_overrun(&self, stream: StreamId, excess: Cost, pause: Pause) {
        if self.counts_against_a_cap(Some(stream), excess) {
            self.update(|accounts| {
                accounts.blocked_streams.entry(stream).or_insert(pause);
            });
        }
    }

    pub(crate) fn unblock(&self, stream: StreamId) {
        self.update(|accounts| {
            accounts.blocked_streams.remove(&stream);
        });
    }

    pub(crate) fn check_not_blocked(&self, stream: Option<StreamId>) -> Result<(), Pause> {
        self.accounts().check_not_blocked(stream)
    }

    pub(crate) fn has_waiting_requests(&self, stream: StreamId) -> bool {
        self.accounts().streams.get(&Some(stream)).is_some_and(|account| account.waiting_attempts > 0)
    }

    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub(super) fn announce_change(&self) {
        self.changes.send_replace(());
    }

    /// Changes the accounts. The change is announced only if a request was waiting for money.
    pub(super) fn update(&self, change: impl FnOnce(&mut BudgetAccounts)) {
        let mut accounts = self.accounts();
        let had_waiting_requests = accounts.streams.values().any(|account| account.waiting_attempts > 0);
        change(&mut accounts);
        if had_waiting_requests {
            self.announce_change();
        }
    }

    pub(super) fn accounts(&self) -> MutexGuard<'_, BudgetAccounts> {
        self.accounts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
