//! Answers the requests that read the project's records and change none of them.

use axum::response::Response;
use tokio::time::{Instant, sleep_until};

use crate::api::report::{
    EventsRequest, ProjectStatus, ReportPageRequest, ReportRequest, StatusRequest, StreamReport, StreamSummary,
    SummaryRequest, TableRequest,
};
use crate::api::show::{DownloadRequest, ShowRequest, ShowResponse};
use crate::api::upkeep::{ActivitiesRequest, OwnerInfo, OwnerRequest};
use crate::dashboard::{download_response, render};
use crate::error::Result;
use crate::ledger::Event;
use crate::server::context::{HandlerContext, MAX_LONG_POLL};
use crate::system::activity::{ActivityView, running_activities};
use crate::views::report::{export_table, project_status, stream_report, stream_summary};
use crate::views::show::show_by_id;

pub(in crate::server) async fn owner_info(context: HandlerContext, _: OwnerRequest) -> Result<OwnerInfo> {
    Ok(context.owner.info.clone())
}

pub(in crate::server) async fn activities(_: HandlerContext, _: ActivitiesRequest) -> Result<Vec<ActivityView>> {
    Ok(running_activities())
}

pub(in crate::server) async fn status(context: HandlerContext, _: StatusRequest) -> Result<ProjectStatus> {
    project_status(context.reader()).await
}

pub(in crate::server) async fn summary(context: HandlerContext, request: SummaryRequest) -> Result<StreamSummary> {
    stream_summary(context.reader(), request.stream).await
}

pub(in crate::server) async fn report(context: HandlerContext, request: ReportRequest) -> Result<StreamReport> {
    stream_report(context.reader(), request.stream).await
}

pub(in crate::server) async fn report_page(context: HandlerContext, request: ReportPageRequest) -> Result<String> {
    render::report(context.reader(), request.stream).await
}

pub(in crate::server) async fn table(context: HandlerContext, request: TableRequest) -> Result<()> {
    let reader = context.reader();
    let file = reader.project.root.join(request.out);
    export_table(reader, request.stream, &file).await
}

pub(in crate::server) async fn show(context: HandlerContext, request: ShowRequest) -> Result<ShowResponse> {
    show_by_id(context.reader(), &request.id, request.experiment.as_deref()).await
}

pub(in crate::server) async fn download(context: HandlerContext, request: DownloadRequest) -> Result<Response> {
    let reader = context.reader();
    let task = reader.task(request.stream, &format!("{}/{}", request.domain, request.task)).await?;
    download_response(reader.clone(), &task, &request.unit, request.path.as_deref()).await
}

pub(in crate::server) async fn events(context: HandlerContext, request: EventsRequest) -> Result<Vec<Event>> {
    let ledger = &context.reader().ledger;
    let deadline = Instant::now() + MAX_LONG_POLL;
    let mut shutdown = context.shutdown.clone();
    let mut commits = ledger.commits()?;
    loop {
        let events = ledger.events(request.stream, request.after).await?;
        if !events.is_empty() || !request.wait {
            return Ok(events);
        }
        tokio::select! {
            biased;
            Ok(()) = commits.changed() => {}
            () = sleep_until(deadline) => return Ok(events),
            _ = shutdown.changed() => return Ok(events),
        }
    }
}
