//! Sends the request of `hone pause`, `resume`, `cancel` or `retry`, and prints what became of the stream.

use super::connection::OwnerConnection;
use super::current_project::find_project;
use super::describe::{describe_event, describe_stream};
use super::follow::{Verbosity, follow_and_report};
use super::print::{self, OutputFormat};
use super::submit::finish_with_report;
use crate::api::route::ApiRequest;
use crate::error::Result;
use crate::ledger::{EventKind, StreamId};
use crate::records::reader::ProjectReader;
use crate::views::report::stream_summary;

#[derive(PartialEq)]
pub(super) enum SteerEffect {
    StartsWork,
    StopsWork,
}

/// If the request starts work and there is no daemon to do it, this command stays until the stream stops.
pub(super) async fn steer(
    stream: StreamId,
    request: impl ApiRequest,
    effect: SteerEffect,
    format: OutputFormat,
) -> Result<()> {
    let project = find_project()?;
    let report = OwnerConnection::with(&project, async |connection| {
        let reader = ProjectReader::open(&project).await?;
        let after = reader.ledger.latest_event_id().await?;
        connection.send_ignoring_response(&request).await?;
        if effect == SteerEffect::StartsWork && !connection.owner_is_daemon() {
            let report =
                follow_and_report(connection, reader, stream, after, Verbosity::Stream.unless_verbose()).await?;
            return Ok(Some(report));
        }
        // The command does not follow the stream, so this is its only chance to show warnings about changed settings.
        print_warnings(&reader, stream, after).await?;
        format.print(&stream_summary(&reader, stream).await?, describe_stream)?;
        Ok(None)
    })
    .await?;
    match report {
        Some(report) => finish_with_report(&report, &project, format),
        None => Ok(()),
    }
}

async fn print_warnings(reader: &ProjectReader, stream: StreamId, after: i64) -> Result<()> {
    for event in reader.ledger.events(Some(stream), after).await? {
        if event.kind == EventKind::Warning {
            print::progress(describe_event(&event));
        }
    }
    Ok(())
}
