//! Writes a harness as the files that one agent CLI reads.

mod documents;
mod files;
mod hooks;
mod target;

pub(crate) use self::files::{render, render_beside_export};
pub(crate) use self::hooks::HOOK_LOG;
pub(super) use self::hooks::{PLUGIN_PREFIX, SET_HARNESS_FOLDER, hooks_file};
pub(crate) use self::target::RenderTarget;
