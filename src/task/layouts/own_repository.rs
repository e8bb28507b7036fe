//! Locates the repository that a `task.yaml` names.

use std::path::Path;

use crate::error::{Context, Result, ensure};
use crate::task::inputs::InputLocation;
use crate::task::options::ReadOptions;
use crate::task::repository::is_repository;

/// Returns `None` if `--files` gives a repository, which then takes the named one's place.
pub(super) fn locate(named: &Path, task_folder: &Path, options: &ReadOptions) -> Result<Option<InputLocation>> {
    if options.files.iter().any(|path| is_repository(path)) {
        return Ok(None);
    }
    let remedy = "give a clone of it with --files";
    let root = task_folder.join(named).canonicalize().ok();
    let root = root.with_context(|| format!("its repository {} is not on this machine; {remedy}", named.display()))?;
    ensure!(
        options.known_repositories.contains(&root),
        "its repository {} has not been harvested in this project; to let the agent read it, {remedy}",
        root.display()
    );
    Ok(Some(InputLocation::Contents(root)))
}
