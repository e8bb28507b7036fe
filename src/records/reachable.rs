//! Finds all the blobs of the store that the ledger refers to. `hone gc` keeps them, and the audit checks them.

use super::history::history_of;
use super::promotions::Proposal;
use super::reader::ProjectReader;
use crate::error::Result;
use crate::evolve::Evolution;
use crate::ledger::{Ledger, StreamId, TaskId};
use crate::method::{Assignment, ReachableBlobs};
use crate::task::SheetRow;

/// A stream that is collected, or that is among those `to_collect`, keeps only what its report and its entries need.
pub(crate) async fn reachable_blobs<'a>(
    reader: &'a ProjectReader,
    to_collect: &[StreamId],
) -> Result<ReachableBlobs<'a>> {
    let ledger = &reader.ledger;
    let mut blobs = ReachableBlobs::new(&reader.store);
    for stream in ledger.streams().await? {
        for config in ledger.configs(stream.id).await? {
            blobs.add_config(config.into());
        }
        let keeps_everything = !stream.collected && !to_collect.contains(&stream.id);
        for task_id in ledger.task_ids(stream.id).await? {
            if keeps_everything {
                add_task_inputs(&mut blobs, ledger, task_id).await?;
            }
            if stream.table_file.is_some() {
                add_source_workbook(&mut blobs, ledger, task_id).await?;
            }
            blobs.add_history(&history_of(ledger, task_id).await?, keeps_everything);
        }
    }
    for domain in ledger.evolved_domains().await? {
        for harness in ledger.evolution::<Evolution>(&domain).await?.iter().flat_map(Evolution::harnesses) {
            blobs.add_tree(harness);
        }
    }
    for row in ledger.promotions::<Proposal>().await? {
        let Proposal { change, before, after, .. } = row.proposal;
        for tree in [change.base, change.tree, before, after] {
            blobs.add_tree(tree);
        }
    }
    Ok(blobs)
}

/// Adds a task's own files, the files of its answer key, and what it was given from the library.
async fn add_task_inputs(blobs: &mut ReachableBlobs<'_>, ledger: &Ledger, task_id: TaskId) -> Result<()> {
    let task = ledger.task(task_id).await?;
    if let Some(opponent) = task.assignment::<Assignment>()?.and_then(|assignment| assignment.opponent) {
        blobs.add_tree(opponent.harness);
    }
    for entry in task.served.unwrap_or_default() {
        blobs.add_tree(entry.files);
    }
    blobs.add_task(&task.visible);
    blobs.add_files(&ledger.answer_key(task_id).await?.files);
    if let Some(assigned) = task.assigned {
        for entry in assigned.entries {
            blobs.add_tree(entry.files);
        }
        for candidate in assigned.candidates.into_values() {
            blobs.add_tree(candidate);
        }
    }
    Ok(())
}

/// Adds the workbook that a task came from, since the answers are handed back in a copy of it.
async fn add_source_workbook(blobs: &mut ReachableBlobs<'_>, ledger: &Ledger, task_id: TaskId) -> Result<()> {
    if let Some(mut row) = ledger.original_row(task_id).await?
        && let Some(origin) = SheetRow::take_from(&mut row)
    {
        blobs.hashes.insert(origin.table.workbook);
    }
    Ok(())
}
