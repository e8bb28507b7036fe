//! Runs the steps that turn a source into checked drafts whose files have been found.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::saved_columns::{self, ColumnChoice};
use super::{checks, runnable, selection, shared_inputs};
use crate::config::{Limits, Settings};
use crate::error::{Context, Problem, Result};
use crate::store::Spool;
use crate::task::drafts::{CollectedDrafts, DraftCollector, IntakeNotices, TaskDraft};
use crate::task::inputs::{InputFiles, InputFinder, InputLocation, InputSpec};
use crate::task::options::ReadOptions;
use crate::task::{layouts, sources};

/// Messages use this name for a live stream.
const LIVE_STREAM_NAME: &str = "the input";
const HINT: &str = "`hone help tasks` shows every form that tasks can take";

/// An intake holds the chosen tasks of one source, ready to be put into the store.
pub(crate) struct Intake {
    pub drafts: Spool<TaskDraft>,
    pub domains: BTreeSet<String>,
    /// These tell the user what was withheld or passed over.
    pub notices: Vec<String>,
    /// The key is a draft's `input_spec_index`, since many rows want the same files.
    pub(super) inputs: BTreeMap<usize, ResolvedInputs>,
    /// The rows are to be handed back in this workbook.
    pub(super) workbook: Option<Vec<u8>>,
    pub(super) limits: Limits,
    columns_to_save: Option<ColumnChoice>,
}

pub(super) struct ResolvedInputs {
    spec: Arc<InputSpec>,
    /// This names the first task that has these files, as `DOMAIN/ID`.
    pub first_task: String,
    pub files: InputFiles,
}

impl Intake {
    pub(crate) fn read(source: &Path, options: &ReadOptions, settings: &Settings) -> Result<Self, Problem> {
        let name = source.display().to_string();
        let canonical = source
            .canonicalize()
            .map_err(|error| Problem::bad_input(format!("{name} cannot be opened"), HINT).because(error))?;
        if layouts::is_only_a_part(&canonical) {
            let what = format!("{name} is only a part of a task");
            return Err(Problem::bad_input(what, "name the folder that holds it"));
        }
        let mut options = options.clone();
        let saved = saved_columns::apply(&mut options, &canonical);
        let read = |collector: &mut DraftCollector<'_>| {
            if let Some(notice) = &saved.reuse_notice {
                collector.notices().add(notice.clone());
            }
            sources::read(&sources::SourcePath { given: source, canonical: &canonical }, collector)
        };
        match Self::build(&name, Some(&canonical), &options, settings, read) {
            Ok(intake) => Ok(Self { columns_to_save: saved.to_save, ..intake }),
            Err(problem) => Err(Problem { hint: saved.reuse_notice.unwrap_or(problem.hint), ..problem }),
        }
    }

    /// Reads some lines of a live JSONL stream. The files that they name lie in `folder`.
    pub(crate) fn from_lines(
        lines: &str,
        first_line: i64,
        folder: &Path,
        options: &ReadOptions,
        settings: &Settings,
    ) -> Result<Self, Problem> {
        let intake = Self::build(LIVE_STREAM_NAME, None, options, settings, |collector| {
            sources::read_live_lines(lines, first_line, folder, collector)
        });
        intake.map_err(|problem| Problem { is_in_line: true, ..problem })
    }

    /// `source` is the canonical path of the tasks. A live stream has none.
    fn build(
        name: &str,
        source: Option<&Path>,
        options: &ReadOptions,
        settings: &Settings,
        read: impl FnOnce(&mut DraftCollector<'_>) -> Result<()>,
    ) -> Result<Self, Problem> {
        let problem = |what: &str| Problem::bad_input(format!("{name} {what}"), HINT);

        let shared_inputs = shared_inputs::locate(&options.files, source)
            .map_err(|error| Problem::bad_input("--files cannot be used", HINT).because(error))?;
        let mut collector = DraftCollector::new(settings, options, shared_inputs);
        read(&mut collector).map_err(|error| problem("cannot be taken as tasks").because(error))?;
        let CollectedDrafts { drafts, input_specs, name_hashes, mut notices, has_limitations, workbook } =
            collector.finish();
        if drafts.is_empty() {
            let cause = notices.into_list().into_iter().next();
            return Err(Problem { cause, ..problem("holds no task") });
        }
        checks::ensure_unique_ids(&drafts, name_hashes)?;

        let mut drafts =
            selection::choose(drafts, options).map_err(|error| problem("has no such tasks").because(error))?;
        if has_limitations || options.needs_solution {
            drafts = runnable::keep_runnable(drafts, options, &mut notices).map_err(|error| {
                let hint = "`hone help benchmarks` says which tasks hone can run";
                Problem::bad_input(format!("{name} holds no task that can run"), hint).because(error)
            })?;
        }
        let summary = DraftSummary::of(&drafts)?;

        let inputs = resolve_inputs(summary.first_users, &input_specs, source, settings, &mut notices)
            .map_err(|error| problem("holds a task whose files cannot be used").because(error))?;
        Ok(Self {
            drafts,
            domains: summary.domains,
            notices: notices.into_list(),
            inputs,
            workbook,
            limits: settings.limits,
            columns_to_save: None,
        })
    }

    /// Saves the user's choice of columns. Call it only after the tasks have been accepted.
    pub(crate) fn save_columns(&self) -> Result<()> {
        match &self.columns_to_save {
            Some(choice) => choice.save(),
            None => Ok(()),
        }
    }

    /// Returns a folder of some task's inputs, if access to `path` would expose any of them.
    pub(crate) fn input_folder_exposed_by(&self, path: &Path) -> Option<PathBuf> {
        let path = path.canonicalize().ok()?;
        self.inputs.values().flat_map(|inputs| inputs.folders_shown_by(&path)).min()
    }
}

