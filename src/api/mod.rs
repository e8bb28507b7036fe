//! Defines every type that passes between the project's owner and its clients. Each route has one request type.
//!
//! The commands print these same types for `--json`. `server/routes.rs` gives each request its handler.
//!
//! The doc comments on these types and their fields become the descriptions in the OpenAPI document, so they are
//! written for a user of the API. The names of the types are published there too.

pub(crate) mod client;
pub(crate) mod evaluation;
pub(crate) mod harvest;
pub(crate) mod harvest_sessions;
pub(crate) mod import_export;
pub(crate) mod library;
pub(crate) mod openapi;
pub(crate) mod promotion;
pub(crate) mod questions;
pub(crate) mod report;
pub(crate) mod route;
pub(crate) mod search;
pub(crate) mod show;
pub(crate) mod steer;
pub(crate) mod submit;
pub(crate) mod upkeep;
pub(crate) mod verdict;
pub(crate) mod workflows;
