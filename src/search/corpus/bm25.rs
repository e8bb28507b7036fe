//! Finds the rows of a keyword index with the highest BM25 scores, by the MaxScore algorithm.
//!
//! tantivy's own search gives the same scores, but visits one row at a time, which is slow for a question of many
//! words. This one sums the rarer terms over a window of rows. It looks up the commonest terms, which cannot alone
//! lift a row into the results, only for the rows that are still in reach.

use tantivy::fieldnorm::FieldNormReader;
use tantivy::postings::{BlockSegmentPostings, TermInfo};
use tantivy::query::{Bm25StatisticsProvider, Bm25Weight};
use tantivy::schema::{Field, IndexRecordOption};
use tantivy::{DocAddress, DocId, Score, Searcher, SegmentReader, TERMINATED, Term};

use crate::error::Result;

/// The scores of this many rows fit the processor's fastest cache.
const WINDOW_ROWS: usize = 8192;
/// The terms that are only looked up can together add at most this share of the threshold. With a greater share, so
/// many rows stay in reach that looking them up takes longer than summing the term would.
const LOOKED_UP_SHARE: Score = 0.45;

struct WeightedTerm {
    weight: Bm25Weight,
    rows_with_term: u64,
    /// Each segment has an item, which is `None` if no row there has the term.
    places: Vec<Option<TermInfo>>,
}

/// Returns up to `limit` rows, with the best first. A term that is listed twice counts twice.
pub(super) fn best_rows(searcher: &Searcher, field: Field, terms: Vec<Term>, limit: usize) -> Result<Vec<DocAddress>> {
    let terms = weigh(searcher, field, terms)?;
    let mut best = BestRows { limit, rows: Vec::new(), known_floor: known_floor(searcher, field, &terms, limit)? };
    for (segment_number, segment) in searcher.segment_readers().iter().enumerate() {
        let index = segment.inverted_index(field)?;
        let mut cursors = Vec::new();
        let mut reach = 0.0;
        for WeightedTerm { weight, places, .. } in &terms {
            let Some(place) = &places[segment_number] else { continue };
            let postings = index.read_block_postings_from_terminfo(place, IndexRecordOption::WithFreqs)?;
            reach += weight.max_score();
            cursors.push(TermCursor { postings, position: 0, weight, reach });
        }
        let lengths = segment.get_fieldnorms_reader(field)?;
        search_segment(segment, u32::try_from(segment_number)?, &lengths, &mut cursors, &mut best);
    }
    Ok(best.rows.into_iter().map(|(_, address)| address).collect())
}

/// Returns a score that at least `limit` rows pass by one rare term alone. It lets the first windows skip rows too.
fn known_floor(searcher: &Searcher, field: Field, terms: &[WeightedTerm], limit: usize) -> Result<Score> {
    let Some(term) = terms.iter().rfind(|term| term.rows_with_term >= limit as u64) else { return Ok(0.0) };
    let mut scores = Vec::new();
    for (segment, place) in searcher.segment_readers().iter().zip(&term.places) {
        let Some(place) = place else { continue };
        let index = segment.inverted_index(field)?;
        let first_block = index.read_block_postings_from_terminfo(place, IndexRecordOption::WithFreqs)?;
        let lengths = segment.get_fieldnorms_reader(field)?;
        let rows = first_block.docs().iter().zip(first_block.freqs()).filter(|(row, _)| !segment.is_deleted(**row));
        scores.extend(rows.map(|(&row, &frequency)| term.weight.score(lengths.fieldnorm_id(row), frequency)));
    }
    scores.sort_unstable_by(|a, b| b.total_cmp(a));
    // The margin allows for rounding.
    Ok(scores.get(limit.saturating_sub(1)).map_or(0.0, |score| 0.999 * score))
}

