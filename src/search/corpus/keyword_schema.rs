//! The layout of a corpus's tantivy index, in which each row is a passage.

use std::path::Path;

use tantivy::directory::MmapDirectory;
use tantivy::schema::{
    FAST, Field, FieldType, INDEXED, IndexRecordOption, STORED, Schema, TextFieldIndexing, TextOptions,
};
use tantivy::store::Compressor;
use tantivy::{Index, IndexSettings, Term};

use super::analyzer::KeywordAnalyzer;
use crate::config::CorpusLanguage;
use crate::error::{Context, Problem, Result};

pub(super) const NAME_FIELD: &str = "name";
/// A result is read with the whole block that holds it.
const STORE_BLOCK_BYTES: usize = 512;

pub(super) struct KeywordSchema {
    pub index: Index,
    pub analyzer: KeywordAnalyzer,
    pub document: Field,
    /// This field holds the passage's text, which is indexed but not stored.
    pub words: Field,
    /// This field holds the whole `Passage` as JSON, which is stored but not indexed.
    pub passage: Field,
    /// This field holds the passage's number within its document. An index of format 1 lacks it, and the next.
    pub part: Option<Field>,
    /// This column holds the document's name, which can so be read without its passage.
    pub name: Option<Field>,
}

impl KeywordSchema {
    pub(super) fn exists_in(folder: &Path) -> Result<bool> {
        Index::exists(&MmapDirectory::open(folder)?).context("the index cannot be read")
    }

    pub(super) fn create(folder: &Path, language: CorpusLanguage) -> Result<Self> {
        let mut schema = Schema::builder();
        let indexing = TextFieldIndexing::default()
            .set_tokenizer(&KeywordAnalyzer::Of(language).to_string())
            .set_index_option(IndexRecordOption::WithFreqs);
        schema.add_u64_field("document", INDEXED | FAST);
        schema.add_text_field("words", TextOptions::default().set_indexing_options(indexing));
        schema.add_text_field("passage", STORED);
        schema.add_u64_field("part", INDEXED);
        schema.add_text_field(NAME_FIELD, FAST);
        // Unpacking a compressed block for each result would take longer than the search that found it.
        let settings = IndexSettings {
            docstore_compression: Compressor::None,
            docstore_blocksize: STORE_BLOCK_BYTES,
            ..IndexSettings::default()
        };
        Self::of(Index::builder().schema(schema.build()).settings(settings).create_in_dir(folder)?)
    }

    pub(super) fn open(folder: &Path) -> Result<Self> {
        Self::of(Index::open_in_dir(folder)?)
    }

    fn of(index: Index) -> Result<Self> {
        let schema = index.schema();
        let words = schema.get_field("words")?;
        let indexing = match schema.get_field_entry(words).field_type() {
            FieldType::Str(options) => options.get_indexing_options(),
            _ => None,
        };
        let name = indexing.context("the index is damaged")?.tokenizer();
        let analyzer = KeywordAnalyzer::named(name)
            .ok_or_else(|| Problem::new("this corpus was indexed by a newer hone", "upgrade hone"))?;
        // An index stores only its analyzer's name.
        index.tokenizers().register(name, analyzer.build());
        let document = schema.get_field("document")?;
        let passage = schema.get_field("passage")?;
        let part = schema.get_field("part").ok();
        Ok(Self { index, analyzer, document, words, passage, part, name: schema.get_field(NAME_FIELD).ok() })
    }

    pub(super) fn document_term(&self, document: u64) -> Term {
        Term::from_field_u64(self.document, document)
    }
}
