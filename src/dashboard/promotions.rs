//! Handles the pages that show what promoting an entry, or undoing that, would do to the user's harness.
//!
//! Each has an address of its own, and says how the proposal stands whenever it is loaded.

use axum::extract::{Path, Query, State};
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};

use super::form::non_blank;
use super::owner_call::PageRequest;
use super::pages::entry_page_view;
use super::render::url_encode;
use super::state::{Dashboard, DashboardState};
use crate::api::promotion::{ProposeRequest, UndoRequest};
use crate::error::{Problem, Result};
use crate::ledger::{PromotionId, PromotionRow, PromotionState};
use crate::views::diff::masked_diff;

type ProposalPath = Path<(String, String, PromotionId)>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ProposalQuery {
    experiment: String,
    with_memorised: bool,
}

pub(super) fn entry_address(domain: &str, name: &str) -> String {
    format!("/library/{}/{}", url_encode(domain), url_encode(name))
}

pub(super) async fn conflict(
    State(dashboard): DashboardState,
    Path((domain, name)): Path<(String, String)>,
    Query(query): Query<ProposalQuery>,
) -> Response {
    dashboard.or_problem_page(conflict_page(&dashboard, &domain, &name, &query).await)
}

/// Leads on to the proposal if the entry no longer conflicts.
async fn conflict_page(dashboard: &Dashboard, domain: &str, name: &str, query: &ProposalQuery) -> Result<Response> {
    let entry = format!("{domain}/{name}");
    let request = ProposeRequest {
        entry: Some(entry.clone()),
        experiment: non_blank(&query.experiment).map(String::from),
        with_memorised: query.with_memorised,
        ..ProposeRequest::default()
    };
    match dashboard.call_owner(PageRequest::Propose(request)).await.map_err(Problem::from) {
        Ok(response) => {
            let proposal_page = format!("{}/promotion/{}", entry_address(domain, name), response["proposal"]);
            Ok(dashboard.redirect(&format!("{proposal_page}?experiment={}", url_encode(&query.experiment))))
        }
        Err(problem) if problem.conflict.is_some() => {
            let mut view = entry_page_view(dashboard, &entry, &query.experiment).await?;
            view["problem"] = json!(problem);
            view["with_memorised"] = json!(query.with_memorised);
            dashboard.render("conflict.html", view)
        }
        Err(problem) => Err(problem.into()),
    }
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
    view["is_stale"] = json!(false);
    if state == PromotionState::Proposed {
        let scratch = tempfile::tempdir()?;
        let draft = reader.store.draft(scratch.path().into());
        let users_harness = reader.read_user_harness(&proposal.change.folder, &draft)?;
        view["is_stale"] = json!(users_harness != draft.get(proposal.before)?);
    }
    view["answer"] = json!({
        "proposal": id,
        "folder": proposal.change.folder,
        "diff": masked_diff(&reader, proposal.before, proposal.after)?,
        "left_out": proposal.left_out,
    });
    Ok(view)
}
