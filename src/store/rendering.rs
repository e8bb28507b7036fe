//! Renders stored files as text for a person or a model to read, and the differences between them.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use super::content::Store;
use super::hash::Hash;
use super::tree::{Blob, Tree};
use crate::document::{self, DocumentFormat};
use crate::error::Result;
use crate::text::{self, diff};

const MAX_TEXT_BYTES: u64 = 4 << 20;
const MAX_DOCUMENT_BYTES: u64 = 64 << 20;
const MAX_CACHE_BYTES: usize = 32 << 20;
/// Each entry of the cache counts as this much more than its text, which bounds the number of entries.
const CACHE_ENTRY_OVERHEAD_BYTES: usize = 1000;

type ConversionKey = (Hash, DocumentFormat);

/// Conversions are cached because every session of a task reads the same documents, and each one costs a process.
static CONVERSIONS: LazyLock<Mutex<HashMap<ConversionKey, String>>> = LazyLock::new(Mutex::default);

impl Store {
    /// Returns a file's own text. A link, a binary file or a very large file is described instead.
    pub(crate) fn text(&self, blob: Blob) -> Result<String> {
        if blob.link {
            return Ok(format!("[a link to {}]\n", String::from_utf8_lossy(&self.bytes(blob.hash)?)));
        }
        if blob.size > MAX_TEXT_BYTES {
            return Ok(format!("[a large file: {} bytes, hash {:?}]\n", blob.size, blob.hash));
        }
        document::shown_text("", &self.bytes(blob.hash)?)
    }

    /// Returns a file's text as `text` does, except that a document, such as a PDF, is converted to text.
    pub(crate) fn rendered_text(&self, name: &str, blob: Blob) -> Result<String> {
        let is_convertible = blob.size <= MAX_DOCUMENT_BYTES && !blob.link;
        let key = match DocumentFormat::of(name) {
            Some(format) if is_convertible => (blob.hash, format),
            _ => return self.text(blob),
        };
        if let Some(text) = cached_conversion(key) {
            return Ok(text);
        }
        let text =
            text::clip(&document::shown_text(name, &self.bytes(blob.hash)?)?, MAX_TEXT_BYTES as usize).into_owned();
        cache_conversion(key, &text);
        Ok(text)
    }

    /// Returns a unified diff of one file. A side is `None` if the file is absent there.
    pub(crate) fn diff_file(&self, path: &str, old: Option<&Blob>, new: Option<&Blob>) -> Result<String> {
        let label = |blob: Option<&Blob>, prefix| match blob {
            Some(_) => format!("{prefix}/{path}"),
            None => "/dev/null".into(),
        };
        let hunks = hunks(old, new, |blob| self.text(blob))?;
        let mut header = String::new();
        if let Some((old, new)) = old.zip(new)
            && old.executable != new.executable
        {
            let mode = |blob: &Blob| if blob.executable { "100755" } else { "100644" };
            header = format!("diff --git a/{path} b/{path}\nold mode {}\nnew mode {}\n", mode(old), mode(new));
        }
        Ok(format!("{header}--- {}\n+++ {}\n{hunks}", label(old, "a"), label(new, "b")))
    }

    /// Returns the hunks of a diff, without file names, in which documents are converted to text. If two documents
    /// convert to the same text, the files themselves are compared.
    pub(crate) fn diff_rendered(&self, path: &str, old: Option<&Blob>, new: Option<&Blob>) -> Result<String> {
        if let (Some(&old_blob), Some(&new_blob)) = (old, new)
            && DocumentFormat::of(path).is_some()
            && self.rendered_text(path, old_blob)? == self.rendered_text(path, new_blob)?
        {
            return Ok(format!("[its text is the same]\n{}", hunks(old, new, |blob| self.text(blob))?));
        }
        hunks(old, new, |blob| self.rendered_text(path, blob))
    }

    pub(crate) fn diff(&self, old: &Tree, new: &Tree) -> Result<String> {
        old.differences(new).into_iter().map(|path| self.diff_file(path, old.get(path), new.get(path))).collect()
    }
}

fn cached_conversion(key: ConversionKey) -> Option<String> {
    CONVERSIONS.lock().ok()?.get(&key).cloned()
}

fn cache_conversion(key: ConversionKey, text: &str) {
    let Ok(mut cache) = CONVERSIONS.lock() else { return };
    let cached_bytes: usize = cache.values().map(|text| text.len() + CACHE_ENTRY_OVERHEAD_BYTES).sum();
    if cached_bytes > MAX_CACHE_BYTES {
        cache.clear();
    }
    cache.insert(key, text.to_owned());
}

fn hunks(old: Option<&Blob>, new: Option<&Blob>, render: impl Fn(Blob) -> Result<String>) -> Result<String> {
    let render_side = |side: Option<&Blob>| side.map_or(Ok(String::new()), |&blob| render(blob));
    let old_text = render_side(old);
    let new_text = render_side(new);
    Ok(diff::hunks(&old_text?, &new_text?))
}
