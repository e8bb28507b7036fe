//! Turns text into the terms of the keyword index, by the rules of a corpus's language.

use std::borrow::Cow;
use std::fmt;

use tantivy::tokenizer::{
    AsciiFoldingFilter, Language, LowerCaser, RemoveLongFilter, SimpleTokenizer, Stemmer, StopWordFilter, TextAnalyzer,
    TextAnalyzerBuilder,
};
use unicode_normalization::UnicodeNormalization;
use whatlang::{Lang, Script};

use super::tokenizer::ScriptTokenizer;
use crate::config::CorpusLanguage;
use crate::text;

/// A word of this length or more is not indexed. A letter of Tamil takes three bytes.
const LONG_WORD_BYTES: usize = 130;
const FORMAT_1_LONG_WORD_BYTES: usize = 60;
/// A language is not detected from less text than this.
const MIN_SAMPLE_CHARS: usize = 500;
const FORMAT_1_NAME: &str = "english";
const NAME_PREFIX: &str = "terms-";
const SOFT_HYPHEN: char = '\u{AD}';

const STEMMERS: [(CorpusLanguage, Language, Lang); 18] = [
    (CorpusLanguage::Arabic, Language::Arabic, Lang::Ara),
    (CorpusLanguage::Danish, Language::Danish, Lang::Dan),
    (CorpusLanguage::Dutch, Language::Dutch, Lang::Nld),
    (CorpusLanguage::English, Language::English, Lang::Eng),
    (CorpusLanguage::Finnish, Language::Finnish, Lang::Fin),
    (CorpusLanguage::French, Language::French, Lang::Fra),
    (CorpusLanguage::German, Language::German, Lang::Deu),
    (CorpusLanguage::Greek, Language::Greek, Lang::Ell),
    (CorpusLanguage::Hungarian, Language::Hungarian, Lang::Hun),
    (CorpusLanguage::Italian, Language::Italian, Lang::Ita),
    (CorpusLanguage::Norwegian, Language::Norwegian, Lang::Nob),
    (CorpusLanguage::Portuguese, Language::Portuguese, Lang::Por),
    (CorpusLanguage::Romanian, Language::Romanian, Lang::Ron),
    (CorpusLanguage::Russian, Language::Russian, Lang::Rus),
    (CorpusLanguage::Spanish, Language::Spanish, Lang::Spa),
    (CorpusLanguage::Swedish, Language::Swedish, Lang::Swe),
    (CorpusLanguage::Tamil, Language::Tamil, Lang::Tam),
    (CorpusLanguage::Turkish, Language::Turkish, Lang::Tur),
];

/// An index stores its analyzer's name, and its queries must be analysed as its passages were.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum KeywordAnalyzer {
    /// The indexes of format 1 know English alone.
    Format1,
    Of(CorpusLanguage),
}

impl fmt::Display for KeywordAnalyzer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Format1 => f.write_str(FORMAT_1_NAME),
            Self::Of(language) => write!(f, "{NAME_PREFIX}{language}"),
        }
    }
}

impl KeywordAnalyzer {
    pub(super) fn named(name: &str) -> Option<Self> {
        if name == FORMAT_1_NAME {
            return Some(Self::Format1);
        }
        Some(Self::Of(name.strip_prefix(NAME_PREFIX)?.parse().ok()?))
    }

    /// Gives one form to what can be typed in several, such as an accent, a ligature or a full-width letter.
    pub(super) fn normalise(self, text: &str) -> Cow<'_, str> {
        if text.is_ascii() || self == Self::Format1 {
            return text::composed(text);
        }
        // The lower case of a dotted capital I keeps a dot of its own, which no typed word has. A sign such as the
        // trade mark would become letters, and join the word before it.
        let plain = text.chars().filter(|&character| character != SOFT_HYPHEN).map(|character| match character {
            'İ' => 'i',
            '™' | '℠' | '⁰'..='⁹' | '¹' | '²' | '³' => ' ',
            _ => character,
        });
        plain.nfkc().collect()
    }

    pub(super) fn build(self) -> TextAnalyzer {
        let (words, language, long_word_bytes) = match self {
            Self::Format1 => (
                TextAnalyzer::builder(SimpleTokenizer::default()).dynamic(),
                CorpusLanguage::English,
                FORMAT_1_LONG_WORD_BYTES,
            ),
            Self::Of(language) => {
                (TextAnalyzer::builder(ScriptTokenizer::default()).dynamic(), language, LONG_WORD_BYTES)
            }
        };
        let words = words.filter(RemoveLongFilter::limit(long_word_bytes)).filter_dynamic(LowerCaser);
        let stemmer = STEMMERS.iter().find(|(known, ..)| *known == language).map(|&(_, stemmer, _)| stemmer);
        let Some(own) = stemmer else { return words.filter(AsciiFoldingFilter).build() };
        // Accents go before the stem is taken, so that a word which is typed without them gets the same stem.
        let mut terms = without_stop_words(words, own).filter(AsciiFoldingFilter).filter_dynamic(Stemmer::new(own));
        // The stemmer of another script leaves Latin words alone, and those are mostly English.
        if matches!(own, Language::Arabic | Language::Greek | Language::Russian | Language::Tamil) {
            terms = without_stop_words(terms, Language::English).filter_dynamic(Stemmer::new(Language::English));
        }
        terms.build()
    }
}

fn without_stop_words(words: TextAnalyzerBuilder, language: Language) -> TextAnalyzerBuilder {
    match StopWordFilter::new(language) {
        Some(stop_words) => words.filter_dynamic(stop_words),
        None => words,
    }
}

/// Returns English where the sample leaves doubt, and for a script that has no stemmer, whose Latin words are mostly
/// English.
pub(super) fn detect_language(sample: &str) -> CorpusLanguage {
    let is_long_enough = sample.chars().count() >= MIN_SAMPLE_CHARS;
    let Some(detected) = whatlang::detect(sample).filter(|detected| is_long_enough && detected.is_reliable()) else {
        return CorpusLanguage::English;
    };
    match STEMMERS.iter().find(|(.., lang)| *lang == detected.lang()) {
        Some(&(language, ..)) => language,
        None if detected.script() == Script::Latin => CorpusLanguage::Other,
        None => CorpusLanguage::English,
    }
}
