//! Reads what a project has recorded into the response types of `api/`, and into the values that the dashboard shows.
//!
//! Invariant: nothing here changes the project's records or spends money.

pub(crate) mod bills;
mod deliverable;
pub(crate) mod detail;
pub(crate) mod diff;
pub(crate) mod document;
pub(crate) mod duel;
pub(crate) mod entries;
pub(crate) mod episodes;
pub(crate) mod evolution;
pub(crate) mod method_stats;
pub(crate) mod metrics;
pub(crate) mod paging;
pub(crate) mod report;
pub(crate) mod show;
mod task_summary;
pub(crate) mod turns;
