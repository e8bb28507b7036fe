//! Answers the requests that start or watch a workflow.

use tokio::time::timeout;

use crate::api::evaluation::GradeRequest;
use crate::api::promotion::{ApplyRequest, ProposeRequest, ProposeResponse};
use crate::api::workflows::{
    DistilRequest, ListWorkflowsRequest, WatchWorkflowRequest, WorkflowRequest, WorkflowResult, WorkflowView,
};
use crate::error::{Result, bail};
use crate::ledger::{StreamId, WorkflowState};
use crate::promotion::propose::propose_entry;
use crate::server::context::{HandlerContext, MAX_LONG_POLL};

const MAX_LISTED_WORKFLOWS: u32 = 100;

pub(in crate::server) async fn start(context: HandlerContext, request: WorkflowRequest) -> Result<WorkflowView> {
    context.workflows.start(request).await
}

pub(in crate::server) async fn list(context: HandlerContext, _: ListWorkflowsRequest) -> Result<Vec<WorkflowView>> {
    let rows = context.reader().ledger.latest_workflows(MAX_LISTED_WORKFLOWS).await?;
    rows.into_iter().map(WorkflowView::try_from).collect()
}

pub(in crate::server) async fn watch(context: HandlerContext, request: WatchWorkflowRequest) -> Result<WorkflowView> {
    if let Some(known_streams) = request.wait_past_streams {
        let change = context.workflows.wait(request.workflow, known_streams);
        if let Ok(result) = timeout(MAX_LONG_POLL, change).await {
            return result;
        }
    }
    context.workflows.view(request.workflow).await
}

pub(in crate::server) async fn grade(context: HandlerContext, request: GradeRequest) -> Result<Option<StreamId>> {
    let view = context.workflows.start(WorkflowRequest::Grade(request)).await?;
    if view.state == WorkflowState::Running {
        return Ok(view.latest_stream());
    }
    // The workflow ended at its first step: either it failed, or nothing was left to grade.
    view.into_result()?;
    Ok(None)
}

/// Only a proposal for a whole domain needs a workflow, since its entries must be distilled first.
pub(in crate::server) async fn propose(context: HandlerContext, request: ProposeRequest) -> Result<ProposeResponse> {
    let ProposeRequest {
        entry: None,
        domain: Some(domain),
        champion: None,
        proposal: None,
        experiment,
        with_memorised,
        keep: _,
    } = request
    else {
        return propose_entry(&context.owner, &request).await;
    };
    let distil_request = DistilRequest { domain, experiment, with_memorised };
    match context.workflows.run(WorkflowRequest::Distil(distil_request)).await? {
        WorkflowResult::Proposed(response) => Ok(response),
        _ => bail!("the distilling gave no proposal"),
    }
}

pub(in crate::server) async fn apply(context: HandlerContext, request: ApplyRequest) -> Result<()> {
    context.workflows.run(WorkflowRequest::Apply(request)).await?;
    Ok(())
}
