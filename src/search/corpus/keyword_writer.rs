//! Adds passages to the keyword index of a draft, and builds that index anew when its language changes.

use std::fs;
use std::ops::{Bound, ControlFlow, Range};
use std::path::Path;

use tantivy::query::RangeQuery;
use tantivy::{IndexWriter, TantivyDocument};

use super::analyzer::{KeywordAnalyzer, detect_language};
use super::keyword_schema::KeywordSchema;
use super::keywords::KeywordIndex;
use super::passage::Passage;
use crate::config::CorpusLanguage;
use crate::error::{Context, Result};

/// All indexing threads share this much memory, whatever the size of the corpus.
const WRITER_MEMORY_BYTES: usize = 200 << 20;
const REBUILD_FOLDER: &str = "rebuilt";

pub(super) struct KeywordIndexWriter {
    writer: IndexWriter,
    schema: KeywordSchema,
}

impl KeywordIndexWriter {
    pub(super) fn open(folder: &Path, configured: Option<CorpusLanguage>) -> Result<Self> {
        if !KeywordSchema::exists_in(folder)? {
            return Self::of(KeywordSchema::create(folder, configured.unwrap_or_default())?);
        }
        if KeywordSchema::open(folder)?.analyzer == KeywordAnalyzer::Format1 {
            settle_language(folder, configured)?;
        }
        Self::of(KeywordSchema::open(folder)?)
    }

    fn of(schema: KeywordSchema) -> Result<Self> {
        Ok(Self { writer: schema.index.writer(WRITER_MEMORY_BYTES)?, schema })
    }

    pub(super) fn add(&self, passage: &Passage) -> Result<()> {
        let mut row = TantivyDocument::new();
        row.add_u64(self.schema.document, passage.document.parse().context("the index is damaged")?);
        row.add_u64(self.schema.part.context("the index is damaged")?, passage.part.into());
        row.add_text(self.schema.name.context("the index is damaged")?, &passage.name);
        row.add_text(self.schema.words, self.schema.analyzer.normalise(&passage.text));
        row.add_text(self.schema.passage, serde_json::to_string(passage)?);
        self.writer.add_document(row)?;
        Ok(())
    }

    pub(super) fn remove(&self, documents: &Range<u64>) -> Result<()> {
        let start = Bound::Included(self.schema.document_term(documents.start));
        let end = Bound::Excluded(self.schema.document_term(documents.end));
        self.writer.delete_query(Box::new(RangeQuery::new(start, end)))?;
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.writer.commit()?;
        self.writer.wait_merging_threads()?;
        Ok(())
    }
}

/// Returns the corpus's language. If the index was made for another, it is built anew from the passages that it
/// stores, so no file is read again and no vector is paid for again.
pub(super) fn settle_language(folder: &Path, configured: Option<CorpusLanguage>) -> Result<CorpusLanguage> {
    let old = KeywordIndex::open(folder)?;
    let language = match configured {
        Some(language) => language,
        None => detect_language(&old.text_sample()?),
    };
    if old.schema.analyzer == KeywordAnalyzer::Of(language) {
        return Ok(language);
    }
    let rebuilt = folder.join(REBUILD_FOLDER);
    fs::create_dir(&rebuilt)?;
    let writer = KeywordIndexWriter::of(KeywordSchema::create(&rebuilt, language)?)?;
    old.scan(|passage| writer.add(&passage).map(ControlFlow::Continue))?;
    writer.finish()?;

    for file in old.schema.index.directory().list_managed_files() {
        let path = folder.join(file);
        if path.exists() {
            fs::remove_file(path)?;
        }
    }
    for entry in rebuilt.read_dir()? {
        let entry = entry?;
        fs::rename(entry.path(), folder.join(entry.file_name()))?;
    }
    fs::remove_dir(rebuilt)?;
    Ok(language)
}
