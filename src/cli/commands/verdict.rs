//! `hone verdict` says who won a duel.

use clap::Args;

use crate::api::verdict::{VerdictRequest, VerdictResponse};
use crate::cli::connection::OwnerConnection;
use crate::cli::current_project::find_project;
use crate::cli::describe::describe_trial;
use crate::cli::print::OutputFormat;
use crate::error::{Problem, Result, bail};
use crate::evolve::DuelWinner;
use crate::streams::steer::StreamOrTask;

#[derive(Args)]
pub(super) struct VerdictArgs {
    /// STREAM/DOMAIN/TASK
    duel: StreamOrTask,
    /// Whose deliverable is the better one. The champion's is that of the unit base1
    winner: DuelWinner,
    #[command(flatten)]
    format: OutputFormat,
}

impl VerdictArgs {
    pub(super) async fn run(self) -> Result<()> {
        let StreamOrTask { stream, task: Some(task) } = self.duel else {
            bail!(Problem::bad_input("a verdict is on one task", "hone verdict STREAM/DOMAIN/TASK WINNER"));
        };
        let request = VerdictRequest { stream, task, winner: self.winner };
        let response = OwnerConnection::send_once(&find_project()?, &request).await?;
        self.format.print(&response, describe_response)
    }
}

fn describe_response(response: &VerdictResponse) -> String {
    match &response.trial {
        Some(trial) => format!("Your verdict is recorded. On trial is {}", describe_trial(trial)),
        None => format!("Your verdict has ended the trial. {}", response.news.join(" ")),
    }
}
