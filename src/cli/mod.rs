//! The command line. It parses arguments and prints results, and leaves the work to the folders below it.
//!
//! Start at `commands/mod.rs`, which lists the commands. Each has a file of its own beside that one. A command that
//! only reads opens the records through `current_project.rs`. One that changes them sends a request through
//! `connection.rs`. `describe/` holds the text that several commands print.
//!
//! The doc comments on items that derive a clap trait are the help text. Notes for developers on such items are
//! therefore plain comments.

mod commands;
mod connection;
mod current_project;
mod describe;
mod events;
mod follow;
mod harvest_commits;
mod harvest_sessions;
mod manual;
mod options;
mod print;
mod progress_line;
mod signals;
mod steer;
mod submit;
mod task_options;
mod transfer;
mod workflow;

use std::process::ExitCode;

use clap::Parser;

use self::commands::Cli;
use crate::error::{Problem, Result};

pub(crate) fn main() -> ExitCode {
    let cli = Cli::parse();
    print::init(cli.log_format(), cli.verbose);
    match run_in_runtime(cli) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let problem = Problem::from(error);
            print::problem(&problem);
            ExitCode::from(problem.exit as u8)
        }
    }
}

fn run_in_runtime(cli: Cli) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    runtime.block_on(cli.run())
}
