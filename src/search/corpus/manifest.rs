//! The manifest of a corpus version, which lists the files that were indexed and what each one gave.
//!
//! A version's id is a hash of its manifest, so the names and the order of these fields are part of the format.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::config::{CorpusLanguage, Limits};
use crate::document::{DocumentFormat, READERS_VERSION};
use crate::error::{Problem, Result, ensure};
use crate::text;

pub(super) const MANIFEST_FILE: &str = "manifest.json";
pub(super) const MANIFEST_FORMAT: u32 = 2;
const MAX_SKIPS_LISTED: usize = 1000;
const MAX_SKIP_REASON_CHARS: usize = 300;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct CorpusManifest {
    pub format: u32,
    pub embedder: Option<String>,
    /// The highest id that a document has had. The id of a removed document is never used again.
    pub last_document: u64,
    pub files: BTreeMap<String, IndexedFile>,
    #[serde(default)]
    pub language: CorpusLanguage,
    pub graph: Option<GraphSummary>,
}

/// Describes a version's approximate index of vectors.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct GraphSummary {
    /// The graph lacks the documents with a higher id than this.
    pub last_document: u64,
    /// This counts the vectors of removed passages too.
    pub vectors: u64,
    /// A component of a vector is multiplied by this to give the byte that the graph holds.
    pub scale: f32,
    /// The graph is searched this widely. It is not used if no width gave enough recall.
    pub width: Option<usize>,
    pub recall: f64,
}

impl CorpusManifest {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let manifest: Self = serde_json::from_slice(&fs::read(folder.join(MANIFEST_FILE))?)?;
        ensure!(
            manifest.format <= MANIFEST_FORMAT,
            Problem::new("this corpus was indexed by a newer hone", "upgrade hone; nothing was changed")
        );
        Ok(manifest)
    }

    pub(super) fn next_document(&self) -> u64 {
        self.last_document + 1
    }

    /// Counts the passages of the documents with a higher id than `document`. Ids begin at 1.
    pub(super) fn passages_after(&self, document: u64) -> u64 {
        self.files.values().filter(|file| file.documents.start > document).map(|file| file.passages).sum()
    }

    pub(super) fn graph_in_use(&self, exact_up_to: u64) -> Option<GraphSummary> {
        self.graph.filter(|_| self.passages_after(0) > exact_up_to)
    }
}

/// The ids of the documents that a version holds.
pub(super) struct LiveDocuments {
    sorted_ranges: Vec<Range<u64>>,
}

impl LiveDocuments {
    pub(super) fn of(manifest: &CorpusManifest) -> Self {
        let mut ranges: Vec<Range<u64>> = manifest.files.values().map(|file| file.documents.clone()).collect();
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by_key(|range| range.start);
        Self { sorted_ranges: ranges }
    }

    pub(super) fn contains(&self, document: u64) -> bool {
        let index = self.sorted_ranges.partition_point(|range| range.end <= document);
        self.sorted_ranges.get(index).is_some_and(|range| range.contains(&document))
    }

    pub(super) fn into_ids(self) -> Vec<u64> {
        self.sorted_ranges.into_iter().flatten().collect()
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct IndexedFile {
    /// The hash is empty if the file could not be read.
    #[serde(rename = "content")]
    content_hash: String,
    /// The ids of the file's documents.
    pub documents: Range<u64>,
    pub passages: u64,
    /// The reasons why documents or pages were skipped, up to `MAX_SKIPS_LISTED` of them.
    pub skipped: Vec<String>,
    pub skipped_count: u64,
    /// The value that `limits.document_bytes` had when the file was read.
    #[serde(default, rename = "limit")]
    document_bytes_limit: u64,
    /// The version of the document readers that read the file.
    #[serde(default, rename = "readers")]
    readers_version: u32,
}

impl IndexedFile {
    pub(super) fn new(content_hash: String, first_document: u64, limits: &Limits) -> Self {
        Self {
            content_hash,
            documents: first_document..first_document,
            passages: 0,
            skipped: Vec::new(),
            skipped_count: 0,
            document_bytes_limit: limits.document_bytes,
            readers_version: READERS_VERSION,
        }
    }

    /// Returns whether the file's content is the same, and reading it again could give no more than it gave.
    pub(super) fn is_up_to_date(&self, name: &str, content_hash: &str, limits: &Limits) -> bool {
        self.content_hash == content_hash && !self.may_yield_more(name, limits)
    }

    fn may_yield_more(&self, name: &str, limits: &Limits) -> bool {
        let has_better_reader = self.readers_version < READERS_VERSION && DocumentFormat::of(name).is_some();
        let skips_may_fit = self.skipped_count > 0 && self.document_bytes_limit < limits.document_bytes;
        has_better_reader || self.passages == 0 || skips_may_fit
    }

    pub(super) fn record_skip(&mut self, reason: &str) {
        self.skipped_count += 1;
        if self.skipped.len() < MAX_SKIPS_LISTED {
            self.skipped.push(text::one_line(reason, MAX_SKIP_REASON_CHARS));
        }
    }
}
