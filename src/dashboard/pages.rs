//! Handles the pages that only read. Each handler names a template, and a function that gathers its view.
//!
//! A view is a JSON object whose keys are the variables that the template reads.

use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::de::value::{Error as DeserializeError, StrDeserializer};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::form::{non_blank, parse_pool, parse_sides};
use super::render::{ChampionCharts, PlanGraphs, StreamStatusView, fold_equal_rows, spending_by_role};
use super::state::{Dashboard, DashboardState};
use crate::api::evaluation::Pool;
use crate::api::workflows::WorkflowView;
use crate::error::{Problem, Result};
use crate::ledger::{StreamId, TaskState};
use crate::project::Project;
use crate::project::stock::EXAMPLE_TASKS;
use crate::promotion::review::readers_of_entry;
use crate::views::detail::{rollout_detail, task_detail};
use crate::views::entries::entry_view;
use crate::views::evolution::evolution_report;
use crate::views::method_stats::role_stats;
use crate::views::paging::{browse_entries, browse_streams, browse_tasks, promoted_entries};
use crate::views::report::stream_summary;

const EVENTS_SHOWN: u32 = 12;
const WORKFLOWS_SHOWN: u32 = 5;

/// These are the query parameters of all the pages. A filter that is left blank matches everything.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct PageQuery {
    page: usize,
    #[serde(rename = "q")]
    search_text: String,
    state: String,
    domain: String,
    experiment: String,
    stream: String,
    against: String,
    /// This names the action that led to the page, so that the page can confirm it.
    done: String,
}

impl PageQuery {
    /// Returns `None` if the `state` parameter names no state of a task.
    fn task_state(&self) -> Option<TaskState> {
        TaskState::deserialize(StrDeserializer::<DeserializeError>::new(&self.state)).ok()
    }
}

pub(super) async fn streams(State(dashboard): DashboardState, Query(query): Query<PageQuery>) -> Response {
    dashboard.page("streams.html", streams_page_view(&dashboard, &query).await)
}

async fn streams_page_view(dashboard: &Dashboard, query: &PageQuery) -> Result<Value> {
    let (status, paging) = browse_streams(&dashboard.reader().await?, query.page).await?;
    let workflow_rows = dashboard.reader().await?.ledger.latest_workflows(WORKFLOWS_SHOWN).await?;
    let workflows: Vec<WorkflowView> = workflow_rows.into_iter().map(WorkflowView::try_from).collect::<Result<_>>()?;
    let streams: Vec<StreamStatusView> = status.streams.iter().map(StreamStatusView::from).collect();
    Ok(json!({
        "status": status,
        "streams": streams,
        "workflows": workflows,
        "paging": paging,
        "activities": dashboard.activities().await,
        "first_run": suggest_first_run(&dashboard.project),
    }))
}

/// Returns the tasks and the cap for a first stream. A cap in dollars needs a price for every model.
fn suggest_first_run(project: &Project) -> Value {
    let tasks = ["tasks", EXAMPLE_TASKS].into_iter().find(|folder| project.root.join(folder).is_dir());
    let models = project.settings().map(|settings| settings.models).unwrap_or_default();
    let cap = if models.is_empty() {
        ""
    } else if models.values().all(|model| model.usd_per_million.is_some()) {
        " --max-usd 5"
    } else {
        " --max-tokens 1000000"
    };
    json!({"tasks": tasks.unwrap_or("TASKS"), "cap": cap})
}

pub(super) async fn stream(
    State(dashboard): DashboardState,
    Path(stream): Path<StreamId>,
    Query(query): Query<PageQuery>,
) -> Response {
    dashboard.page("stream.html", stream_page_view(&dashboard, stream, &query).await)
}

async fn stream_page_view(dashboard: &Dashboard, stream: StreamId, query: &PageQuery) -> Result<Value> {
    let reader = dashboard.reader().await?;
    let summary = stream_summary(&reader, stream).await?;
    let events = reader.ledger.last_events(stream, EVENTS_SHOWN).await?;
    let (tasks, paging) = browse_tasks(&reader, stream, query.task_state(), &query.search_text, query.page).await?;
    let config = reader.config(&reader.ledger.stream(stream).await?)?;
    Ok(json!({
        "stream": StreamStatusView::from(&summary),
        "is_evolving": config.learning_share.is_some(),
        "tasks": tasks,
        "paging": paging,
        "events": events,
        "activities": dashboard.activities().await,
        "filter": query,
    }))
}

pub(super) async fn champions(State(dashboard): DashboardState, Path(stream): Path<StreamId>) -> Response {
    dashboard.page("champions.html", champions_page_view(&dashboard, stream).await)
}

async fn champions_page_view(dashboard: &Dashboard, stream: StreamId) -> Result<Value> {
    let report = evolution_report(&dashboard.reader().await?, stream).await?;
    Ok(json!({"id": stream, "evolution": report.as_ref().map(ChampionCharts::of)}))
}

pub(super) async fn task(
    State(dashboard): DashboardState,
    Path((stream, domain, task)): Path<(StreamId, String, String)>,
) -> Response {
    let task_name = format!("{domain}/{task}");
    dashboard.page("task.html", task_page_view(&dashboard, stream, &task_name).await)
}

