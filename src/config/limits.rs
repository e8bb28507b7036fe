//! The limits on what hone accepts. Each is a key under `limits:`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    /// This is the highest k that a stream may have.
    pub k: u32,
    /// This limits a task's prompt.
    pub prompt_bytes: u64,
    /// This limits a task's files together.
    pub task_bytes: u64,
    /// A task may have this many files.
    pub task_files: usize,
    /// A stream may have this many tasks.
    pub stream_tasks: usize,
    /// This limits a file of tasks that is read whole, as JSON and YAML are.
    pub table_bytes: u64,
    /// This limits a harness's files together.
    pub harness_bytes: u64,
    /// A harness may have this many files.
    pub harness_files: usize,
    /// This limits the files of a harness that are in every prompt, together.
    pub always_on_chars: usize,
    /// A tool's output that is longer than this is cut in the middle.
    pub tool_output_chars: usize,
    /// This limits a deliverable's files together.
    pub deliverable_bytes: u64,
    /// A deliverable may have this many files.
    pub deliverable_files: usize,
    /// This limits one reply of a model or a command.
    pub reply_bytes: usize,
    /// This limits one file of a corpus, one line of its JSONL, or a workbook of tasks.
    pub document_bytes: u64,
    /// A task's editors are shown at most this many library entries.
    pub library_entries: usize,
    /// A session's prompt inlines at most this much evidence, however large the model's context.
    pub evidence_chars: usize,
    /// A session's prompt shows a trajectory of this length whole, and shortens a longer one.
    pub trajectory_chars: usize,
    /// Spending stops when a disk has less room than this, so that what is paid for can still be recorded.
    pub min_free_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            k: 32,
            prompt_bytes: 1 << 20,
            task_bytes: 2 << 30,
            task_files: 100_000,
            stream_tasks: 1_000_000,
            table_bytes: 512 << 20,
            harness_bytes: 20 << 20,
            harness_files: 2_000,
            always_on_chars: 24_000,
            tool_output_chars: 50_000,
            deliverable_bytes: 1 << 30,
            deliverable_files: 100_000,
            reply_bytes: 32 << 20,
            document_bytes: 64 << 20,
            library_entries: 8,
            evidence_chars: 120_000,
            trajectory_chars: 5_000,
            min_free_bytes: 256 << 20,
        }
    }
}
