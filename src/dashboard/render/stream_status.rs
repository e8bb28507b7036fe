//! Adds to a stream's summary the values that the terminal works out from it, since a template cannot call methods.

use serde::Serialize;

use crate::api::report::StreamSummary;
use crate::error::{PausedBy, SuggestedCap};
use crate::ledger::Caps;

#[derive(Serialize)]
pub(crate) struct StreamStatusView<'a> {
    #[serde(flatten)]
    summary: &'a StreamSummary,
    /// This is the word that is shown for the stream's state.
    standing: String,
    /// This is true if the stream runs a user's tasks, and so has results to show.
    delivers: bool,
    units_done: i64,
    spending: String,
    projection: Option<String>,
    /// The form for resuming the stream is filled in with these caps.
    next_caps: Caps,
}

impl<'a> From<&'a StreamSummary> for StreamStatusView<'a> {
    fn from(summary: &'a StreamSummary) -> Self {
        Self {
            summary,
            standing: summary.state_label(),
            delivers: summary.plan.goal.delivers(),
            units_done: summary.unit_counts.total(),
            spending: summary.spending(),
            projection: summary.projection(),
            next_caps: caps_for_resuming(summary),
        }
    }
}

/// Returns the stream's caps. If one of them paused the stream, it is raised to the suggested value.
fn caps_for_resuming(summary: &StreamSummary) -> Caps {
    if summary.paused_by != Some(PausedBy::Cap) {
        return summary.caps;
    }
    match summary.suggested_cap {
        Some(SuggestedCap::MaxUsd { cap, .. }) => Caps { max_usd: Some(cap), ..summary.caps },
        Some(SuggestedCap::MaxTokens { cap, .. }) => Caps { max_tokens: Some(cap), ..summary.caps },
        None => summary.caps,
    }
}
