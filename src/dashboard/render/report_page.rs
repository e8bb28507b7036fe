//! Renders a stream's report as one self-contained HTML file.
//!
//! Invariant: the file holds no script, no link out, no path of this machine and nothing of an answer key.

use std::collections::BTreeMap;

use serde_json::json;

use super::champions::ChampionCharts;
use super::evaluation::EvaluationView;
use super::spending::spending_by_role;
use super::stream_status::StreamStatusView;
use super::templates::render_template;
use crate::api::evaluation::Sides;
use crate::api::library::EntryView;
use crate::api::report::StreamReport;
use crate::error::Result;
use crate::ledger::StreamId;
use crate::library::Branch;
use crate::records::reader::ProjectReader;
use crate::views::detail::adopted_change;
use crate::views::entries::entry_view;
use crate::views::report::stream_report;

pub(crate) async fn report(reader: &ProjectReader, stream: StreamId) -> Result<String> {
    let report = stream_report(reader, stream).await?;
    let entries = adopted_entries(reader, &report).await;
    let sides = Sides { a: stream.into(), ..Sides::default() };
    let evaluation = EvaluationView::load(reader, &sides).await.without_causes();
    let mut diffs = BTreeMap::new();
    for id in reader.ledger.task_ids(stream).await? {
        let task = reader.ledger.task(id).await?;
        diffs.extend(adopted_change(reader, &task).await?.map(|diff| (task.address(), diff)));
    }
    let view = json!({
        "stream": StreamStatusView::from(&report.summary),
        "tasks": report.tasks,
        "entries": entries,
        "diffs": diffs,
        "results": evaluation,
        "evolution": report.evolution.as_ref().map(ChampionCharts::of),
        "roles": spending_by_role(&report.method_stats.roles),
        "version": env!("CARGO_PKG_VERSION"),
    });
    let page = render_template("report.html", &view)?;
    // An entry may hold a secret if it was written before that secret was masked, or if it was edited by hand.
    Ok(reader.secrets().mask(&page).into())
}

/// Reads the library entry of each task that adopted a harness. The keys are the entries' ids.
async fn adopted_entries<'a>(reader: &ProjectReader, report: &'a StreamReport) -> BTreeMap<&'a str, EntryView> {
    let branch = report.summary.branch.clone().map(Branch);
    let experiment = branch.as_ref().and_then(Branch::experiment);
    let mut entries = BTreeMap::new();
    for task in &report.tasks {
        let Some(learned) = &task.learned else { continue };
        let Some(id) = &learned.entry else { continue };
        if !learned.adopted {
            continue;
        }
        // The user may have taken the entry out of the library since the task wrote it.
        if let Ok(entry) = entry_view(reader, id, experiment).await {
            entries.insert(id.as_str(), entry);
        }
    }
    entries
}
