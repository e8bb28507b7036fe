//! Holds what all of the dashboard's handlers share, and makes their responses.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::{Html, IntoResponse, Redirect, Response};
use serde_json::{Value, json};
use tokio::sync::{OnceCell, mpsc, oneshot};

use super::evaluation_cache::EvaluationCache;
use super::owner_call::{OwnerCall, PageRequest};
use super::render::render_template;
use crate::api::client::ApiClient;
use crate::api::route::status_of;
use crate::api::upkeep::ActivitiesRequest;
use crate::error::{Context, Problem, Result};
use crate::project::Project;
use crate::records::reader::ProjectReader;
use crate::system::activity::ActivityView;

/// A page does not wait longer than this for an owner that is suspended or overloaded.
const MAX_WAIT_FOR_OWNER: Duration = Duration::from_millis(500);

pub(super) type DashboardState = State<Arc<Dashboard>>;

pub(super) struct Dashboard {
    pub project: Project,
    /// Every address starts with this, which is `/TOKEN`. The token is in the path and not in a cookie, because a
    /// browser would send a cookie to every other port of this machine.
    pub root: String,
    reader: OnceCell<ProjectReader>,
    pub evaluations: EvaluationCache,
    owner_calls: mpsc::UnboundedSender<OwnerCall>,
}

impl Dashboard {
    pub(super) fn new(project: Project, root: String, owner_calls: mpsc::UnboundedSender<OwnerCall>) -> Self {
        Self { project, root, reader: OnceCell::new(), evaluations: EvaluationCache::default(), owner_calls }
    }

    pub(super) async fn reader(&self) -> Result<ProjectReader> {
        // Until the first stream there is no ledger, so a reader that was kept would never see one.
        if !self.project.ledger().exists() {
            return ProjectReader::open(&self.project).await;
        }
        let reader = self.reader.get_or_try_init(|| ProjectReader::open(&self.project)).await?;
        Ok(reader.clone())
    }

    /// Sends a request to the project's owner, and returns the owner's response as JSON.
    pub(super) async fn call_owner(&self, request: PageRequest) -> Result<Value> {
        let (sender, receiver) = oneshot::channel();
        // A call that cannot be sent is dropped along with its sender, which the receiver reports.
        let _ = self.owner_calls.send(OwnerCall { request, response_sender: sender });
        receiver.await.context("`hone ui` is stopping")?
    }

    /// Asks the project's owner what it is busy with. A project that has no owner is busy with nothing.
    pub(super) async fn activities(&self) -> Vec<ActivityView> {
        let ask = async { ApiClient::connect(&self.project).await?.send(&ActivitiesRequest {}).await.ok() };
        tokio::time::timeout(MAX_WAIT_FOR_OWNER, ask).await.ok().flatten().unwrap_or_default()
    }

    /// Renders a template with the variables in `view`, and with those that every page needs.
    pub(super) fn render(&self, template: &str, mut view: Value) -> Result<Response> {
        let project_name = self.project.root.file_name().unwrap_or_default().to_string_lossy();
        view["root"] = json!(self.root);
        view["project"] = json!(project_name);
        Ok(Html(render_template(template, &view)?).into_response())
    }

    /// Renders a template, or the problem page if the view could not be read or the template fails.
    pub(super) fn page(&self, template: &str, view: Result<Value>) -> Response {
        self.or_problem_page(view.and_then(|view| self.render(template, view)))
    }

    pub(super) fn or_problem_page(&self, response: Result<Response>) -> Response {
        response.unwrap_or_else(|error| self.problem_page(&Problem::from(error)))
    }

    /// Falls back to plain text if the problem page itself cannot be rendered.
    pub(super) fn problem_page(&self, problem: &Problem) -> Response {
        let page = self.render("problem.html", json!({"problem": problem}));
        let body = page.unwrap_or_else(|_| problem.message().into_response());
        (status_of(problem), body).into_response()
    }

    /// Redirects to one of the dashboard's pages. `path` starts with a slash, and leaves out the token.
    pub(super) fn redirect(&self, path: &str) -> Response {
        Redirect::to(&format!("{}{path}", self.root)).into_response()
    }
}
