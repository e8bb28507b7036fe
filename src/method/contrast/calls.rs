//! Observes the differences between the tool calls of two rollouts.

use super::align::{Alignment, CallLink, NormalisedCall};
use super::noise::noise_by_link;
use super::observation::{MAX_OF_A_KIND, MAX_QUOTE_CHARS, Observation};
use super::pairing::Pairing;
use crate::text::{count, diff};

/// A detail lists this many lines for each of the two rollouts, and only counts the rest.
const MAX_LINES_PER_SIDE: usize = MAX_OF_A_KIND / 2;
const MAX_DIFF_LINE_CHARS: usize = 2 * MAX_QUOTE_CHARS;

pub(super) fn changes(pairing: &Pairing<'_>) -> Vec<Observation> {
    let alignment = Alignment::of(pairing.closest, pairing.probe);
    let mut observations = Vec::new();
    for (link, is_noise) in alignment.links.iter().zip(noise_by_link(pairing, &alignment)) {
        if let Some(observation) = describe_link(link, &alignment, &pairing.closest.label) {
            let step = alignment.new[link.new_calls()].first().map(|call| call.step);
            let reference_step =
                alignment.old[link.old_calls()].first().map(|call| call.step).filter(|_| step.is_none());
            observations.push(Observation { step, reference_step, ..observation.noise_if(is_noise) });
        }
    }
    if let Some(first) = observations.first_mut() {
        first.text.insert_str(0, "first divergence: ");
    }
    observations
}

/// Returns `None` if the two rollouts made the same call and got the same result.
fn describe_link(link: &CallLink, alignment: &Alignment, reference_label: &str) -> Option<Observation> {
    match link {
        &CallLink::Same { old, new } => {
            if alignment.has_same_result(old, new) {
                return None;
            }
            let text = format!("same call, different result, at {}", alignment.new[new].summary());
            let detail = changed_lines(&alignment.old[old].result, &alignment.new[new].result);
            Some(Observation::new(text).with_detail(&detail))
        }
        &CallLink::Changed { old, new } => {
            let text = format!("call changed at {}", alignment.new[new].summary());
            let detail = changed_lines(&alignment.old[old].input, &alignment.new[new].input);
            Some(Observation::new(text).with_detail(&detail))
        }
        CallLink::Unmatched { old, new } => {
            Some(describe_unmatched(&alignment.old[old.clone()], &alignment.new[new.clone()], reference_label))
        }
    }
}

fn describe_unmatched(dropped: &[NormalisedCall], added: &[NormalisedCall], reference_label: &str) -> Observation {
    let text = if dropped.is_empty() {
        format!("{} added at step {}", count(added.len(), "call"), added[0].step)
    } else if added.is_empty() {
        format!("{} dropped, from {reference_label}'s step {}", count(dropped.len(), "call"), dropped[0].step)
    } else {
        format!("{} dropped and {} added at step {}", count(dropped.len(), "call"), added.len(), added[0].step)
    };
    // The listing has limits of its own, so it is not clipped as other details are.
    let detail = list_calls('-', dropped) + &list_calls('+', added);
    Observation { detail, ..Observation::new(text) }
}

fn list_calls(sign: char, calls: &[NormalisedCall]) -> String {
    let mut listing = String::new();
    for call in calls.iter().take(MAX_LINES_PER_SIDE) {
        listing += &format!("{sign} {}\n", call.summary());
    }
    listing + &unlisted_count(sign, calls.len())
}

/// Lists the lines that were removed from a text, and then those that were added.
fn changed_lines(old: &str, new: &str) -> String {
    let hunks = diff::hunks(&format!("{old}\n"), &format!("{new}\n"));
    list_diff_lines('-', &hunks) + &list_diff_lines('+', &hunks)
}

fn list_diff_lines(sign: char, hunks: &str) -> String {
    let mut listing = String::new();
    let mut total = 0;
    for line in hunks.lines().filter(|line| line.starts_with(sign)) {
        let line: String = line.chars().take(MAX_DIFF_LINE_CHARS).collect();
        let is_only_the_sign = line.trim().len() <= 1;
        if is_only_the_sign {
            continue;
        }
        total += 1;
        if total <= MAX_LINES_PER_SIDE {
            listing += &format!("{line}\n");
        }
    }
    listing + &unlisted_count(sign, total)
}

/// Returns the line that counts what a listing leaves out, or an empty text if it leaves nothing out.
fn unlisted_count(sign: char, total: usize) -> String {
    if total <= MAX_LINES_PER_SIDE {
        return String::new();
    }
    format!("{sign} and {} more\n", total - MAX_LINES_PER_SIDE)
}
