//! Handles the pages' buttons. Each button sends the owner the same request as the matching command does.

use axum::Form;
use axum::extract::{Path, State};
use axum::response::Response;
use serde::Deserialize;

use super::form::{non_blank, parse_cap, parse_sides};
use super::owner_call::PageRequest;
use super::promotions::entry_address;
use super::render::url_encode;
use super::state::{Dashboard, DashboardState};
use crate::api::evaluation::GradeRequest;
use crate::api::library::{NoteRequest, RevokeRequest};
use crate::api::promotion::{ApplyRequest, ProposeRequest, UndoRequest};
use crate::api::steer::{CancelRequest, PauseRequest, ResumeRequest, RetryRequest};
use crate::api::workflows::{TrialRequest, WorkflowRequest, WorkflowResult, WorkflowView};
use crate::error::{Problem, Result, bail};
use crate::ledger::{PromotionId, StreamId, TaskState, WorkflowState};
use crate::library::ConflictChoice;
use crate::task::ReadOptions;
use crate::text;

/// These are the fields of all the forms that post an action. Each form sends only a few of them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ActionForm {
    task: String,
    now: bool,
    /// The button is in the list of streams, to which the browser then returns.
    is_in_list: bool,
    max_usd: String,
    max_tokens: String,
    experiment: String,
    text: String,
    with_memorised: bool,
    keep: Option<ConflictChoice>,
    proposal: PromotionId,
    /// This is the path of a trial's held-out tasks.
    tasks: String,
    /// `stream` and `against` are the two sides of an evaluation, as the Results page names them.
    stream: String,
    against: String,
}

/// Handles the buttons that pause, resume, cancel and retry a stream or a task.
pub(super) async fn steer(
    State(dashboard): DashboardState,
    Path((stream, command)): Path<(StreamId, String)>,
    Form(form): Form<ActionForm>,
) -> Response {
    dashboard.or_problem_page(run_steer_command(&dashboard, stream, &command, &form).await)
}

async fn run_steer_command(
    dashboard: &Dashboard,
    stream: StreamId,
    command: &str,
    form: &ActionForm,
) -> Result<Response> {
    let request = steer_request(stream, command, form)?;
    if let Err(error) = dashboard.call_owner(request).await {
        // By the time of a second click on Retry, the retried work may be done. The refusal is then of no interest.
        let is_needless_retry = command == "retry" && is_done(dashboard, stream, non_blank(&form.task)).await?;
        if !is_needless_retry {
            return Err(error);
        }
    }
    let next_page = if form.is_in_list { "/".into() } else { format!("/streams/{stream}") };
    Ok(dashboard.redirect(&next_page))
}

fn steer_request(stream: StreamId, command: &str, form: &ActionForm) -> Result<PageRequest> {
    let task = non_blank(&form.task).map(String::from);
    let request = match command {
        "pause" => PageRequest::Pause(PauseRequest { stream, now: form.now }),
        "resume" => PageRequest::Resume(ResumeRequest {
            stream,
            max_usd: parse_cap(&form.max_usd)?,
            max_tokens: parse_cap(&form.max_tokens)?,
        }),
        "cancel" => PageRequest::Cancel(CancelRequest { stream, task }),
        "retry" => PageRequest::Retry(RetryRequest { stream, task }),
        _ => bail!(no_such_action()),
    };
    Ok(request)
}

/// Returns true if the task is done or, when no task is named, if the whole stream is done.
async fn is_done(dashboard: &Dashboard, stream: StreamId, task: Option<&str>) -> Result<bool> {
    let reader = dashboard.reader().await?;
    match task {
        Some(name) => Ok(reader.task(stream, name).await?.state == TaskState::Done),
        None => {
            let counts = reader.ledger.task_counts(stream).await?;
            Ok(counts.tasks_done == counts.tasks_total)
        }
    }
}

/// Handles the buttons that promote, annotate and revoke a library entry, and that undo its promotion.
pub(super) async fn review(
    State(dashboard): DashboardState,
    Path((domain, name, command)): Path<(String, String, String)>,
    Form(form): Form<ActionForm>,
) -> Response {
    dashboard.or_problem_page(run_review_command(&dashboard, &domain, &name, &command, &form).await)
}

