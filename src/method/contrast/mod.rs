//! Describes how a probe behaved differently from its references, as numbered observations.
//!
//! `pairing` chooses the reference to compare with, and `align` lines up the tool calls of the two. `observe` then
//! gathers the observations, which come from one file for each aspect: `edited_parts`, `results`, `errors`, `calls`,
//! `search` and `effort`. A difference that the references also show among themselves is marked as noise.

mod align;
mod calls;
mod comparison;
mod divergence;
mod edited_parts;
mod effort;
mod errors;
mod noise;
mod normalise;
mod observation;
mod observe;
mod pairing;
mod results;
mod search;
mod side_by_side;
#[cfg(test)]
mod tests;

pub(crate) use self::comparison::{ComparedRollout, Comparison};
pub(crate) use self::divergence::DivergentCalls;
pub(crate) use self::edited_parts::has_used;
pub(crate) use self::observe::Contrast;
pub(crate) use self::side_by_side::{AlignedRow, RowChange};
