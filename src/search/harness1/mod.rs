//! Harness-1: a search agent whose state the harness keeps. The model only chooses the next tool.
//!
//! Read from the top. `executor` sets an episode up, and `agent` is its loop. Each turn, `prompt` builds a prompt from
//! the `episode`, `wire` sends it to the model, and `tools` runs the model's calls against the `memory`.
//!
//! "The original" is the implementation at <https://github.com/pat-jj/harness-1>, and "the checkpoint" is the model
//! that was trained with it. Names, layouts and limits follow the original, and the tests in `oracle` pin them.
//!
//! Invariant: state is data. No state is ever read back from text that was shown to the model.

mod agent;
mod arguments;
mod compress;
mod curated;
mod dedup;
mod deliverable;
mod episode;
mod executor;
mod formatting;
mod graph;
mod memory;
mod memory_view;
mod messages;
#[cfg(test)]
mod oracle;
mod prompt;
mod skills;
mod sources;
mod stems;
mod summary;
mod tool_names;
mod tools;
mod turn;
mod wire;
pub(crate) mod wording;

pub(crate) use self::executor::Harness1Executor;
pub(crate) use self::wire::{check_reads_harmony, not_harmony};
