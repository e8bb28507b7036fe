//! Passages, which are the pieces that a document is cut into for indexing and retrieval.

use serde::{Deserialize, Serialize};

/// This many bytes of English are about 512 tokens.
const MAX_PASSAGE_BYTES: usize = 2400;
/// A passage may end after any of these breaks. The strongest is first.
const BREAKS: [&str; 6] = ["\n\n", ". ", ".\n", "。", "\n", " "];

/// A piece of a document, small enough to show to a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Passage {
    /// The document's short id, which a model is shown. It holds no underscore.
    pub document: String,
    /// The passage's number within its document.
    pub part: u32,
    /// The name by which the document's owner knows it: a row's id, or a file's path.
    pub name: String,
    pub file: String,
    pub page: Option<u32>,
    pub text: String,
}

impl Passage {
    pub(crate) fn id(&self) -> String {
        format!("{}_{}", self.document, self.part)
    }
}

/// Identifies a passage of a local corpus.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct PassageKey {
    pub document: u64,
    pub part: u32,
}

impl PassageKey {
    /// Reads what `Passage::id` gives.
    pub(super) fn from_id(id: &str) -> Option<Self> {
        let (document, part) = id.split_once('_')?;
        Some(Self { document: document.parse().ok()?, part: part.parse().ok()? })
    }
}

/// Cuts a text into pieces of a passage's size. Joined again, the pieces are the text.
pub(super) fn split_into_passages(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let (piece, rest) = text.split_at(first_passage_end(text));
        text = rest;
        Some(piece)
    })
}

/// Finds the strongest break in the second half of the longest passage that the text could begin with.
fn first_passage_end(text: &str) -> usize {
    let limit = text.floor_char_boundary(MAX_PASSAGE_BYTES);
    if limit == text.len() {
        return limit;
    }
    for separator in BREAKS {
        if let Some(start) = text[..limit].rfind(separator)
            && start > limit / 2
        {
            return start + separator.len();
        }
    }
    limit
}
