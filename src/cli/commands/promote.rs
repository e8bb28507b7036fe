//! `hone promote` merges an entry, or a whole domain's entries, into the user's harness, or takes such a merge back.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use serde::Serialize;

use crate::api::evaluation::{Difference, Evaluation};
use crate::api::promotion::{ApplyRequest, ProposeRequest, ProposeResponse, UndoRequest};
use crate::api::workflows::{DistilRequest, TrialRequest, WorkflowRequest, WorkflowResult};
use crate::cli::connection::OwnerConnection;
use crate::cli::current_project::find_project;
use crate::cli::describe::describe_difference;
use crate::cli::options::ExperimentArgs;
use crate::cli::print::{self, OutputFormat};
use crate::cli::task_options::ReadTasksArgs;
use crate::cli::workflow::run_workflow;
use crate::error::{Exit, Problem, Result, bail};
use crate::evaluation::compare::compare_sides;
use crate::ledger::PromotionId;
use crate::library::ConflictChoice;
use crate::money::MicroUsd;
use crate::records::reader::ProjectReader;
use crate::task::Intake;
use crate::text::count;

#[derive(Args)]
#[command(group(ArgGroup::new("what").args(["entry", "domain", "champion", "proposal", "undo"]).required(true).multiple(true)))]
pub(super) struct PromoteArgs {
    /// DOMAIN/TASK
    #[arg(conflicts_with_all = ["domain", "proposal"])]
    entry: Option<String>,
    /// Have a composer distil this domain's entries into one change
    #[arg(long, conflicts_with = "proposal")]
    domain: Option<String>,
    /// Merge the champion that `hone evolve` has found for this domain
    #[arg(long, value_name = "DOMAIN", conflicts_with_all = ["entry", "domain", "proposal", "undo", "experiment"])]
    champion: Option<String>,
    /// Take up a change that was proposed before, without distilling it again
    #[arg(long, value_name = "N")]
    proposal: Option<PromotionId>,
    /// First solve these other tasks with and without the change, and merge only if it is better
    #[arg(long, value_name = "TASKS")]
    trial: Option<PathBuf>,
    /// Pause before the trial's bill, with its grading, can pass this many dollars
    #[arg(long, value_name = "USD", requires = "trial")]
    max_usd: Option<MicroUsd>,
    /// Pause before the trial can use more tokens than this
    #[arg(long, value_name = "N", requires = "trial")]
    max_tokens: Option<u64>,
    /// Also merge the lines that carry one task's own numbers, names or passages
    #[arg(long)]
    with_memorised: bool,
    /// Settle any conflict with your harness by keeping these lines
    #[arg(long, value_name = "LINES", conflicts_with_all = ["domain", "undo"])]
    keep: Option<ConflictChoice>,
    /// Take back the latest promotion, or that of ENTRY
    #[arg(long, conflicts_with_all = ["domain", "proposal", "trial", "with_memorised"])]
    undo: bool,
    /// Show the diff, and leave the harness alone. With --domain, the distilling is still paid for
    #[arg(long)]
    dry_run: bool,
    /// Do not ask on a terminal
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    experiment_args: ExperimentArgs,
    #[command(flatten)]
    format: OutputFormat,
    #[command(flatten)]
    task_args: ReadTasksArgs,
}

/// This is what `--json` prints.
#[derive(Serialize)]
struct PromoteOutput {
    #[serde(flatten)]
    proposed: ProposeResponse,
    trial: Option<Evaluation<Difference>>,
    merged: bool,
}

struct FinishedTrial {
    evaluation: Evaluation<Difference>,
    /// This is `Ok` if the change was merged, and otherwise says why it was not.
    merge: Result<()>,
}

impl PromoteArgs {
    pub(super) async fn run(self) -> Result<()> {
        let read_options = self.task_args.read_options_for(self.trial.as_deref())?;
        let project = find_project()?;
        if let Some(tasks) = &self.trial {
            // The tasks are read first only to check them, so that a wrong path is found before distilling is paid for.
            Intake::read(tasks, &read_options.for_project(&project), &project.settings()?)?;
        }
        if self.undo {
            OwnerConnection::with(&project, async |connection| self.undo(connection).await).await
        } else {
            OwnerConnection::with(&project, async |connection| self.promote(connection).await).await
        }
    }

