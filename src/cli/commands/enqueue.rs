//! `hone enqueue` hands tasks to the daemon, from a file or as they arrive on standard input.

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use tokio::sync::mpsc;

use crate::api::client::ApiClient;
use crate::api::submit::{SubmitRequest, SubmitResponse, TaskLines};
use crate::cli::connection::telling_of_a_long_wait;
use crate::cli::current_project::find_project;
use crate::cli::options::{LearnArgs, NewStreamArgs, RefineArgs};
use crate::cli::print::{self, OutputFormat};
use crate::cli::submit::run_or_estimate;
use crate::config::Limits;
use crate::error::{Exit, Problem, Result, bail};
use crate::ledger::StreamId;
use crate::method::Goal;
use crate::project::Project;
use crate::task;
use crate::text::count;

const MAX_BATCH_LINES: usize = 256;
const MAX_BATCH_BYTES: usize = 16 << 20;
/// After this many refusals, the input does not hold tasks or the stream is full. Reading stops there, because the
/// input may never end.
const MAX_REFUSED_IN_A_ROW: u32 = 100;

#[derive(Args)]
pub(super) struct EnqueueArgs {
    /// Add the tasks to this stream, under its plan and caps
    #[arg(long, value_name = "STREAM", conflicts_with_all = ["evolve", "learn", "k", "mode", "no_library", "seed", "max_usd", "max_tokens", "out", "same_base", "experiment", "dry_run"])]
    to: Option<StreamId>,
    /// Tasks that came before under this key are not added again
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// Treat the tasks as `hone evolve` does, and not as `hone run`
    #[arg(long)]
    evolve: bool,
    #[command(flatten)]
    learn_args: LearnArgs,
    #[command(flatten)]
    refine_args: RefineArgs,
    #[command(flatten)]
    stream_args: NewStreamArgs,
    #[command(flatten)]
    format: OutputFormat,
}

impl EnqueueArgs {
    pub(super) async fn run(self) -> Result<()> {
        let request = self.refine_args.apply_to(self.stream_args.to_request()?);
        let goal = self.evolve.then_some(Goal::EVOLVE);
        let request = SubmitRequest { to: self.to, key: self.key, goal, learn: self.learn_args.learn, ..request };
        if self.stream_args.dry_run {
            return run_or_estimate(request, &self.stream_args, self.format).await;
        }
        if self.stream_args.reads_stdin() && request.read.selects_tasks() {
            let what = "tasks cannot be chosen from a live stream, whose end is not known";
            bail!(Problem::bad_input(what, "save it as a file, and enqueue that"));
        }
        let project = find_project()?;
        let client = connect_to_daemon(&project).await?;
        let mut enqueuer = Enqueuer { client, request, format: self.format, totals: None, lines_refused: 0 };
        if self.stream_args.reads_stdin() {
            enqueuer.send_stdin(project.settings()?.limits).await?;
        } else {
            enqueuer.send(None).await?;
        }
        enqueuer.finish()
    }
}

async fn connect_to_daemon(project: &Project) -> Result<ApiClient> {
    match ApiClient::connect(project).await {
        Some(client) if client.owner.daemon => Ok(client),
        _ => {
            let hint = "start one with `hone daemon`, or use `hone run`";
            bail!(Problem::new("no daemon is running in this project", hint).with_exit(Exit::NoDaemon))
        }
    }
}

/// Sends tasks to one stream, in as many requests as they need.
struct Enqueuer {
    client: ApiClient,
    /// Once the daemon has accepted a request, this is replaced by one that adds to the same stream.
    request: SubmitRequest,
    format: OutputFormat,
    /// This is the first response, with the counts of the later ones added to it.
    totals: Option<SubmitResponse>,
    lines_refused: usize,
}

