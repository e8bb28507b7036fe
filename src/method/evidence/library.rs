//! Adds the library entries that a task was served to its evidence.

use std::borrow::Cow;

use super::builder::{EVIDENCE_FOLDER, Evidence};
use super::section::SectionKind;
use crate::error::Result;
use crate::library::experience::{self, ATTEMPTS_HEADING, Experience, REVIEWS_HEADING, ServedEntry};
use crate::method::job::Job;
use crate::store::{Store, Tree, text_or_empty};
use crate::text;
use crate::unit::Unit;

const MAX_QUOTED_LESSON_CHARS: usize = 600;

struct LoadedEntry<'a> {
    served: &'a ServedEntry,
    files: Tree,
}

pub(super) fn add_library(evidence: &mut Evidence<'_>, job: &Job) -> Result<()> {
    let store = evidence.store;
    let secrets = evidence.secrets;
    let mut entries = Vec::new();
    for served in &job.library {
        // An entry may hold a secret that was not masked when it was written, for example because a user wrote it.
        let files = secrets.mask_files(&store.get(served.files)?, store)?;
        evidence.files.insert_under(&folder_of(served), &files);
        entries.push(LoadedEntry { served, files });
    }
    let groups = group_by_adopted_harness(entries);

    evidence.add_text(SectionKind::Library, "", "library/INDEX.md", &index_page(&groups, store)?)?;
    if !job.notes.is_empty() {
        let notes = store.put_bytes(secrets.mask(&job.notes).as_bytes())?;
        evidence.files.insert("library/NOTES.md".parse()?, notes);
    }
    // Distilling is rare, and has nothing else to go by, so it is shown every entry whole.
    let is_distilling = job.unit == Unit::Distil;
    let shown_of_group = if is_distilling { usize::MAX } else { 1 };
    for LoadedEntry { served, files } in groups.iter().flat_map(|group| group.iter().take(shown_of_group)) {
        if let Some((name, blob)) = files.get_key_value(experience::FILE) {
            let folder = format!("{EVIDENCE_FOLDER}/{}", folder_of(served));
            evidence.show_file(SectionKind::Library, &served.id, &folder, name, *blob);
            if !is_distilling {
                evidence.shorten_last_section(without_list_of_attempts(&store.text(*blob)?).as_ref())?;
            }
        }
    }
    Ok(())
}

/// The list of what was tried is about half of an entry. Where the reflector has reviewed the edits, it adds little.
/// A section that a user has added after it stays.
fn without_list_of_attempts(entry: &str) -> Cow<'_, str> {
    let (reviews, attempts) = (format!("\n{REVIEWS_HEADING}\n"), format!("\n{ATTEMPTS_HEADING}\n"));
    let Some((before, list)) = entry.rsplit_once(&attempts).filter(|(before, _)| before.contains(&reviews)) else {
        return entry.into();
    };
    let is_of_list = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with("- ");
    let after: String = list.split_inclusive('\n').skip_while(is_of_list).collect();
    format!("{before}\n[The list of what was tried is cut.]\n{after}").into()
}

fn folder_of(entry: &ServedEntry) -> String {
    format!("library/{}", entry.id.rsplit('/').next().unwrap_or_default())
}

/// Entries that adopted the very same harness are one change, which each of them is evidence for.
fn group_by_adopted_harness(entries: Vec<LoadedEntry<'_>>) -> Vec<Vec<LoadedEntry<'_>>> {
    let mut groups: Vec<Vec<LoadedEntry<'_>>> = Vec::new();
    for entry in entries {
        let harness = entry.files.subtree("harness");
        let has_same_harness =
            |first: &LoadedEntry<'_>| !harness.is_empty() && first.files.subtree("harness") == harness;
        match groups.iter_mut().find(|group| group.first().is_some_and(has_same_harness)) {
            Some(group) => group.push(entry),
            None => groups.push(vec![entry]),
        }
    }
    groups
}

fn index_page(groups: &[Vec<LoadedEntry<'_>>], store: &Store) -> Result<String> {
    if groups.is_empty() {
        return Ok("No entries yet.".into());
    }
    let mut page = String::new();
    for (first, others) in groups.iter().filter_map(|group| group.split_first()) {
        page += &first.served.index_line();
        for LoadedEntry { served, files } in others {
            let document = text_or_empty(store, files.get(experience::FILE))?;
            let lesson = Experience::parse(&document).unwrap_or_default().lesson;
            let quote = text::one_line(&format!("{} {}", lesson.lesson, lesson.evidence), MAX_QUOTED_LESSON_CHARS);
            page += &served.index_line();
            page += &format!(
                "  - This is the very same change as {}, and more evidence for it. {quote}\n",
                first.served.id
            );
        }
    }
    Ok(page)
}
