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
    /// Each run is keyed by its hash, and given as a text and the index of a line in that.
    runs: HashMap<u64, (Rc<ShownText>, usize)>,
}

struct ShownText {
    place: String,
    lines: Vec<String>,
}

impl ShownLines {
    /// `text` must be exactly what the prompt shows, so that no note points at lines that were cut.
    pub(super) fn add(&mut self, text: &str, place: &str) {
        let shown = Rc::new(ShownText { place: place.into(), lines: text.lines().map(String::from).collect() });
        for (index, window) in shown.lines.windows(WINDOW_LINES).enumerate() {
            self.runs.entry(hash_of(window)).or_insert_with(|| (shown.clone(), index));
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

    /// Returns the place that has shown the first of these lines, and how many of them stand there in the same order.
    fn repeat_at(&self, lines: &[&str]) -> Option<(&str, usize)> {
        let (shown, start) = self.runs.get(&hash_of(lines.get(..WINDOW_LINES)?))?;
        let length = lines.iter().zip(&shown.lines[*start..]).take_while(|(line, earlier)| line == earlier).count();
        (length >= WINDOW_LINES).then_some((&shown.place, length))
    }
}

fn hash_of(lines: &[impl Hash]) -> u64 {
    let mut hasher = DefaultHasher::new();
    lines.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lines_that_stood_in_the_same_order_count_as_a_repeat() {
        let job = |name: &str, result: &str| {
            format!(
                "job {name}\nstarting the job, which takes a while\nwaiting for it to end, which takes longer\n{result}\nend\nof job\n"
            )
        };
        let mut shown = ShownLines::default();
        shown.add(&(job("alpha", "PASS") + &job("beta", "FAIL")), "base1, step 1");
        let swapped = shown.without_repeats(&(job("alpha", "FAIL") + &job("beta", "PASS")));
        assert!(swapped.starts_with("job alpha\n[2 more lines as in base1, step 1]\nFAIL\n"), "{swapped}");
        assert!(swapped.contains("\nPASS\n"), "{swapped}");

        let retry = "the server is not up yet, so the client tries again in a second\n";
        shown.add(&retry.repeat(3), "base1, step 2");
        assert_eq!(shown.without_repeats(&retry.repeat(60)).matches("[2 more lines").count(), 20);
    }
}
