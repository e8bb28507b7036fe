//! Keeps spending under the caps, by reserving each request's worst case before it is sent.
//!
//! Invariant: what the purse counts as spent is never less than what the ledger does.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use tokio::sync::watch;

use crate::ledger::{Caps, Pause, PausedBy, StreamId, TaskId};
use crate::money::{Cost, MicroUsd};

/// Days since 1970, in UTC.
pub(crate) fn today() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| (since.as_secs() / 86_400) as i64)
}

#[derive(Clone, Default)]
pub(super) struct Purse {
    books: Arc<Mutex<Books>>,
    changes: watch::Sender<()>,
}

#[derive(Default)]
struct Books {
    /// Work outside a stream has the account `None`.
    accounts: HashMap<Option<StreamId>, Account>,
    day: i64,
    spent_today: MicroUsd,
    daily_cap: Option<MicroUsd>,
    tickets: u64,
}

#[derive(Default)]
struct Account {
    caps: Caps,
    spent: Cost,
    in_flight: usize,
    /// The oldest task is first.
    queue: BTreeSet<(TaskId, u64)>,
}

/// Money set aside for one request. Dropped before it is `committed`, it gives the money back.
pub(super) struct Reservation {
    purse: Purse,
    stream: Option<StreamId>,
    place: (TaskId, u64),
    granted: Option<Cost>,
    pub day: i64,
    pub committed: bool,
}

impl Purse {
    pub(super) fn new(day: i64, spent_today: MicroUsd) -> Self {
        Self { books: Arc::new(Mutex::new(Books { day, spent_today, ..Books::default() })), ..Self::default() }
    }

    /// `spent` counts only for a stream that is new to the purse.
    pub(super) fn open(&self, stream: StreamId, caps: Caps, spent: Cost) {
        self.books().accounts.entry(Some(stream)).or_insert(Account { spent, ..Account::default() }).caps = caps;
        self.changes.send_replace(());
    }

    pub(super) fn set_daily_cap(&self, cap: Option<MicroUsd>) {
        if std::mem::replace(&mut self.books().daily_cap, cap) != cap {
            self.changes.send_replace(());
        }
    }

    pub(super) fn counts_dollars(&self, stream: Option<StreamId>) -> bool {
        let books = self.books();
        books.daily_cap.is_some() || books.accounts.get(&stream).is_some_and(|account| account.caps.max_usd.is_some())
    }

    pub(super) fn has_queue(&self, stream: StreamId) -> bool {
        self.books().accounts.get(&Some(stream)).is_some_and(|account| !account.queue.is_empty())
    }

    pub(super) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Waits while requests in flight may still give back enough. With none in flight, the cap is reached.
    pub(super) async fn reserve(
        &self,
        stream: Option<StreamId>,
        task: TaskId,
        worst: Cost,
    ) -> Result<Reservation, Pause> {
        let mut changes = self.changes();
        let place = self.books().join_queue(stream, task);
        let mut reservation =
            Reservation { purse: self.clone(), stream, place, granted: None, day: 0, committed: false };
        loop {
            let granted = self.books().grant(stream, place, worst)?;
            if let Some(day) = granted {
                (reservation.granted, reservation.day) = (Some(worst), day);
                self.changes.send_replace(());
                return Ok(reservation);
            }
            let _ = changes.changed().await;
        }
    }

