//! Starts a workflow in the project's owner, and follows it. Under a daemon, the workflow outlives the command.

use super::connection::OwnerConnection;
use super::follow::{Verbosity, follow_stream};
use super::print;
use super::submit::check_stream_outcome;
use crate::api::workflows::{WatchWorkflowRequest, WorkflowRequest, WorkflowResult, WorkflowView};
use crate::error::Result;
use crate::ledger::{StreamPurpose, StreamState, WorkflowState, WorkflowStream};
use crate::records::reader::ProjectReader;
use crate::views::report::stream_summary;

pub(super) async fn run_workflow(connection: &mut OwnerConnection, request: WorkflowRequest) -> Result<WorkflowResult> {
    let reader = ProjectReader::open(&connection.project).await?;
    let after = reader.ledger.latest_event_id().await?;
    let view = connection.send(&request).await?;
    let result = follow_workflow(connection, &reader, view, after).await;
    reader.ledger.close().await;
    result
}

/// Follows each of a workflow's streams in turn, and shows their events whose id is greater than `after`. It fails if
/// one of the streams pauses.
pub(super) async fn follow_workflow(
    connection: &mut OwnerConnection,
    reader: &ProjectReader,
    mut view: WorkflowView,
    after: i64,
) -> Result<WorkflowResult> {
    let mut streams_followed = 0;
    loop {
        for &workflow_stream in &view.streams[streams_followed..] {
            let verbosity = announce(workflow_stream);
            follow_stream(connection, reader, workflow_stream.stream, after, verbosity).await?;
        }
        streams_followed = view.streams.len();
        if view.state != WorkflowState::Running {
            return Ok(view.into_result()?);
        }
        if let Some(stream) = view.latest_stream() {
            let summary = stream_summary(reader, stream).await?;
            if summary.state == StreamState::Paused {
                check_stream_outcome(&summary)?;
            }
        }
        let request = WatchWorkflowRequest { workflow: view.workflow, wait_past_streams: Some(streams_followed) };
        view = connection.send(&request).await?;
    }
}

/// Tells the user what a stream is for, and returns how much of its progress to show.
fn announce(WorkflowStream { stream, purpose }: WorkflowStream) -> Verbosity {
    let activity = match purpose {
        StreamPurpose::WithoutChange => "solving without the change",
        StreamPurpose::WithChange => "solving with the change",
        StreamPurpose::Grading => "grading",
        // Distilling is a single session, and the proposal that is printed next says all there is to say about it.
        StreamPurpose::Distilling => return Verbosity::Warnings,
    };
    print::progress(format!("{activity}, as stream {stream}"));
    Verbosity::Stream.unless_verbose()
}
