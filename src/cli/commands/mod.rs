//! Lists the commands, and hands each to the file of its name.

mod cancel;
mod completions;
mod daemon;
mod demo;
mod diff;
mod doctor;
mod enqueue;
mod episodes;
mod eval;
mod evolve;
mod export;
mod gc;
mod harvest;
mod help;
mod import;
mod index;
mod init;
mod library;
mod logs;
mod pause;
mod promote;
mod questions;
mod rank;
mod read;
mod report;
mod resume;
mod retry;
mod run;
mod search;
mod show;
mod solve;
mod status;
mod ui;
mod verdict;
mod wait;
mod worker;

use std::path::{Path, PathBuf};

use clap::{CommandFactory, Parser, Subcommand};

use super::print::{self, LogFormat};
use crate::config::settings_schema;
use crate::error::{Problem, Result};

/// Improves an agent's harness while the agent works, with a frozen model and no grader.
#[derive(Parser)]
#[command(
    version,
    disable_help_subcommand = true,
    after_help = "Start with `hone demo`. `hone help` lists the pages of the manual.\n\nExit codes: 0 done, 1 error, 2 usage or bad input, 3 no daemon, \
    4 the stream failed, paused or was cancelled, 5 stopped by its cap."
)]
pub(super) struct Cli {
    /// Work as if started in this folder
    #[arg(short = 'C', global = true, value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Print each unit as it ends, and each task in the summary
    #[arg(long, short, global = true)]
    pub verbose: bool,
    #[command(subcommand)]
    command: HoneCommand,
}

#[derive(Subcommand)]
enum HoneCommand {
    /// Make a project
    Init(init::InitArgs),
    /// Run the whole loop on two small tasks, with no model
    Demo(demo::DemoArgs),
    /// Check the set-up, and audit the ledger, store and library
    Doctor(doctor::DoctorArgs),
    /// Make a harness from the files of Claude Code, Codex or OpenCode
    Import(import::ImportArgs),
    /// Write a harness as the files of Claude Code, Codex or OpenCode
    Export(export::ExportArgs),
    /// Make tasks from a repository's commits, or from your agent's saved sessions
    Harvest(harvest::HarvestArgs),
    /// Make documents into a corpus to search, or bring one up to date
    Index(index::IndexArgs),
    /// Have a model write search tasks from a corpus
    Questions(questions::QuestionsArgs),
    /// Refine the harness over tasks, and deliver their results
    Run(run::RunArgs),
    /// Deliver every task, learn on a few, and change the harness only on evidence
    Evolve(evolve::EvolveArgs),
    /// Run a harness on tasks, with no editing
    Solve(solve::SolveArgs),
    /// Run one search episode, and print the evidence that it curated
    Search(search::SearchArgs),
    /// Print what retrieval alone finds for each of many queries, as JSONL
    Rank(rank::RankArgs),
    /// Print a document as the agent and the search index are given it
    Read(read::ReadArgs),
    /// Hand tasks to the daemon, and print the stream's id
    Enqueue(enqueue::EnqueueArgs),
    /// Own the project, and run whatever is enqueued
    Daemon(daemon::DaemonArgs),
    /// Run a daemon's units on this machine
    Worker(worker::WorkerArgs),
    /// List the streams, with their progress and spending
    Status(status::StatusArgs),
    /// Show a stream, task, unit or entry in full
    Show(show::ShowArgs),
    /// Print what has happened in a stream or task
    Logs(logs::LogsArgs),
    /// Wait until a stream ends or pauses
    Wait(wait::WaitArgs),
    /// Say what a stream delivered, learned and cost
    Report(report::ReportArgs),
    /// Open a dashboard, to watch streams and review diffs
    Ui(ui::UiArgs),
    /// Stop starting a stream's units
    Pause(pause::PauseArgs),
    /// Carry on with a paused or interrupted stream
    Resume(resume::ResumeArgs),
    /// End a stream or a task now
    Cancel(cancel::CancelArgs),
    /// Run failed or cancelled tasks again, keeping their finished units
    Retry(retry::RetryArgs),
    /// Free the work of old streams
    Gc(gc::GcArgs),
    /// Print an entry's change to the harness
    Diff(diff::DiffArgs),
    /// List, annotate, revoke and trace entries
    #[command(subcommand)]
    Library(library::LibraryCommand),
    /// Grade a stream and say whether it helped, or compare two
    Eval(eval::EvalArgs),
    /// Merge an entry, or a whole domain's, into your own harness
    Promote(promote::PromoteArgs),
    /// Print a stream's search episodes with their rewards, as JSONL for a trainer
    Episodes(episodes::EpisodesArgs),
    /// Say who won a duel of `hone evolve`, in place of the key or the selector
    Verdict(verdict::VerdictArgs),
    /// Print the JSON Schema of hone.yaml, with which an editor completes it
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print a command's options, or a page of the manual
    Help(help::HelpArgs),
}

