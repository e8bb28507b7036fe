//! Compares spending with a stream's caps and with the daily cap, and words the pause when a request would exceed one.

use crate::error::{Pause, PausedBy, SuggestedCap};
use crate::ledger::{Caps, StreamId};
use crate::money::{Cost, MicroUsd};
use crate::system::clock;

#[derive(Clone, Copy, Default)]
pub(super) struct StreamAccount {
    pub caps: Caps,
    /// This includes the worst case of each request that is not settled.
    pub spent: Cost,
    /// This many of the stream's attempts are waiting for money.
    pub waiting_attempts: usize,
}

impl StreamAccount {
    /// Fails with the stream's pause if spending `worst_case` more would exceed one of its caps.
    pub(super) fn check_caps(&self, worst_case: Cost, stream: StreamId) -> Result<(), Pause> {
        let spent = self.spent;
        let total = spent + worst_case;
        if let Some(cap) = self.caps.max_usd
            && total.usd > cap
        {
            let cause = format!(
                "it has spent {} of its {} cap, and the next request may cost {}",
                spent.usd,
                cap.exactly(),
                worst_case.usd
            );
            return Err(pause_at_stream_cap(stream, cause, SuggestedCap::in_dollars(spent.usd, worst_case.usd)));
        }
        if let Some(cap) = self.caps.max_tokens
            && total.tokens > cap
        {
            let cause = format!(
                "it has used {} of its cap of {cap} tokens, and the next request may take {}",
                spent.tokens, worst_case.tokens
            );
            return Err(pause_at_stream_cap(stream, cause, SuggestedCap::in_tokens(spent.tokens, worst_case.tokens)));
        }
        Ok(())
    }
}

fn pause_at_stream_cap(stream: StreamId, cause: String, suggested_cap: SuggestedCap) -> Pause {
    let hint = suggested_cap.to_command(stream);
    Pause { suggested_cap: Some(suggested_cap), ..Pause::new(PausedBy::Cap, cause, Some(hint)) }
}

/// The daily account counts what the whole project spends on one day in UTC.
#[derive(Default)]
pub(super) struct DailyAccount {
    pub day: i64,
    /// This includes the worst case of each request that is not settled.
    pub spent: MicroUsd,
    pub cap: Option<MicroUsd>,
    /// Once one request has not fitted into the day, all others get this pause too. The money that is left would only
    /// buy the starts of units that cannot finish.
    pub cap_reached: Option<Pause>,
}

impl DailyAccount {
    /// Starts afresh if a new day has begun.
    pub(super) fn roll_over(&mut self) {
        let today = clock::today();
        if self.day < today {
            self.day = today;
            self.spent = MicroUsd(0);
            self.cap_reached = None;
        }
    }

    /// Returns whether a day on which nothing else is spent has room for the request.
    pub(super) fn fits_in_a_day(&self, worst_case: Cost) -> bool {
        self.cap.is_none_or(|cap| worst_case.usd <= cap)
    }

    /// Fails with a pause if spending `worst_case` more would exceed the daily cap.
    pub(super) fn check_cap(&self, worst_case: Cost) -> Result<(), Pause> {
        let Some(cap) = self.cap else { return Ok(()) };
        if self.spent.0 + worst_case.usd.0 <= cap.0 {
            return Ok(());
        }
        let cause = format!(
            "the project has spent {} of its daily cap of {}, and the next request may cost {}",
            self.spent,
            cap.exactly(),
            worst_case.usd
        );
        let hint = if self.fits_in_a_day(worst_case) {
            "raise max_usd_per_day in hone.yaml, or wait for the next day in UTC"
        } else {
            "raise max_usd_per_day in hone.yaml, since no day has room for that request"
        };
        Err(Pause { needs_usd: Some(worst_case.usd), ..Pause::new(PausedBy::DailyCap, cause, Some(hint.into())) })
    }
}
