//! Carries what the library has learned into the user's own harness, and lets the user review the library.
//!
//! `propose` and `distil` make a proposal, and `apply` writes it into the harness or takes it back.

pub(crate) mod apply;
pub(crate) mod blame;
pub(crate) mod distil;
pub(crate) mod files;
pub(crate) mod propose;
pub(crate) mod refusals;
pub(crate) mod review;
mod trial_verdict;
