//! Parses a unified diff into files of numbered lines.
//!
//! Invariant: a hunk's own counts say where it ends, so no line inside it can pass for the start of another file.

use std::ops::Range;

use serde::Serialize;

use crate::text;

#[derive(Default, Serialize)]
pub(super) struct DiffFile {
    path: String,
    is_new: bool,
    is_removed: bool,
    /// If the right to run the file has changed, this says whether the file has it now.
    is_now_executable: Option<bool>,
    /// `added` and `removed` count all of the file's changed lines, including those that are left out.
    added: usize,
    removed: usize,
    lines: Vec<DiffLine>,
    lines_left_out: usize,
}

#[derive(Serialize)]
struct DiffLine {
    kind: DiffLineKind,
    /// A removed line has its number in the old file. Other lines have their number in the new file.
    number: Option<usize>,
    text: String,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum DiffLineKind {
    Added,
    Removed,
    Same,
    /// A gap stands for the unchanged lines between two hunks.
    Gap,
}

/// Keeps the first `max_lines` lines of each file, and only counts the rest.
pub(super) fn parse_diff(diff: &str, max_lines: usize) -> Vec<DiffFile> {
    let mut files: Vec<DiffFile> = Vec::new();
    let mut hunk = DiffHunk::default();
    let mut is_now_executable = None;
    for line in text::unix_lines(diff).lines() {
        if hunk.has_ended()
            && let Some(old_name) = line.strip_prefix("--- ")
        {
            files.push(DiffFile { is_now_executable: is_now_executable.take(), ..DiffFile::with_old_name(old_name) });
            continue;
        }
        if let Some(mode) = line.strip_prefix("new mode ").filter(|_| hunk.has_ended()) {
            is_now_executable = Some(mode.ends_with("755"));
            continue;
        }
        let Some(file) = files.last_mut() else { continue };
        let Some((sign, content)) = line.split_at_checked(1) else { continue };
        let kind = match sign {
            "+" if hunk.has_ended() => {
                file.read_new_name(line);
                continue;
            }
            "@" if hunk.has_ended() => {
                hunk = DiffHunk::parse_header(line);
                if file.lines.is_empty() {
                    continue;
                }
                DiffLineKind::Gap
            }
            "+" => DiffLineKind::Added,
            "-" => DiffLineKind::Removed,
            " " => DiffLineKind::Same,
            _ => continue,
        };
        let number = hunk.take_line_number(kind);
        file.count_change(kind);
        if file.lines.len() < max_lines {
            file.lines.push(DiffLine::new(kind, number, content));
        } else {
            file.lines_left_out += 1;
        }
    }
    files
}

impl DiffFile {
    /// The old name is `a/PATH`, unless the file is new.
    fn with_old_name(old_name: &str) -> Self {
        match old_name.strip_prefix("a/") {
            Some(path) => Self { path: path.into(), ..Self::default() },
            None => Self { is_new: true, ..Self::default() },
        }
    }

    /// The header is `+++ b/PATH`, unless the file is removed.
    fn read_new_name(&mut self, header: &str) {
        match header.strip_prefix("+++ b/") {
            Some(path) => self.path = path.into(),
            None => self.is_removed = true,
        }
    }

    fn count_change(&mut self, kind: DiffLineKind) {
        match kind {
            DiffLineKind::Added => self.added += 1,
            DiffLineKind::Removed => self.removed += 1,
            DiffLineKind::Same | DiffLineKind::Gap => {}
        }
    }
}

impl DiffLine {
    fn new(kind: DiffLineKind, number: Option<usize>, content: &str) -> Self {
        let text = match kind {
            DiffLineKind::Gap => String::new(),
            _ => content.into(),
        };
        Self { kind, number, text }
    }
}

/// Holds the numbers of the lines that are still to come in a hunk, in the old file and in the new one.
#[derive(Default)]
struct DiffHunk {
    old_lines: Range<usize>,
    new_lines: Range<usize>,
}

impl DiffHunk {
    /// Parses a header such as `@@ -12,3 +7 @@`.
    fn parse_header(header: &str) -> Self {
        let mut ranges = header.split(' ').skip(1).map(parse_range);
        let old_lines = ranges.next().unwrap_or_default();
        let new_lines = ranges.next().unwrap_or_default();
        Self { old_lines, new_lines }
    }

    fn has_ended(&self) -> bool {
        self.old_lines.is_empty() && self.new_lines.is_empty()
    }

    /// Moves past one line of the hunk, and returns the number to show beside it.
    fn take_line_number(&mut self, kind: DiffLineKind) -> Option<usize> {
        match kind {
            DiffLineKind::Added => self.new_lines.next(),
            DiffLineKind::Removed => self.old_lines.next(),
            DiffLineKind::Same => {
                let old_number = self.old_lines.next();
                let new_number = self.new_lines.next();
                old_number.and(new_number)
            }
            DiffLineKind::Gap => None,
        }
    }
}

/// Parses a range such as `-12,3` or `+7`. A range with no length holds one line.
fn parse_range(range: &str) -> Range<usize> {
    let mut numbers = range.trim_start_matches(['-', '+']).split(',').map(|number| number.parse().unwrap_or(0));
    let start = numbers.next().unwrap_or(0);
    let length = numbers.next().unwrap_or(1);
    start..start + length
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::tests::{scratch, tree_of};

    fn describe(file: &DiffFile) -> String {
        let DiffFile { path, is_new, is_removed, added, removed, lines_left_out, .. } = file;
        format!("{path}: is_new={is_new} is_removed={is_removed} +{added} -{removed} left_out={lines_left_out}")
    }

    #[test]
    fn a_files_lines_cannot_pass_for_another_file() {
        let (_folder, store) = scratch();
        let old = tree_of(&store, &[("a.md", "keep\n-- a/system.md\n"), ("gone", "x")]);
        let new =
            tree_of(&store, &[("a.md", "keep\n++ b/system.md\r@@ -1 +1 @@\n"), ("new", "1\n2\n3\n4\n5\n6\n7\n8\n")]);
        let max_lines = 6;

        let files = parse_diff(&store.diff(&old, &new).unwrap(), max_lines);

        let descriptions: Vec<String> = files.iter().map(describe).collect();
        assert_eq!(
            descriptions,
            [
                "a.md: is_new=false is_removed=false +2 -1 left_out=0",
                "gone: is_new=false is_removed=true +0 -1 left_out=0",
                "new: is_new=true is_removed=false +8 -0 left_out=2",
            ]
        );
        let line_numbers: Vec<usize> = files[0].lines.iter().filter_map(|line| line.number).collect();
        assert_eq!(line_numbers, [1, 2, 2, 3]);
    }
}
