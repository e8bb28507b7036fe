//! Defines what a page's button asks of the project's owner.
//!
//! The dashboard hands each call to `hone ui`, which sends the request, and becomes the owner if there is none.

use serde_json::Value;
use tokio::sync::oneshot;

use crate::api::library::{NoteRequest, RevokeRequest};
use crate::api::promotion::{ApplyRequest, ProposeRequest, UndoRequest};
use crate::api::steer::{CancelRequest, PauseRequest, ResumeRequest, RetryRequest};
use crate::api::verdict::VerdictRequest;
use crate::api::workflows::WorkflowRequest;
use crate::error::Result;

pub(crate) struct OwnerCall {
    pub request: PageRequest,
    /// The owner's response is sent back to the page's handler on this channel.
    pub response_sender: oneshot::Sender<Result<Value>>,
}

/// Each variant holds the same request that the command of the same name sends.
#[expect(clippy::large_enum_variant, reason = "one of these is made for each click")]
pub(crate) enum PageRequest {
    Pause(PauseRequest),
    Resume(ResumeRequest),
    Cancel(CancelRequest),
    Retry(RetryRequest),
    Propose(ProposeRequest),
    Apply(ApplyRequest),
    Undo(UndoRequest),
    Note(NoteRequest),
    Revoke(RevokeRequest),
    Workflow(WorkflowRequest),
    Verdict(VerdictRequest),
}
