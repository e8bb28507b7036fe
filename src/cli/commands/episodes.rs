//! `hone episodes` prints a stream's search episodes with their rewards, as JSONL for a trainer.

use clap::Args;

use crate::cli::current_project::open_reader;
use crate::cli::print;
use crate::config::SearchWire;
use crate::error::Result;
use crate::ledger::StreamId;
use crate::records::reader::ProjectReader;
use crate::text::count;
use crate::views::episodes::for_each_tasks_episodes;
use crate::views::turns::{TurnFilter, for_each_turn};

#[derive(Args)]
pub(super) struct EpisodesArgs {
    stream: StreamId,
    /// Leave out the episodes with a lower recall
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = parse_share)]
    min_recall: f64,
    /// Print a row for each turn, with its prompt just as it was sent
    #[arg(long)]
    turns: bool,
    /// Give the turns in the form of this wire, for a student that does not share the teacher's
    #[arg(long, requires = "turns")]
    wire: Option<SearchWire>,
    /// Also print the turns of episodes that saw a secret, or what looks like one
    #[arg(long, requires = "turns")]
    with_secrets: bool,
    /// Accepted, since the output is JSON anyway
    #[arg(long, hide = true)]
    json: bool,
}

impl EpisodesArgs {
    pub(super) async fn run(self) -> Result<()> {
        let reader = open_reader().await?;
        if self.turns {
            return self.print_turns(&reader).await;
        }
        for_each_tasks_episodes(&reader, self.stream, |episodes| {
            for episode in &episodes {
                if episode.score.recall >= self.min_recall {
                    print::json_line(episode)?;
                }
            }
            Ok(())
        })
        .await
    }

    async fn print_turns(&self, reader: &ProjectReader) -> Result<()> {
        let filter =
            TurnFilter { wire: self.wire, min_recall: self.min_recall, with_secrets: self.with_secrets, episode: None };
        let left_out = for_each_turn(reader, self.stream, &filter, |turn| print::json_line(&turn)).await?;
        if let Some(first) = left_out.with_secrets.first() {
            let episodes = count(left_out.with_secrets.len(), "episode");
            print::warnings(&[format!(
                "left out {episodes}, such as {first}, for a secret that a model could learn; --with-secrets prints them"
            )]);
        }
        if left_out.unfinished_tasks > 0 {
            print::warnings(&[format!("left out {} that did not finish", count(left_out.unfinished_tasks, "task"))]);
        }
        Ok(())
    }
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    match text.parse() {
        Ok(share) if (0.0..=1.0).contains(&share) => Ok(share),
        _ => Err("it must be from 0 to 1"),
    }
}
