//! Describes why a stream must stop starting units, and what would let it go on.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Problem;
use crate::money::{MICRO_USD_PER_CENT, MicroUsd};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(rename_all = "snake_case")]
pub(crate) enum PausedBy {
    User,
    Outage,
    Cap,
    DailyCap,
    Interruption,
}

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Pause {
    pub by: PausedBy,
    pub cause: String,
    /// The hint says what to do before resuming.
    pub hint: Option<String>,
    /// If the daily cap paused the stream, this is the worst case of the request that did not fit.
    pub needs_usd: Option<MicroUsd>,
    pub suggested_cap: Option<SuggestedCap>,
}

/// A higher cap, under which a stream that has reached its own cap could go on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SuggestedCap {
    MaxUsd(MicroUsd),
    MaxTokens(i64),
}

impl SuggestedCap {
    /// Suggests twice what the stream will have spent after its next request, in whole cents.
    pub(crate) fn in_dollars(after_next_request: MicroUsd) -> Self {
        Self::in_whole_cents(2 * after_next_request.0)
    }

    /// Raises the cap, where that is needed, to a tenth more than what the whole stream is projected to cost.
    pub(crate) fn covering(self, projected_usd: Option<MicroUsd>, projected_tokens: Option<i64>) -> Self {
        let with_margin = |projected: i64| projected + projected / 10;
        match self {
            Self::MaxUsd(cap) => Self::in_whole_cents(cap.0.max(with_margin(projected_usd.unwrap_or_default().0))),
            Self::MaxTokens(cap) => Self::MaxTokens(cap.max(with_margin(projected_tokens.unwrap_or_default()))),
        }
    }

    fn in_whole_cents(micro_usd: i64) -> Self {
        let rounded_cents = (micro_usd + MICRO_USD_PER_CENT / 2) / MICRO_USD_PER_CENT;
        Self::MaxUsd(MicroUsd(rounded_cents.max(1) * MICRO_USD_PER_CENT))
    }

    /// Returns the command that resumes a stream under this cap.
    pub(crate) fn to_command(self, stream: impl Display) -> String {
        match self {
            Self::MaxUsd(usd) => format!("hone resume {stream} --max-usd {:.2}", f64::from(usd)),
            Self::MaxTokens(tokens) => format!("hone resume {stream} --max-tokens {tokens}"),
        }
    }
}

impl Pause {
    pub(crate) fn new(by: PausedBy, cause: String, hint: Option<String>) -> Self {
        Self { by, cause, hint, needs_usd: None, suggested_cap: None }
    }

    pub(crate) fn for_stop() -> Self {
        Self::new(PausedBy::Interruption, "hone was stopped".into(), None)
    }

    pub(crate) fn for_problem(problem: &Problem) -> Self {
        Self::new(PausedBy::Outage, problem.message(), Some(problem.hint.clone()))
    }
}
