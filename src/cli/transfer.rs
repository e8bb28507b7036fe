//! The options and the output that `hone import` and `hone export` share.

use clap::Args;

use super::print::{self, OutputFormat};
use crate::api::import_export::{ExportedBranch, TransferReport};
use crate::error::Result;
use crate::git::short_id;
use crate::import_export::WriteOptions;
use crate::text::{count, shell_word};

#[derive(Args)]
pub(super) struct WriteArgs {
    /// Replace files that have other content
    #[arg(long)]
    force: bool,
    /// List what would be written, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: OutputFormat,
}

impl WriteArgs {
    pub(super) fn write_options(&self) -> WriteOptions {
        WriteOptions { force: self.force, dry_run: self.dry_run }
    }

    pub(super) fn print_report(&self, report: &TransferReport) -> Result<()> {
        print::warnings(&report.warnings);
        self.format.print(report, |report| match &report.branch {
            Some(branch) => describe_branch(branch, report),
            None => self.describe_transfer(report),
        })
    }

    fn describe_transfer(&self, report: &TransferReport) -> String {
        let verb = if self.dry_run { "Would write" } else { "Wrote" };
        let files = count(report.written.len(), "file");
        let mut text = format!("{verb} {files} to {}", print::shell_path(&report.folder));
        if !report.unchanged.is_empty() {
            text += &format!(", and left {} that had the same content", report.unchanged.len());
        }
        text += ".\n";
        for path in &report.written {
            text += &format!("  {path}\n");
        }
        if !report.mcp_servers.is_empty() {
            let verb = if self.dry_run { "Would add" } else { "Added" };
            let servers = count(report.mcp_servers.len(), "MCP server");
            text += &format!("{verb} {servers} to hone.yaml: {}\n", report.mcp_servers.join(", "));
        }
        text + &describe_not_carried(report)
    }
}

fn describe_branch(branch: &ExportedBranch, report: &TransferReport) -> String {
    let repository = print::shell_path(&report.folder);
    let name = shell_word(&branch.name);
    let message = textwrap::indent(&branch.message, "    ");
    let not_carried = describe_not_carried(report);
    let Some(commit) = &branch.commit else {
        return format!("Would make the branch {name} in {repository}, with this commit:\n\n{message}\n{not_carried}");
    };
    let made = format!("Made the branch {name} in {repository}, with the commit {}:", short_id(commit));
    let next = format!(
        "Your checkout is as it was. Next:\n  git -C {repository} show {name}\n  git -C {repository} merge {name}"
    );
    format!("{made}\n\n{message}\n{not_carried}{next}")
}

pub(super) fn describe_not_carried(report: &TransferReport) -> String {
    report.not_carried.iter().map(|omitted| format!("not carried: {}: {}\n", omitted.path, omitted.cause)).collect()
}
