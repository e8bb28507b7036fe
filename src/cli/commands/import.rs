//! `hone import` makes a harness from an agent CLI's files.

use std::path::PathBuf;

use clap::Args;

use crate::cli::current_project::open_reader;
use crate::cli::transfer::WriteArgs;
use crate::error::Result;
use crate::import_export::{IfEmpty, import_harness};

#[derive(Args)]
pub(super) struct ImportArgs {
    /// A project of Claude Code, Codex or OpenCode, a plugin, or an original Harness² tree
    path: PathBuf,
    /// The harness to write, from the project's folder
    #[arg(long, value_name = "FOLDER", default_value = "harness")]
    into: PathBuf,
    #[command(flatten)]
    write_args: WriteArgs,
}

impl ImportArgs {
    pub(super) async fn run(self) -> Result<()> {
        let reader = open_reader().await?;
        let report = import_harness(&reader, &self.path, &self.into, self.write_args.write_options(), IfEmpty::Refuse)?;
        self.write_args.print_report(&report)
    }
}
