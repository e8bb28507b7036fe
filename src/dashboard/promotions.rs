//! Handles the pages that show what promoting an entry, or undoing that, would do to the user's harness.
//!
//! Each has an address of its own, and says how the proposal stands whenever it is loaded.

use axum::extract::{Path, Query, State};
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};

use super::owner_call::PageRequest;
use super::pages::entry_page_view;
use super::state::{Dashboard, DashboardState};
use crate::api::promotion::UndoRequest;
use crate::error::Result;
use crate::ledger::{PromotionId, PromotionRow, PromotionState};
use crate::views::diff::masked_diff;

type ProposalPath = Path<(String, String, PromotionId)>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ProposalQuery {
    experiment: String,
}

pub(super) async fn proposal(
    State(dashboard): DashboardState,
    Path((domain, name, proposal)): ProposalPath,
    Query(query): Query<ProposalQuery>,
) -> Response {
    let view = proposal_view(&dashboard, &format!("{domain}/{name}"), &query.experiment, proposal).await;
    dashboard.page("promote.html", view)
}

pub(super) async fn undoing(
    State(dashboard): DashboardState,
    Path((domain, name, proposal)): ProposalPath,
    Query(query): Query<ProposalQuery>,
) -> Response {
    let view = async {
        let mut view = proposal_view(&dashboard, &format!("{domain}/{name}"), &query.experiment, proposal).await?;
        let preview = UndoRequest { proposal: Some(proposal), dry_run: true, ..UndoRequest::default() };
        view["answer"] = dashboard.call_owner(PageRequest::Undo(preview)).await?;
        Ok(view)
    };
    dashboard.page("undo.html", view.await)
}

async fn proposal_view(dashboard: &Dashboard, entry: &str, experiment: &str, id: PromotionId) -> Result<Value> {
    let reader = dashboard.reader().await?;
    let PromotionRow { state, proposal, .. } = reader.promotion(id).await?;
    let mut view = entry_page_view(dashboard, entry, experiment).await?;
    view["is_applied"] = json!(state == PromotionState::Applied);
    view["is_undone"] = json!(state == PromotionState::Undone);
    view["answer"] = json!({
        "proposal": id,
        "folder": proposal.change.folder,
        "diff": masked_diff(&reader, proposal.before, proposal.after)?,
        "left_out": proposal.left_out,
    });
    Ok(view)
}