    async fn promote(&self, connection: &mut OwnerConnection) -> Result<()> {
        let proposed = self.propose(connection).await?;
        self.print_proposal(&proposed);
        let proposal = proposed.proposal;
        let folder = proposed.folder.clone();
        let mut output = PromoteOutput { proposed, trial: None, merged: false };

        if output.proposed.diff.is_empty() {
            print::progress(format!("There is nothing to add to {folder}."));
            return self.print_if_json(&output);
        }
        if self.dry_run || !self.confirm_merge(&folder)? {
            print::progress(format!("Nothing was changed. To go ahead: {}", self.command_with_caps(proposal)));
            return self.print_if_json(&output);
        }

        // A merge that fails is reported last, so that `--json` still prints the proposal and the trial.
        let merge = match &self.trial {
            Some(tasks) => {
                let trial = self.run_trial(connection, proposal, tasks).await?;
                output.trial = Some(trial.evaluation);
                trial.merge
            }
            None => connection.send(&ApplyRequest { proposal, trial: None }).await,
        };
        output.merged = merge.is_ok();
        if output.merged {
            print::progress(format!("Merged into {folder}. `hone promote --undo` takes it back."));
        }
        self.print_if_json(&output)?;
        merge
    }

    async fn propose(&self, connection: &mut OwnerConnection) -> Result<ProposeResponse> {
        let experiment = self.experiment_args.experiment.clone();
        let with_memorised = self.with_memorised;
        if let Some(domain) = self.domain.clone() {
            return distil(connection, DistilRequest { domain, experiment, with_memorised }).await;
        }
        let request = ProposeRequest {
            entry: self.entry.clone(),
            domain: None,
            champion: self.champion.clone(),
            experiment,
            proposal: self.proposal,
            with_memorised,
            keep: self.keep,
        };
        connection.send(&request).await
    }

    fn print_proposal(&self, proposed: &ProposeResponse) {
        if let Some(notes) = &proposed.notes {
            let entries = count(proposed.entries.len(), "entry");
            match &proposed.cost {
                Some(bill) => print::progress(format!("Distilled from {entries} ({bill}): {notes}")),
                None => print::progress(format!("Distilled from {entries}: {notes}")),
            }
        }
        if !self.format.json {
            print::diff(&proposed.diff);
        }
        for memorised in &proposed.left_out {
            print::progress(format!(
                "left out of {}, since it holds {}: {}",
                memorised.path, memorised.holds, memorised.line
            ));
        }
        if !proposed.left_out.is_empty() {
            print::progress("--with-memorised keeps such lines.");
        }
    }

    fn print_if_json(&self, output: &PromoteOutput) -> Result<()> {
        if self.format.json {
            print::pretty_json(output)?;
        }
        Ok(())
    }

    /// Returns the command that takes this proposal up again.
    fn command_without_caps(&self, proposal: PromotionId) -> String {
        let mut command = format!("hone promote --proposal {proposal}");
        if self.with_memorised {
            command += " --with-memorised";
        }
        if let Some(keep) = self.keep {
            command += &format!(" --keep {keep}");
        }
        if let Some(tasks) = &self.trial {
            command += &format!(" --trial {}", print::shell_path(tasks));
        }
        for option in self.task_args.to_shell_words() {
            command += &format!(" {option}");
        }
        command
    }

    fn command_with_caps(&self, proposal: PromotionId) -> String {
        let mut command = self.command_without_caps(proposal);
        if let Some(max_usd) = self.max_usd {
            command += &format!(" --max-usd {}", f64::from(max_usd));
        }
        if let Some(max_tokens) = self.max_tokens {
            command += &format!(" --max-tokens {max_tokens}");
        }
        command
    }

