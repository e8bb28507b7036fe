//! Chooses the sections that fit in a session's prompt, and shares the room among them.

use std::collections::HashMap;
use std::mem;

use super::builder::Evidence;
use super::section::{PromptSection, SectionKind};
use crate::error::Result;
use crate::method::executor_config::ExecutorConfig;
use crate::text;

/// A section is worth showing only if there is room for about this much of it.
const MIN_SECTION_CHARS: usize = 300;
const HEADING_CHARS: usize = 60;
/// This much is kept free for the instructions. It is the same for every role, so that siblings cut their evidence
/// alike.
const INSTRUCTION_CHARS: usize = 7000;
/// A session with tools is shown this much of an input, which is enough to see its shape.
const INPUT_SAMPLE_CHARS: usize = 4000;

// The evidence may have this many characters for each token of the model's context. A session with tools gets fewer,
// since it needs room for what it goes on to read.
const CHARS_PER_TOKEN_WITH_TOOLS: f64 = 1.5;
const CHARS_PER_TOKEN_WITHOUT_TOOLS: f64 = 2.7;

pub(crate) struct FittedSections {
    /// The sections are in reading order, and have their texts.
    pub sections: Vec<PromptSection>,
    /// This many sections did not fit.
    pub omitted: usize,
}

/// A section that still needs its text, with how much of the budget it could use.
struct UnfilledSection<'a> {
    section: &'a mut PromptSection,
    wanted_chars: usize,
}

/// Takes the sections out of the evidence, and returns those that fit the executor's context and `max_chars`.
pub(crate) fn fit_to_prompt(
    evidence: &mut Evidence<'_>,
    executor: &ExecutorConfig,
    max_chars: usize,
) -> Result<FittedSections> {
    let budget = evidence_budget(executor).min(max_chars);
    let all_sections = mem::take(&mut evidence.sections);
    let total = all_sections.len();
    let max_sections = (budget / (MIN_SECTION_CHARS + HEADING_CHARS)).max(1);
    let mut sections = keep_most_important(all_sections, max_sections);

    let unfilled = fill_duplicates(evidence, &mut sections, executor)?;
    fill_within_budget(evidence, unfilled, budget)?;
    let omitted = total - sections.len();
    Ok(FittedSections { sections, omitted })
}

/// Returns how many characters of evidence the executor's model has room for.
fn evidence_budget(executor: &ExecutorConfig) -> usize {
    let chars_per_token = if executor.has_tools() { CHARS_PER_TOKEN_WITH_TOOLS } else { CHARS_PER_TOKEN_WITHOUT_TOOLS };
    let room = match executor.models().first() {
        Some(model) => (f64::from(model.context - model.max_output) * chars_per_token) as usize,
        None => usize::MAX,
    };
    // However small the context is, the evidence gets a third of the room.
    room.saturating_sub(INSTRUCTION_CHARS).max(room / 3)
}

/// Keeps the sections of the most important kinds, in their original order.
fn keep_most_important(sections: Vec<PromptSection>, max_sections: usize) -> Vec<PromptSection> {
    let mut numbered: Vec<(usize, PromptSection)> = sections.into_iter().enumerate().collect();
    numbered.sort_by_key(|(_, section)| section.kind);
    numbered.truncate(max_sections);
    numbered.sort_by_key(|(position, _)| *position);
    numbered.into_iter().map(|(_, section)| section).collect()
}

/// Makes each long section that repeats an earlier one refer to that one. Returns all the other sections.
fn fill_duplicates<'s>(
    evidence: &Evidence<'_>,
    sections: &'s mut [PromptSection],
    executor: &ExecutorConfig,
) -> Result<Vec<UnfilledSection<'s>>> {
    let mut first_paths = HashMap::new();
    let mut unfilled = Vec::new();
    for section in sections {
        let size = if section.is_document() {
            read_text(evidence, section)?.len()
        } else {
            usize::try_from(section.shown_blob().size)?
        };
        let first_path: &String = first_paths.entry(section.blob.hash).or_insert_with(|| section.path.clone());
        if *first_path != section.path && size > MIN_SECTION_CHARS {
            section.text = format!("[the same as {first_path}]");
            continue;
        }
        let sample_is_enough = section.kind == SectionKind::Input && executor.has_tools();
        let wanted_chars = if sample_is_enough { size.min(INPUT_SAMPLE_CHARS) } else { size };
        unfilled.push(UnfilledSection { section, wanted_chars });
    }
    Ok(unfilled)
}

/// The task is served first, and may take half of the budget. The other sections share the rest equally, and what a
/// short one leaves goes to the longer ones.
fn fill_within_budget(evidence: &Evidence<'_>, mut unfilled: Vec<UnfilledSection<'_>>, budget: usize) -> Result<()> {
    unfilled.sort_by_key(|unfilled| (unfilled.section.kind != SectionKind::Task, unfilled.wanted_chars));
    let count = unfilled.len();
    let mut remaining_chars = budget.saturating_sub(HEADING_CHARS * count);
    for (filled_count, UnfilledSection { section, wanted_chars }) in unfilled.into_iter().enumerate() {
        let shares = if section.kind == SectionKind::Task { count.min(2) } else { count - filled_count };
        let granted_chars = wanted_chars.min(remaining_chars / shares);
        let text = read_text(evidence, section)?;
        section.text = text::clip(&text, granted_chars.max(MIN_SECTION_CHARS / 2)).into();
        remaining_chars -= granted_chars.min(text.len());
    }
    Ok(())
}

fn read_text(evidence: &Evidence<'_>, section: &PromptSection) -> Result<String> {
    let mut text = if section.is_document() {
        evidence.store.rendered_text(&section.name, section.blob)?
    } else {
        evidence.store.text(section.shown_blob())?
    };
    // Secrets are masked before the text is cut, since half of a secret could not be recognised.
    evidence.secrets.mask_in_place(&mut text);
    Ok(text)
}
