//! Shows a stream's progress until it ends or pauses, for a command that set the stream going.
//!
//! Ctrl-C pauses the stream. If another command was running the stream and has stopped, this one takes it over.

use std::time::{Duration, Instant};

use serde::de::IgnoredAny;

use super::connection::{OwnerConnection, RECONNECT_DELAY};
use super::describe::{describe_event, describe_progress};
use super::events::EVENT_BATCH_DELAY;
use super::print;
use super::progress_line::ProgressLine;
use super::signals::{StopSignals, StopUrgency};
use crate::api::report::StreamReport;
use crate::api::steer::{PauseRequest, ResumeRequest};
use crate::error::{PausedBy, Result};
use crate::ledger::{Event, EventKind, StreamId, StreamState};
use crate::records::reader::ProjectReader;
use crate::views::report::{stream_report, stream_summary};

const ENDINGS: [StreamState; 4] = [StreamState::Done, StreamState::Failed, StreamState::Cancelled, StreamState::Paused];
/// The progress line's figures are read from the ledger at most this often.
const MIN_REFRESH_INTERVAL: Duration = Duration::from_millis(500);
/// The figures are read this often while no event arrives.
const IDLE_REFRESH_INTERVAL: Duration = Duration::from_secs(1);

/// Says which events are shown. Each level also shows the events of the levels before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Verbosity {
    Nothing,
    Warnings,
    Stream,
    Tasks,
    Units,
}

impl Verbosity {
    /// Returns this level, unless the user has asked for everything.
    pub(super) fn unless_verbose(self) -> Self {
        if print::is_verbose() { Self::Units } else { self }
    }

    fn shows(self, event: &Event) -> bool {
        let needed = match event.kind {
            // The summary that follows says how the stream has ended.
            EventKind::Stream if ENDINGS.iter().any(|ending| ending.to_string() == event.text) => Self::Tasks,
            // A command that follows a workflow prints its result by itself.
            EventKind::Unit | EventKind::Workflow => Self::Units,
            // One cause may end every attempt that is in flight, and the summary gives it once.
            EventKind::Task | EventKind::Attempt => Self::Tasks,
            EventKind::Stream | EventKind::Step => Self::Stream,
            EventKind::Waiting | EventKind::Warning => Self::Warnings,
        };
        self >= needed
    }
}

/// Follows the stream, and then returns its report and closes the reader.
pub(super) async fn follow_and_report(
    connection: &mut OwnerConnection,
    reader: ProjectReader,
    stream: StreamId,
    after: i64,
    verbosity: Verbosity,
) -> Result<StreamReport> {
    follow_stream(connection, &reader, stream, after, verbosity).await?;
    let report = stream_report(&reader, stream).await;
    reader.ledger.close().await;
    report
}

/// Shows the events whose id is greater than `after`, until the stream ends or pauses.
pub(super) async fn follow_stream(
    connection: &mut OwnerConnection,
    reader: &ProjectReader,
    stream: StreamId,
    mut after: i64,
    verbosity: Verbosity,
) -> Result<()> {
    let mut signals = StopSignals::catch()?;
    let progress = ProgressLine::start()?;
    let mut next_refresh = Instant::now();
    loop {
        // The state is read before the events, so that a stream that has stopped has no events left to miss.
        let current = reader.current_stream(stream).await?;
        let events = reader.ledger.events(Some(stream), after).await?;
        for event in &events {
            after = event.id;
            if verbosity.shows(event) {
                progress.print(&describe_event(event));
            }
        }
        if progress.is_drawn() && next_refresh <= Instant::now() {
            progress.show(&describe_progress(&stream_summary(reader, stream).await?));
            next_refresh = Instant::now() + MIN_REFRESH_INTERVAL;
        }
        if !events.is_empty() {
            tokio::time::sleep(EVENT_BATCH_DELAY).await;
            continue;
        }

        if current.state != StreamState::Running {
            let was_interrupted = current.paused_by == Some(PausedBy::Interruption);
            // Whoever stops a daemon means the spending to stop, so only another command's stream is taken over.
            let owner_was_another_command = connection.own_server.is_none() && !connection.owner_is_daemon();
            let takes_over = was_interrupted && owner_was_another_command && !signals.any_received();
            if !takes_over {
                break;
            }
            progress.print("the hone that ran this stream has stopped, so this one takes it over");
            connection.send_ignoring_response(&ResumeRequest { stream, max_usd: None, max_tokens: None }).await?;
            continue;
        }

        tokio::select! {
            waited = connection.client.wait_for_event(stream, after) => {
                if waited.is_err() {
                    tokio::time::sleep(RECONNECT_DELAY).await;
                }
            }
            () = tokio::time::sleep(IDLE_REFRESH_INTERVAL), if progress.is_drawn() => {}
            Err(error) = own_server_ended(connection) => return Err(error),
            urgency = signals.next() => {
                progress.print(stopping_notice(urgency));
                stop_stream(connection, stream, urgency).await;
            }
        }
    }
    Ok(())
}

/// Returns `Ok` at once if this process is not the owner.
async fn own_server_ended(connection: &OwnerConnection) -> Result<()> {
    match &connection.own_server {
        Some(server) => server.ownership.wait_for_scheduler().await,
        None => Ok(()),
    }
}

fn stopping_notice(urgency: StopUrgency) -> &'static str {
    match urgency {
        StopUrgency::Graceful => "letting the units in flight finish; press Ctrl-C again to stop them now",
        StopUrgency::Immediate => "stopping now",
    }
}

async fn stop_stream(connection: &OwnerConnection, stream: StreamId, urgency: StopUrgency) {
    let now = urgency == StopUrgency::Immediate;
    match &connection.own_server {
        Some(server) => server.ownership.stop(now).await,
        None => {
            // If the owner has gone, the stream has stopped anyway.
            let _ = connection.client.send_and_read_as::<IgnoredAny>(&PauseRequest { stream, now }).await;
        }
    }
}
