//! `hone eval` and `hone episodes`.

use anyhow::Result;
use clap::Args;

use super::print::{self, Format};
use super::records;
use crate::eval::Score;
use crate::ledger::StreamId;
use crate::ops::Evaluation;
use crate::text::count;

#[derive(Args)]
pub(super) struct Eval {
    stream: StreamId,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub(super) struct Episodes {
    stream: StreamId,
    /// Leave out the episodes with a lower recall
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = share)]
    min_recall: f64,
    /// Accepted, since the output is JSON anyway
    #[arg(long, hide = true)]
    json: bool,
}

impl Eval {
    pub(super) async fn run(self) -> Result<()> {
        let evaluation = records().await?.evaluate(self.stream).await?;
        if evaluation.references.trajectory_recall + evaluation.delivered.trajectory_recall == 0.0 {
            print::tell(
                "warning: no judged document was ever found; check that `relevant` uses the ids that `hone rank` prints",
            );
        }
        self.format.print(&evaluation, text)
    }
}

impl Episodes {
    pub(super) async fn run(self) -> Result<()> {
        let records = records().await?;
        let print = records.each_tasks_episodes(self.stream, |episodes| {
            let mut wanted = episodes.iter().filter(|episode| episode.score.recall >= self.min_recall);
            Ok(wanted.try_for_each(|episode| serde_json::to_string(episode).map(|line| print::raw(&line)))?)
        });
        print.await
    }
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("it must be from 0 to 1")
}

fn text(evaluation: &Evaluation) -> String {
    type Field = fn(&Score) -> f64;
    let fields: [(&str, Field); 8] = [
        ("recall", |score| score.recall),
        ("trajectory recall", |score| score.trajectory_recall),
        ("final-answer recall", |score| score.final_answer_recall),
        ("precision", |score| score.precision),
        ("reward", |score| score.reward),
        ("  discovery", |score| score.discovery),
        ("  selection", |score| score.selection),
        ("  tool diversity", |score| score.tool_diversity),
    ];
    let row = |(name, field): (&str, Field)| {
        let cell = |score: Option<Score>| score.map_or("-".into(), |score| format!("{:.3}", field(&score)));
        [name.into(), cell(Some(evaluation.references)), cell(evaluation.finals), cell(Some(evaluation.delivered))]
    };
    let table =
        print::table([["", "references", "finals", "delivered"].map(String::from)].into_iter().chain(fields.map(row)));
    format!(
        "{table}\nMeans over {}, with {} ungraded. Selection alone can lift what is delivered.",
        count(evaluation.graded, "task"),
        evaluation.ungraded
    )
}
