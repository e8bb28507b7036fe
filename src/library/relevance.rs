//! Ranks entries for a task by the rare words that they share.

use std::collections::BTreeSet;

pub(super) type Words = BTreeSet<String>;

/// Scripts without spaces are cut into pairs of characters.
pub(super) fn words(text: &str) -> Words {
    let mut words = Words::new();
    for word in text.to_lowercase().split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        let characters: Vec<char> = word.chars().collect();
        if characters.len() > 2 && characters.iter().any(|&c| c >= '\u{2e80}') {
            words.extend(characters.windows(2).map(String::from_iter));
        } else {
            words.insert(word.into());
        }
    }
    words
}

/// The places of the documents, best first. Equals keep their order.
pub(super) fn rank(query: &Words, documents: &[&Words]) -> Vec<usize> {
    let shared: Vec<Vec<&String>> =
        documents.iter().map(|words| words.iter().filter(|word| query.contains(*word)).collect()).collect();
    let mut holders = std::collections::HashMap::<&String, f64>::new();
    for word in shared.iter().flatten() {
        *holders.entry(word).or_default() += 1.0;
    }
    let rarity = |word: &&String| (1.0 + documents.len() as f64 / holders[word]).ln();
    let scores: Vec<f64> = shared.iter().map(|words| words.iter().map(rarity).sum()).collect();
    let mut order: Vec<usize> = (0..documents.len()).collect();
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    order
}
