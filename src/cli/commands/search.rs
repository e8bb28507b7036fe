//! `hone search` runs one search episode, as a stream of one task, and prints the evidence that it curated.

use clap::Args;
use serde_json::json;

use crate::api::show::ShowResponse;
use crate::api::submit::{SubmitRequest, TaskLines};
use crate::cli::connection::OwnerConnection;
use crate::cli::current_project::find_project;
use crate::cli::describe::describe_shortfalls;
use crate::cli::follow::Verbosity;
use crate::cli::options::CapArgs;
use crate::cli::print::{self, OutputFormat};
use crate::cli::submit::{finish_with_report, submit_and_follow};
use crate::error::Result;
use crate::method::Goal;
use crate::records::reader::ProjectReader;
use crate::search::index::SEARCH_DOMAIN;
use crate::views::show::show_by_id;

#[derive(Args)]
pub(super) struct SearchArgs {
    query: String,
    /// A corpus that `hone index` has made
    #[arg(long)]
    corpus: String,
    /// [default: 0]
    #[arg(long)]
    seed: Option<u32>,
    #[command(flatten)]
    caps: CapArgs,
    #[command(flatten)]
    format: OutputFormat,
}

impl SearchArgs {
    pub(super) async fn run(self) -> Result<()> {
        let project = find_project()?;
        let task_line = json!({"domain": SEARCH_DOMAIN, "id": "query", "prompt": self.query});
        let request = SubmitRequest {
            lines: Some(TaskLines { text: task_line.to_string(), ..TaskLines::default() }),
            goal: Some(Goal::SOLVE),
            corpus: Some(self.corpus),
            seed: self.seed,
            max_usd: self.caps.max_usd,
            max_tokens: self.caps.max_tokens,
            ..SubmitRequest::default()
        };
        let report = OwnerConnection::with(&project, async |connection| {
            submit_and_follow(connection, &request, Verbosity::Stream.unless_verbose()).await
        })
        .await?;
        let Some(task) = report.tasks.first().filter(|task| task.delivered.is_some()) else {
            return finish_with_report(&report, &project, self.format);
        };
        let rollout_id = format!("{}/base1", task.id);
        let episode = show_by_id(&ProjectReader::open(&project).await?, &rollout_id, None).await?;
        self.format.print(&episode, describe_evidence)?;
        print::warnings(&task.delivered.as_ref().map(describe_shortfalls).unwrap_or_default());
        let out_folder = print::shell_path(&report.summary.out);
        print::progress(format!("{}; the whole passages are in {out_folder}", report.summary.bill));
        Ok(())
    }
}

fn describe_evidence(episode: &ShowResponse) -> String {
    match episode {
        ShowResponse::Unit(unit) if !unit.files.is_empty() => unit.answer.clone().unwrap_or_default(),
        _ => "Nothing was curated.".into(),
    }
}
