//! Defines the requests that propose a change to the user's harness, apply it, and undo it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::evaluation::Sides;
use super::route::{ApiRequest, Route};
use crate::ledger::{Bill, PromotionId, StreamId};
use crate::library::ConflictChoice;
use crate::screen::memorised::MemorisedLine;

/// The request names exactly one of `entry`, `domain`, `champion` and `proposal`.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ProposeRequest {
    /// The change that this library entry made is proposed. An entry's id has the form `DOMAIN/TASK`.
    pub entry: Option<String>,
    /// A composer distils this domain's entries into one change, which is then proposed.
    pub domain: Option<String>,
    /// The champion that `hone evolve` has found for this domain is proposed.
    pub champion: Option<String>,
    /// This earlier proposal is taken up again, with no new distilling.
    pub proposal: Option<PromotionId>,
    /// This names the fork of the library to read, in place of the main library.
    pub experiment: Option<String>,
    /// If this is true, the proposal keeps the lines that carry one task's own numbers, names or passages.
    pub with_memorised: bool,
    /// This settles any conflict with the harness. Without it, a conflict is refused.
    pub keep: Option<ConflictChoice>,
}

impl ApiRequest for ProposeRequest {
    type Response = ProposeResponse;
    const ROUTE: Route =
        Route::post("/v1/promotions", "Proposes a change to the harness, and leaves the harness alone.");
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ProposeResponse {
    pub proposal: PromotionId,
    /// This is the folder of the harness that the proposal would change.
    pub folder: String,
    /// These are the ids of the library entries that the change comes from.
    pub entries: Vec<String>,
    /// The diff is empty if the harness already has the whole change.
    pub diff: String,
    /// These lines are left out of the change, because they are true of one task alone.
    pub left_out: Vec<MemorisedLine>,
    /// These are the composer's notes on a distilled change.
    pub notes: Option<String>,
    /// This is what the distilling cost. It is null if this request distilled nothing.
    pub cost: Option<Bill>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ApplyRequest {
    pub proposal: PromotionId,
    /// If the streams of the proposal's trial are given, the proposal is applied only if `b` was better than `a`.
    pub trial: Option<Sides>,
}

impl ApiRequest for ApplyRequest {
    type Response = ();
    const ROUTE: Route = Route::post("/v1/promotions/apply", "Merges a proposal into the harness.");
}

/// A trial solves the same tasks without a proposal and with it. The proposal passes if it does better.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct PassedTrial {
    /// This stream ran without the proposed change.
    pub without: StreamId,
    /// This stream ran with the proposed change.
    pub with: StreamId,
    /// This says, as text, how much better the second stream did.
    pub gain: String,
}

/// If the request names neither an entry nor a proposal, the latest promotion is undone.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct UndoRequest {
    /// The promotion of this library entry is undone.
    pub entry: Option<String>,
    /// This names the fork of the library that holds the entry.
    pub experiment: Option<String>,
    /// This proposal is undone, whatever has been promoted since. If it is undone already, nothing changes.
    pub proposal: Option<PromotionId>,
    /// If this is true, the response gives the diff, and the harness is left alone.
    pub dry_run: bool,
}

impl ApiRequest for UndoRequest {
    type Response = UndoResponse;
    const ROUTE: Route = Route::post("/v1/promotions/undo", "Takes a promotion back.");
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct UndoResponse {
    pub proposal: PromotionId,
    /// This is the folder of the harness that the promotion changed.
    pub folder: String,
    /// These are the ids of the library entries that the promotion came from.
    pub entries: Vec<String>,
    /// The diff shows what undoing the promotion changes in the harness.
    pub diff: String,
}
