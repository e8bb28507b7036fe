//! Checks that a prompt gives away neither the fix nor the tests, and that it states the new names which the tests use.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use regex::Regex;

use super::candidate::CommitChanges;
use crate::error::Result;
use crate::git::{CommitSummary, short_id};
use crate::store::{Store, Tree, TreeChanges, text_or_empty};
use crate::test_suite::FileKind;
use crate::text::{self, pattern};

/// A shorter line of code, without its spaces, could stand in any prompt by chance.
const MIN_LINE_CHARS: usize = 9;
/// A test that is named by a shorter phrase could be named in any prompt by chance.
const MIN_PHRASE_WORDS: usize = 5;
const MAX_NEW_NAMES: usize = 20;
const MAX_QUOTED_CHARS: usize = 100;

static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z_]\w*"));
static COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^(?:#|//|/\*|\*|>>>|\.\.\.|"""|--)"#));
static CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"[=;{\[]|\w\(|:$|^(?:return|raise|throw|yield|echo)\b"));
/// A prompt may quote a declaration, since it has to state the names and the parameters that the tests use.
static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:(?:export|default|async|pub\S*) )*(?:def|fn|func|function|class|struct|enum|trait|interface|type|impl) ",
        r"[^{]*[{:(,;]$|^(?:import|from|use) |^(?:pub )?\w+\??: [^(]*[,;]$",
    ))
});
static TEST_FUNCTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(?:test_\w+|[tT]est[A-Z]\w*)"));
static ISSUE_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"#\d+\b"));

pub(super) struct PromptScreen {
    /// The tests use these names, which the fix brings in. An agent could not guess them.
    pub new_names: Vec<String>,
    fix_lines: BTreeSet<String>,
    /// These are the names of the tests, and the paths of their files.
    test_names: BTreeSet<String>,
    /// An agent with a network could look the commit up by these.
    references: BTreeSet<String>,
}

impl PromptScreen {
    pub(super) fn new(
        commit: &CommitSummary,
        changes: &CommitChanges,
        parent_files: &Tree,
        failing_tests: &[String],
        store: &Store,
    ) -> Result<Self> {
        let mut fix_lines = added_lines(&changes.fix, parent_files, store)?;
        fix_lines.retain(|line| !COMMENT.is_match(line));
        let test_lines = added_lines(&changes.tests, parent_files, store)?;
        let test_text = Vec::from_iter(test_lines).join("\n");

        let mut fix_names: BTreeSet<&str> = fix_lines.iter().flat_map(|line| names_in(line)).collect();
        let new_files = changes.fix.written.keys().filter(|path| !parent_files.contains_key(*path));
        fix_names.extend(new_files.flat_map(|path| names_in(path)));
        let shared_names = names_in(&test_text).filter(|name| fix_names.contains(name)).collect();
        let new_names = absent_from(parent_files, shared_names, store)?;

        let mut test_names: BTreeSet<String> = failing_tests.iter().filter_map(|test| telling_name(test)).collect();
        test_names.extend(TEST_FUNCTION.find_iter(&test_text).map(|name| name.as_str().into()));
        test_names.extend(changes.tests.written.keys().map(ToString::to_string));
        test_names.retain(|name| !fix_names.contains(name.as_str()));

        let mut references: BTreeSet<String> =
            ISSUE_NUMBER.find_iter(&commit.message).map(|number| number.as_str().into()).collect();
        references.insert(short_id(&commit.id).into());

        // What the tests show too is behaviour, and not the fix's own.
        let shown_by_tests = without_spaces(&test_text);
        fix_lines.retain(|line| is_telling_code(line) && !shown_by_tests.contains(&without_spaces(line)));
        Ok(Self { new_names, fix_lines, test_names, references })
    }

