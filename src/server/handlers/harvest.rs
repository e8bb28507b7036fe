//! Answers the requests that make tasks from a repository or a corpus.

use futures_util::FutureExt;

use crate::api::harvest::{HarvestReport, HarvestRequest};
use crate::api::harvest_sessions::{HarvestSessionsRequest, SessionsReport};
use crate::api::questions::{QuestionsReport, QuestionsRequest};
use crate::error::Result;
use crate::harvest::{harvest_commits, harvest_sessions, write_questions};
use crate::server::context::HandlerContext;

pub(in crate::server) async fn commits(context: HandlerContext, request: HarvestRequest) -> Result<HarvestReport> {
    harvest_commits(&context.owner, &request).await
}

pub(in crate::server) async fn sessions(
    context: HandlerContext,
    request: HarvestSessionsRequest,
) -> Result<SessionsReport> {
    harvest_sessions(&context.owner, &request, || context.abandoned().now_or_never().is_some()).await
}

pub(in crate::server) async fn questions(
    context: HandlerContext,
    request: QuestionsRequest,
) -> Result<QuestionsReport> {
    write_questions(&context.owner, &request).await
}
