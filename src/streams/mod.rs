//! Starts streams and steers them: submitting tasks, estimating, pausing, resuming and freeing old work.
//!
//! A submission enters at `submit`, which passes it to `begin` for a new stream or to `append` for an existing one.

pub(crate) mod ad_hoc;
mod admit_environments;
mod amend;
mod append;
mod begin;
mod cost_floor;
mod destination;
mod earlier_costs;
pub(crate) mod environments;
pub(crate) mod estimate;
mod evolve;
pub(crate) mod gc;
mod mcp_check;
pub(crate) mod new_tasks;
mod oracle;
pub(crate) mod preflight;
mod prepare;
mod request;
mod same_base;
pub(crate) mod steer;
pub(crate) mod submit;
mod trial_arm;
