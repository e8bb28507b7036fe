//! Chooses the tasks that the user wants, and puts them in order. Only a few numbers for each task are held in memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use globset::{GlobBuilder, GlobMatcher};

use crate::error::{Result, ensure};
use crate::store::{Offset, Spool};
use crate::task::drafts::TaskDraft;
use crate::task::options::{ReadOptions, SplitSide};
use crate::text;

const DEFAULT_TEST_SHARE: f64 = 0.3;

/// The newest tasks rank lowest, and those without a date highest. A seeded hash orders the tasks of one date.
type SplitRank = (Reverse<Option<u64>>, u64);

struct DraftCandidate {
    offset: Offset,
    domain_index: usize,
    split_rank: SplitRank,
    shuffle_hash: u64,
    /// This is true if the draft passes `--only` and `--domain`.
    passes_filters: bool,
}

struct OnlyPattern<'a> {
    written: &'a str,
    matcher: GlobMatcher,
    has_matched: bool,
}

/// The split comes first, so that no other option can move a task across it.
pub(super) fn choose(drafts: Spool<TaskDraft>, options: &ReadOptions) -> Result<Spool<TaskDraft>> {
    if !options.selects_tasks() {
        return Ok(drafts);
    }
    let mut candidates = candidates(&drafts, options)?;
    if let Some(side) = options.split {
        keep_side(&mut candidates, side, options.test_share.unwrap_or(DEFAULT_TEST_SHARE))?;
    }
    candidates.retain(|candidate| candidate.passes_filters);
    if options.shuffle.is_some() {
        candidates.sort_by_key(|candidate| candidate.shuffle_hash);
    }
    if let Some(limit) = options.limit {
        candidates.truncate(limit);
    }
    ensure!(!candidates.is_empty(), "the options leave none of its tasks");
    Spool::of(candidates.iter().map(|candidate| drafts.get(candidate.offset)))
}

/// In each domain, the tasks with the lowest ranks make up the test side.
fn keep_side(candidates: &mut Vec<DraftCandidate>, side: SplitSide, test_share: f64) -> Result<()> {
    ensure!((0.0..=1.0).contains(&test_share), "--test-share must be from 0 to 1");
    let mut test_ranks = BTreeMap::<usize, Vec<SplitRank>>::new();
    for candidate in candidates.iter() {
        test_ranks.entry(candidate.domain_index).or_default().push(candidate.split_rank);
    }
    for ranks in test_ranks.values_mut() {
        ranks.sort_unstable();
        let test_count = (ranks.len() as f64 * test_share).round() as usize;
        ranks.truncate(test_count);
    }
    candidates.retain(|candidate| {
        let is_test = test_ranks[&candidate.domain_index].binary_search(&candidate.split_rank).is_ok();
        match side {
            SplitSide::Test => is_test,
            SplitSide::Train => !is_test,
        }
    });
    Ok(())
}

fn candidates(drafts: &Spool<TaskDraft>, options: &ReadOptions) -> Result<Vec<DraftCandidate>> {
    let mut patterns = Vec::new();
    for written in &options.only {
        let matcher = GlobBuilder::new(written).case_insensitive(true).build()?.compile_matcher();
        patterns.push(OnlyPattern { written, matcher, has_matched: false });
    }
    let mut domain_indexes = BTreeMap::<String, usize>::new();
    let mut candidates = Vec::with_capacity(drafts.len());
    for draft in drafts.with_offsets() {
        let (offset, draft) = draft?;
        let is_named = match_patterns(&draft, &mut patterns);
        let is_in_domain =
            options.domains.is_empty() || options.domains.iter().any(|wanted| is_called(&draft.domain, wanted));
        let next_index = domain_indexes.len();
        candidates.push(DraftCandidate {
            offset,
            split_rank: (Reverse(draft.fields.date), draft.seeded_hash("split", options.split_seed)),
            shuffle_hash: options.shuffle.map_or(0, |seed| draft.seeded_hash("order", seed)),
            domain_index: *domain_indexes.entry(draft.domain).or_insert(next_index),
            passes_filters: is_named && is_in_domain,
        });
    }
    let domains: Vec<&str> = domain_indexes.keys().map(String::as_str).collect();
    for wanted in &options.domains {
        ensure!(
            domains.iter().any(|domain| is_called(domain, wanted)),
            "--domain {wanted} is none of its domains, which are: {}",
            text::one_line(&domains.join(", "), 300)
        );
    }
    for pattern in patterns {
        ensure!(pattern.has_matched, "--only {} matches no task's id", pattern.written);
    }
    Ok(candidates)
}

/// Marks every pattern that matches the draft. Returns true if one does, or if there are no patterns.
fn match_patterns(draft: &TaskDraft, patterns: &mut [OnlyPattern<'_>]) -> bool {
    if patterns.is_empty() {
        return true;
    }
    let TaskDraft { domain, id, .. } = draft;
    let names = [id.clone(), format!("{domain}/{id}"), format!("{}/{}", text::slug(domain), text::slug(id))];
    let mut any_matches = false;
    for pattern in patterns {
        if names.iter().any(|name| pattern.matcher.is_match(name)) {
            pattern.has_matched = true;
            any_matches = true;
        }
    }
    any_matches
}

fn is_called(domain: &str, wanted: &str) -> bool {
    domain.to_lowercase() == wanted.to_lowercase() || text::slug(domain) == wanted
}
