//! Lays two rollouts side by side, call against call, for a person to read.

use serde::Serialize;

use super::align::{Alignment, CallLink};
use super::comparison::{ComparedRollout, Comparison};
use super::noise::noise_by_link;
use super::pairing::Pairing;
use crate::error::Result;
use crate::store::Store;
use crate::text;

const MAX_TEXT_CHARS: usize = 4000;
const MAX_TOOL_NAME_CHARS: usize = 60;

#[derive(Serialize)]
pub(crate) struct AlignedRow {
    pub change: RowChange,
    pub noise: bool,
    pub reference: Vec<CallSummary>,
    pub probe: Vec<CallSummary>,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RowChange {
    Same,
    /// The same call gave another result.
    #[serde(rename = "result")]
    DifferentResult,
    Changed,
    /// Each of the row's calls was made by only one of the two rollouts.
    #[serde(rename = "apart")]
    Unmatched,
}

/// One call as it was made, with nothing masked.
#[derive(Clone, Serialize)]
pub(crate) struct CallSummary {
    step: usize,
    is_first_of_step: bool,
    /// This is what the agent said or was told since the call before.
    #[serde(rename = "said")]
    preceding_text: String,
    tool: String,
    input: String,
    result: String,
    failed: bool,
    subagent: Option<String>,
}

impl Comparison {
    /// Returns the probe's calls beside those of the closest reference, or alone if there is no reference.
    pub(crate) fn aligned_rows(&self, store: &Store) -> Result<Vec<AlignedRow>> {
        let probe_calls = call_summaries(&self.probe);
        if self.references.is_empty() {
            return Ok(probe_calls.into_iter().map(AlignedRow::without_reference).collect());
        }
        let pairing = Pairing::new(store, self)?;
        let reference_calls = call_summaries(pairing.closest);
        let alignment = Alignment::of(pairing.closest, &self.probe);

        let mut rows = Vec::new();
        for (link, noise) in alignment.links.iter().zip(noise_by_link(&pairing, &alignment)) {
            let change = match *link {
                CallLink::Same { old, new } if alignment.has_same_result(old, new) => RowChange::Same,
                CallLink::Same { .. } => RowChange::DifferentResult,
                CallLink::Changed { .. } => RowChange::Changed,
                CallLink::Unmatched { .. } => RowChange::Unmatched,
            };
            rows.push(AlignedRow {
                change,
                noise,
                reference: reference_calls[link.old_calls()].into(),
                probe: probe_calls[link.new_calls()].into(),
            });
        }
        Ok(rows)
    }
}

impl AlignedRow {
    fn without_reference(call: CallSummary) -> Self {
        Self { change: RowChange::Same, noise: false, reference: Vec::new(), probe: vec![call] }
    }
}

/// The summaries must be in the order of `align::normalised_calls`, since an alignment's indices are used for both.
fn call_summaries(rollout: &ComparedRollout) -> Vec<CallSummary> {
    let Some(trajectory) = &rollout.trajectory else { return Vec::new() };
    let mut summaries = Vec::new();
    let mut texts_since_last_call = Vec::new();
    for (turn, step) in trajectory.turns().zip(1..) {
        let agent_texts = turn.reasoning.iter().chain([&turn.message]).map(|text| text.trim());
        texts_since_last_call.extend(agent_texts.filter(|text| !text.is_empty()));
        for (index, call) in turn.calls.iter().enumerate() {
            let subagent = call.subagent.and_then(|index| trajectory.subagents.get(index));
            summaries.push(CallSummary {
                step,
                is_first_of_step: index == 0,
                preceding_text: clipped(&texts_since_last_call.join("\n\n")),
                tool: text::one_line(&call.name, MAX_TOOL_NAME_CHARS),
                input: clipped(&call.input()),
                result: clipped(&call.result),
                failed: call.failed,
                subagent: subagent.map(|subagent| clipped(&subagent.markdown())),
            });
            texts_since_last_call.clear();
        }
        texts_since_last_call.extend(turn.observed.iter().map(|text| text.trim()));
    }
    summaries
}

fn clipped(text: &str) -> String {
    text::clip(text.trim_end(), MAX_TEXT_CHARS).into_owned()
}
