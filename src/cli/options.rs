//! The options that several commands share, apart from those for reading tasks.

use std::path::{Path, PathBuf, absolute};

use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use super::task_options::{ReadTasksArgs, TASK_OPTIONS_HEADING};
use crate::api::submit::SubmitRequest;
use crate::error::Result;
use crate::ledger::StreamId;
use crate::money::MicroUsd;
use crate::task::ReadOptions;
use crate::unit::Mode;

#[derive(Args, Clone, Copy)]
pub(super) struct CapArgs {
    /// Pause before the stream's bill can pass this many dollars
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    pub max_usd: Option<MicroUsd>,
    /// Pause before the stream can use more tokens than this
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<u64>,
}

#[derive(Args)]
pub(super) struct ExperimentArgs {
    /// Use this experiment's fork of the library
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub experiment: Option<String>,
}

#[derive(Args)]
pub(super) struct LearnArgs {
    /// All learning may cost this share of what plain solving does [default: 0.5]
    #[arg(long, value_name = "SHARE", allow_negative_numbers = true)]
    pub learn: Option<f64>,
}

#[derive(Args)]
pub(super) struct RefineArgs {
    /// The budget: each task runs the agent 4 × K times, and an editor 3 × K times
    #[arg(long, short, allow_negative_numbers = true)]
    k: Option<u32>,
    /// Whether the edits are made side by side, or each on the one before
    #[arg(long)]
    mode: Option<Mode>,
    /// Run without the library: read no entries, and write none
    #[arg(long, conflicts_with = "experiment")]
    no_library: bool,
}

impl RefineArgs {
    pub(super) fn apply_to(&self, request: SubmitRequest) -> SubmitRequest {
        SubmitRequest { k: self.k, mode: self.mode, no_library: self.no_library, ..request }
    }
}

#[derive(Args)]
pub(super) struct NewStreamArgs {
    /// A folder of tasks; a JSONL, JSON, YAML, CSV, TSV, xlsx or Parquet file; or - for JSONL on standard input
    pub tasks: PathBuf,
    /// Every unit's seed derives from this [default: 0]
    #[arg(long)]
    seed: Option<u32>,
    #[command(flatten)]
    caps: CapArgs,
    /// An empty folder for the deliverables [default: out/STREAM], or a new .csv or .xlsx for the rows with their answers
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// Reuse this stream's references, and fork the library from where it began
    #[arg(long, value_name = "STREAM")]
    same_base: Option<StreamId>,
    #[command(flatten)]
    experiment_args: ExperimentArgs,
    /// Count the units and estimate the cost, without running anything
    #[arg(long)]
    pub dry_run: bool,
    /// Take only this domain's tasks
    #[arg(long, help_heading = TASK_OPTIONS_HEADING)]
    domain: Vec<String>,
    #[command(flatten)]
    task_args: ReadTasksArgs,
}

impl NewStreamArgs {
    pub(super) fn reads_stdin(&self) -> bool {
        self.tasks == Path::new("-")
    }

    /// The request's paths are absolute, because the project's owner may run in another folder.
    pub(super) fn to_request(&self) -> Result<SubmitRequest> {
        let tasks = if self.reads_stdin() { None } else { Some(absolute(&self.tasks)?) };
        Ok(SubmitRequest {
            tasks,
            read: ReadOptions { domains: self.domain.clone(), ..self.task_args.read_options()? },
            seed: self.seed,
            max_usd: self.caps.max_usd,
            max_tokens: self.caps.max_tokens,
            out: self.out.as_ref().map(absolute).transpose()?,
            same_base: self.same_base,
            experiment: self.experiment_args.experiment.clone(),
            ..SubmitRequest::default()
        })
    }
}
