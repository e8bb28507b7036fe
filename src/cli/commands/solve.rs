//! `hone solve` runs a harness on tasks without editing it, and stays until the stream stops.

use clap::Args;

use crate::api::submit::SubmitRequest;
use crate::cli::options::NewStreamArgs;
use crate::cli::print::OutputFormat;
use crate::cli::submit::run_or_estimate;
use crate::error::Result;
use crate::method::Goal;

#[derive(Args)]
pub(super) struct SolveArgs {
    /// Run this entry's harness, in place of the base
    #[arg(long, value_name = "ENTRY")]
    harness: Option<String>,
    /// Run each task this many times, and choose blindly among the results
    #[arg(long, value_name = "N")]
    best_of: Option<u32>,
    /// Run each search task this many times, sampling as training needs, and choose none of the results
    #[arg(long, value_name = "N", conflicts_with_all = ["best_of", "oracle", "same_base"])]
    samples: Option<u32>,
    /// Run each benchmark task's own solution in place of the agent, with no model, to check the benchmark
    #[arg(long, conflicts_with_all = ["harness", "best_of", "same_base"])]
    oracle: bool,
    #[command(flatten)]
    stream_args: NewStreamArgs,
    #[command(flatten)]
    format: OutputFormat,
}

impl SolveArgs {
    pub(super) async fn run(self) -> Result<()> {
        let goal = match self.samples {
            Some(_) => Goal::SAMPLE,
            None if self.oracle => Goal::ORACLE,
            None => Goal::SOLVE,
        };
        let request = SubmitRequest {
            goal: Some(goal),
            k: self.samples.or(self.best_of),
            harness: self.harness,
            ..self.stream_args.to_request()?
        };
        run_or_estimate(request, &self.stream_args, self.format).await
    }
}
