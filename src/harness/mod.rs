//! The harness: the small tree of prompts, skills, scripts, subagents and hooks that an agent works with.
//!
//! `component` says what each path of the tree is for, and `parsed` reads the tree for an agent. `validate` finds its
//! faults, and `layout` converts it to and from the files of Claude Code, Codex and OpenCode.

mod component;
mod document;
mod folder;
mod generalise;
pub(crate) mod hooks;
mod import_record;
pub(crate) mod layout;
mod leave_out;
mod matcher;
mod parsed;
mod placeholder;
mod search;
pub(crate) mod validate;

pub(crate) use self::component::{Component, HarnessPart};
pub(crate) use self::document::PromptDocument;
pub(crate) use self::folder::{is_ignored_file, quota, read};
pub(crate) use self::generalise::generalise_change;
pub(crate) use self::import_record::{FrozenImport, ImportRecord};
pub(crate) use self::parsed::Harness;
pub(crate) use self::placeholder::without_placeholders;
pub(crate) use self::search::SearchSettings;
