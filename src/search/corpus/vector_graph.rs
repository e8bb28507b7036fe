//! The approximate index of a corpus's vectors: an HNSW graph, which usearch builds and searches.
//!
//! The graph holds a byte for each number of a vector, which makes it small and its distances quick. It only puts
//! candidates forward, and those are then compared by their whole vectors.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use usearch::{Index, IndexOptions, MetricKind, ScalarKind};

use super::manifest::LiveDocuments;
use super::vectors::{VectorFiles, VectorRow};
use crate::error::{Context, Error, Result, format_error};

const GRAPH_FILE: &str = "graph.usearch";
const LINKS_PER_VECTOR: usize = 16;
/// Each vector's links are chosen among this many of its neighbours.
const BUILD_WIDTH: usize = 96;
/// The graph puts forward this many candidates for each passage that is wanted.
const CANDIDATES_PER_RESULT: usize = 2;
/// Progress is reported each time that every thread has added this many rows.
const ROWS_PER_THREAD: usize = 2000;

/// Opening a graph takes time and memory that grow with it, so the episodes that run at once share one.
static OPEN_GRAPHS: Mutex<BTreeMap<PathBuf, Weak<VectorGraph>>> = Mutex::new(BTreeMap::new());

pub(super) struct VectorGraph {
    /// usearch has room for only as many searches at once as there are cores, so they take turns.
    index: Mutex<Index>,
    /// A component of a vector is multiplied by this to give its byte.
    scale: f32,
}

impl VectorGraph {
    pub(super) fn new(dimensions: usize, scale: f32) -> Result<Self> {
        let options = IndexOptions {
            dimensions,
            // The vectors have length 1, so this orders them as their cosines do, and is the quickest.
            metric: MetricKind::L2sq,
            quantization: ScalarKind::I8,
            connectivity: LINKS_PER_VECTOR,
            expansion_add: BUILD_WIDTH,
            ..IndexOptions::default()
        };
        Ok(Self { index: Mutex::new(Index::new(&options).map_err(graph_error)?), scale })
    }

    /// Reads a graph into memory, so that vectors can be added.
    pub(super) fn load(folder: &Path, scale: f32) -> Result<Self> {
        let index = Index::restore(path_text(&folder.join(GRAPH_FILE))?).map_err(graph_error)?;
        index.change_expansion_add(BUILD_WIDTH);
        Ok(Self { index: Mutex::new(index), scale })
    }

    /// Maps a graph into memory, only to search it.
    pub(super) fn view(folder: &Path, scale: f32) -> Result<Arc<Self>> {
        let mut open_graphs = OPEN_GRAPHS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(graph) = open_graphs.get(folder).and_then(Weak::upgrade) {
            return Ok(graph);
        }
        let index = Index::restore_view(path_text(&folder.join(GRAPH_FILE))?).map_err(graph_error)?;
        let graph = Arc::new(Self { index: Mutex::new(index), scale });
        open_graphs.retain(|_, graph| graph.strong_count() > 0);
        open_graphs.insert(folder.into(), Arc::downgrade(&graph));
        Ok(graph)
    }

    /// Adds the rows on all cores. `on_progress` gets the number that have been added.
    pub(super) fn add(&mut self, rows: &[VectorRow<'_>], on_progress: impl Fn(usize)) -> Result<()> {
        let index = &*self.index.get_mut().unwrap_or_else(PoisonError::into_inner);
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        index.reserve_capacity_and_threads(index.size() + rows.len(), threads).map_err(graph_error)?;
        let add_all = |rows: &[VectorRow<'_>]| -> Result<()> {
            rows.iter().try_for_each(|row| {
                index.add(graph_key(row)?, &quantise(row.components(), self.scale)).map_err(graph_error)
            })
        };
        let mut added = 0;
        for batch in rows.chunks(threads * ROWS_PER_THREAD) {
            std::thread::scope(|scope| -> Result<()> {
                let running: Vec<_> = batch.chunks(ROWS_PER_THREAD).map(|rows| scope.spawn(|| add_all(rows))).collect();
                running.into_iter().try_for_each(|thread| thread.join().ok().context("a thread failed")?)
            })?;
            added += batch.len();
            on_progress(added);
        }
        Ok(())
    }

    /// The file that is there already is shared with the previous version, so it is unlinked and not written to.
    pub(super) fn save(&self, folder: &Path) -> Result<()> {
        let path = folder.join(GRAPH_FILE);
        let _ = fs::remove_file(&path);
        self.index.lock().unwrap_or_else(PoisonError::into_inner).save(path_text(&path)?).map_err(graph_error)?;
        Ok(File::open(path)?.sync_all()?)
    }

    /// A greater `width` follows more links, which takes longer and misses fewer of the nearest.
    pub(super) fn candidates<'a>(
        &self,
        query: &[f32],
        wanted: usize,
        width: usize,
        files: &'a VectorFiles,
        live: &LiveDocuments,
    ) -> Result<Vec<VectorRow<'a>>> {
        let query = quantise(query.iter().copied(), self.scale);
        let is_live = |key: u64| live.contains(key >> u32::BITS);
        let index = self.index.lock().unwrap_or_else(PoisonError::into_inner);
        index.change_expansion_search(width);
        let found = index.filtered_search(&query, CANDIDATES_PER_RESULT * wanted, is_live).map_err(graph_error)?;
        found.keys.into_iter().map(|key| files.row(key as u32 as usize).context("the vectors are damaged")).collect()
    }
}

/// Returns the scale at which the rows use a byte's whole range.
pub(super) fn scale_for(rows: &[VectorRow<'_>]) -> f32 {
    let largest = rows.iter().flat_map(|row| row.components()).map(f32::abs).fold(f32::EPSILON, f32::max);
    f32::from(i8::MAX) / largest
}

fn quantise(components: impl Iterator<Item = f32>, scale: f32) -> Vec<i8> {
    components.map(|component| (component * scale).round() as i8).collect()
}

/// The upper half of a key is the row's document, and the lower half is the row's number.
fn graph_key(row: &VectorRow<'_>) -> Result<u64> {
    Ok(u64::from(u32::try_from(row.key.document)?) << u32::BITS | u64::from(u32::try_from(row.number)?))
}

fn path_text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("the approximate index needs a path in UTF-8, unlike {}", path.display()))
}

fn graph_error(error: impl std::fmt::Display) -> Error {
    format_error!("the approximate index of vectors failed: {error}")
}