    /// Returns why the prompt cannot be used, in words for the model. A sound prompt has no faults.
    pub(super) fn faults(&self, prompt: &str) -> Vec<String> {
        if prompt.is_empty() {
            return vec!["the reply held no `prompt`".into()];
        }
        let quote = |text: &String| text::one_line(text, MAX_QUOTED_CHARS);
        let compact = without_spaces(prompt);
        let mut faults = Vec::new();
        for line in self.fix_lines.iter().filter(|line| compact.contains(&without_spaces(line))) {
            faults.push(format!("it quotes a line of the fix: {}", quote(line)));
        }
        for name in self.test_names.iter().filter(|name| has_whole(prompt, name)) {
            faults.push(format!("it names a test or a test's file: {}", quote(name)));
        }
        for reference in self.references.iter().filter(|reference| prompt.contains(*reference)) {
            faults.push(format!("it refers to the commit or its issue: {reference}"));
        }
        faults
    }

    /// Adds the new names that the model did not state.
    pub(super) fn with_new_names(&self, prompt: String) -> String {
        let missing = self.new_names.iter().filter(|name| !has_whole(&prompt, name));
        let missing: Vec<String> = missing.map(|name| format!("`{name}`")).collect();
        if missing.is_empty() { prompt } else { format!("{prompt}\n\nUse these new names: {}.", missing.join(", ")) }
    }
}

/// Returns the trimmed lines that the changes bring into files other than documents.
fn added_lines(changes: &TreeChanges, parent_files: &Tree, store: &Store) -> Result<BTreeSet<String>> {
    let mut added = BTreeSet::new();
    for (path, blob) in changes.written.iter().filter(|(path, _)| FileKind::of(path) != FileKind::Document) {
        let old = text_or_empty(store, parent_files.get(path))?;
        let old_lines: BTreeSet<&str> = old.lines().map(str::trim).collect();
        let new = text_or_empty(store, Some(blob))?;
        added.extend(new.lines().map(str::trim).filter(|line| !old_lines.contains(line)).map(String::from));
    }
    Ok(added)
}

/// Returns the first few of the names that no file holds, not even as a part of a longer name.
fn absent_from(files: &Tree, names: BTreeSet<&str>, store: &Store) -> Result<Vec<String>> {
    let names = Vec::from_iter(names);
    let searcher = AhoCorasick::new(&names)?;
    let mut is_absent = vec![true; names.len()];
    for (_, &blob) in files.iter().filter(|(path, _)| !path.starts_with(".git/")) {
        if !is_absent.contains(&true) {
            break;
        }
        store.scan(blob, |piece| {
            for found in searcher.find_overlapping_iter(piece) {
                is_absent[found.pattern()] = false;
            }
        })?;
    }
    let absent = names.into_iter().zip(is_absent).filter(|(_, is_absent)| *is_absent);
    Ok(absent.map(|(name, _)| name.into()).take(MAX_NEW_NAMES).collect())
}

/// Returns a test's own name without its file, its class and its parameters, unless that is an everyday phrase.
fn telling_name(test: &str) -> Option<String> {
    let without_parameters = test.split(['[', '(']).next()?;
    let name = without_parameters.rsplit("::").next()?.trim();
    let words = name.split_whitespace().count();
    let is_identifier = words == 1 && (name.contains('_') || TEST_FUNCTION.is_match(name));
    (is_identifier || words >= MIN_PHRASE_WORDS).then(|| name.into())
}

fn is_telling_code(line: &str) -> bool {
    let is_long = without_spaces(line).len() >= MIN_LINE_CHARS && names_in(line).count() >= 2;
    is_long && CODE.is_match(line) && !DECLARATION.is_match(line)
}

fn names_in(text: &str) -> impl Iterator<Item = &str> {
    NAME.find_iter(text).map(|name| name.as_str())
}

/// A line that is quoted in a sentence often loses the mark at its end.
fn without_spaces(text: &str) -> String {
    text.trim_end_matches([';', ':', '{', ',']).split_whitespace().collect()
}

/// Returns whether `part` stands in `text` with no letter, digit or underscore next to it.
fn has_whole(text: &str, part: &str) -> bool {
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
    text.match_indices(part)
        .any(|(start, _)| !text[..start].ends_with(is_in_word) && !text[start + part.len()..].starts_with(is_in_word))
}
