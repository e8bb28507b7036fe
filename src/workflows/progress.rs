//! Defines what a workflow's step returns, and how steps check, budget and resume their streams.

use crate::api::promotion::ApplyRequest;
use crate::api::workflows::WorkflowResult;
use crate::error::Result;
use crate::ledger::{BillScope, Caps, Ledger, StreamId, StreamState, WorkflowStream};
use crate::money::{MICRO_USD_PER_CENT, MicroUsd};
use crate::records::reader::ProjectReader;
use crate::scheduler::Owner;
use crate::streams::steer::{SteerAction, StreamOrTask, steer_stream};
use crate::views::report::stream_summary;

/// A step starts a stream, asks for the merge, or ends its workflow.
pub(super) enum WorkflowProgress {
    /// The next step follows once this stream has ended.
    WaitFor(WorkflowStream),
    /// The workflow ends by merging this proposal.
    Merge(ApplyRequest),
    Done(WorkflowResult),
}

/// A workflow's caps cover all of its streams together, so each new stream gets what the earlier ones have not spent.
#[derive(Clone, Copy)]
pub(super) struct RemainingCaps {
    pub max_usd: Option<MicroUsd>,
    pub max_tokens: Option<u64>,
}

impl RemainingCaps {
    /// Subtracts the most that the streams can have spent. No cap falls below zero.
    pub(super) async fn minus_spending_of(mut self, streams: &[WorkflowStream], ledger: &Ledger) -> Result<Self> {
        for earlier in streams {
            let spent = ledger.bill(BillScope::Stream(earlier.stream)).await?.worst_case();
            self.max_usd = self.max_usd.map(|cap| tidy_cap((cap.0 - spent.usd.0).max(0)));
            self.max_tokens = self.max_tokens.map(|cap| cap.saturating_sub(spent.tokens.unsigned_abs()));
        }
        Ok(self)
    }
}

/// Rounds a cap down to whole cents, unless it is so small that a cent matters.
fn tidy_cap(micro_usd: i64) -> MicroUsd {
    let is_small = micro_usd < 100 * MICRO_USD_PER_CENT;
    MicroUsd(if is_small { micro_usd } else { micro_usd - micro_usd % MICRO_USD_PER_CENT })
}

/// Checks a stream that has stopped. Fails with the reason if the stream is paused, failed or cancelled.
pub(super) async fn ensure_done(reader: &ProjectReader, stream: StreamId) -> Result<()> {
    match stream_summary(reader, stream).await?.problem() {
        Some(problem) => Err(problem.into()),
        None => Ok(()),
    }
}

pub(super) async fn is_unended(owner: &Owner, stream: StreamId) -> Result<bool> {
    let state = owner.reader.ledger.stream(stream).await?.state;
    Ok(matches!(state, StreamState::Running | StreamState::Paused))
}

/// Takes over a stream that an earlier request for the same work began: it resumes, and gets the caps that are given.
pub(super) async fn take_over(owner: &Owner, stream: StreamId, caps: Caps) -> Result<()> {
    let row = owner.reader.ledger.stream(stream).await?;
    let changes_usd = caps.max_usd.is_some() && caps.max_usd != row.caps.max_usd;
    let changes_tokens = caps.max_tokens.is_some() && caps.max_tokens != row.caps.max_tokens;
    let needs_new_caps = row.state == StreamState::Running && (changes_usd || changes_tokens);
    if row.state == StreamState::Paused || needs_new_caps {
        let target = StreamOrTask { stream, task: None };
        steer_stream(owner, &target, SteerAction::Resume(caps)).await?;
    }
    Ok(())
}
