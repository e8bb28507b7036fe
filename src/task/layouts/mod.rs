//! The layouts that one task's folder can have: hone's own, and those of benchmarks.
//!
//! To add a layout, implement `FolderLayout` in a new file here, and add it to `LAYOUTS`.
//!
//! Invariant: each layout lists what is visible. Whatever else a folder holds is hidden, or not read at all.

mod container;
mod folder;
mod harbor;
mod interface;
mod job_bench;
mod lab;
mod own;
mod own_repository;
mod path_names;
mod prompt_file;
mod skills_bench;

use std::path::Path;

use self::folder::TaskFolder;
use self::interface::{FolderLayout, ParsedTask};
use self::path_names::PathNames;
pub(super) use self::path_names::name_of;
use crate::config::Limits;
use crate::error::{Context, Result};
use crate::task::drafts::{DraftCollector, TaskDraft};

/// The first layout that recognises a folder reads it. SkillsBench has the same marker as hone's own, so it is first.
const LAYOUTS: &[&dyn FolderLayout] = &[
    &skills_bench::SkillsBenchLayout,
    &own::OwnLayout,
    &harbor::HarborLayout,
    &lab::LabLayout,
    &job_bench::JobBenchLayout,
];

/// Returns `None` if the folder is not a task.
pub(super) fn recognise<'a>(
    path: &'a Path,
    limits: &Limits,
) -> Result<Option<(&'static dyn FolderLayout, TaskFolder<'a>)>> {
    for &layout in LAYOUTS {
        let has_marker = path.join(layout.marker()).symlink_metadata().is_ok();
        if has_marker {
            let folder = TaskFolder::new(path, limits)?;
            if layout.recognises(&folder) {
                return Ok(Some((layout, folder)));
            }
        }
    }
    Ok(None)
}

pub(super) fn is_in_a_task(path: &Path) -> bool {
    path.ancestors().any(|folder| LAYOUTS.iter().any(|layout| folder.join(layout.marker()).exists()))
}

/// Returns true if the file would pass for a whole task, and so would run without the rest of its folder.
pub(super) fn is_only_a_part(file: &Path) -> bool {
    LAYOUTS.iter().any(|layout| layout.is_only_a_part(file))
}

pub(super) fn add_folder(
    layout: &dyn FolderLayout,
    folder: &TaskFolder<'_>,
    collector: &mut DraftCollector<'_>,
) -> Result<()> {
    let task = layout.read(folder, collector).context(folder.path.display())?;
    add(task, folder.path, collector)
}

pub(super) fn add_prompt_file(path: &Path, collector: &mut DraftCollector<'_>) -> Result<()> {
    let names = PathNames::of(path)?;
    let task = prompt_file::read(path, &names, collector).context(path.display())?;
    add(task, path, collector)
}

fn add(task: ParsedTask, path: &Path, collector: &mut DraftCollector<'_>) -> Result<()> {
    let ParsedTask { domain, id, prompt, fields, inputs } = task;
    let draft = TaskDraft {
        domain,
        id,
        place: collector.next_position(),
        origin: path.display().to_string(),
        prompt,
        fields,
        ..TaskDraft::default()
    };
    collector.add(draft, inputs).context(path.display())
}