impl Cli {
    /// The commands that run as services log JSON, for a log collector to read.
    pub(super) fn log_format(&self) -> LogFormat {
        match self.command {
            HoneCommand::Daemon(_) | HoneCommand::Worker(_) => LogFormat::Json,
            _ => LogFormat::Plain,
        }
    }

    pub(super) async fn run(self) -> Result<()> {
        if let Some(folder) = &self.folder {
            enter_folder(folder)?;
        }
        match self.command {
            HoneCommand::Init(args) => args.run().await,
            HoneCommand::Demo(args) => args.run().await,
            HoneCommand::Doctor(args) => args.run().await,
            HoneCommand::Import(args) => args.run().await,
            HoneCommand::Export(args) => args.run().await,
            HoneCommand::Harvest(args) => args.run().await,
            HoneCommand::Index(args) => args.run().await,
            HoneCommand::Questions(args) => args.run().await,
            HoneCommand::Run(args) => args.run().await,
            HoneCommand::Evolve(args) => args.run().await,
            HoneCommand::Solve(args) => args.run().await,
            HoneCommand::Search(args) => args.run().await,
            HoneCommand::Rank(args) => args.run().await,
            HoneCommand::Read(args) => args.run(),
            HoneCommand::Enqueue(args) => args.run().await,
            HoneCommand::Daemon(args) => args.run().await,
            HoneCommand::Worker(args) => args.run().await,
            HoneCommand::Status(args) => args.run().await,
            HoneCommand::Show(args) => args.run().await,
            HoneCommand::Logs(args) => args.run().await,
            HoneCommand::Wait(args) => args.run().await,
            HoneCommand::Report(args) => args.run().await,
            HoneCommand::Ui(args) => args.run().await,
            HoneCommand::Pause(args) => args.run().await,
            HoneCommand::Resume(args) => args.run().await,
            HoneCommand::Cancel(args) => args.run().await,
            HoneCommand::Retry(args) => args.run().await,
            HoneCommand::Gc(args) => args.run().await,
            HoneCommand::Diff(args) => args.run().await,
            HoneCommand::Library(subcommand) => subcommand.run().await,
            HoneCommand::Eval(args) => args.run().await,
            HoneCommand::Promote(args) => args.run().await,
            HoneCommand::Episodes(args) => args.run().await,
            HoneCommand::Completions { shell } => completions::print_script(shell, Self::command()),
            HoneCommand::Verdict(args) => args.run().await,
            HoneCommand::Schema => print::pretty_json(&settings_schema()),
            HoneCommand::Help(args) => args.run(Self::command()),
        }
    }
}

fn enter_folder(folder: &Path) -> Result<()> {
    std::env::set_current_dir(folder).map_err(|error| {
        let what = format!("{} cannot be entered", folder.display());
        Problem::bad_input(what, "give -C a folder that exists").because(error).into()
    })
}
