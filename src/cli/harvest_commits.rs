//! Drives a harvest of commits step by step, and shows its progress and its result.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use super::connection::OwnerConnection;
use super::describe::table;
use super::print::{self, OutputFormat};
use super::progress_line::ProgressLine;
use crate::api::harvest::{HarvestBill, HarvestReport, HarvestRequest, HarvestedCommit};
use crate::error::{Problem, Result, bail};
use crate::git::short_id;

use crate::project::Project;
use crate::text::{self, count};

const MAX_DETAIL_CHARS: usize = 160;

pub(super) async fn follow_harvest(project: &Project, request: HarvestRequest, format: OutputFormat) -> Result<()> {
    let out = request.out.clone();
    let report = OwnerConnection::with(project, async |connection| take_steps(connection, request).await).await?;
    format.print(&report, |report| describe_harvest(report, &out))?;
    if task_count(&report) == 0 {
        let hint = "examine more commits with --commits, or make tasks from your agent's sessions with --sessions";
        bail!(Problem::new("no commit gave a task", hint));
    }
    Ok(())
}

/// Returns the last step's report, with the bill of all the steps.
async fn take_steps(connection: &mut OwnerConnection, mut request: HarvestRequest) -> Result<HarvestReport> {
    let max_usd = request.max_usd;
    let mut bill = HarvestBill::default();
    let mut shown = HashSet::new();
    let mut is_first_step = true;
    let progress = ProgressLine::start()?;
    loop {
        request.max_usd = max_usd.map(|max_usd| bill.left_of(max_usd));
        let report = connection.send(&request).await?;
        request.retry = false;
        bill.add(report.bill);
        if std::mem::take(&mut is_first_step) {
            progress.above(|| show_start(&report));
        }
        for commit in report.commits.iter().filter(|commit| is_examined(commit)) {
            if shown.insert(commit.commit.clone()) && print::is_verbose() {
                progress.print(&format!("[{}/{}] {}", shown.len(), report.commits.len(), describe_commit(commit)));
            }
        }
        let examined = format!("{} of {}", shown.len(), count(report.commits.len(), "commit"));
        progress.show(&format!("{examined} examined; {} made", count(task_count(&report), "task")));
        if report.finished {
            return Ok(HarvestReport { bill, ..report });
        }
    }
}

fn show_start(report: &HarvestReport) {
    print::warnings(&report.warnings);
    if let Some(setup) = &report.setup {
        print::progress(format!("hone.yaml has no environment for these tasks, so their setup is: {setup}"));
    }
    print::progress(format!("The tests pass at HEAD: {}", report.test));
    print::progress(format!("{} will be sent the message and the diff of each commit that is kept.", report.model));
}

fn is_examined(commit: &HarvestedCommit) -> bool {
    commit.task.is_some() || commit.left_out.is_some()
}

fn task_count(report: &HarvestReport) -> usize {
    report.commits.iter().filter(|commit| commit.task.is_some()).count()
}

fn describe_commit(commit: &HarvestedCommit) -> String {
    let mut outcome = match (&commit.task, &commit.left_out) {
        (Some(task), _) => format!("task {task}"),
        (None, reason) => format!("left out, since {}", reason.as_deref().unwrap_or_default()),
    };
    // A command's last line is its exit code, and the cause usually stands just above that.
    let detail = commit.detail.iter().flat_map(|detail| detail.lines().rev());
    if let Some(line) = detail.map(str::trim).find(|line| !line.is_empty() && !line.starts_with('[')) {
        outcome += &format!(" ({})", text::one_line(line, MAX_DETAIL_CHARS));
    }
    format!("{} {}: {outcome}", short_id(&commit.commit), commit.subject)
}

fn describe_harvest(report: &HarvestReport, out: &Path) -> String {
    let out = print::shell_path(out);
    let tasks = task_count(report);
    let mut text = format!("{} of {} are in {out}.\n", count(tasks, "task"), count(report.commits.len(), "commit"));

    let mut left_out = BTreeMap::<&str, usize>::new();
    for reason in report.commits.iter().filter_map(|commit| commit.left_out.as_deref()) {
        *left_out.entry(reason).or_default() += 1;
    }
    let mut left_out = Vec::from_iter(left_out);
    left_out.sort_by_key(|&(_, commits)| std::cmp::Reverse(commits));
    if !left_out.is_empty() {
        let rows = left_out.into_iter().map(|(reason, commits)| [format!("  {commits}"), reason.to_owned()]);
        text += &format!("Left out:\n{}\n", table(rows.collect::<Vec<_>>()).trim_end());
    }

    let tokens = count(report.bill.tokens, "token");
    match report.bill.usd {
        Some(usd) => text += &format!("Writing the new prompts cost {usd} and {tokens}.\n"),
        None => text += &format!("Writing the new prompts took {tokens}.\n"),
    }
    if tasks > 0 {
        text += &format!("Next:\n  hone run {out} --split train --dry-run\n");
    }
    text
}
