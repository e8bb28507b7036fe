//! `hone ui` serves the dashboard, and passes its pages' requests on to the project's owner.

use std::io::IsTerminal;

use clap::Args;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::Value;
use tokio::sync::mpsc;

use crate::api::steer::{ResumeRequest, RetryRequest};
use crate::cli::connection::OwnerConnection;
use crate::cli::current_project::find_project;
use crate::cli::follow::{Verbosity, follow_stream};
use crate::cli::print;
use crate::cli::signals::StopSignals;
use crate::cli::workflow::follow_workflow;
use crate::dashboard::{self, OwnerCall, PageRequest};
use crate::error::Result;
use crate::ledger::StreamState;
use crate::project::Project;
use crate::records::reader::ProjectReader;

const ANY_FREE_PORT: u16 = 0;

#[derive(Args)]
pub(super) struct UiArgs {
    /// On 127.0.0.1 [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the address, and start no browser
    #[arg(long)]
    no_open: bool,
}

impl UiArgs {
    pub(super) async fn run(self) -> Result<()> {
        let project = find_project()?;
        let mut signals = StopSignals::catch()?;
        let (call_sender, mut calls) = mpsc::unbounded_channel();
        let address = dashboard::start(&project, self.port.unwrap_or(ANY_FREE_PORT), call_sender).await?;
        print::result(&address);
        print::progress("Whoever has this address can steer the project. Ctrl-C ends the dashboard.");
        let wants_browser = !self.no_open && std::io::stdout().is_terminal();
        if wants_browser && open_browser(&project, &address).is_err() {
            print::progress("No browser could be started, so open the address yourself.");
        }

        let mut calls_in_progress = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(call) = calls.recv() => calls_in_progress.push(handle_call(&project, call)),
                Some(()) = calls_in_progress.next() => {}
                _ = signals.next() => break,
            }
        }
        // New calls are refused from here on, and those in progress run to their end.
        drop(calls);
        calls_in_progress.collect::<()>().await;
        Ok(())
    }
}

/// The address is a secret, and every user of the machine can read a command line. The browser is therefore given a
/// private file that redirects to the address.
fn open_browser(project: &Project, address: &str) -> Result<()> {
    project.create_state_folder()?;
    let file = project.state_folder().join("dashboard.html");
    std::fs::write(&file, format!("<!doctype html><meta http-equiv=refresh content='0; url={address}'>"))?;
    Ok(open::that_detached(file)?)
}

/// Sends a page's request. If it starts work and there is no daemon, this process stays with that work to its end, as
/// the command of the same name would.
async fn handle_call(project: &Project, OwnerCall { request, response_sender }: OwnerCall) {
    let mut waiting_page = Some(response_sender);
    let result = OwnerConnection::with(project, async |connection| {
        let reader = ProjectReader::open(project).await?;
        let after = reader.ledger.latest_event_id().await?;
        let response = send_page_request(connection, &request).await?;
        let must_stay = starts_work(&request) && !connection.owner_is_daemon();
        if !must_stay {
            return Ok(response);
        }
        // The page is answered first, since the work may take hours.
        if let Some(page) = waiting_page.take() {
            let _ = page.send(Ok(response.clone()));
        }
        let followed = match request {
            PageRequest::Resume(ResumeRequest { stream, .. }) | PageRequest::Retry(RetryRequest { stream, .. }) => {
                follow_stream(connection, &reader, stream, after, Verbosity::Tasks).await
            }
            _ => follow_workflow(connection, &reader, serde_json::from_value(response.clone())?, after).await.map(drop),
        };
        stay_for_other_streams(connection, &reader).await?;
        followed.map(|()| response)
    })
    .await;
    if let Some(page) = waiting_page {
        // The page may have been closed, and then nobody needs the answer.
        let _ = page.send(result);
    } else if let Err(error) = result {
        print::problem(&error.into());
    }
}

/// The call that made this process the owner runs the streams of later calls too, which would stop if it ended.
async fn stay_for_other_streams(connection: &mut OwnerConnection, reader: &ProjectReader) -> Result<()> {
    while connection.own_server.is_some() {
        let streams = reader.ledger.streams().await?;
        let Some(running) = streams.iter().find(|stream| stream.state == StreamState::Running) else { break };
        let after = reader.ledger.latest_event_id().await?;
        follow_stream(connection, reader, running.id, after, Verbosity::Nothing).await?;
    }
    Ok(())
}

fn starts_work(request: &PageRequest) -> bool {
    matches!(request, PageRequest::Resume(_) | PageRequest::Retry(_) | PageRequest::Workflow(_))
}

async fn send_page_request(connection: &mut OwnerConnection, request: &PageRequest) -> Result<Value> {
    match request {
        PageRequest::Pause(request) => connection.send_and_read_as(request).await,
        PageRequest::Resume(request) => connection.send_and_read_as(request).await,
        PageRequest::Cancel(request) => connection.send_and_read_as(request).await,
        PageRequest::Retry(request) => connection.send_and_read_as(request).await,
        PageRequest::Propose(request) => connection.send_and_read_as(request).await,
        PageRequest::Apply(request) => connection.send_and_read_as(request).await,
        PageRequest::Undo(request) => connection.send_and_read_as(request).await,
        PageRequest::Note(request) => connection.send_and_read_as(request).await,
        PageRequest::Revoke(request) => connection.send_and_read_as(request).await,
        PageRequest::Workflow(request) => connection.send_and_read_as(request).await,
        PageRequest::Verdict(request) => connection.send_and_read_as(request).await,
    }
}