impl Enqueuer {
    /// Sends each line as soon as it arrives. A line that is refused does not hold up the rest.
    ///
    /// Lines that arrive together are sent as one batch. If the batch is refused, they are sent again one by one.
    async fn send_stdin(&mut self, limits: Limits) -> Result<()> {
        let mut stdin_lines = spawn_stdin_reader(limits);
        let mut batch = Vec::new();
        let mut lines_read: u32 = 0;
        let mut refused_in_a_row = 0;
        while stdin_lines.recv_many(&mut batch, MAX_BATCH_LINES).await > 0 {
            let batch_was_accepted = match join_batch(&batch) {
                Some(text) => self.send_lines(text, lines_read).await?.is_none(),
                None => false,
            };
            for line in batch.drain(..) {
                let refusal = if batch_was_accepted { None } else { self.send_line(line, lines_read).await? };
                lines_read = lines_read.saturating_add(1);
                let Some(problem) = refusal else {
                    refused_in_a_row = 0;
                    continue;
                };
                print::problem(&problem);
                self.lines_refused += 1;
                refused_in_a_row += 1;
                if refused_in_a_row == MAX_REFUSED_IN_A_ROW {
                    print::progress(format!(
                        "{MAX_REFUSED_IN_A_ROW} lines in a row were refused, so nothing after line {lines_read} is read"
                    ));
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Returns the problem with the line, if it could not be read or was refused.
    async fn send_line(&mut self, line: Result<String>, lines_before: u32) -> Result<Option<Problem>> {
        match line {
            Ok(text) => self.send_lines(text, lines_before).await,
            Err(error) => {
                let what = format!("line {} cannot be read", lines_before + 1);
                Ok(Some(Problem::bad_input(what, "see `hone help tasks`").because(error)))
            }
        }
    }

    /// Returns the problem with the lines, if they were refused. It fails if later lines would fare no better.
    async fn send_lines(&mut self, text: String, lines_before: u32) -> Result<Option<Problem>> {
        if text.trim().is_empty() {
            return Ok(None);
        }
        let lines = TaskLines { text, after: lines_before, folder: std::env::current_dir()? };
        let Err(error) = self.send(Some(lines)).await else { return Ok(None) };
        let problem = Problem::from(error);
        // Until a request has been accepted, the fault may as well be in the options, and every line would meet it.
        let lines_are_at_fault = self.totals.is_some() || problem.is_in_line;
        if problem.exit == Exit::BadInput && lines_are_at_fault { Ok(Some(problem)) } else { Err(problem.into()) }
    }

    async fn send(&mut self, lines: Option<TaskLines>) -> Result<()> {
        let request = SubmitRequest { lines, ..self.request.clone() };
        let response = telling_of_a_long_wait(self.client.send(&request)).await?;
        print::warnings(&response.notices);
        if let Some(totals) = &mut self.totals {
            totals.added += response.added;
            totals.repeated += response.repeated;
            return Ok(());
        }
        if !self.format.json {
            print::result(response.stream.to_string());
        }
        self.request = SubmitRequest {
            to: Some(response.stream),
            key: self.request.key.take(),
            read: self.request.read.clone(),
            ..SubmitRequest::default()
        };
        self.totals = Some(response);
        Ok(())
    }

    /// Prints the totals, and then fails if a line was refused or there was no task at all.
    fn finish(self) -> Result<()> {
        if let Some(totals) = &self.totals {
            print::progress(describe_totals(totals));
            if self.format.json {
                print::pretty_json(totals)?;
            }
        }
        if self.lines_refused > 0 {
            let what = format!("{} of the input had to be refused", count(self.lines_refused, "line"));
            bail!(Problem::bad_input(what, "mend those, and add them with --to"));
        }
        if self.totals.is_none() {
            bail!(Problem::bad_input(
                "the input holds no task",
                "give it one JSON object with a `prompt` on each line"
            ));
        }
        Ok(())
    }
}

/// Reading standard input blocks, so it has a thread of its own.
fn spawn_stdin_reader(limits: Limits) -> mpsc::Receiver<Result<String>> {
    let (sender, receiver) = mpsc::channel(MAX_BATCH_LINES);
    std::thread::spawn(move || {
        for line in task::lines(std::io::stdin(), &limits) {
            if sender.blocking_send(line).is_err() {
                break;
            }
        }
    });
    receiver
}

/// Returns `None` if one of the lines could not be read, or if together they are too large for one request.
fn join_batch(batch: &[Result<String>]) -> Option<String> {
    let mut text = String::new();
    for line in batch {
        text += line.as_ref().ok()?;
        text += "\n";
    }
    if text.len() <= MAX_BATCH_BYTES { Some(text) } else { None }
}

fn describe_totals(totals: &SubmitResponse) -> String {
    let mut text = format!("added {} to stream {}", count(totals.added, "task"), totals.stream);
    if totals.repeated > 0 {
        text += &format!(", and passed over {} that came before under this key", totals.repeated);
    }
    text
}
