//! `hone harvest` makes tasks from a repository's commits, or from the sessions that the user had in it.

use std::path::{PathBuf, absolute};

use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use crate::api::harvest::HarvestRequest;
use crate::cli::current_project::find_project;
use crate::cli::harvest_commits::follow_harvest;
use crate::cli::harvest_sessions::SessionArgs;
use crate::cli::print::OutputFormat;
use crate::error::Result;
use crate::money::MicroUsd;

#[derive(Args)]
pub(super) struct HarvestArgs {
    /// The top folder of a git repository
    #[arg(value_name = "REPO")]
    repository: PathBuf,
    /// The folder for the tasks; a harvest that was stopped goes on in it
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The shell command that runs the tests [default: repository.test, or what the repository's files suggest]
    #[arg(long, value_name = "COMMAND", value_parser = NonEmptyStringValueParser::new())]
    test: Option<String>,
    /// Examine this many of the newest commits, merges aside [default: 200]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    commits: Option<u32>,
    /// Stop before this command's bill can pass this many dollars
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    max_usd: Option<MicroUsd>,
    /// Examine again the commits that gave no task, or whose task you deleted
    #[arg(long, conflicts_with = "sessions")]
    retry: bool,
    #[command(flatten)]
    session_args: SessionArgs,
    #[command(flatten)]
    format: OutputFormat,
}

impl HarvestArgs {
    pub(super) async fn run(self) -> Result<()> {
        let request = HarvestRequest {
            repository: absolute(self.repository)?,
            out: absolute(self.out)?,
            test: self.test,
            commits: self.commits,
            max_usd: self.max_usd,
            retry: self.retry,
        };
        if self.session_args.sessions {
            return self.session_args.run(&find_project()?, request, self.format).await;
        }
        follow_harvest(&find_project()?, request, self.format).await
    }
}
