//! hone improves an agent's harness while the agent works, with a frozen model and no grader.
//!
//! The command line is the interface. `docs/architecture.md` maps the modules, and `method/plan/refine.rs` holds the
//! loop.

mod api;
mod cli;
mod config;
mod dashboard;
mod doctor;
mod document;
mod environment;
mod error;
mod evaluation;
mod evolve;
mod executor;
mod fleet;
mod git;
mod grading;
mod harness;
mod harvest;
mod import_export;
mod ledger;
mod library;
mod method;
mod model;
mod money;
mod project;
mod promotion;
mod records;
mod runner;
mod sandbox;
mod scheduler;
mod screen;
mod search;
mod server;
mod setup;
mod store;
mod streams;
mod system;
mod task;
mod test_suite;
mod text;
mod trajectory;
mod unit;
mod views;
mod workflows;

/// Runs the command line of this process.
pub fn main() -> std::process::ExitCode {
    sandbox::run_as_helper().or_else(document::run_as_reader).unwrap_or_else(cli::main)
}
