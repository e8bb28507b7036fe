//! Answers the requests that start, steer and free streams.

use crate::api::report::StreamSummary;
use crate::api::steer::{CancelRequest, PauseRequest, ResumeRequest, RetryRequest};
use crate::api::submit::{Estimate, EstimateRequest, SubmitRequest, SubmitResponse};
use crate::api::upkeep::{GcReport, GcRequest};
use crate::api::verdict::{VerdictRequest, VerdictResponse};
use crate::error::Result;
use crate::ledger::Caps;
use crate::scheduler::record_verdict;
use crate::server::context::HandlerContext;
use crate::streams::estimate::estimate_submission;
use crate::streams::gc::collect_garbage;
use crate::streams::steer::{SteerAction, StreamOrTask, steer_stream};
use crate::streams::submit::submit;
use crate::views::evolution::trial_view;
use crate::views::report::stream_summary;

pub(in crate::server) async fn submit_tasks(context: HandlerContext, request: SubmitRequest) -> Result<SubmitResponse> {
    submit(&context.owner, &request, context.abandoned()).await
}

pub(in crate::server) async fn estimate_tasks(context: HandlerContext, request: EstimateRequest) -> Result<Estimate> {
    let EstimateRequest(submission) = request;
    estimate_submission(context.reader(), &submission).await
}

pub(in crate::server) async fn pause(context: HandlerContext, request: PauseRequest) -> Result<StreamSummary> {
    let target = StreamOrTask { stream: request.stream, task: None };
    steer_and_summarise(&context, &target, SteerAction::Pause { now: request.now }).await
}

pub(in crate::server) async fn resume(context: HandlerContext, request: ResumeRequest) -> Result<StreamSummary> {
    let target = StreamOrTask { stream: request.stream, task: None };
    let caps = Caps::new(request.max_usd, request.max_tokens);
    steer_and_summarise(&context, &target, SteerAction::Resume(caps)).await
}

pub(in crate::server) async fn cancel(context: HandlerContext, request: CancelRequest) -> Result<StreamSummary> {
    if request.task.is_none() {
        context.workflows.cancel_stream(request.stream).await?;
        return stream_summary(context.reader(), request.stream).await;
    }
    let target = StreamOrTask { stream: request.stream, task: request.task };
    steer_and_summarise(&context, &target, SteerAction::Cancel).await
}

pub(in crate::server) async fn retry(context: HandlerContext, request: RetryRequest) -> Result<StreamSummary> {
    let target = StreamOrTask { stream: request.stream, task: request.task };
    steer_and_summarise(&context, &target, SteerAction::Retry).await
}

pub(in crate::server) async fn gc(context: HandlerContext, request: GcRequest) -> Result<GcReport> {
    collect_garbage(&context.owner, &request).await
}

pub(in crate::server) async fn verdict(context: HandlerContext, request: VerdictRequest) -> Result<VerdictResponse> {
    let _admission_guard = context.owner.admission_lock.lock().await;
    let task = context.reader().task(request.stream, &request.task).await?;
    let (evolution, news) = record_verdict(&context.owner.state, &task, request.winner).await?;
    Ok(VerdictResponse { trial: trial_view(&evolution), news })
}

async fn steer_and_summarise(
    context: &HandlerContext,
    target: &StreamOrTask,
    action: SteerAction,
) -> Result<StreamSummary> {
    steer_stream(&context.owner, target, action).await?;
    stream_summary(context.reader(), target.stream).await
}
