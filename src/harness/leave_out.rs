//! Takes the memorised lines out of an adopted harness.
//!
//! Invariant: only what an editor added is left out. A line of the user's that such a line replaced comes back.

use std::collections::BTreeSet;
use std::path::Path;

use similar::{DiffTag, TextDiff};

use super::component::HarnessPart;
use crate::config::yaml;
use crate::error::Result;
use crate::screen::memorised::MemorisedLine;
use crate::store::{Blob, Store, Tree, TreePath, added_lines, text_or_empty};
use crate::text::with_line_endings_of;

/// Two lines that are at least this similar may be one line, before and after an edit.
const MIN_EDIT_SIMILARITY: f64 = 0.5;

/// Returns the adopted harness without its memorised lines, and every line that was left out of it.
pub(super) fn leave_out_lines(
    adopted: &Tree,
    base: &Tree,
    memorised: &[MemorisedLine],
    store: &Store,
) -> Result<(Tree, Vec<MemorisedLine>)> {
    let added = added_lines(store, base, adopted)?;
    let left_out = memorised.iter().filter(|line| is_among(line, &added)).cloned().collect();
    let mut removal = LineRemoval { adopted, base, store, general: adopted.clone(), left_out };
    if !removal.left_out.is_empty() {
        removal.revert_indivisible_parts(&added)?;
        let withdrawn = removal.withdrawn_lines()?;
        removal.restore_moved_files(&withdrawn)?;
        removal.remove_from_prose(&withdrawn)?;
    }
    Ok((removal.general, removal.left_out))
}

fn is_among(memorised: &MemorisedLine, lines: &[(TreePath, String)]) -> bool {
    lines.iter().any(|(path, line)| **path == *memorised.path && MemorisedLine::quote(line) == memorised.line)
}

struct LineRemoval<'a> {
    adopted: &'a Tree,
    base: &'a Tree,
    store: &'a Store,
    /// This starts as the adopted harness, and ends as the result.
    general: Tree,
    left_out: Vec<MemorisedLine>,
}

impl LineRemoval<'_> {
    /// A script or a hook with one line missing would do something that no run has tried, so the whole change to it is
    /// reverted. If it is new, the `added` lines that name it are left out too, which may revert further parts.
    fn revert_indivisible_parts(&mut self, added: &[(TreePath, String)]) -> Result<()> {
        let mut reverted_paths = BTreeSet::new();
        // The list grows while it is walked.
        let mut index = 0;
        while let Some(MemorisedLine { path, line, .. }) = self.left_out.get(index).cloned() {
            index += 1;
            if self.can_lose_line(&path, &line)? || !reverted_paths.insert(path.clone()) {
                continue;
            }
            let reverted = match HarnessPart::of(&path) {
                Some(part) if part.main_file() == path => part.path,
                _ => path.clone(),
            };
            self.restore_from_base(&reverted);
            if !self.base.contains_key(&*path) {
                self.leave_out_mentions(&path, &reverted, added);
            }
        }
        Ok(())
    }

    /// Only Markdown still makes sense without one of its lines, and only below its front matter.
    fn can_lose_line(&self, path: &str, line: &str) -> Result<bool> {
        let text = text_or_empty(self.store, self.adopted.get(path))?;
        let front_matter = yaml::front_matter(&text).map_or("", |(front_matter, _)| front_matter);
        let is_in_front_matter = front_matter.lines().any(|other| MemorisedLine::quote(other) == line);
        Ok(path.ends_with(".md") && !is_in_front_matter)
    }

    /// Leaves out the added lines that name the new file at `path`, which was removed as all or part of `reverted`.
    fn leave_out_mentions(&mut self, path: &str, reverted: &str, added: &[(TreePath, String)]) {
        // Every skill has a `SKILL.md`, so a skill is recognised by the path of its folder.
        let file_name = path.rsplit('/').next();
        let name = file_name.filter(|name| *name != "SKILL.md").unwrap_or(reverted);
        for (other_path, line) in added {
            if !is_inside(other_path, reverted) && line.contains(name) {
                self.left_out.push(MemorisedLine {
                    path: other_path.to_string(),
                    line: MemorisedLine::quote(line),
                    holds: format!("the name of {reverted}, which is left out"),
                });
            }
        }
    }

    /// Returns every line that is not carried over: the lines that are left out, and those of the reverted parts.
    fn withdrawn_lines(&self) -> Result<Vec<String>> {
        let mut withdrawn: Vec<String> = self.left_out.iter().map(|left_out| left_out.line.clone()).collect();
        for (_, line) in added_lines(self.store, &self.general, self.adopted)? {
            withdrawn.push(MemorisedLine::quote(&line));
        }
        Ok(withdrawn)
    }

    /// An editor may have deleted a file of the user's after moving its text into a part that is withdrawn.
    fn restore_moved_files(&mut self, withdrawn: &[String]) -> Result<()> {
        let is_withdrawn =
            |line: &str| line.contains(char::is_alphanumeric) && withdrawn.contains(&MemorisedLine::quote(line));
        for (path, blob) in self.base.iter() {
            if self.adopted.contains_key(path) {
                continue;
            }
            if text_or_empty(self.store, Some(blob))?.lines().any(is_withdrawn) {
                let part_path = HarnessPart::of(path).map_or(path.to_string(), |part| part.path);
                self.restore_from_base(&part_path);
            }
        }
        Ok(())
    }

    /// Puts a file or a folder back as the base has it.
    fn restore_from_base(&mut self, file_or_folder: &str) {
        self.general.retain(|path, _| !is_inside(path, file_or_folder));
        for (path, blob) in self.base.iter() {
            if is_inside(path, file_or_folder) {
                self.general.insert(path.clone(), *blob);
            }
        }
    }

    fn remove_from_prose(&mut self, withdrawn: &[String]) -> Result<()> {
        let changed_paths = self.base.differences(&self.general);
        let markdown_paths: Vec<TreePath> =
            changed_paths.into_iter().filter(|path| path.ends_with(".md")).cloned().collect();
        for path in markdown_paths {
            self.remove_from_file(path, withdrawn)?;
        }
        Ok(())
    }

    fn remove_from_file(&mut self, path: TreePath, withdrawn: &[String]) -> Result<()> {
        let base_blob = self.base.get(&path).copied();
        let old_text = text_or_empty(self.store, base_blob.as_ref())?;
        let new_text = text_or_empty(self.store, self.general.get(&path))?;
        let old_lines: Vec<&str> = old_text.lines().collect();
        let new_lines: Vec<&str> = new_text.lines().collect();
        let lines = general_lines(&path, &old_lines, &new_lines, &self.left_out, withdrawn);
        if lines == new_lines {
            return Ok(());
        }
        if let Some(base_blob) = base_blob
            && lines == old_lines
        {
            self.general.insert(path, base_blob);
            return Ok(());
        }
        let original = base_blob.or(self.adopted.get(&path).copied());
        match original {
            Some(original) if !lines.is_empty() => {
                let text = with_line_endings_of(&self.store.text(original)?, &(lines.join("\n") + "\n"));
                let blob = self.store.put_bytes(text.as_bytes())?;
                self.general.insert(path, Blob { executable: original.executable, ..blob });
            }
            _ => {
                self.general.remove(&path);
            }
        }
        Ok(())
    }
}

