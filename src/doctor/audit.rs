//! Checks the ledger, the store and the library against each other.

use std::collections::BTreeSet;

use tokio::task::block_in_place;

use super::report::{DoctorReportBuilder, ListCheck};
use crate::api::upkeep::CheckStatus;
use crate::error::Result;
use crate::ledger::{Stream, TaskId};
use crate::library::Branch;
use crate::records::history::history_of;
use crate::records::reachable::reachable_blobs;
use crate::records::reader::ProjectReader;
use crate::scheduler::Owner;
use crate::views::entries::list_entries;

const RESTORE_HINT: &str = "restore it from a backup";

const LEDGER_CHECK: ListCheck = ListCheck {
    name: "ledger",
    status: CheckStatus::Failed,
    hint: Some(RESTORE_HINT),
    all_clear: "every task has its exact budget, and no unit was bought twice",
};
const STORE_CHECK: ListCheck = ListCheck {
    name: "store",
    status: CheckStatus::Failed,
    hint: Some(RESTORE_HINT),
    all_clear: "every file that the ledger names is whole",
};
const LIBRARY_CHECK: ListCheck = ListCheck {
    name: "library",
    status: CheckStatus::Failed,
    hint: Some(RESTORE_HINT),
    all_clear: "every entry is in git as it was recorded",
};
const SECRETS_CHECK: ListCheck = ListCheck {
    name: "secrets",
    status: CheckStatus::Failed,
    hint: Some(
        "replace the secret with its provider, since git keeps it; `hone help secrets` shows how to clear the history",
    ),
    all_clear: "the library holds none, also in its history",
};
const REMOVED_ENTRIES_CHECK: ListCheck = ListCheck {
    name: "removed",
    status: CheckStatus::Warning,
    hint: Some("if that was not meant, `git revert` the commit in library/ that removed it"),
    all_clear: "no entry has been taken off its branch",
};
const MALFORMED_ENTRIES_CHECK: ListCheck = ListCheck {
    name: "entries",
    status: CheckStatus::Warning,
    hint: Some("mend it, and commit"),
    all_clear: "none is malformed",
};

pub(super) async fn audit_records(owner: &Owner, report: &mut DoctorReportBuilder) {
    // The lock keeps `hone gc` from freeing files while they are being checked.
    let _audit_guard = owner.store_audit_lock.lock().await;
    let reader = &owner.reader;
    report.add_findings(LEDGER_CHECK, reader.ledger.audit().await);
    report.add_findings(STORE_CHECK, store_faults(reader).await);
    report.add_findings(LIBRARY_CHECK, library_faults(reader).await);
    report.add_findings(SECRETS_CHECK, block_in_place(|| reader.library.find_secrets(&reader.secrets())));
    report.add_findings(REMOVED_ENTRIES_CHECK, removed_entries(reader).await);
    report.add_findings(MALFORMED_ENTRIES_CHECK, list_entries(reader, None, None).map(|listing| listing.skipped));
}

/// Reads back every file that the ledger names.
async fn store_faults(reader: &ProjectReader) -> Result<Vec<String>> {
    let reachable = reachable_blobs(reader, &[]).await?;
    let mut faults = Vec::new();
    block_in_place(|| {
        for &hash in &reachable.hashes {
            if let Err(error) = reader.store.copy(hash, &mut std::io::sink()) {
                faults.push(format!("{error:#}"));
            }
        }
    });
    faults.extend(reachable.unreadable);
    faults.sort();
    faults.dedup();
    Ok(faults)
}

/// Checks that each entry's commit holds what its reflection recorded. Later commits are the user's to make.
async fn library_faults(reader: &ProjectReader) -> Result<Vec<String>> {
    let mut faults = Vec::new();
    for stream in reader.ledger.streams().await? {
        if stream.branch.is_none() {
            continue;
        }
        for task_id in reader.ledger.task_ids(stream.id).await? {
            if let Some(fault) = entry_fault(reader, &stream, task_id).await? {
                faults.push(fault);
            }
        }
    }
    Ok(faults)
}

/// Returns `None` if the task's entry is as it was recorded, or if the task has committed no entry.
async fn entry_fault(reader: &ProjectReader, stream: &Stream, task_id: TaskId) -> Result<Option<String>> {
    let Some(entry) = reader.ledger.entry_of(task_id).await? else { return Ok(None) };
    let Some(commit) = entry.commit_id else { return Ok(None) };
    let task = reader.ledger.task(task_id).await?;
    let history = history_of(&reader.ledger, task_id).await?;
    let entry_id = format!("{}/{}", task.domain, entry.name);

    let scratch = tempfile::tempdir()?;
    let draft_store = reader.store.draft(scratch.path().into());
    let committed_files = reader.library.files_at(&commit, &entry_id, &draft_store, &reader.limits());
    let committed_hash = committed_files.and_then(|files| draft_store.put(&files));
    let recorded_hash = history.reflection().map(|reflection| reflection.entry);
    let stream_id = stream.id;
    let fault = match committed_hash {
        Ok(hash) if Some(hash) == recorded_hash => return Ok(None),
        Ok(_) => format!("commit {commit:.12} does not hold the entry {entry_id} as stream {stream_id} recorded it"),
        Err(error) => {
            format!("the entry {entry_id} of stream {stream_id} cannot be read from commit {commit:.12}: {error:#}")
        }
    };
    Ok(Some(fault))
}

/// Lists the entries that were committed and are missing from their branch. A user's commit removes entries by
/// accident if it was prepared before they were written.
async fn removed_entries(reader: &ProjectReader) -> Result<Vec<String>> {
    let mut removed = Vec::new();
    for stream in reader.ledger.streams().await? {
        let Some(branch) = stream.branch.map(Branch) else { continue };
        if reader.library.tip(&branch)?.is_none() {
            continue;
        }
        let listing = reader.library.list(&branch, None)?;
        let present = BTreeSet::from_iter(listing.entries.into_iter().map(|entry| entry.id));
        for task_id in reader.ledger.task_ids(stream.id).await? {
            let Some(entry) = reader.ledger.entry_of(task_id).await? else { continue };
            if entry.commit_id.is_none() {
                continue;
            }
            let task = reader.ledger.task(task_id).await?;
            let id = format!("{}/{}", task.domain, entry.name);
            if !present.contains(&id) {
                removed.push(format!("the entry {id} of stream {} is no longer on the branch {}", stream.id, branch.0));
            }
        }
    }
    Ok(removed)
}
