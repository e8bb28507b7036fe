//! Serves the pages of `hone ui`. `routes.rs` lists every address, and the templates are in `templates/pages/`.
//!
//! Invariant: a page reads the records as any reading command does, and writes only by asking the project's owner.

mod actions;
mod download;
mod duels;
mod evaluation_cache;
mod form;
mod guard;
mod owner_call;
mod pages;
mod promotions;
pub(crate) mod render;
mod routes;
mod serve;
mod state;

pub(crate) use self::download::download_response;
pub(crate) use self::owner_call::{OwnerCall, PageRequest};
pub(crate) use self::serve::start;
