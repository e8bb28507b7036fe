//! Frees the inputs, trajectories and losing deliverables of streams that ended long ago.
//!
//! Invariant: the ledger, the library, what was delivered and every report stay as they were.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::Owner;
use crate::corpus::{self, Frozen, Place};
use crate::error::Problem;
use crate::ledger::{Stream, StreamId, StreamState};

/// A task that is being opened has content in the store, but no attempt yet.
const LONGEST_OPENING: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sweep {
    pub older_than_seconds: u64,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Collection {
    pub streams: Vec<StreamId>,
    pub files: u64,
    pub bytes: u64,
    pub dry_run: bool,
}

impl Owner {
    pub(crate) async fn collect(&self, &Sweep { older_than_seconds, dry_run }: &Sweep) -> Result<Collection> {
        let _turn = self.admitting.lock().await;
        let (all, now) = (self.records.ledger.streams().await?, std::time::UNIX_EPOCH.elapsed()?.as_secs());
        let mut in_use_since = SystemTime::now();
        if all.iter().any(|stream| stream.state == StreamState::Running) {
            let oldest = self.records.ledger.oldest_attempt_in_flight().await?.map_or(now, i64::unsigned_abs);
            in_use_since = std::time::UNIX_EPOCH + Duration::from_secs(oldest) - LONGEST_OPENING;
        }
        let is_old = |stream: &Stream| {
            stream.ended_at.is_some_and(|ended| now.saturating_sub(ended.unsigned_abs()) >= older_than_seconds)
        };
        // A stream that can still start a task may need its twin's references.
        let being_graded = self.records.ledger.streams_being_graded().await?;
        let is_lending = |stream: &Stream| {
            being_graded.contains(&stream.id)
                || all.iter().any(|other| other.same_base == Some(stream.id) && !other.collected && !is_old(other))
        };
        let streams: Vec<StreamId> = all
            .iter()
            .filter(|stream| !stream.collected && is_old(stream) && !is_lending(stream))
            .map(|stream| stream.id)
            .collect();
        let contents = self.records.contents(&streams).await?;
        if let Some(first) = contents.unreadable.first() {
            return Err(Problem::new(
                "nothing was freed, since the store is damaged",
                "restore .hone/store from a backup",
            )
            .because(first)
            .into());
        }
        for &stream in streams.iter().filter(|_| !dry_run) {
            self.records.ledger.mark_collected(stream).await?;
        }
        let (mut files, mut bytes) =
            block_in_place(|| self.records.store.sweep(&contents.hashes, in_use_since, dry_run))?;
        let (corpora, mut in_use) = (self.records.project.corpora(), HashSet::new());
        for stream in all.iter().filter(|stream| !stream.collected && !streams.contains(&stream.id)) {
            let recipe = self.records.recipe(stream)?;
            for domain in recipe.all_domains() {
                if let Some(Frozen { place: Place::Local(version), .. }) = domain.executor.corpus() {
                    in_use.insert(version.folder(&corpora));
                }
            }
        }
        for folder in corpus::stale_versions(&corpora, &in_use) {
            // A file that a later version shares takes no room of its own.
            for file in folder.read_dir()?.flat_map(|file| file?.metadata()).filter(|file| file.nlink() == 1) {
                (files, bytes) = (files + 1, bytes + file.len());
            }
            if !dry_run {
                std::fs::remove_dir_all(folder)?;
            }
        }
        Ok(Collection { streams, files, bytes, dry_run })
    }
}

pub(super) fn check_whole(stream: &Stream) -> Result<(), Problem> {
    if stream.collected {
        return Err(Problem::bad_input(
            format!("`hone gc` has freed the work of stream {}", stream.id),
            "run the tasks as a new stream",
        ));
    }
    Ok(())
}
