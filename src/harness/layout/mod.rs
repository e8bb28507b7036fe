//! Converts between a harness and the files that an agent CLI reads: Claude Code, Codex or OpenCode.
//!
//! `render` writes a harness as those files, and `import` makes a harness from them. `write_back` applies a change
//! of the harness to the files that it was imported from. All three take their paths from `paths`.
//! `export_target` fits a harness to a user's folder, and `replace` does the same to a task's files.

mod export_target;
mod import;
mod likely_cli;
mod paths;
mod render;
mod replace;
mod write_back;

pub(crate) use self::export_target::{ExportTarget, RenderedExport, forget_markdown_subagents};
pub(crate) use self::import::ImportedHarness;
pub(crate) use self::likely_cli::{cli_to_export_for, likely_clis};
pub(crate) use self::paths::{AgentCliLayout, HOOK_HELPERS};
pub(crate) use self::render::{HOOK_LOG, RenderTarget, render, render_beside_export};
pub(crate) use self::replace::FileReplacement;
