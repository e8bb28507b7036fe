//! Makes files and folders that only the user can read, since they hold words from transcripts.

use std::fs::{DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use tempfile::TempDir;

use crate::error::Result;

const PRIVATE_FOLDER_MODE: u32 = 0o700;

/// Makes a folder and any that are missing above it. One that exists keeps its permissions.
pub(super) fn create_private_folder(path: &Path) -> Result<()> {
    Ok(DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER_MODE).create(path)?)
}

/// The folder's name starts with a dot, so it is never taken for a task.
pub(super) fn private_temp_folder(parent: &Path) -> Result<TempDir> {
    Ok(tempfile::Builder::new().permissions(Permissions::from_mode(PRIVATE_FOLDER_MODE)).tempdir_in(parent)?)
}
