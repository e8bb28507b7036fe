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
    /// `next_request` is the worst case of the request that did not fit.
    MaxUsd {
        cap: MicroUsd,
        next_request: MicroUsd,
    },
    MaxTokens {
        cap: i64,
        next_request: i64,
    },
}

impl SuggestedCap {
    /// Suggests twice what the stream will have spent after its next request, in whole cents.
    pub(crate) fn in_dollars(spent: MicroUsd, next_request: MicroUsd) -> Self {
        Self::MaxUsd { cap: nearest_cent(2 * (spent.0 + next_request.0)), next_request }
    }

    pub(crate) fn in_tokens(spent: i64, next_request: i64) -> Self {
        Self::MaxTokens { cap: 2 * (spent + next_request), next_request }
    }

    /// Raises the cap, where that is needed, to a tenth more than what the whole stream is projected to cost. It adds
    /// the worst case of one request, which must fit under the cap even when the stream is nearly done.
    pub(crate) fn covering(self, projected_usd: Option<MicroUsd>, projected_tokens: Option<i64>) -> Self {
        let with_margin = |projected: i64, next_request: i64| projected + projected / 10 + next_request;
        match self {
            Self::MaxUsd { cap, next_request } => {
                let needed = with_margin(projected_usd.unwrap_or_default().0, next_request.0);
                Self::MaxUsd { cap: nearest_cent(cap.0.max(needed)), next_request }
            }
            Self::MaxTokens { cap, next_request } => {
                let needed = with_margin(projected_tokens.unwrap_or_default(), next_request);
                Self::MaxTokens { cap: cap.max(needed), next_request }
            }
        }
    }

    /// Returns the command that resumes a stream under this cap.
    pub(crate) fn to_command(self, stream: impl Display) -> String {
        match self {
            Self::MaxUsd { cap, .. } => format!("hone resume {stream} --max-usd {:.2}", f64::from(cap)),
            Self::MaxTokens { cap, .. } => format!("hone resume {stream} --max-tokens {cap}"),
        }
    }
}

/// The result is at least one cent.
fn nearest_cent(micro_usd: i64) -> MicroUsd {
    let cents = (micro_usd + MICRO_USD_PER_CENT / 2) / MICRO_USD_PER_CENT;
    MicroUsd(cents.max(1) * MICRO_USD_PER_CENT)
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
