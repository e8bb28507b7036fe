//! Holds one handler for each request. A handler is thin: it calls the operation that answers the request.

pub(super) mod doctor;
pub(super) mod evaluation;
pub(super) mod harvest;
pub(super) mod library;
pub(super) mod search;
pub(super) mod streams;
pub(super) mod views;
pub(super) mod workflows;
