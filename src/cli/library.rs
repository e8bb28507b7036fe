//! `hone library` and `hone diff`.

use anyhow::Result;
use clap::{Args, Subcommand};

use super::options::Fork;
use super::print::{self, Format};
use super::records;
use crate::ops::Listing;
use crate::text;

#[derive(Subcommand)]
pub(super) enum Library {
    /// List the entries
    List {
        /// Only this domain's
        #[arg(long)]
        domain: Option<String>,
        #[command(flatten)]
        fork: Fork,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Args)]
pub(super) struct Diff {
    /// DOMAIN/TASK
    entry: String,
    #[command(flatten)]
    fork: Fork,
    #[command(flatten)]
    format: Format,
}

impl Library {
    pub(super) async fn run(self) -> Result<()> {
        let Self::List { domain, fork, format } = self;
        let listing = records().await?.entries(fork.experiment.as_deref(), domain.as_deref())?;
        listing.skipped.iter().for_each(|skipped| print::tell(format!("warning: skipped {skipped}")));
        format.print(&listing, list)?;
        if !format.json && fork.experiment.is_none() && !listing.experiments.is_empty() {
            print::tell(format!("--experiment lists a fork: {}", listing.experiments.join(", ")));
        }
        Ok(())
    }
}

impl Diff {
    pub(super) async fn run(self) -> Result<()> {
        let entry = records().await?.entry(&self.entry, self.fork.experiment.as_deref()).await?;
        if self.format.json {
            return self.format.print(&entry, |_| String::new());
        }
        if entry.diff.is_empty() {
            print::tell(format!(
                "{0} kept the base, so there is no diff; `hone show {0}` says what was tried",
                entry.listed.id
            ));
        }
        print::diff(&entry.diff);
        Ok(())
    }
}

fn list(listing: &Listing) -> String {
    if listing.entries.is_empty() {
        return "No entry yet.".into();
    }
    print::table(listing.entries.iter().map(|entry| {
        let verdict = if entry.experience.adopted { "adopted" } else { "kept" };
        [entry.id.clone(), verdict.into(), text::headline(&entry.experience.lesson.lesson, 100)]
    }))
}