fn is_inside(path: &str, file_or_folder: &str) -> bool {
    Path::new(path).starts_with(file_or_folder)
}

/// Returns the `new` lines of a file without those that are left out, and with the `old` lines that those replaced.
/// `withdrawn` has the withdrawn lines of all files.
fn general_lines<'a>(
    path: &str,
    old: &[&'a str],
    new: &[&'a str],
    left_out: &[MemorisedLine],
    withdrawn: &[String],
) -> Vec<&'a str> {
    let is_left_out =
        |line: &str| left_out.iter().any(|other| other.path == path && other.line == MemorisedLine::quote(line));
    // A line that was only moved within its file is not lost.
    let is_lost = |line: &str| count_occurrences(new, line) < count_occurrences(old, line);
    let mut lines = Vec::new();
    for hunk in TextDiff::from_slices(old, new).ops() {
        let old_lines = &old[hunk.old_range()];
        if hunk.tag() == DiffTag::Equal {
            lines.extend(old_lines);
            continue;
        }
        let new_lines = &new[hunk.new_range()];
        let kept: Vec<&str> = new_lines.iter().copied().filter(|line| !is_left_out(line)).collect();
        let has_left_out_lines = kept.len() < new_lines.len();
        // If the editor wrote nothing else here, the whole hunk is undone.
        if has_left_out_lines && kept.iter().all(|line| is_blank(line)) {
            lines.extend(old_lines.iter().filter(|line| is_blank(line) || is_lost(line)));
            continue;
        }
        for &old_line in old_lines {
            // The editor may also have moved the line before editing it, within its file or to another.
            let similarity_to_withdrawn = best_similarity(old_line, withdrawn.iter().map(String::as_str));
            let similarity_to_kept = best_similarity(old_line, kept.iter().copied());
            let became_withdrawn_line = similarity_to_withdrawn >= MIN_EDIT_SIMILARITY;
            let became_kept_line = similarity_to_kept > similarity_to_withdrawn.max(MIN_EDIT_SIMILARITY);
            let was_replaced = became_withdrawn_line || (has_left_out_lines && !became_kept_line);
            if was_replaced && is_lost(old_line) {
                lines.push(old_line);
            }
        }
        lines.extend(kept);
    }
    lines
}

fn is_blank(line: &str) -> bool {
    line.trim().is_empty()
}

fn count_occurrences(lines: &[&str], line: &str) -> usize {
    lines.iter().filter(|other| **other == line).count()
}

/// Returns how similar a line is to the most similar of `others`, from 0 to 1.
/// A line that stands whole inside another has a similarity of 1.
fn best_similarity<'a>(line: &str, others: impl Iterator<Item = &'a str>) -> f64 {
    let line = MemorisedLine::quote(line);
    let words = line.trim_matches(|c: char| !c.is_alphanumeric());
    let similarity_to = |other: &str| {
        if !words.is_empty() && other.contains(words) { 1.0 } else { strsim::sorensen_dice(&line, other) }
    };
    others.map(similarity_to).fold(0.0, f64::max)
}