/// Returns the distinct terms, with the lightest first.
fn weigh(searcher: &Searcher, field: Field, mut terms: Vec<Term>) -> Result<Vec<WeightedTerm>> {
    let row_count = searcher.total_num_docs()?;
    let mean_length = searcher.total_num_tokens(field)? as Score / row_count as Score;
    let mut weighted = Vec::new();
    terms.sort();
    for repeats in terms.chunk_by(|a, b| a == b) {
        let mut places = Vec::new();
        for segment in searcher.segment_readers() {
            places.push(segment.inverted_index(field)?.get_term_info(&repeats[0])?);
        }
        let rows_with_term = places.iter().flatten().map(|place| u64::from(place.doc_freq)).sum();
        let weight = Bm25Weight::for_one_term_without_explain(rows_with_term, row_count, mean_length);
        weighted.push(WeightedTerm { weight: weight.boost_by(repeats.len() as Score), rows_with_term, places });
    }
    weighted.sort_by(|a, b| a.weight.max_score().total_cmp(&b.weight.max_score()));
    Ok(weighted)
}

fn search_segment(
    segment: &SegmentReader,
    segment_number: u32,
    lengths: &FieldNormReader,
    cursors: &mut [TermCursor<'_>],
    best: &mut BestRows,
) {
    let mut window =
        ScoreWindow { start: 0, floor: 0.0, scores: [0.0; WINDOW_ROWS], in_reach: [0; WINDOW_ROWS], in_reach_count: 0 };
    let mut candidates = Vec::new();
    loop {
        let threshold = best.threshold();
        let common_count = cursors.partition_point(|cursor| cursor.reach <= LOOKED_UP_SHARE * threshold);
        let (common, rare) = cursors.split_at_mut(common_count);
        window.start = rare.iter().map(TermCursor::row).min().unwrap_or(TERMINATED);
        if window.start == TERMINATED {
            return;
        }
        window.floor = threshold - common.last().map_or(0.0, |cursor| cursor.reach);
        for cursor in rare {
            cursor.add_scores_to(&mut window, lengths);
        }
        window.drain_into(&mut candidates);
        for cursor in common.iter_mut().rev() {
            candidates.retain(|&(_, score)| score + cursor.reach > threshold);
            cursor.add_scores_at(&mut candidates, lengths);
        }
        for (row, score) in candidates.drain(..) {
            if score > best.threshold() && !segment.is_deleted(row) {
                best.insert(score, DocAddress::new(segment_number, row));
            }
        }
    }
}

/// Walks forward through the rows that have one term.
struct TermCursor<'a> {
    postings: BlockSegmentPostings,
    /// This is the position within the current block of `postings`.
    position: usize,
    weight: &'a Bm25Weight,
    /// This term and all lighter ones together cannot add more than this to a score.
    reach: Score,
}

impl TermCursor<'_> {
    fn row(&self) -> DocId {
        self.postings.docs().get(self.position).copied().unwrap_or(TERMINATED)
    }

    fn add_scores_to(&mut self, window: &mut ScoreWindow, lengths: &FieldNormReader) {
        let end = window.start + WINDOW_ROWS as DocId;
        while self.row() < end.min(TERMINATED) {
            let rows = &self.postings.docs()[self.position..];
            let rows = &rows[..rows.partition_point(|&row| row < end)];
            let frequencies = &self.postings.freqs()[self.position..];
            window.add(rows, frequencies, self.weight, lengths);
            self.position += rows.len();
            if self.position == self.postings.block_len() {
                self.postings.advance();
                self.position = 0;
            }
        }
    }

    fn add_scores_at(&mut self, candidates: &mut [(DocId, Score)], lengths: &FieldNormReader) {
        for (row, score) in candidates {
            self.position = self.postings.seek(*row);
            // A frequency of 0 scores 0.
            let frequency = self.postings.freq(self.position) * u32::from(self.postings.doc(self.position) == *row);
            *score += self.weight.score(lengths.fieldnorm_id(*row), frequency);
        }
    }
}

struct ScoreWindow {
    start: DocId,
    /// A row whose score does not pass this is out of reach of the results.
    floor: Score,
    scores: [Score; WINDOW_ROWS],
    /// The first `in_reach_count` items are the offsets of the rows whose scores have passed the floor.
    in_reach: [u16; WINDOW_ROWS],
    in_reach_count: usize,
}

