//! Gives an edited text the line endings of the file that it was made from.

use similar::{DiffTag, DiffableStr, TextDiff};

use super::normalise::unix_lines;

/// `edited` has Unix line endings. Each line that `original` has too ends as it does there, and a new line ends as
/// most of the original's do.
pub(crate) fn with_line_endings_of(original: &str, edited: &str) -> String {
    if !original.contains('\r') {
        return edited.into();
    }
    let original_lines = original.tokenize_lines();
    let windows_lines = original_lines.iter().filter(|line| line.ends_with("\r\n")).count();
    let unix_line_count = original.matches('\n').count() - windows_lines;
    let usual_ending = if windows_lines > unix_line_count { "\r\n" } else { "\n" };

    let plain_original = unix_lines(original);
    let old_lines: Vec<&str> = plain_original.split_inclusive('\n').collect();
    let new_lines: Vec<&str> = edited.split_inclusive('\n').collect();
    let mut text = String::new();
    for operation in TextDiff::from_slices(&old_lines, &new_lines).ops() {
        if operation.tag() == DiffTag::Equal {
            text.extend(original_lines[operation.old_range()].iter().copied());
        } else {
            text.extend(new_lines[operation.new_range()].iter().map(|line| line.replace('\n', usual_ending)));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_new_line_takes_the_usual_ending() {
        for (original, edited, expected) in [
            ("a\nb\r\nc\n", "a\nb\nc\nd\n", "a\nb\r\nc\nd\n"),
            ("a\r\nb\nc\r\n", "z\na\nb\nc\n", "z\r\na\r\nb\nc\r\n"),
            ("a\r\nb", "a\nb\nc\n", "a\r\nb\r\nc\r\n"),
            ("a\rb\n", "a\nb\nc", "a\rb\nc"),
        ] {
            assert_eq!(with_line_endings_of(original, edited), expected);
        }
    }
}