async fn run_review_command(
    dashboard: &Dashboard,
    domain: &str,
    name: &str,
    command: &str,
    form: &ActionForm,
) -> Result<Response> {
    if command == "trial" {
        return start_trial(dashboard, form).await;
    }
    let request = review_request(format!("{domain}/{name}"), command, form)?;
    let entry_page = entry_address(domain, name);
    let query = format!("experiment={}", url_encode(&form.experiment));
    let response = match dashboard.call_owner(request).await.map_err(Problem::from) {
        Ok(response) => response,
        Err(problem) if problem.conflict.is_some() && form.keep.is_none() => {
            let conflict_page = format!("{entry_page}/conflict?{query}&with_memorised={}", form.with_memorised);
            return Ok(dashboard.redirect(&conflict_page));
        }
        Err(problem) => bail!(problem),
    };

    // `apply` confirms what `propose` shows, and `retract` confirms what `undo` shows.
    let next_page = match command {
        "propose" => format!("{entry_page}/promotion/{}?{query}", response["proposal"]),
        "undo" => format!("{entry_page}/undoing/{}?{query}", response["proposal"]),
        _ => format!("{entry_page}?{query}&done={command}"),
    };
    Ok(dashboard.redirect(&next_page))
}

fn review_request(id: String, command: &str, form: &ActionForm) -> Result<PageRequest> {
    let experiment = non_blank(&form.experiment).map(String::from);
    let text = text::unix_lines(&form.text);
    let proposal = form.proposal;
    let request = match command {
        "propose" => PageRequest::Propose(ProposeRequest {
            champion: None,
            entry: Some(id),
            experiment,
            with_memorised: form.with_memorised,
            keep: form.keep,
            ..ProposeRequest::default()
        }),
        "apply" => PageRequest::Apply(ApplyRequest { proposal, trial: None }),
        "undo" => PageRequest::Undo(UndoRequest { entry: Some(id), experiment, proposal: None, dry_run: true }),
        "retract" => PageRequest::Undo(UndoRequest { proposal: Some(proposal), ..UndoRequest::default() }),
        "note" => PageRequest::Note(NoteRequest { about: id, text, experiment }),
        "revoke" => PageRequest::Revoke(RevokeRequest { about: id, text, experiment }),
        _ => bail!(no_such_action()),
    };
    Ok(request)
}

async fn start_trial(dashboard: &Dashboard, form: &ActionForm) -> Result<Response> {
    let Some(tasks) = non_blank(&form.tasks) else {
        bail!(Problem::bad_input("the trial has no tasks", "go back and name a folder or a file"));
    };
    let request = TrialRequest {
        proposal: form.proposal,
        tasks: tasks.into(),
        read: ReadOptions::default(),
        max_usd: parse_cap(&form.max_usd)?,
        max_tokens: None,
    };
    start_workflow(dashboard, WorkflowRequest::Trial(request)).await?;
    Ok(dashboard.redirect("/"))
}

/// Handles the button of the Results page that grades the chosen streams.
pub(super) async fn grade(State(dashboard): DashboardState, Form(form): Form<ActionForm>) -> Response {
    dashboard.or_problem_page(start_grading(&dashboard, &form).await)
}

async fn start_grading(dashboard: &Dashboard, form: &ActionForm) -> Result<Response> {
    let sides = parse_sides(&form.stream, &form.against)?.ok_or_else(no_such_action)?;
    let request = GradeRequest { sides, max_usd: parse_cap(&form.max_usd)?, ..GradeRequest::default() };
    start_workflow(dashboard, WorkflowRequest::Grade(request)).await?;
    let results_page = format!("/results?stream={}&against={}", url_encode(&form.stream), url_encode(&form.against));
    Ok(dashboard.redirect(&results_page))
}

/// Starts a workflow. Fails if the workflow fails at once, or at once declines to merge its proposal.
async fn start_workflow(dashboard: &Dashboard, request: WorkflowRequest) -> Result<()> {
    let response = dashboard.call_owner(PageRequest::Workflow(request)).await?;
    let view: WorkflowView = serde_json::from_value(response)?;
    if view.state == WorkflowState::Running {
        return Ok(());
    }
    match view.into_result()? {
        WorkflowResult::NotMerged { why, .. } => Err(why.into()),
        _ => Ok(()),
    }
}

fn no_such_action() -> Problem {
    Problem::bad_input("there is no such action", "go back, and use one of the page's buttons")
}
