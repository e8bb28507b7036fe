//! Finds the passages whose vectors are nearest to a query's: by the graph in a large corpus, and else by a scan.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::manifest::{CorpusManifest, GraphSummary, LiveDocuments};
use super::passage::PassageKey;
use super::vector_graph::VectorGraph;
use super::vectors::{NearestPassages, VectorFiles, check_dimensions, unit_vector};
use crate::error::Result;

pub(super) struct DenseIndex {
    files: VectorFiles,
    live: LiveDocuments,
    graph: Option<SearchedGraph>,
}

struct SearchedGraph {
    graph: Arc<VectorGraph>,
    width: usize,
    last_document: u64,
}

impl DenseIndex {
    pub(super) fn open(folder: &Path, exact_up_to: u64) -> Result<Self> {
        let manifest = CorpusManifest::read(folder)?;
        let graph = match manifest.graph_in_use(exact_up_to) {
            Some(GraphSummary { width: Some(width), last_document, scale, .. }) => {
                Some(SearchedGraph { graph: VectorGraph::view(folder, scale)?, width, last_document })
            }
            _ => None,
        };
        Ok(Self { files: VectorFiles::open(folder)?, live: LiveDocuments::of(&manifest), graph })
    }

    /// Returns up to `limit` passages, with the nearest first. Those whose ids are in `seen` are left out.
    pub(super) fn nearest(&self, query: &[f32], limit: usize, seen: &HashSet<String>) -> Result<Vec<PassageKey>> {
        check_dimensions(self.files.dimensions, query.len())?;
        let query = unit_vector(query)?;
        let seen: HashSet<PassageKey> = seen.iter().filter_map(|id| PassageKey::from_id(id)).collect();
        let is_wanted = |key: PassageKey| self.live.contains(key.document) && !seen.contains(&key);
        let mut nearest = NearestPassages::new(limit);
        let mut last_in_graph = 0;
        if let Some(SearchedGraph { graph, width, last_document }) = &self.graph {
            let candidates = graph.candidates(&query, limit + seen.len(), *width, &self.files, &self.live)?;
            nearest.scan(candidates, &query, is_wanted);
            last_in_graph = *last_document;
        }
        nearest.scan(self.files.rows_after(last_in_graph), &query, is_wanted);
        Ok(nearest.matches.into_iter().map(|found| found.key).collect())
    }
}
