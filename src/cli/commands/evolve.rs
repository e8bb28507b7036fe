//! `hone evolve` delivers every task, learns on a few, and changes the harness only on evidence.

use clap::Args;

use crate::api::submit::SubmitRequest;
use crate::cli::options::{LearnArgs, NewStreamArgs, RefineArgs};
use crate::cli::print::OutputFormat;
use crate::cli::submit::run_or_estimate;
use crate::error::Result;
use crate::method::Goal;

#[derive(Args)]
pub(super) struct EvolveArgs {
    #[command(flatten)]
    learn_args: LearnArgs,
    #[command(flatten)]
    refine_args: RefineArgs,
    #[command(flatten)]
    stream_args: NewStreamArgs,
    #[command(flatten)]
    format: OutputFormat,
}

impl EvolveArgs {
    pub(super) async fn run(self) -> Result<()> {
        let request = self.refine_args.apply_to(self.stream_args.to_request()?);
        let request = SubmitRequest { goal: Some(Goal::EVOLVE), learn: self.learn_args.learn, ..request };
        run_or_estimate(request, &self.stream_args, self.format).await
    }
}
