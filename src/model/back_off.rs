//! How long to wait before a request is tried again.
//!
//! A failure of unknown cost stays on the bill. So during an outage requests share one count, and a few probe for all.

use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::Charge;
use super::fault::Fault;

pub(super) const TRIES: u32 = 6;
const FIRST: Duration = Duration::from_secs(1);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);
/// About as long as one request's own tries take.
const PATIENCE: Duration = Duration::from_secs(31);

/// Costly failures with no success between them.
#[derive(Clone, Copy)]
struct Streak {
    first: Instant,
    last: Instant,
    failures: u32,
}

#[derive(Default)]
pub(super) struct BackOff(watch::Sender<Option<Streak>>);

impl BackOff {
    pub(super) fn succeeded(&self) {
        self.0.send_if_modified(|streak| streak.take().is_some());
    }

    /// Returns whether another try is worth its hold.
    pub(super) async fn wait(&self, fault: &Fault, tries: u32) -> bool {
        let doubled = |failures: u32| (FIRST * (1 << (failures.min(TRIES) - 1))).mul_f64(0.75 + fastrand::f64() / 2.0);
        if fault.retry_after.is_some() || fault.charge != Charge::Unknown {
            tokio::time::sleep(fault.retry_after.map_or(doubled(tries), |asked| asked.min(LONGEST_RETRY_AFTER))).await;
            return true;
        }
        let (mut failures, now) = (tries, Instant::now());
        self.0.send_modify(|streak| {
            let before = streak.filter(|streak| now - streak.last < 2 * PATIENCE).unwrap_or(Streak {
                first: now,
                last: now,
                failures: 0,
            });
            failures = failures.max(before.failures + 1);
            *streak = Some(Streak { last: now, failures: before.failures + 1, ..before });
        });
        tokio::time::sleep(doubled(tries)).await;
        let longer = doubled(failures).saturating_sub(now.elapsed());
        let _ = tokio::time::timeout(longer, self.0.subscribe().wait_for(Option::is_none)).await;
        self.0.borrow().is_none_or(|streak| streak.failures < TRIES || streak.last - streak.first < PATIENCE)
    }
}
