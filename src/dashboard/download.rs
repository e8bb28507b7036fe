//! Sends a delivered file byte for byte, as an attachment, so that no browser opens it as a page.

use std::io::{self, Write};

use axum::body::{Body, Bytes};
use axum::extract::{Path, Query, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tokio::sync::mpsc;

use super::render::url_encode;
use super::state::DashboardState;
use crate::error::Result;
use crate::ledger::{StreamId, TaskRow};
use crate::records::reader::ProjectReader;
use crate::store::Hash;
use crate::text;
use crate::views::detail::delivered_file;

/// At most this many chunks wait to be sent, so that a file of a gigabyte is never in memory.
const MAX_BUFFERED_CHUNKS: usize = 4;

#[derive(Deserialize)]
pub(super) struct DownloadQuery {
    pub path: Option<String>,
}

pub(super) async fn file(
    State(dashboard): DashboardState,
    Path((stream, domain, task, unit)): Path<(StreamId, String, String, String)>,
    Query(query): Query<DownloadQuery>,
) -> Response {
    let response = async {
        let reader = dashboard.reader().await?;
        let task = reader.task(stream, &format!("{domain}/{task}")).await?;
        download_response(reader, &task, &unit, query.path.as_deref()).await
    };
    dashboard.or_problem_page(response.await)
}

/// Streams the rollout's file at `path`, or the rollout's final message if there is no path.
pub(crate) async fn download_response(
    reader: ProjectReader,
    task: &TaskRow,
    unit: &str,
    path: Option<&str>,
) -> Result<Response> {
    let (path, file) = delivered_file(&reader, task, unit, path).await?;
    let body = stream_from_store(reader, file.hash);
    let file_name = path.rsplit('/').next().unwrap_or_default();
    let encoded_name = url_encode(&text::printable(file_name));
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".into()),
        (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{encoded_name}")),
    ];
    Ok((headers, body).into_response())
}

fn stream_from_store(reader: ProjectReader, hash: Hash) -> Body {
    let (sender, mut chunks) = mpsc::channel(MAX_BUFFERED_CHUNKS);
    tokio::task::spawn_blocking(move || {
        // A file that does not match its hash breaks the download off, so that it cannot pass for a whole file.
        if let Err(error) = reader.store.copy(hash, &mut ChunkSender(sender.clone())) {
            let _ = sender.blocking_send(Err(error));
        }
    });
    Body::from_stream(futures_util::stream::poll_fn(move |context| chunks.poll_recv(context)))
}

/// Passes each write on to the response's body, and blocks while the client is behind.
struct ChunkSender(mpsc::Sender<Result<Bytes>>);

impl Write for ChunkSender {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        match self.0.blocking_send(Ok(Bytes::copy_from_slice(chunk))) {
            Ok(()) => Ok(chunk.len()),
            Err(_) => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
