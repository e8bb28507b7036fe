//! `hone search`.

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::link::Link;
use super::options::Caps;
use super::print::{self, Format};
use super::{project, run};
use crate::ops::{Lines, Records, Shown, Submission, search};
use crate::unit::Goal;

#[derive(Args)]
pub(super) struct Search {
    query: String,
    /// A corpus that `hone index` has made
    #[arg(long)]
    corpus: String,
    /// [default: 0]
    #[arg(long)]
    seed: Option<u32>,
    #[command(flatten)]
    caps: Caps,
    #[command(flatten)]
    format: Format,
}

impl Search {
    pub(super) async fn run(self) -> Result<()> {
        let (project, text) =
            (project()?, json!({"domain": search::DOMAIN, "id": "query", "prompt": self.query}).to_string());
        let submission = Submission {
            lines: Some(Lines { text, ..Lines::default() }),
            goal: Some(Goal::Solve),
            corpus: Some(self.corpus),
            seed: self.seed,
            max_usd: self.caps.max_usd,
            max_tokens: self.caps.max_tokens,
            ..Submission::default()
        };
        let report = Link::with(&project, async |link| run::to_the_end(link, &submission, true).await).await?;
        let Some(task) = report.tasks.first().filter(|task| task.delivered.is_some()) else {
            return run::conclude(&report, &project, self.format);
        };
        let episode = Records::read(&project).await?.show(&format!("{}/base1", task.id), None).await?;
        self.format.print(&episode, |episode| match episode {
            Shown::Unit(unit) if !unit.files.is_empty() => unit.answer.clone().unwrap_or_default(),
            _ => "Nothing was curated.".into(),
        })?;
        print::tell(format!("{}; the whole passages are in {}", report.summary.bill, print::path(&report.summary.out)));
        Ok(())
    }
}