    /// Tells the user how to carry on with a trial that has stopped.
    fn with_resume_hint(&self, problem: Problem, proposal: PromotionId) -> Problem {
        let command = self.command_with_caps(proposal);
        match problem.exit {
            Exit::NoDaemon => {
                Problem::new("the trial was stopped", format!("{command} carries on")).with_exit(Exit::Unfinished)
            }
            Exit::Capped => {
                let command = self.command_without_caps(proposal);
                Problem { hint: format!("{command} carries on, with a higher cap"), ..problem }
            }
            Exit::Unfinished => Problem { hint: format!("{}; then: {command}", problem.hint), ..problem },
            Exit::Error | Exit::BadInput => problem,
        }
    }

    /// Fails if the trial did not run to its end.
    async fn run_trial(
        &self,
        connection: &mut OwnerConnection,
        proposal: PromotionId,
        tasks: &Path,
    ) -> Result<FinishedTrial> {
        let request = WorkflowRequest::Trial(TrialRequest {
            proposal,
            tasks: std::path::absolute(tasks)?,
            read: self.task_args.read_options()?,
            max_usd: self.max_usd,
            max_tokens: self.max_tokens,
        });
        let (sides, merge) = match run_workflow(connection, request).await {
            Ok(WorkflowResult::Merged { trial: Some(sides) }) => (sides, Ok(())),
            Ok(WorkflowResult::NotMerged { trial: sides, why }) => (sides, Err(why.into())),
            Ok(_) => bail!("the trial gave no result"),
            Err(error) => bail!(self.with_resume_hint(error.into(), proposal)),
        };
        let reader = ProjectReader::open(&connection.project).await?;
        let evaluation = compare_sides(&reader, &sides).await?;
        if !self.format.json {
            let difference = describe_difference(&evaluation);
            print::result(format!("\nThe trial: A is without the change, and B with it.\n{difference}"));
        }
        Ok(FinishedTrial { evaluation, merge })
    }

    fn confirm_merge(&self, folder: &str) -> Result<bool> {
        if self.trial.is_some() {
            self.confirm("Run the trial, and merge if it is better")
        } else {
            self.confirm(&format!("Merge this into {folder}"))
        }
    }

    /// Asks only on a terminal. Anywhere else, as in a script, the answer is taken to be yes.
    fn confirm(&self, question: &str) -> Result<bool> {
        let is_interactive = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        if self.yes || !is_interactive {
            return Ok(true);
        }
        print::progress(format!("{question}? [y/N]"));
        let Some(line) = tokio::task::block_in_place(|| std::io::stdin().lines().next()) else { return Ok(false) };
        let answer = line?.trim().to_lowercase();
        Ok(answer == "y" || answer == "yes")
    }

    async fn undo(&self, connection: &mut OwnerConnection) -> Result<()> {
        let preview_request = UndoRequest {
            entry: self.entry.clone(),
            experiment: self.experiment_args.experiment.clone(),
            proposal: None,
            dry_run: true,
        };
        let preview = connection.send(&preview_request).await?;
        if !self.format.json {
            print::diff(&preview.diff);
        }
        let folder = &preview.folder;
        let subject = match preview.entries.as_slice() {
            [entry] => entry.clone(),
            entries => count(entries.len(), "entry"),
        };
        let is_confirmed =
            !self.dry_run && self.confirm(&format!("Take the promotion of {subject} out of {folder}"))?;
        if is_confirmed {
            connection.send(&UndoRequest { proposal: Some(preview.proposal), ..UndoRequest::default() }).await?;
        }
        if self.format.json {
            return print::pretty_json(&preview);
        }
        let verb = if is_confirmed { "was" } else { "would be" };
        print::progress(format!("The promotion of {subject} {verb} taken out of {folder}."));
        Ok(())
    }
}

async fn distil(connection: &mut OwnerConnection, request: DistilRequest) -> Result<ProposeResponse> {
    match run_workflow(connection, WorkflowRequest::Distil(request)).await? {
        WorkflowResult::Proposed(proposed) => Ok(proposed),
        _ => bail!("the distilling gave no proposal"),
    }
}
