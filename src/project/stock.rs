//! The stock files that a new project starts with. They are compiled into hone.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use include_dir::{Dir, include_dir};

use super::Project;
use crate::error::{Context, Result};

pub(crate) static STOCK: Dir = include_dir!("$CARGO_MANIFEST_DIR/library");

pub(crate) const EXAMPLE_TASKS: &str = "example-tasks";
pub(crate) const SEARCH_HARNESS: &str = "search-harness";

const SCRIPT_MODE: u32 = 0o755;
const PLAIN_FILE_MODE: u32 = 0o644;

/// Unpacks the search harness unless the project has it. A project gets it with its first corpus.
pub(crate) fn add_search_harness(project: &Project) -> Result<()> {
    if let Some(harness) = STOCK.get_dir(SEARCH_HARNESS)
        && !project.root.join(harness.path()).exists()
    {
        unpack(harness, &project.root)?;
    }
    Ok(())
}

/// Tells whether any stock harness has exactly this content at this path.
pub(crate) fn is_stock(path_in_harness: &str, content: &[u8]) -> bool {
    STOCK.dirs().any(|harness| {
        let stock_file = STOCK.get_file(harness.path().join(path_in_harness));
        stock_file.is_some_and(|file| file.contents() == content)
    })
}

/// Writes a stock folder and all that it holds under `root`. A file that exists already is an error.
pub(crate) fn unpack(stock_folder: &Dir<'_>, root: &Path) -> Result<()> {
    let folder = root.join(stock_folder.path());
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    for file in stock_folder.files() {
        let mode = if file.contents().starts_with(b"#!") { SCRIPT_MODE } else { PLAIN_FILE_MODE };
        let mut output = OpenOptions::new().write(true).create_new(true).mode(mode).open(root.join(file.path()))?;
        output.write_all(file.contents())?;
    }
    for subfolder in stock_folder.dirs() {
        unpack(subfolder, root)?;
    }
    Ok(())
}
