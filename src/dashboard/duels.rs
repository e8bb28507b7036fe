//! Handles the page on which a person judges a trial's duels, one after another and without knowing the sides.

use axum::Form;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};

use super::download::{DownloadQuery, download_response};
use super::owner_call::PageRequest;
use super::render::url_encode;
use super::state::{Dashboard, DashboardState};
use crate::api::verdict::VerdictRequest;
use crate::error::Result;
use crate::evolve::{DuelWinner, Evolution};
use crate::ledger::TaskId;
use crate::unit::Unit;
use crate::views::duel::{DuelSide, WantedDuel, find_duel};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DuelQuery {
    /// The duels up to this task have been judged or skipped.
    after: TaskId,
    /// This duel has been judged, and is shown again in place of the next one.
    again: Option<TaskId>,
}

#[derive(Deserialize)]
pub(super) struct VerdictForm {
    /// The button for a tie sends no side.
    better: Option<DuelSide>,
}

pub(super) async fn page(
    State(dashboard): DashboardState,
    Path(domain): Path<String>,
    Query(query): Query<DuelQuery>,
) -> Response {
    dashboard.page("duel.html", page_view(&dashboard, &domain, &query).await)
}

async fn page_view(dashboard: &Dashboard, domain: &str, query: &DuelQuery) -> Result<Value> {
    let reader = dashboard.reader().await?;
    let evolution = reader.ledger.evolution::<Evolution>(domain).await?;
    let is_on_trial = evolution.as_ref().is_some_and(|evolution| evolution.trial.is_some());
    let has_judged_last = evolution.as_ref().is_some_and(|evolution| evolution.verdicts.contains_key(&query.after));
    let mut view = json!({
        "domain": domain,
        "last_judged": (is_on_trial && has_judged_last).then_some(query.after),
        "stream": evolution.as_ref().map(|evolution| evolution.latest_stream),
        "is_on_trial": is_on_trial,
        "judged": evolution.map_or(0, |evolution| evolution.verdicts.len()),
    });
    let wanted = query.again.map_or(WantedDuel::NextAfter(query.after), WantedDuel::Judged);
    if let Some(duel) = find_duel(&reader, domain, wanted).await? {
        let mut sides = json!(duel.deliverables);
        // The page names each deliverable, also in the addresses of its files, by its side and not by its rollout.
        sides[0]["unit"] = json!(DuelSide::A);
        sides[1]["unit"] = json!(DuelSide::B);
        view["duel"] =
            json!({"id": duel.task.id, "domain": duel.task.visible.domain, "prompt": duel.prompt, "sides": sides});
    }
    Ok(view)
}

pub(super) async fn download(
    State(dashboard): DashboardState,
    Path((_, task, side)): Path<(String, TaskId, DuelSide)>,
    Query(query): Query<DownloadQuery>,
) -> Response {
    let response = async {
        let reader = dashboard.reader().await?;
        let task = reader.ledger.task(task).await?;
        download_response(reader, &task, &side.rollout_in(&task)?.to_string(), query.path.as_deref()).await
    };
    dashboard.or_problem_page(response.await)
}

pub(super) async fn verdict(
    State(dashboard): DashboardState,
    Path((_, task)): Path<(String, TaskId)>,
    Form(form): Form<VerdictForm>,
) -> Response {
    dashboard.or_problem_page(give_verdict(&dashboard, task, form.better).await)
}

async fn give_verdict(dashboard: &Dashboard, task: TaskId, better: Option<DuelSide>) -> Result<Response> {
    let reader = dashboard.reader().await?;
    let task = reader.ledger.task(task).await?;
    let winner = match better.map(|side| side.rollout_in(&task)).transpose()? {
        Some(Unit::Challenger) => DuelWinner::Challenger,
        Some(_) => DuelWinner::Champion,
        None => DuelWinner::Tie,
    };
    let request = VerdictRequest { stream: task.stream, task: format!("{}/{}", task.domain, task.name), winner };
    dashboard.call_owner(PageRequest::Verdict(request)).await?;
    let next_page = match reader.ledger.evolution::<Evolution>(&task.domain).await? {
        Some(evolution) if evolution.trial.is_none() => format!("/champions/{}", evolution.latest_stream),
        _ => format!("/duels/{}?after={}", url_encode(&task.domain), task.id),
    };
    Ok(dashboard.redirect(&next_page))
}
