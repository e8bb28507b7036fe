//! Lists the handler of every route. Each request's method and path stand beside its type, in `api/`.
//!
//! The OpenAPI document lists the routes in this order.

use serde_json::Value;

use super::context::HandlerContext;
use super::handlers::{doctor, evaluation, harvest, library, search, streams, views, workflows};
use super::router::ApiRoutes;
use crate::api::upkeep::OpenApiRequest;
use crate::error::Result;

pub(super) fn all_routes() -> ApiRoutes {
    ApiRoutes::new()
        .add(streams::submit_tasks)
        .add(streams::estimate_tasks)
        .add(streams::pause)
        .add(streams::resume)
        .add(streams::cancel)
        .add(streams::retry)
        .add(streams::gc)
        .add(streams::verdict)
        .add(views::owner_info)
        .add(views::activities)
        .add(views::status)
        .add(views::summary)
        .add(views::report)
        .add(views::report_page)
        .add(views::table)
        .add(views::show)
        .add_raw(views::download)
        .add(views::events)
        .add(library::list)
        .add(library::note)
        .add(library::revoke)
        .add(library::blame)
        .add(library::undo)
        .add(library::import)
        .add(library::export)
        .add(harvest::commits)
        .add(harvest::sessions)
        .add(harvest::questions)
        .add(workflows::start)
        .add(workflows::list)
        .add(workflows::watch)
        .add(workflows::grade)
        .add(workflows::propose)
        .add(workflows::apply)
        .add(evaluation::evaluate)
        .add(evaluation::estimate_grading)
        .add(evaluation::replace_answer_keys)
        .add(doctor::check_project)
        .add(search::embed)
        .add(search::rank)
        .add(search::index_corpus)
        .add(search::episodes)
        .add(search::turns)
        .add(search::document)
        .add(openapi_document)
}

async fn openapi_document(_: HandlerContext, _: OpenApiRequest) -> Result<Value> {
    Ok(all_routes().into_openapi_document())
}