async fn task_page_view(dashboard: &Dashboard, stream: StreamId, task_name: &str) -> Result<Value> {
    let reader = dashboard.reader().await?;
    let task = reader.task(stream, task_name).await?;
    let detail = task_detail(&reader, &task).await?;
    let mut view = json!(detail);
    view["graphs"] = json!(PlanGraphs::lay_out(&detail.task.units));
    view["summary"] = json!(stream_summary(&reader, stream).await?);
    if let Some(learned) = &detail.task.summary.learned
        && let Some(entry_id) = &learned.entry
    {
        // The user may have taken the entry out of the library since the task wrote it.
        let entry = entry_view(&reader, entry_id, detail.experiment.as_deref()).await.ok();
        view["entry"] = json!(entry);
    }
    Ok(view)
}

pub(super) async fn rollout(
    State(dashboard): DashboardState,
    Path((stream, domain, task, unit)): Path<(StreamId, String, String, String)>,
) -> Response {
    let task_name = format!("{domain}/{task}");
    dashboard.page("rollout.html", rollout_page_view(&dashboard, stream, &task_name, &unit).await)
}

async fn rollout_page_view(dashboard: &Dashboard, stream: StreamId, task_name: &str, unit: &str) -> Result<Value> {
    let reader = dashboard.reader().await?;
    let task = reader.task(stream, task_name).await?;
    let detail = rollout_detail(&reader, &task, unit).await?;
    let mut view = json!(detail);
    view["row_groups"] = json!(fold_equal_rows(&detail.rows, detail.reference.is_some()));
    Ok(view)
}

pub(super) async fn library(State(dashboard): DashboardState, Query(query): Query<PageQuery>) -> Response {
    dashboard.page("library.html", library_page_view(&dashboard, &query).await)
}

async fn library_page_view(dashboard: &Dashboard, query: &PageQuery) -> Result<Value> {
    let reader = dashboard.reader().await?;
    let experiment = non_blank(&query.experiment);
    let domain = non_blank(&query.domain);
    let (listing, paging) =
        block_in_place(|| browse_entries(&reader, experiment, domain, &query.search_text, query.page))?;
    let promoted = promoted_entries(&reader, &listing).await?;
    Ok(json!({"library": listing, "promoted": promoted, "paging": paging, "filter": query}))
}

pub(super) async fn entry(
    State(dashboard): DashboardState,
    Path((domain, name)): Path<(String, String)>,
    Query(query): Query<PageQuery>,
) -> Response {
    let id = format!("{domain}/{name}");
    let mut view = entry_page_view(&dashboard, &id, &query.experiment).await;
    if let Ok(view) = &mut view {
        view["done"] = json!(query.done);
    }
    dashboard.page("entry.html", view)
}

/// The pages that preview a promotion or its undoing start from this view too.
pub(super) async fn entry_page_view(dashboard: &Dashboard, id: &str, experiment: &str) -> Result<Value> {
    let reader = dashboard.reader().await?;
    let entry = entry_view(&reader, id, non_blank(experiment)).await?;
    let readers = if entry.listed.revoked {
        readers_of_entry(&reader, &entry.branch, &entry.listed.id).await?
    } else {
        Vec::new()
    };
    Ok(json!({"entry": entry, "readers": readers, "experiment": experiment}))
}

pub(super) async fn results(State(dashboard): DashboardState, Query(query): Query<PageQuery>) -> Response {
    dashboard.page("results.html", results_page_view(&dashboard, &query).await)
}

/// If the query chooses no stream, the page shows the latest stream that delivers results.
async fn results_page_view(dashboard: &Dashboard, query: &PageQuery) -> Result<Value> {
    let reader = dashboard.reader().await?;
    let chosen_pool = parse_pool(&query.stream)?;
    let default_pool = reader.latest_delivering_stream().await?.map(Pool::from);
    let Some(pool) = chosen_pool.or(default_pool) else { return Ok(json!({})) };

    let summary = stream_summary(&reader, pool.0[0]).await?;
    let pool_name = pool.to_string();
    let sides = parse_sides(&pool_name, &query.against)?.unwrap_or_default();
    let mut spending = Vec::new();
    for &stream in sides.a.0.iter().chain(&sides.b.0) {
        let summary = stream_summary(&reader, stream).await?;
        let roles = role_stats(&reader, stream, summary.plan).await?;
        spending.push(json!({"stream": summary, "roles": spending_by_role(&roles)}));
    }
    let delivering_streams = reader.delivering_streams().await?;
    let stream_choices: Vec<String> = delivering_streams.into_iter().rev().map(|stream| stream.to_string()).collect();
    let evaluation = dashboard.evaluations.latest(&reader, sides).await?;
    Ok(json!({
        "stream": StreamStatusView::from(&summary),
        "name": pool_name,
        "against": query.against.trim(),
        "streams": stream_choices,
        "spending": spending,
        "results": evaluation.view,
        "is_fresh": evaluation.is_fresh,
    }))
}

/// Puts a page in place of the plain text with which axum rejects an address or a form. The status stays the same.
pub(super) async fn replace_plain_rejection(State(dashboard): DashboardState, response: Response) -> Response {
    let content_type = response.headers().get(CONTENT_TYPE);
    let is_page = content_type.is_some_and(|value| value.as_bytes().starts_with(b"text/html"));
    if is_page || !response.status().is_client_error() {
        return response;
    }
    let problem = Problem::bad_input("there is no such page", "go back, or start from Streams");
    (response.status(), dashboard.problem_page(&problem)).into_response()
}
