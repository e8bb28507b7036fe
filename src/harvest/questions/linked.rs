//! Finds passages of different documents that share rare terms, as those on one person or one event do.

use std::collections::HashSet;

use crate::error::Result;
use crate::search::corpus::{LocalCorpus, Passage};

/// Returns one of a document's `own` passages, and after it one of each of the documents that are most closely linked to it.
pub(super) fn linked_passages(corpus: &LocalCorpus, mut own: Vec<Passage>, count: usize) -> Result<Vec<Passage>> {
    let own_ids: HashSet<String> = own.iter().map(Passage::id).collect();
    // A long document begins with its title page and its contents, so any of its passages may be taken. A short last
    // passage says little.
    let longest = own.iter().map(|passage| passage.text.len()).max().unwrap_or_default();
    own.retain(|passage| 2 * passage.text.len() >= longest);
    let Some(first) = fastrand::Rng::with_seed(longest as u64).choice(own) else { return Ok(Vec::new()) };

    let candidates = corpus.linked_to(&first, &own_ids)?;
    let mut linked = vec![first];
    for candidate in candidates {
        let is_new = linked.iter().all(|other| other.name != candidate.name && other.text != candidate.text);
        if is_new && linked.len() < count {
            linked.push(candidate);
        }
    }
    Ok(linked)
}
