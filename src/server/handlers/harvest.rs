//! Answers the requests that make tasks from a repository.

use crate::api::harvest::{HarvestReport, HarvestRequest};
use crate::error::Result;
use crate::harvest::harvest_commits;
use crate::server::context::HandlerContext;

pub(in crate::server) async fn commits(context: HandlerContext, request: HarvestRequest) -> Result<HarvestReport> {
    harvest_commits(&context.owner, &request).await
}
