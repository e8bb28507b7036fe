//! Answers the requests about the library and the harness.

use tokio::task::block_in_place;

use crate::api::import_export::{ExportRequest, ImportRequest, TransferReport};
use crate::api::library::{
    Blame, BlameRequest, LibraryListing, ListEntriesRequest, NoteRequest, NoteResponse, RevokeRequest, RevokeResponse,
};
use crate::api::promotion::{UndoRequest, UndoResponse};
use crate::error::Result;
use crate::import_export::{IfEmpty, WriteOptions, export_harness, import_harness};
use crate::promotion::apply::undo_promotion;
use crate::promotion::blame::blame_file;
use crate::promotion::review::{add_note, revoke_entry};
use crate::server::context::HandlerContext;
use crate::views::entries::list_entries;

const DEFAULT_IMPORT_FOLDER: &str = "harness";

pub(in crate::server) async fn list(context: HandlerContext, request: ListEntriesRequest) -> Result<LibraryListing> {
    block_in_place(|| list_entries(context.reader(), request.experiment.as_deref(), request.domain.as_deref()))
}

pub(in crate::server) async fn note(context: HandlerContext, request: NoteRequest) -> Result<NoteResponse> {
    add_note(&context.owner, &request).await
}

pub(in crate::server) async fn revoke(context: HandlerContext, request: RevokeRequest) -> Result<RevokeResponse> {
    revoke_entry(&context.owner, &request).await
}

pub(in crate::server) async fn blame(context: HandlerContext, request: BlameRequest) -> Result<Blame> {
    blame_file(context.reader(), &request.file).await
}

pub(in crate::server) async fn undo(context: HandlerContext, request: UndoRequest) -> Result<UndoResponse> {
    undo_promotion(&context.owner, &request).await
}

pub(in crate::server) async fn import(context: HandlerContext, request: ImportRequest) -> Result<TransferReport> {
    let reader = context.reader();
    let source = reader.project.root.join(request.path);
    let destination = request.into.unwrap_or(DEFAULT_IMPORT_FOLDER.into());
    let options = WriteOptions { force: request.force, dry_run: request.dry_run };
    block_in_place(|| import_harness(reader, &source, &destination, options, IfEmpty::Refuse))
}

pub(in crate::server) async fn export(context: HandlerContext, request: ExportRequest) -> Result<TransferReport> {
    export_harness(context.reader(), &request).await
}
