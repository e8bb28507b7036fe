//! What hone needs from the machine that it runs on: the time and the free disk space. `activity.rs` lists what
//! the process is busy with.
//!
//! A debug build also lets a test pause the clock, and kill the process between two durable writes. A release build
//! ignores the environment variables that ask for either.

pub(crate) mod activity;
pub(crate) mod clock;
pub(crate) mod crash;
pub(crate) mod disk;
