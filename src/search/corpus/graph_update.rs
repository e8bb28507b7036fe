//! Brings a version's approximate index up to date, and finds how widely it must be searched to keep its recall.

use std::path::Path;

use super::manifest::{CorpusManifest, GraphSummary, LiveDocuments};
use super::vector_graph::{VectorGraph, scale_for};
use super::vectors::{NearestPassages, VectorFiles, VectorRow};
use crate::error::Result;

const TEST_QUERIES: usize = 200;
/// At most one in this many of the new passages is held out as a query.
const PASSAGES_PER_TEST_QUERY: usize = 10;
const TEST_NEIGHBOURS: usize = 10;
/// The test's own error is about 0.01, so this leaves room above a true recall of 0.95.
const WANTED_RECALL: f64 = 0.97;
const SEARCH_WIDTHS: [usize; 11] = [64, 96, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096];
/// Passages that are newer than the graph are scanned, until they are this share of those in it.
const MAX_NEWER_SHARE: f64 = 0.02;
/// Removed passages stay in the graph and slow its search, until they are this share of it.
const MAX_REMOVED_SHARE: f64 = 0.25;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum GraphWork {
    Build,
    Extend(GraphSummary),
}

impl GraphWork {
    /// Returns `None` if the version needs no graph, or has one that is good enough.
    pub(super) fn needed_by(manifest: &CorpusManifest, exact_up_to: u64) -> Option<Self> {
        if manifest.embedder.is_none() || manifest.passages_after(0) <= exact_up_to {
            return None;
        }
        let Some(graph) = manifest.graph else { return Some(Self::Build) };
        let newer = manifest.passages_after(graph.last_document);
        let removed = graph.vectors.saturating_sub(manifest.passages_after(0) - newer);
        if removed as f64 > MAX_REMOVED_SHARE * graph.vectors as f64 {
            return Some(Self::Build);
        }
        (newer as f64 > MAX_NEWER_SHARE * graph.vectors as f64).then_some(Self::Extend(graph))
    }

    /// `on_progress` gets the number of vectors that have been added, and the number to add.
    pub(super) fn run(
        self,
        draft_folder: &Path,
        manifest: &CorpusManifest,
        on_progress: impl Fn(u64, u64),
    ) -> Result<GraphSummary> {
        let files = VectorFiles::open(draft_folder)?;
        let live = LiveDocuments::of(manifest);
        let rows: Vec<VectorRow<'_>> = files.rows_after(0).filter(|row| live.contains(row.key.document)).collect();
        let before = match self {
            Self::Build => {
                GraphSummary { last_document: 0, vectors: 0, scale: scale_for(&rows), width: None, recall: 0.0 }
            }
            Self::Extend(summary) => summary,
        };
        let mut graph = match self {
            Self::Build => VectorGraph::new(files.dimensions, before.scale)?,
            Self::Extend(_) => VectorGraph::load(draft_folder, before.scale)?,
        };
        let (older, newer) = rows.split_at(rows.partition_point(|row| row.key.document <= before.last_document));

        // A passage that the graph holds would be too easy a query, since it is linked to its neighbours. So the test's
        // queries are passages that join the graph only afterwards.
        let (held_out, others) = hold_out(newer);
        graph.add(&others, |added| on_progress(added as u64, others.len() as u64))?;
        let searched = [older, &others].concat();
        let tests: Vec<RecallTest> = held_out.iter().map(|&row| RecallTest::new(row, &searched)).collect();

        let vectors = before.vectors + newer.len() as u64;
        let mut summary = GraphSummary { last_document: manifest.last_document, vectors, width: None, ..before };
        // New passages may be easier to find than the old ones, so an extended graph is never searched more narrowly.
        let narrowest = before.width.unwrap_or_default();
        for width in SEARCH_WIDTHS.into_iter().filter(|&width| width >= narrowest) {
            summary.recall =
                measure_recall(&tests, |query| graph.candidates(query, TEST_NEIGHBOURS, width, &files, &live))?;
            if summary.recall >= WANTED_RECALL {
                summary.width = Some(width);
                break;
            }
        }
        graph.add(&held_out, |_| ())?;
        graph.save(draft_folder)?;
        Ok(summary)
    }
}

/// Returns the rows that serve as queries, which are spread evenly, and then all the others.
fn hold_out<'a>(rows: &[VectorRow<'a>]) -> (Vec<VectorRow<'a>>, Vec<VectorRow<'a>>) {
    let spacing = rows.len().div_ceil(TEST_QUERIES).max(PASSAGES_PER_TEST_QUERY);
    let held_out = rows.chunks(spacing).map(|chunk| chunk[0]).collect();
    let others = rows.chunks(spacing).flat_map(|chunk| &chunk[1..]).copied().collect();
    (held_out, others)
}

struct RecallTest {
    query: Vec<f32>,
    /// An exact scan finds these similarities, with the highest first.
    similarities: Vec<f32>,
}

impl RecallTest {
    fn new(query: VectorRow<'_>, searched: &[VectorRow<'_>]) -> Self {
        let query: Vec<f32> = query.components().collect();
        let mut nearest = NearestPassages::new(TEST_NEIGHBOURS);
        nearest.scan(searched.iter().copied(), &query, |_| true);
        let similarities = nearest.matches.iter().map(|found| found.similarity).collect();
        Self { query, similarities }
    }
}

/// A passage counts as found by its similarity and not by its key, since a copy of it is as good.
fn measure_recall<'a>(tests: &[RecallTest], search: impl Fn(&[f32]) -> Result<Vec<VectorRow<'a>>>) -> Result<f64> {
    let mut found = 0;
    for RecallTest { query, similarities } in tests {
        let lowest = similarities.last().copied().unwrap_or_default();
        let near_enough = search(query)?.into_iter().filter(|row| row.similarity(query) >= lowest);
        found += near_enough.count().min(similarities.len());
    }
    let wanted: usize = tests.iter().map(|test| test.similarities.len()).sum();
    Ok(found as f64 / wanted.max(1) as f64)
}