    /// Puts what a request really cost in the place of its worst case.
    pub(super) fn correct(&self, stream: Option<StreamId>, day: i64, difference: Cost) {
        self.books().add(stream, day, difference);
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Books {
    fn join_queue(&mut self, stream: Option<StreamId>, task: TaskId) -> (TaskId, u64) {
        self.tickets += 1;
        self.accounts.entry(stream).or_default().queue.insert((task, self.tickets));
        (task, self.tickets)
    }

    /// The day that the money was granted on, or `None` to wait.
    fn grant(&mut self, stream: Option<StreamId>, place: (TaskId, u64), worst: Cost) -> Result<Option<i64>, Pause> {
        if self.day < today() {
            (self.day, self.spent_today) = (today(), MicroUsd(0));
        }
        let anywhere_in_flight = self.accounts.values().any(|account| account.in_flight > 0);
        let account = self.accounts.entry(stream).or_default();
        if account.queue.first() != Some(&place) {
            return Ok(None);
        }
        if let Some(pause) = account.overdrawn_by(worst, stream.unwrap_or_default()) {
            return if account.in_flight > 0 { Ok(None) } else { Err(pause) };
        }
        if let Some(cap) = self.daily_cap.filter(|cap| worst.usd.0 > 0 && self.spent_today.0 + worst.usd.0 > cap.0) {
            let cause = format!(
                "the project has spent {} of its daily cap of {cap}, and the next request may cost {}",
                self.spent_today, worst.usd
            );
            let hint = Some("raise max_usd_per_day in hone.yaml, or wait for the next day in UTC".into());
            return if anywhere_in_flight { Ok(None) } else { Err(Pause { by: PausedBy::DailyCap, cause, hint }) };
        }
        account.queue.remove(&place);
        account.in_flight += 1;
        self.add(stream, self.day, worst);
        Ok(Some(self.day))
    }

    fn add(&mut self, stream: Option<StreamId>, day: i64, cost: Cost) {
        let account = self.accounts.entry(stream).or_default();
        account.spent = account.spent + cost;
        if day == self.day {
            self.spent_today.0 += cost.usd.0;
        }
    }
}

impl Account {
    fn overdrawn_by(&self, worst: Cost, stream: StreamId) -> Option<Pause> {
        let (spent, after) = (self.spent, self.spent + worst);
        let (cause, flag) = match self.caps {
            Caps { max_usd: Some(cap), .. } if after.usd > cap => (
                format!("it has spent {} of its {cap} cap, and the next request may cost {}", spent.usd, worst.usd),
                format!("--max-usd {}", 2.0 * f64::from(after.usd)),
            ),
            Caps { max_tokens: Some(cap), .. } if after.tokens > cap => (
                format!(
                    "it has used {} of its cap of {cap} tokens, and the next request may take {}",
                    spent.tokens, worst.tokens
                ),
                format!("--max-tokens {}", 2 * after.tokens),
            ),
            _ => return None,
        };
        Some(Pause { by: PausedBy::Cap, cause, hint: Some(format!("hone resume {stream} {flag}")) })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut books = self.purse.books();
        let account = books.accounts.entry(self.stream).or_default();
        account.queue.remove(&self.place);
        account.in_flight -= usize::from(self.granted.is_some());
        if let Some(worst) = self.granted.filter(|_| !self.committed) {
            books.add(self.stream, self.day, Cost::default() - worst);
        }
        self.purse.changes.send_replace(());
    }
}

#[cfg(test)]
mod tests {
    use std::pin::{Pin, pin};
    use std::task::{Context, Poll, Waker};

    use super::*;

    fn usd(amount: i64) -> Cost {
        Cost { usd: MicroUsd(amount), tokens: 0 }
    }

    fn poll<T>(future: Pin<&mut impl Future<Output = T>>) -> Option<T> {
        let Poll::Ready(value) = future.poll(&mut Context::from_waker(Waker::noop())) else { return None };
        Some(value)
    }

    #[test]
    fn holds_wait_oldest_task_first_and_the_cap_is_reached_only_with_none_in_flight() {
        let purse = Purse::new(today(), MicroUsd(0));
        purse.open(1, Caps { max_usd: Some(MicroUsd(100)), max_tokens: None }, usd(0));
        let mut first = poll(pin!(purse.reserve(Some(1), 1, usd(80)))).unwrap().unwrap();
        let (mut young, mut old) = (pin!(purse.reserve(Some(1), 3, usd(60))), pin!(purse.reserve(Some(1), 2, usd(60))));
        assert!(poll(young.as_mut()).is_none() && poll(old.as_mut()).is_none() && purse.has_queue(1));

        first.committed = true;
        purse.correct(Some(1), first.day, usd(10) - usd(80));
        drop(first);
        assert!(poll(young.as_mut()).is_none());
        let mut granted = poll(old).unwrap().unwrap();
        assert!(poll(young.as_mut()).is_none());

        granted.committed = true;
        drop(granted);
        assert_eq!(poll(young).unwrap().err().unwrap().by, PausedBy::Cap);
    }

    #[test]
    fn the_daily_cap_spans_streams_and_starts_anew_each_day() {
        for (day, fits) in [(today(), false), (today() - 1, true)] {
            let purse = Purse::new(day, MicroUsd(90));
            purse.set_daily_cap(Some(MicroUsd(100)));
            assert_eq!(poll(pin!(purse.reserve(Some(7), 1, usd(20)))).unwrap().is_ok(), fits);
        }
    }
}
