//! Opens a project's ledger, store and library together, and reads the values that every feature needs.

pub(crate) mod checks;
pub(crate) mod history;
pub(crate) mod promotions;
pub(crate) mod reachable;
pub(crate) mod reader;
pub(crate) mod table;
pub(crate) mod task_config;
pub(crate) mod task_costs;
