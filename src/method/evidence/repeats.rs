//! Replaces lines that a prompt has shown already with a note that says where.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

/// Lines count as a repeat only if this many in a row have been shown in that order.
const WINDOW_LINES: usize = 3;
/// A shorter repeat takes fewer tokens than the note would.
const MIN_REPEAT_CHARS: usize = 70;

/// Remembers where each run of `WINDOW_LINES` lines was first shown.
#[derive(Clone, Default)]
pub(super) struct ShownLines {
    places: HashMap<u64, Rc<str>>,
}

impl ShownLines {
    /// `text` must be exactly what the prompt shows, so that no note points at lines that were cut.
    pub(super) fn add(&mut self, text: &str, place: &str) {
        let place: Rc<str> = place.into();
        let lines: Vec<&str> = text.lines().collect();
        for window in lines.windows(WINDOW_LINES) {
            self.places.entry(hash_of(window)).or_insert_with(|| place.clone());
        }
    }

    /// The first line of each repeat stays, so that a reader can find it in the earlier place.
    pub(super) fn without_repeats(&self, text: &str) -> String {
        let lines: Vec<&str> = text.lines().collect();
        let mut kept = Vec::new();
        let mut start = 0;
        while start < lines.len() {
            kept.push(lines[start].to_owned());
            let Some((place, length)) = self.repeat_at(&lines[start..]) else {
                start += 1;
                continue;
            };
            let rest = &lines[start + 1..start + length];
            if rest.iter().map(|line| line.len()).sum::<usize>() >= MIN_REPEAT_CHARS {
                kept.push(format!("[{} more lines as in {place}]", rest.len()));
            } else {
                kept.extend(rest.iter().map(ToString::to_string));
            }
            start += length;
        }
        kept.join("\n")
    }

    /// Returns the place that has shown the first of these lines, and how many of them it has shown.
    fn repeat_at(&self, lines: &[&str]) -> Option<(&str, usize)> {
        let mut places = lines.windows(WINDOW_LINES).map(|window| self.places.get(&hash_of(window)));
        let place = places.next()??;
        let further_lines = places.take_while(|other| *other == Some(place)).count();
        Some((place, WINDOW_LINES + further_lines))
    }
}

fn hash_of(lines: &[&str]) -> u64 {
    let mut hasher = DefaultHasher::new();
    lines.hash(&mut hasher);
    hasher.finish()
}
