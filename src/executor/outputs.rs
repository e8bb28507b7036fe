//! Which files are collected from a work folder after a run, and what was collected.

use std::collections::BTreeSet;

use crate::sandbox::WorkFolder;
use crate::store::{Blob, Quota, Skipped, Tree, TreePath};

/// Which of the files that a run leaves are read back into the store.
#[derive(Clone, Default)]
pub(crate) enum Collect {
    #[default]
    Nothing,
    /// Only the harness folder is read, which an editor has changed.
    Harness(Quota),
    Everything(OutputSpec),
}

/// What a task wants from its work folder.
#[derive(Clone)]
pub(crate) struct OutputSpec {
    /// The quota limits what the run adds. The task's own files do not count against it.
    pub quota: Quota,
    /// The task asks for these files and folders by name.
    pub outputs: Vec<TreePath>,
    pub is_repository: bool,
}

#[derive(Default)]
pub(crate) struct Outputs {
    /// With `Collect::Everything`, these are only the files that the run added or changed.
    pub files: Tree,
    /// The run removed these inputs.
    pub removed: BTreeSet<TreePath>,
    /// This archive holds all that the run changed in its container, if its environment keeps that.
    pub container_changes: Option<Blob>,
    /// This is a search agent's record of each prompt and reply.
    pub turns: Option<Blob>,
    pub skipped: Vec<Skipped>,
    /// A package manager or a build tool made these folders of `files`.
    pub installed: Vec<TreePath>,
    /// The repository ignores these `.env` files. They are no part of the work, but their values must be masked.
    pub ignored_env_files: Tree,
    /// With `Collect::Everything`, this is the work folder itself, as the run left it.
    pub folder: Option<WorkFolder>,
}