impl ResolvedInputs {
    /// Lists the folders and the repository whose contents the task is given.
    pub(super) fn folders(&self) -> Vec<PathBuf> {
        let contents = self.spec.visible.iter().filter_map(|location| match location {
            InputLocation::Contents(folder) => Some(folder.clone()),
            InputLocation::Named { .. } | InputLocation::Archive(_) => None,
        });
        contents.collect()
    }

    fn folders_shown_by(&self, path: &Path) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        for location in &self.spec.visible {
            if let InputLocation::Contents(folder) = location
                && let Ok(folder) = folder.canonicalize()
            {
                let holds_folder = folder.starts_with(path);
                if holds_folder || path.strip_prefix(&folder).is_ok_and(|inside| self.has_files_under(inside)) {
                    folders.push(folder);
                }
            }
        }
        folders
    }

    fn has_files_under(&self, prefix: &Path) -> bool {
        // The history of a repository holds its files too.
        let is_in_history = self.files.is_repository && prefix.starts_with(".git");
        is_in_history || self.files.visible.iter().any(|file| Path::new(&*file.name).starts_with(prefix))
    }
}

/// A summary holds what one pass over the chosen drafts finds.
#[derive(Default)]
struct DraftSummary {
    domains: BTreeSet<String>,
    /// This maps the index of each input spec in use to the first draft that uses it.
    first_users: BTreeMap<usize, FirstUser>,
}

struct FirstUser {
    origin: String,
    task: String,
}

impl DraftSummary {
    fn of(drafts: &Spool<TaskDraft>) -> Result<Self> {
        let mut summary = Self::default();
        for draft in drafts.iter() {
            let TaskDraft { domain, id, origin, input_spec_index, .. } = draft?;
            let first_user = || FirstUser { origin, task: format!("{domain}/{id}") };
            summary.first_users.entry(input_spec_index).or_insert_with(first_user);
            summary.domains.insert(domain);
        }
        Ok(summary)
    }
}

fn resolve_inputs(
    first_users: BTreeMap<usize, FirstUser>,
    input_specs: &[Arc<InputSpec>],
    source: Option<&Path>,
    settings: &Settings,
    notices: &mut IntakeNotices,
) -> Result<BTreeMap<usize, ResolvedInputs>> {
    let mut finder = InputFinder::new(source, settings)?;
    let mut resolved = BTreeMap::new();
    for (index, FirstUser { origin, task }) in first_users {
        let spec = input_specs[index].clone();
        let mut spec_notices = Vec::new();
        let files = finder.find(&spec, &mut spec_notices).context(&origin)?;
        resolved.insert(index, ResolvedInputs { spec, first_task: task, files });
        for notice in spec_notices {
            notices.add(format!("{origin}: {notice}"));
        }
    }
    Ok(resolved)
}
