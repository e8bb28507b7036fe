//! Searches the tantivy index of a corpus, which stores each passage whole and ranks passages by BM25.

use std::collections::{BTreeSet, HashSet};
use std::ops::ControlFlow;
use std::path::Path;

use regex::Regex;
use tantivy::collector::DocSetCollector;
use tantivy::query::{BooleanQuery, Query, TermQuery};
use tantivy::schema::{IndexRecordOption, Value as _};
use tantivy::{DocAddress, IndexReader, ReloadPolicy, Searcher, TantivyDocument, Term};

use super::bm25;
use super::keyword_schema::{KeywordSchema, NAME_FIELD};
use super::passage::{Passage, PassageKey};
use crate::error::{Context, Result};

const MAX_QUERY_TERMS: usize = 1024;
/// The store is mapped into memory, and a block is seldom read twice.
const CACHED_BLOCKS: usize = 0;
/// The language of a corpus is detected from the starts of about this many passages.
const SAMPLE_PASSAGES: u64 = 200;
const SAMPLE_BYTES_PER_PASSAGE: usize = 1200;
/// A passage is linked to others by this many of its rarest terms.
const LINK_TERMS: usize = 16;

pub(super) struct KeywordIndex {
    searcher: Searcher,
    pub schema: KeywordSchema,
}

