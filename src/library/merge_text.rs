//! Three-way merges of the text of one file.

use std::ops::Range;

use git2::{FileFavor, MergeFileInput, MergeFileOptions};
use similar::{DiffTag, TextDiff};

use crate::error::Result;
use crate::text::{self, with_line_endings_of};

/// The inputs of a three-way merge. `ours` and `theirs` were both made from `base`.
#[derive(Clone, Copy)]
pub(super) struct MergeSides<T> {
    pub base: T,
    pub ours: T,
    pub theirs: T,
}

impl<T> MergeSides<T> {
    pub(super) fn map<U>(self, convert: impl Fn(T) -> U) -> MergeSides<U> {
        MergeSides { base: convert(self.base), ours: convert(self.ours), theirs: convert(self.theirs) }
    }
}

/// One side's replacement of a range of the base's lines.
struct LineChange<'a> {
    replaced: Range<usize>,
    new_lines: &'a [&'a str],
}

impl LineChange<'_> {
    /// Returns whether this change makes the other one too, perhaps with more lines beside it.
    fn includes(&self, other: &Self) -> bool {
        if self.replaced != other.replaced {
            return false;
        }
        if other.new_lines.is_empty() {
            return self.new_lines.is_empty();
        }
        self.new_lines.windows(other.new_lines.len()).any(|lines| lines == other.new_lines)
    }
}

/// Merges as git does. Returns `None` if the sides conflict.
pub(super) fn git_merge(texts: &MergeSides<String>, options: Option<&mut MergeFileOptions>) -> Result<Option<String>> {
    // Unlike the rest of git2, `merge_file` does not initialise libgit2, and fails if nothing else has done so.
    git2::Config::new()?;
    let base = merge_input(&texts.base);
    let ours = merge_input(&texts.ours);
    let theirs = merge_input(&texts.theirs);
    let result = git2::merge_file(&base, &ours, &theirs, options)?;
    if !result.is_automergeable() {
        return Ok(None);
    }
    Ok(Some(String::from_utf8_lossy(result.content()).into_owned()))
}

fn merge_input(text: &str) -> MergeFileInput<'_> {
    let mut input = MergeFileInput::new();
    input.content(text.as_bytes());
    input
}

/// Merges as git does, but keeps the lines of both sides wherever they conflict. Returns `None` if a side is not text.
pub(super) fn union_merge(contents: MergeSides<&[u8]>) -> Result<Option<Vec<u8>>> {
    let MergeSides { base: Some(base), ours: Some(ours), theirs: Some(theirs) } = contents.map(text::decode) else {
        return Ok(None);
    };
    let texts = MergeSides { base: &base, ours: &ours, theirs: &theirs }.map(|content| text::unix_lines(content));
    let merged = git_merge(&texts, Some(MergeFileOptions::new().favor(FileFavor::Union)))?;
    Ok(merged.map(|merged| with_line_endings_of(&ours, &merged).into_bytes()))
}

/// Merges changes even where they touch, which git does not. Returns `None` if two changes overlap.
pub(super) fn line_merge(texts: &MergeSides<String>) -> Option<String> {
    let base: Vec<&str> = texts.base.lines().collect();
    let ours: Vec<&str> = texts.ours.lines().collect();
    let theirs: Vec<&str> = texts.theirs.lines().collect();

    let mut changes = line_changes(&base, &ours);
    changes.extend(line_changes(&base, &theirs));
    changes.sort_by_key(|change| (change.replaced.start, change.replaced.end));

    let mut merged: Vec<&str> = Vec::new();
    let mut next_base_line = 0;
    for change in without_duplicates(changes) {
        if change.replaced.start < next_base_line {
            return None;
        }
        merged.extend(&base[next_base_line..change.replaced.start]);
        merged.extend(change.new_lines);
        next_base_line = change.replaced.end;
    }
    merged.extend(&base[next_base_line..]);
    Some(merged.into_iter().flat_map(|line| [line, "\n"]).collect())
}

fn line_changes<'a>(base: &[&'a str], side: &'a [&'a str]) -> Vec<LineChange<'a>> {
    let diff = TextDiff::from_slices(base, side);
    let edits = diff.ops().iter().filter(|op| op.tag() != DiffTag::Equal);
    edits.map(|op| LineChange { replaced: op.old_range(), new_lines: &side[op.new_range()] }).collect()
}

/// Where one side's change includes the other's, only the larger change is kept, so that no line is added twice.
fn without_duplicates(sorted_changes: Vec<LineChange<'_>>) -> Vec<LineChange<'_>> {
    let mut kept: Vec<LineChange<'_>> = Vec::new();
    for change in sorted_changes {
        match kept.last_mut() {
            Some(previous) if previous.includes(&change) => {}
            Some(previous) if change.includes(previous) => *previous = change,
            _ => kept.push(change),
        }
    }
    kept
}

/// Makes in `ours` the change that leads from `base` to `theirs`. Returns `None` if both changed the same lines.
pub(crate) fn merge_texts(base: String, ours: String, theirs: String) -> Result<Option<String>> {
    let texts = MergeSides { base, ours, theirs };
    let by_lines = || line_merge(&texts).map(|merged| with_line_endings_of(&texts.theirs, &merged));
    Ok(git_merge(&texts, None)?.or_else(by_lines))
}
