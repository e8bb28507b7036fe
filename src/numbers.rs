//! Numbers as people write them in English prose.

use std::sync::LazyLock;

use regex::Regex;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let digits = r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?-u:\b)|[0-9]+)(?:\.[0-9]+)?|(?-u:\B)\.[0-9]+";
    Regex::new(&format!(r"((?-u:\B)[-−][$€£]?)?({digits})([eE][-+]?[0-9]+|/[0-9]+(?-u:\b))?")).expect("a valid pattern")
});
/// What announces a result. The last one in a message counts.
static ANSWER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i-u)\banswer[*_ ]*(?:is\b[*_ ]*:?|:|=)|#### |\\boxed\{").expect("a valid pattern"));

#[derive(Clone, Debug)]
pub(crate) struct Number {
    /// Without its sign, its separators and its idle zeros.
    pub digits: String,
    pub value: f64,
    /// Where it stands in its text.
    pub span: std::ops::Range<usize>,
}

pub(crate) fn all(text: &str) -> impl Iterator<Item = Number> {
    NUMBER.captures_iter(text).filter_map(|found| {
        let plain = found[2].replace(',', "");
        let trimmed = if plain.contains('.') { plain.trim_end_matches('0').trim_end_matches('.') } else { &plain };
        let ending = found.get(3).map_or("", |ending| ending.as_str());
        let size: f64 = match ending.strip_prefix('/') {
            Some(divisor) => plain.parse::<f64>().ok()? / divisor.parse::<f64>().ok()?,
            None => format!("{plain}{ending}").parse().ok()?,
        };
        let digits = format!("{}{ending}", trimmed.trim_start_matches('0'));
        Some(Number { digits, value: if found.get(1).is_some() { -size } else { size }, span: found.get(0)?.range() })
    })
}

/// What follows the last words that announce an answer.
pub(crate) fn announced(message: &str) -> Option<&str> {
    let rest = message[ANSWER.find_iter(message).last()?.end()..].trim_start_matches([' ', '*', '_', '\r', '\n']);
    rest.lines().next()
}

/// The number that a message gives as its result: the one that it announces, or else its last.
pub(crate) fn stated(message: &str) -> Option<Number> {
    let after_working = announced(message).and_then(|line| all(line.rsplit('=').next()?).next());
    after_working.or_else(|| all(message).last())
}
