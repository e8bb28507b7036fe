//! Numbers as people write them in English prose.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let digits = r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?-u:\b)|[0-9]+)(?:\.[0-9]+)?|(?-u:\B)\.[0-9]+";
    pattern(&format!(r"((?-u:\B)[-−–][$€£]?)?({digits})([eE][-+]?[0-9]+|/[0-9]+(?-u:\b))?"))
});
static LATEX: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\\[dt]?frac\{([0-9]+)\}\{([0-9]+)\}|\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}|\{(,)\}|\\[$%!,]|</answer>",
    )
});
/// What announces a result. The last one in a message counts.
static ANSWER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i-u)\banswer[*_" ]*(?:is\b[*_ ]*:?|[:=>\n])|\\boxed\{"#));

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

/// The rest of the line that announces an answer, without its LaTeX.
pub(crate) fn announced(message: &str) -> Option<String> {
    let message = LATEX.replace_all(message.trim(), |found: &regex::Captures<'_>| {
        match (found.get(1), found.get(3).or(found.get(4))) {
            (Some(_), _) => format!("{}/{}", &found[1], &found[2]),
            (_, text) => text.map_or("", |text| text.as_str()).into(),
        }
    });
    // Anywhere but on the last line, these marks are a heading.
    let closing = message.lines().last()?.strip_prefix("#### ");
    let rest = closing.or_else(|| Some(&message[ANSWER.find_iter(&message).last()?.end()..]))?;
    Some(rest.trim_start_matches([' ', '*', '_', '\r', '\n']).lines().next()?.into())
}

/// The number that a message gives as its result: the one that it announces, or else its last.
pub(crate) fn stated(message: &str) -> Option<Number> {
    let line = announced(message).unwrap_or_default();
    let result = line.split(['(', ';']).find(|part| !part.trim().is_empty()).unwrap_or_default();
    let result = result.split(". ").next()?.rsplit('=').next()?;
    let (number, text) =
        all(result).next().map(|number| (number, result)).or_else(|| Some((all(message).last()?, message)))?;
    let is_part = text[number.span.end..].starts_with(['^', '√'])
        || text[number.span.end..].starts_with("\\sqrt")
        || text[..number.span.start].ends_with('^');
    (!is_part).then_some(number)
}
