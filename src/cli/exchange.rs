//! `hone import` and `hone export`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::options::Fork;
use super::print::{self, Format};
use super::records;
use crate::config::Tool;
use crate::ops::{Exchange, Exported, Manner};
use crate::text::count;

#[derive(Args)]
pub(super) struct Import {
    /// A project of Claude Code, Codex or OpenCode, a plugin, or an original Harness² tree
    path: PathBuf,
    /// The harness to write, from the project's folder
    #[arg(long, value_name = "FOLDER", default_value = "harness")]
    into: PathBuf,
    #[command(flatten)]
    writing: Writing,
}

#[derive(Args)]
pub(super) struct Export {
    #[arg(long, value_name = "TOOL")]
    to: Tool,
    /// The project to write into
    dir: PathBuf,
    /// Write this entry's harness, in place of the base
    #[arg(long, value_name = "ENTRY")]
    entry: Option<String>,
    /// Write this domain's own base
    #[arg(long, conflicts_with = "entry")]
    domain: Option<String>,
    /// Keep the entry's lines that carry one task's own numbers, names or passages
    #[arg(long, requires = "entry")]
    with_memorised: bool,
    #[command(flatten)]
    fork: Fork,
    #[command(flatten)]
    writing: Writing,
}

#[derive(Args)]
struct Writing {
    /// Replace files that have other content
    #[arg(long)]
    force: bool,
    /// List what would be written, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

impl Import {
    pub(super) async fn run(self) -> Result<()> {
        self.writing.print(&records().await?.import(&self.path, &self.into, self.writing.manner())?)
    }
}

impl Export {
    pub(super) async fn run(self) -> Result<()> {
        let what = match self.entry {
            Some(id) => Exported::Entry { id, experiment: self.fork.experiment, with_memorised: self.with_memorised },
            None => Exported::Base { domain: self.domain },
        };
        self.writing.print(
            &records().await?.export(&what, self.to, &std::path::absolute(self.dir)?, self.writing.manner()).await?,
        )
    }
}

impl Writing {
    fn manner(&self) -> Manner {
        Manner { force: self.force, dry_run: self.dry_run }
    }

    fn print(&self, exchange: &Exchange) -> Result<()> {
        print::notices(&exchange.warnings);
        self.format.print(exchange, |Exchange { folder, written, unchanged, not_carried, .. }| {
            let same = if unchanged.is_empty() {
                String::new()
            } else {
                format!(", and left {} that had the same content", unchanged.len())
            };
            let heading = format!(
                "{} {} to {}{same}.\n",
                if self.dry_run { "Would write" } else { "Wrote" },
                count(written.len(), "file"),
                print::path(folder)
            );
            let left = not_carried.iter().map(|left| format!("not carried: {}: {}\n", left.path, left.cause));
            [heading].into_iter().chain(written.iter().map(|path| format!("  {path}\n"))).chain(left).collect()
        })
    }
}
