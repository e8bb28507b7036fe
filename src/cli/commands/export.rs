//! `hone export` writes a harness as an agent CLI's files.

use std::path::PathBuf;

use clap::Args;

use crate::api::import_export::ExportRequest;
use crate::cli::current_project::open_reader;
use crate::cli::options::ExperimentArgs;
use crate::cli::transfer::WriteArgs;
use crate::config::AgentCli;
use crate::error::Result;
use crate::import_export::{WriteOptions, export_harness};

#[derive(Args)]
pub(super) struct ExportArgs {
    /// The tool in whose layout to write [default with --branch: the executor's]
    #[arg(long, value_name = "TOOL", required_unless_present = "branch")]
    to: Option<AgentCli>,
    /// The project to write into [default with --branch: the repository that was imported]
    #[arg(required_unless_present = "branch")]
    dir: Option<PathBuf>,
    /// Commit the change on this new branch, and leave the checkout alone
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Write this entry's harness, in place of the base
    #[arg(long, value_name = "ENTRY")]
    entry: Option<String>,
    /// Write this domain's own base
    #[arg(long, conflicts_with = "entry")]
    domain: Option<String>,
    /// Keep the entry's lines that carry one task's own numbers, names or passages
    #[arg(long, requires = "entry")]
    with_memorised: bool,
    #[command(flatten)]
    experiment_args: ExperimentArgs,
    #[command(flatten)]
    write_args: WriteArgs,
}

impl ExportArgs {
    pub(super) async fn run(self) -> Result<()> {
        let WriteOptions { force, dry_run } = self.write_args.write_options();
        let request = ExportRequest {
            to: self.to,
            dir: self.dir.map(std::path::absolute).transpose()?,
            branch: self.branch,
            entry: self.entry,
            domain: self.domain,
            experiment: self.experiment_args.experiment,
            with_memorised: self.with_memorised,
            force,
            dry_run,
        };
        let report = export_harness(&open_reader().await?, &request).await?;
        self.write_args.print_report(&report)
    }
}