impl ScoreWindow {
    /// Most of a search's time is spent in this loop. The remainders change nothing, but spare it checks of bounds.
    fn add(&mut self, rows: &[DocId], frequencies: &[u32], weight: &Bm25Weight, lengths: &FieldNormReader) {
        let Self { start, floor, mut in_reach_count, .. } = *self;
        for (&row, &frequency) in rows.iter().zip(frequencies) {
            let offset = (row - start) as usize % WINDOW_ROWS;
            let before = self.scores[offset];
            let after = before + weight.score(lengths.fieldnorm_id(row), frequency);
            self.scores[offset] = after;
            if after > floor && before <= floor {
                self.in_reach[in_reach_count % WINDOW_ROWS] = offset as u16;
                in_reach_count += 1;
            }
        }
        self.in_reach_count = in_reach_count;
    }

    /// Gives the rows that are in reach in their order, and leaves the window empty.
    fn drain_into(&mut self, candidates: &mut Vec<(DocId, Score)>) {
        let offsets = &mut self.in_reach[..std::mem::take(&mut self.in_reach_count)];
        offsets.sort_unstable();
        candidates
            .extend(offsets.iter().map(|&offset| (self.start + DocId::from(offset), self.scores[offset as usize])));
        self.scores.fill(0.0);
    }
}

struct BestRows {
    limit: usize,
    /// The best row is first. Of rows with equal scores, the one that was found first is.
    rows: Vec<(Score, DocAddress)>,
    /// This is the threshold until there are `limit` rows.
    known_floor: Score,
}

impl BestRows {
    /// A row must score above this to be among the best.
    fn threshold(&self) -> Score {
        match self.rows.last() {
            Some(&(lowest, _)) if self.rows.len() == self.limit => lowest,
            _ => self.known_floor,
        }
    }

    fn insert(&mut self, score: Score, address: DocAddress) {
        let rank = self.rows.partition_point(|&(other, _)| other >= score);
        self.rows.insert(rank, (score, address));
        self.rows.truncate(self.limit);
    }
}

#[cfg(test)]
mod tests {
    use tantivy::collector::TopDocs;
    use tantivy::query::BooleanQuery;
    use tantivy::schema::{Schema, TEXT};
    use tantivy::{Index, IndexWriter, doc};

    use super::*;

    #[test]
    fn the_best_rows_score_as_those_of_tantivys_own_search() {
        let mut random = fastrand::Rng::with_seed(0);
        let mut words = |count| -> Vec<String> {
            (0..random.usize(1..count)).map(|_| format!("w{}", 3000_f64.powf(random.f64()) as u32)).collect()
        };
        let mut schema = Schema::builder();
        let field = schema.add_text_field("words", TEXT);
        let index = Index::create_in_ram(schema.build());
        let mut writer: IndexWriter = index.writer_with_num_threads(1, 20 << 20).unwrap();
        for segment_rows in [2 * WINDOW_ROWS + 7, 128, 1] {
            for _ in 0..segment_rows {
                writer.add_document(doc!(field => words(12).join(" "))).unwrap();
            }
            writer.commit().unwrap();
        }
        writer.delete_term(Term::from_field_text(field, "w5"));
        writer.commit().unwrap();
        let searcher = index.reader().unwrap().searcher();

        for limit in [1, 25, 300].repeat(10) {
            let terms: Vec<Term> = words(10).iter().map(|word| Term::from_field_text(field, word)).collect();
            let query = BooleanQuery::new_multiterms_query(terms.clone());
            let all = searcher.search(&query, &TopDocs::with_limit(10_000).order_by_score()).unwrap();
            let found = best_rows(&searcher, field, terms, limit).unwrap();
            assert_eq!(found.len(), all.len().min(limit));
            for (address, (expected, _)) in found.iter().zip(&all) {
                let (score, _) = all.iter().find(|(_, other)| other == address).unwrap();
                assert!((score - expected).abs() < 1e-4, "{score} in place of {expected}");
            }
        }
    }
}
