//! Works out the size of a unit's first request, which is all that hone can know of its cost before any has run.
//!
//! Sizes are counted in bytes. The tests in `estimates.rs` compare them with real requests.

use crate::api::submit::UnitClass;
use crate::config::AgentCli;
use crate::error::Result;
use crate::harness::{self, Harness};
use crate::method::ExecutorConfig;
use crate::money::Usage;
use crate::store::{Store, Tree};

/// English and code have about this many bytes to a token.
const BYTES_PER_TOKEN: usize = 4;

// Each executor sends this much of its own: its system prompt and its tools.
const CLAUDE_BYTES: usize = 50_000;
const CODEX_BYTES: usize = 38_000;
const OPENCODE_BYTES: usize = 30_000;
const BUILT_IN_AGENT_BYTES: usize = 1_500;

// The stock templates give each class of session this much instruction.
const EDITING_BYTES: usize = 5_000;
const SELECTION_BYTES: usize = 1_200;
const REFLECTION_BYTES: usize = 4_000;

/// The floor has no output, and none of the task's files, since nothing says how much of either there will be.
pub(super) fn floor_usage(
    class: UnitClass,
    executor: &ExecutorConfig,
    task_bytes: usize,
    harness_bytes: usize,
) -> Usage {
    let class_bytes = match class {
        UnitClass::Rollout if executor.injects_harness() == Some(false) => 0,
        UnitClass::Rollout => harness_bytes,
        UnitClass::Session => EDITING_BYTES + harness_bytes,
        UnitClass::Selection => SELECTION_BYTES,
        UnitClass::Reflection => REFLECTION_BYTES,
    };
    let tokens = (own_prompt_bytes(executor) + class_bytes + task_bytes).div_ceil(BYTES_PER_TOKEN);
    Usage { input: tokens.try_into().unwrap_or(u32::MAX), ..Usage::default() }
}

/// Counts the part of a harness that is in every prompt.
pub(super) fn harness_bytes(tree: &Tree, store: &Store) -> Result<usize> {
    let harness = Harness::of(store, &harness::without_placeholders(store, tree)?)?;
    let texts = [&harness.system, &harness.guardrails, &harness.memory, &harness.tools];
    let descriptions = harness.skills.iter().map(|skill| &skill.description);
    Ok(texts.into_iter().chain(descriptions).chain(&harness.scripts).map(String::len).sum())
}

fn own_prompt_bytes(executor: &ExecutorConfig) -> usize {
    match executor.agent_cli() {
        Some(AgentCli::Claude) => CLAUDE_BYTES,
        Some(AgentCli::Codex) => CODEX_BYTES,
        Some(AgentCli::Opencode) => OPENCODE_BYTES,
        // The prompt of a user's own agent is not known.
        None if executor.is_command() || !executor.has_tools() => 0,
        None => BUILT_IN_AGENT_BYTES,
    }
}