impl KeywordIndex {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let schema = KeywordSchema::open(folder)?;
        let builder = schema.index.reader_builder().reload_policy(ReloadPolicy::Manual);
        let reader: IndexReader = builder.doc_store_cache_num_blocks(CACHED_BLOCKS).try_into()?;
        Ok(Self { searcher: reader.searcher(), schema })
    }

    /// Returns the best passages whose ids are not in `seen`. The query is only words: nothing in it is syntax.
    pub(super) fn search(&self, query: &str, limit: usize, seen: &HashSet<String>) -> Result<Vec<Passage>> {
        self.search_terms(self.terms_of_query(query)?, limit, seen)
    }

    /// Returns, for each query, the name of the document of each passage that `search` would give.
    pub(super) fn search_names(&self, queries: &[String], limit: usize) -> Result<Vec<Vec<String>>> {
        let mut rankings = Vec::new();
        for query in queries {
            rankings.push(bm25::best_rows(&self.searcher, self.schema.words, self.terms_of_query(query)?, limit)?);
        }
        let mut names = self.names_at(&rankings.concat())?.into_iter();
        Ok(rankings.iter().map(|rows| names.by_ref().take(rows.len()).collect()).collect())
    }

    /// A column's dictionary is quick only when it is read in order, so all the names are looked up in one pass.
    fn names_at(&self, rows: &[DocAddress]) -> Result<Vec<String>> {
        if self.schema.name.is_none() {
            return rows.iter().map(|&row| Ok(self.passage_at(row)?.name)).collect();
        }
        let mut names = vec![String::new(); rows.len()];
        for (segment_number, segment) in (0..).zip(self.searcher.segment_readers()) {
            let column = segment.fast_fields().str(NAME_FIELD)?.context("the index is damaged")?;
            let own_rows = rows.iter().enumerate().filter(|(_, row)| row.segment_ord == segment_number);
            let mut wanted: Vec<(u64, usize)> =
                own_rows.filter_map(|(place, row)| Some((column.ords().first(row.doc_id)?, place))).collect();
            wanted.sort_unstable();
            let (ordinals, places): (Vec<u64>, Vec<usize>) = wanted.into_iter().unzip();
            let mut places = places.into_iter();
            column.dictionary().sorted_ords_to_term_cb(&ordinals, |name| {
                if let Some(place) = places.next() {
                    names[place] = String::from_utf8_lossy(name).into_owned();
                }
            })?;
        }
        Ok(names)
    }

    /// Returns the passages that best match the rarest terms of a text. Such terms are mostly names.
    pub(super) fn sharing_rare_terms(&self, text: &str, limit: usize, seen: &HashSet<String>) -> Result<Vec<Passage>> {
        let mut by_rarity = BTreeSet::new();
        for term in self.terms_of(text)? {
            let passage_count = self.searcher.doc_freq(&term)?;
            if passage_count > 1 {
                by_rarity.insert((passage_count, term));
            }
        }
        self.search_terms(by_rarity.into_iter().take(LINK_TERMS).map(|(_, term)| term).collect(), limit, seen)
    }

    fn search_terms(&self, terms: Vec<Term>, limit: usize, seen: &HashSet<String>) -> Result<Vec<Passage>> {
        let mut passages = Vec::new();
        for address in bm25::best_rows(&self.searcher, self.schema.words, terms, limit + seen.len())? {
            if passages.len() == limit {
                break;
            }
            let passage = self.passage_at(address)?;
            if seen.is_empty() || !seen.contains(&passage.id()) {
                passages.push(passage);
            }
        }
        Ok(passages)
    }

    /// Scans the whole corpus, until `limit` passages have matched.
    pub(super) fn grep(&self, pattern: &Regex, limit: usize) -> Result<Vec<Passage>> {
        let mut passages = Vec::new();
        self.scan(|passage| {
            if pattern.is_match(&passage.text) {
                passages.push(passage);
            }
            Ok(if passages.len() == limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(passages)
    }

    pub(super) fn scan(&self, mut visit: impl FnMut(Passage) -> Result<ControlFlow<()>>) -> Result<()> {
        for segment in self.searcher.segment_readers() {
            for row in segment.get_store_reader(CACHED_BLOCKS)?.iter(segment.alive_bitset()) {
                if visit(self.passage_in(&row?)?)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Returns text from all over the corpus.
    pub(super) fn text_sample(&self) -> Result<String> {
        let step = usize::try_from(self.searcher.num_docs() / SAMPLE_PASSAGES)?.max(1);
        let segments = (0..).zip(self.searcher.segment_readers());
        let rows = segments.flat_map(|(number, segment)| segment.doc_ids_alive().map(move |row| (number, row)));
        let mut sample = String::new();
        for (segment, row) in rows.step_by(step) {
            let text = self.passage_at(DocAddress::new(segment, row))?.text;
            sample += &text[..text.floor_char_boundary(SAMPLE_BYTES_PER_PASSAGE)];
            sample.push('\n');
        }
        Ok(sample)
    }

    /// Returns a document's passages in order.
    pub(super) fn read(&self, document: u64) -> Result<Vec<Passage>> {
        let mut passages = self.with_all_terms([self.schema.document_term(document)])?;
        passages.sort_by_key(|passage| passage.part);
        Ok(passages)
    }

    pub(super) fn passage(&self, key: PassageKey) -> Result<Option<Passage>> {
        let part = self.schema.part.map(|field| Term::from_field_u64(field, key.part.into()));
        let passages = self.with_all_terms(part.into_iter().chain([self.schema.document_term(key.document)]))?;
        Ok(passages.into_iter().find(|passage| passage.part == key.part))
    }

    fn with_all_terms(&self, terms: impl IntoIterator<Item = Term>) -> Result<Vec<Passage>> {
        let has_term = |term| -> Box<dyn Query> { Box::new(TermQuery::new(term, IndexRecordOption::Basic)) };
        let query = BooleanQuery::intersection(terms.into_iter().map(has_term).collect());
        let addresses = self.searcher.search(&query, &DocSetCollector)?;
        addresses.into_iter().map(|address| self.passage_at(address)).collect()
    }

    fn terms_of_query(&self, query: &str) -> Result<Vec<Term>> {
        let mut terms = self.terms_of(query)?;
        terms.truncate(MAX_QUERY_TERMS);
        Ok(terms)
    }

    fn terms_of(&self, text: &str) -> Result<Vec<Term>> {
        let mut terms = Vec::new();
        let mut analyzer = self.schema.index.tokenizer_for_field(self.schema.words)?;
        analyzer
            .token_stream(&self.schema.analyzer.normalise(text))
            .process(&mut |token| terms.push(Term::from_field_text(self.schema.words, &token.text)));
        Ok(terms)
    }

    fn passage_at(&self, address: DocAddress) -> Result<Passage> {
        self.passage_in(&self.searcher.doc(address)?)
    }

    fn passage_in(&self, row: &TantivyDocument) -> Result<Passage> {
        let value = row.get_first(self.schema.passage).context("the index is damaged")?;
        // An index of format 1 stores the JSON as bytes.
        let json = value.as_str().map(str::as_bytes).or(value.as_bytes());
        Ok(serde_json::from_slice(json.context("the index is damaged")?)?)
    }
}
