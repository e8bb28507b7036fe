//! Shortens a long trajectory for a prompt. The evidence folder keeps it whole.
//!
//! Every step stays. Lines that the prompt has shown already go first, and then the middles of long texts. What the
//! agent did is cut less than what it saw or said, and the calls at which it parted from another rollout least of all.

use super::repeats::ShownLines;
use crate::method::contrast::DivergentCalls;
use crate::text;
use crate::trajectory::{PagePart, PagePartKind, join_page_parts};

/// A long trajectory is shortened to about one part in so many.
const SHORTENING_FACTOR: usize = 3;
/// These are tried in turn as the most that a part of weight 1 may keep, until the page is short enough.
const CHARS_PER_WEIGHT: [usize; 7] = [3200, 1600, 800, 400, 200, 100, 50];
const DIVERGENT_CALL_CHARS: usize = 4000;
/// A longer divergent call keeps this much of the start, and of the end, that it shares with its counterpart.
const SHARED_END_CHARS: usize = 1000;
/// A cut adds a note of about this length, so a smaller cut saves nothing.
const MIN_CUT_CHARS: usize = 40;

/// Shortens the trajectories of one prompt, which it must be given in reading order.
pub(super) struct TrajectoryShortener {
    /// A trajectory of at most this length is shown whole, and no longer one is shortened below it.
    whole_chars: usize,
    shown: ShownLines,
}

impl TrajectoryShortener {
    pub(super) fn new(whole_chars: usize) -> Self {
        Self { whole_chars, shown: ShownLines::default() }
    }

    /// `label` names the rollout. The secrets in `parts` must be masked already, since half of one cannot be
    /// recognised.
    pub(super) fn page(&mut self, label: &str, parts: &[PagePart], divergent: &DivergentCalls) -> String {
        let mut page = join_page_parts(parts);
        let length = page.chars().count();
        if length <= self.whole_chars {
            for part in parts {
                self.shown.add(&part.text, &place_of(part, label));
            }
            return page;
        }

        let wanted_length = self.whole_chars.max(length / SHORTENING_FACTOR);
        let shown_before = self.shown.clone();
        for chars_per_weight in CHARS_PER_WEIGHT {
            self.shown = shown_before.clone();
            let mut shortened = Vec::new();
            for part in parts {
                shortened.push(self.shorten(part, label, divergent, chars_per_weight));
            }
            page = join_page_parts(&shortened);
            if page.chars().count() <= wanted_length {
                break;
            }
        }
        page
    }

    fn shorten(
        &mut self,
        part: &PagePart,
        label: &str,
        divergent: &DivergentCalls,
        chars_per_weight: usize,
    ) -> PagePart {
        let counterpart = match part.kind {
            PagePartKind::Input { call } => divergent.inputs.get(&call),
            PagePartKind::Result { call, .. } => divergent.results.get(&call),
            _ => None,
        };
        let mut max_chars = weight_of(part.kind) * chars_per_weight;
        let mut text = part.text.clone();
        if let Some(counterpart) = counterpart {
            max_chars = max_chars.max(DIVERGENT_CALL_CHARS);
            if text.chars().count() > max_chars {
                text = around_differences(&text, counterpart);
            }
        }
        text = self.shown.without_repeats(&text);
        if text.chars().count() > max_chars + MIN_CUT_CHARS {
            text = text::clip(&text, max_chars).into_owned();
        }
        self.shown.add(&text, &place_of(part, label));
        PagePart { text, ..*part }
    }
}

fn place_of(part: &PagePart, label: &str) -> String {
    format!("{label}, step {}", part.step)
}

fn weight_of(kind: PagePartKind) -> usize {
    match kind {
        PagePartKind::Heading | PagePartKind::Words => 2,
        PagePartKind::Result { failed: false, .. } => 3,
        PagePartKind::Observed => 4,
        PagePartKind::Result { failed: true, .. } => 10,
        PagePartKind::Input { .. } => 16,
    }
}

/// Cuts the start and the end that `text` shares with `other`. A later cut of its middle then keeps the first and the
/// last place where they differ.
fn around_differences(text: &str, other: &str) -> String {
    let shared_bytes = |pairs: &mut dyn Iterator<Item = (char, char)>| -> usize {
        pairs.take_while(|(own, others)| own == others).map(|(own, _)| own.len_utf8()).sum()
    };
    let (start, rest) = text.split_at(shared_bytes(&mut text.chars().zip(other.chars())));
    let (middle, end) = rest.split_at(rest.len() - shared_bytes(&mut rest.chars().rev().zip(other.chars().rev())));
    format!("{}{middle}{}", text::clip(start, SHARED_END_CHARS), text::clip(end, SHARED_END_CHARS))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::trajectory::{RecordedCall, Trajectory, TrajectoryStep};

    fn numbered_lines(name: &str, count: usize) -> String {
        (0..count).map(|number| format!("line {number} of {name}\n")).collect()
    }

    /// The agent reads twelve long files, and in the middle of that writes a long one that holds `setting`.
    fn trajectory_that_writes(setting: &str) -> Trajectory {
        let step = |command: String, result: String| {
            let call = RecordedCall {
                name: "shell".into(),
                arguments: json!({"command": command}),
                result,
                ..Default::default()
            };
            TrajectoryStep { calls: vec![call], ..TrajectoryStep::default() }
        };
        let read = |number| step(format!("cat {number}"), numbered_lines(&format!("file {number}"), 200));
        let mut steps: Vec<TrajectoryStep> = (0..12).map(read).collect();
        let script = format!("{}{setting}\n{}", numbered_lines("the top", 300), numbered_lines("the end", 300));
        steps.insert(6, step(script, String::new()));
        Trajectory { steps, ..Trajectory::default() }
    }

    #[test]
    fn long_rollouts_lose_their_bulk_but_keep_every_step_and_the_line_in_which_they_differ() {
        let one = trajectory_that_writes("port = 80");
        let other = trajectory_that_writes("port = 443");
        let mut shortener = TrajectoryShortener::new(5000);
        let first = shortener.page("base1", &one.page_parts(), &DivergentCalls::of(&one, &other));
        let second = shortener.page("base2", &other.page_parts(), &DivergentCalls::of(&other, &one));

        assert!(first.len() * 3 <= one.markdown().len());
        assert!(first.contains("\nport = 80\n"));
        assert!(second.contains(" more lines as in base1, step 7]\nport = 443\n"), "{second}");
        for page in [first, second] {
            assert_eq!(page.matches("Step ").count(), 13);
        }
    }

    #[test]
    fn a_trajectory_within_the_limit_is_shown_as_it_is() {
        let trajectory = trajectory_that_writes("port = 80");
        let page =
            TrajectoryShortener::new(100_000).page("base1", &trajectory.page_parts(), &DivergentCalls::default());
        assert_eq!(page, trajectory.markdown());
    }
}
