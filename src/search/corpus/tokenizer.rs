//! Cuts text into terms, also in the scripts that put no spaces between words.
//!
//! No dictionary is used for those. Each character is a term, and so is each pair of neighbours, so a word is found
//! whatever stands around it, and a new name is found as well as a common word.

use std::str::CharIndices;

use tantivy::tokenizer::{Token, TokenStream, Tokenizer};
use unicode_normalization::char::is_combining_mark;

#[derive(Clone, Default)]
pub(super) struct ScriptTokenizer {
    token: Token,
}

impl Tokenizer for ScriptTokenizer {
    type TokenStream<'a> = ScriptTokens<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> ScriptTokens<'a> {
        self.token.reset();
        ScriptTokens { text, chars: text.char_indices(), token: &mut self.token, next_terms: Vec::new() }
    }
}

pub(super) struct ScriptTokens<'a> {
    text: &'a str,
    chars: CharIndices<'a>,
    token: &'a mut Token,
    /// These terms of the current run of characters are still to be given.
    next_terms: Vec<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Writing {
    /// Spaces or punctuation stand between the words.
    Spaced,
    /// Each character is a syllable, as in Chinese and Japanese. Korean has spaces, but joins endings to its words.
    Syllables,
    /// The letters run on with no spaces, as in Thai, Lao, Khmer and Burmese.
    UnspacedLetters,
}

impl Writing {
    /// Returns `None` for a character that is no part of a word.
    fn of(character: char) -> Option<Self> {
        match character {
            _ if !character.is_alphanumeric() => None,
            '\0'..='\u{DFF}' => Some(Self::Spaced),
            '\u{E00}'..='\u{EFF}' | '\u{1000}'..='\u{109F}' | '\u{1780}'..='\u{17FF}' => Some(Self::UnspacedLetters),
            '\u{1100}'..='\u{11FF}'
            | '\u{2E80}'..='\u{9FFF}'
            | '\u{AC00}'..='\u{D7FF}'
            | '\u{F900}'..='\u{FAFF}'
            | '\u{20000}'..='\u{3FFFF}' => Some(Self::Syllables),
            _ => Some(Self::Spaced),
        }
    }

    /// A term has from so many to so many characters. A bare letter says too little to be a term.
    fn term_lengths(self) -> std::ops::RangeInclusive<usize> {
        if self == Self::Syllables { 1..=2 } else { 2..=3 }
    }
}

impl<'a> ScriptTokens<'a> {
    /// Returns the next run of characters that are written in one way.
    fn next_run(&mut self) -> Option<(&'a str, Writing)> {
        let (start, writing) = self.chars.find_map(|(start, character)| Some((start, Writing::of(character)?)))?;
        let rest = self.chars.as_str();
        let length = rest.find(|next: char| Writing::of(next) != Some(writing) && !is_mark(next)).unwrap_or(rest.len());
        let end = self.chars.offset() + length;
        while self.chars.offset() < end {
            self.chars.next();
        }
        Some((&self.text[start..end], writing))
    }

    fn next_term(&mut self) -> Option<&'a str> {
        if self.next_terms.is_empty() {
            let (run, writing) = self.next_run()?;
            if writing == Writing::Spaced {
                return Some(run);
            }
            self.next_terms = overlapping_terms(run, writing);
            self.next_terms.reverse();
        }
        self.next_terms.pop()
    }
}

fn is_mark(character: char) -> bool {
    !character.is_ascii() && is_combining_mark(character)
}

/// A character counts as one with the vowel signs and tone marks on it.
fn overlapping_terms(run: &str, writing: Writing) -> Vec<&str> {
    let starts = run.char_indices().filter(|&(start, character)| start == 0 || !is_mark(character));
    let boundaries: Vec<usize> = starts.map(|(start, _)| start).chain([run.len()]).collect();
    let mut terms = Vec::new();
    for length in writing.term_lengths() {
        terms.extend(boundaries.windows(length + 1).map(|window| &run[window[0]..window[length]]));
    }
    if writing == Writing::UnspacedLetters {
        // A letter with a vowel sign can be a whole word.
        let characters = boundaries.windows(2).map(|window| &run[window[0]..window[1]]);
        terms.extend(characters.filter(|character| *character == run || character.contains(is_mark)));
    }
    terms
}

impl TokenStream for ScriptTokens<'_> {
    fn advance(&mut self) -> bool {
        let Some(term) = self.next_term() else { return false };
        self.token.position = self.token.position.wrapping_add(1);
        self.token.text.clear();
        self.token.text.push_str(term);
        true
    }

    fn token(&self) -> &Token {
        self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        self.token
    }
}
