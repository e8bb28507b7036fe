//! Writes a corpus version into the draft folder, and then publishes it.
//!
//! Invariant: a version is whole on disk before it is named as the current one.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use serde::Serialize;

use super::keyword_writer::KeywordIndexWriter;
use super::manifest::{CorpusManifest, IndexedFile, MANIFEST_FILE};
use super::passage::{Passage, PassageKey, split_into_passages};
use super::source::SourceDocument;
use super::vectors::{VectorFiles, VectorWriter, check_dimensions};
use super::version::{CURRENT_FILE, CorpusVersion};
use crate::config::CorpusLanguage;
use crate::document::DocumentPage;
use crate::error::{Context, Result};
use crate::system::crash;

const EMBEDDING_BATCH_SIZE: usize = 32;

type EmbedFn<'a> = dyn FnMut(Vec<String>) -> Result<Vec<Vec<f32>>> + 'a;

pub(crate) struct Embedder<'a> {
    pub model: String,
    /// The function returns one vector for each text.
    pub embed: Box<EmbedFn<'a>>,
}

/// Makes the draft folder a copy of the previous version, if there is one, and returns that version's manifest.
///
/// The files of an index are replaced but never rewritten, so the draft can share them through hard links.
pub(super) fn prepare_folder(draft_folder: &Path, previous_folder: Option<&Path>) -> Result<CorpusManifest> {
    if draft_folder.exists() {
        fs::remove_dir_all(draft_folder)?;
    }
    fs::create_dir(draft_folder)?;
    let Some(previous_folder) = previous_folder else { return Ok(CorpusManifest::default()) };
    for entry in previous_folder.read_dir()? {
        let entry = entry?;
        let name = entry.file_name();
        if name == MANIFEST_FILE || name.as_encoded_bytes().ends_with(b".lock") {
            continue;
        }
        let target = draft_folder.join(&name);
        if fs::hard_link(entry.path(), &target).is_err() {
            fs::copy(entry.path(), &target)?;
        }
    }
    CorpusManifest::read(previous_folder)
}

/// The keyword index and the vectors of a version that is being built.
pub(super) struct IndexDraft<'a> {
    keywords: KeywordIndexWriter,
    embeddings: Option<EmbeddingQueue<'a>>,
}

impl<'a> IndexDraft<'a> {
    pub(super) fn open(
        folder: &Path,
        language: Option<CorpusLanguage>,
        embedder: Option<Embedder<'a>>,
        first_document: u64,
    ) -> Result<Self> {
        let embeddings = embedder.map(|embedder| EmbeddingQueue::create(folder, embedder, first_document));
        let keywords = KeywordIndexWriter::open(folder, language)?;
        Ok(Self { keywords, embeddings: embeddings.transpose()? })
    }

    /// Indexes the next document of a file, and counts it in `file`. Returns how many bytes of text the document has.
    pub(super) fn add(&mut self, document: &SourceDocument, file_name: &str, file: &mut IndexedFile) -> Result<u64> {
        let pages = &document.text.pages;
        for fault in pages.iter().filter_map(DocumentPage::gap_message) {
            file.record_skip(&format!("{file_name}: {fault}"));
        }
        let id = file.documents.end;
        let mut part = 0;
        for page in pages {
            for text in split_into_passages(&page.text).filter(|text| !text.trim().is_empty()) {
                let passage = Passage {
                    document: id.to_string(),
                    part,
                    name: document.name.clone(),
                    file: file_name.into(),
                    page: page.number,
                    text: text.into(),
                };
                self.keywords.add(&passage)?;
                if let Some(embeddings) = &mut self.embeddings {
                    embeddings.push(PassageKey { document: id, part }, passage.text)?;
                }
                file.passages += 1;
                part += 1;
            }
        }
        file.documents.end += 1;
        Ok(pages.iter().map(|page| page.text.len() as u64).sum())
    }

    /// Removes documents from the keyword index. Their vectors stay on disk, and a search passes over them.
    pub(super) fn remove(&self, documents: &Range<u64>) -> Result<()> {
        self.keywords.remove(documents)
    }

    pub(super) fn finish(self) -> Result<()> {
        if let Some(embeddings) = self.embeddings {
            embeddings.finish()?;
        }
        self.keywords.finish()
    }
}

/// Embeds passages in batches, and writes their vectors.
struct EmbeddingQueue<'a> {
    writer: VectorWriter,
    embedder: Embedder<'a>,
    pending: Vec<(PassageKey, String)>,
    /// This is 0 until the corpus has a vector.
    dimensions: usize,
}

impl<'a> EmbeddingQueue<'a> {
    fn create(folder: &Path, embedder: Embedder<'a>, first_document: u64) -> Result<Self> {
        let writer = VectorWriter::create(folder, first_document)?;
        Ok(Self { writer, embedder, pending: Vec::new(), dimensions: VectorFiles::open(folder)?.dimensions })
    }

    fn push(&mut self, key: PassageKey, text: String) -> Result<()> {
        self.pending.push((key, text));
        if self.pending.len() == EMBEDDING_BATCH_SIZE {
            self.flush()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let (keys, texts): (Vec<PassageKey>, Vec<String>) = self.pending.drain(..).unzip();
        let vectors = (self.embedder.embed)(texts)?;
        for (key, vector) in keys.into_iter().zip(vectors) {
            if self.dimensions == 0 {
                self.dimensions = vector.len();
            }
            check_dimensions(self.dimensions, vector.len())?;
            self.writer.add(key, &vector)?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        self.flush()?;
        self.writer.finish()
    }
}

/// Makes a finished draft the current version. The draft is discarded if the same version exists already.
pub(super) fn publish(
    draft_folder: &Path,
    manifest: &CorpusManifest,
    version: &CorpusVersion,
    corpora: &Path,
) -> Result<()> {
    let version_folder = version.folder(corpora);
    if version_folder.exists() {
        fs::remove_dir_all(draft_folder)?;
    } else {
        write_json_atomically(&draft_folder.join(MANIFEST_FILE), manifest)?;
        fs::rename(draft_folder, &version_folder)?;
    }
    crash::boundary("corpus version");
    write_json_atomically(&version_folder.with_file_name(CURRENT_FILE), version)
}

fn write_json_atomically(path: &Path, value: &impl Serialize) -> Result<()> {
    let folder = path.parent().context("it has no folder")?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(value)?)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()?;
    Ok(())
}
