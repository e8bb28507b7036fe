//! `hone report` says what a stream delivered, learned and cost: as text, as a table of answers, or as a web page.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::api::report::{ComponentStats, MethodStats};
use crate::cli::current_project::open_reader;
use crate::cli::describe::{FieldList, describe_report, table_with_heading};
use crate::cli::print::{self, OutputFormat};
use crate::dashboard::render;
use crate::error::{Problem, Result, bail};
use crate::harness::Component;
use crate::ledger::StreamId;
use crate::text::count;
use crate::views::report::{export_table, stream_report};

/// Every report page starts with the same lines, and so many of them are compared to recognise one.
const PAGE_SIGNATURE_LINES: usize = 2;

#[derive(Args)]
pub(super) struct ReportArgs {
    /// [default: the latest stream that delivers results]
    stream: Option<StreamId>,
    /// Write the tasks' rows with their answers to this new .csv or .xlsx file instead
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    out: Option<PathBuf>,
    /// Write one self-contained page to this file instead, to send to a colleague; - is standard output
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "out"])]
    html: Option<PathBuf>,
    #[command(flatten)]
    format: OutputFormat,
}

impl ReportArgs {
    pub(super) async fn run(self) -> Result<()> {
        let reader = open_reader().await?;
        let latest_delivering = reader.latest_delivering_stream().await?;
        let stream = reader.stream_or_latest(self.stream.or(latest_delivering)).await?;
        if let Some(file) = &self.out {
            return export_table(&reader, stream, file).await;
        }
        if let Some(file) = &self.html {
            return write_page(&render::report(&reader, stream).await?, file);
        }
        let report = stream_report(&reader, stream).await?;
        self.format.print(&report, |report| {
            describe_report(report, &reader.project) + &describe_method_stats(&report.method_stats)
        })
    }
}

/// Replaces an earlier report or an empty file, and no other file.
fn write_page(page: &str, file: &Path) -> Result<()> {
    if file == Path::new("-") {
        print::result(page);
        return Ok(());
    }
    let unwritable =
        Problem::bad_input(format!("{} cannot be written", file.display()), "name a new file, in a folder that exists");
    if file.is_file() && !may_replace(file, page) {
        bail!(unwritable.because("it exists, and is no report of hone's"));
    }
    std::fs::write(file, page).map_err(|error| unwritable.because(error))?;
    print::progress(format!("Wrote {}.", print::shell_path(file)));
    Ok(())
}

fn may_replace(file: &Path, new_page: &str) -> bool {
    let Ok(bytes) = std::fs::read(file) else { return false };
    let old_text = String::from_utf8_lossy(&bytes);
    let signature = new_page.lines().take(PAGE_SIGNATURE_LINES);
    old_text.is_empty() || old_text.lines().take(PAGE_SIGNATURE_LINES).eq(signature)
}

fn describe_method_stats(stats: &MethodStats) -> String {
    let MethodStats { components, selector, library, roles } = stats;
    let mut fields = FieldList::default();
    if selector.asked_both_ways > 0 {
        let selections = count(selector.asked_both_ways, "selection");
        fields.add("selector", format!("its two orders disagreed in {} of {selections}", selector.disagreed));
    }
    if library.tasks_served > 0 {
        let tasks = count(library.tasks_served, "task");
        let lines = count(library.lines_adopted, "adopted line");
        let copied = library.lines_from_library;
        fields.add("library", format!("served {tasks}; {copied} of {lines} came from it word for word"));
    }

    let mut text = fields.to_string();
    if !components.is_empty() {
        let rows = components.iter().map(|(component, stats)| component_row(*component, stats));
        text += "\n";
        text += &table_with_heading(["component", "edits", "used", "adopted"], rows);
    }
    if !roles.is_empty() {
        let rows = roles.iter().map(|(role, stats)| {
            [role.to_string(), stats.units.to_string(), stats.fallbacks.to_string(), stats.bill.to_string()]
        });
        text += "\n";
        text += &table_with_heading(["role", "units", "fallbacks", "spent"], rows);
    }
    text
}

fn component_row(component: Component, stats: &ComponentStats) -> [String; 4] {
    let observed = stats.used + stats.unused;
    let used = if component.is_always_on() {
        "always".into()
    } else if observed == 0 {
        "unknown".into()
    } else {
        format!("{} of {observed}", stats.used)
    };
    [component.to_string(), stats.edits.to_string(), used, stats.adopted.to_string()]
}
