//! Turns an `InputSpec` into lists of visible and hidden files.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::archive::Unpacker;
use super::file::{InputContent, InputFile, InputKind, InputList};
use super::key_names::{KeyNames, NameClass};
use super::spec::{InputLocation, InputSpec};
use crate::config::Settings;
use crate::error::{Context, Result, bail, ensure};
use crate::store::{FileListing, Quota, TreePath, is_junk_file};
use crate::task::repository::{self, RevisionLister};
use crate::text;
use crate::unit::HARNESS_FOLDER;

pub(crate) struct InputFiles {
    /// The visible files are sorted by name.
    pub visible: InputList,
    pub hidden: InputList,
    pub is_repository: bool,
}

/// One finder serves a whole intake, so that what its tasks share is looked at only once.
pub(crate) struct InputFinder<'a> {
    /// This is the path of the tasks, which a repository among the inputs may track.
    source: Option<&'a Path>,
    quota: Quota,
    revisions: RevisionLister,
    unpacker: Unpacker,
    key_names: KeyNames,
    key_names_in_repositories: KeyNames,
}

/// This is what is known so far of the one spec whose files are being found.
struct SpecSearch<'a> {
    spec: &'a InputSpec,
    notices: &'a mut Vec<String>,
    has_repository: bool,
}

impl<'a> InputFinder<'a> {
    pub(crate) fn new(source: Option<&'a Path>, settings: &Settings) -> Result<Self> {
        let limits = &settings.limits;
        let quota = Quota { bytes: limits.task_bytes, files: limits.task_files, setting: "task" };
        let answer_keys = &settings.answer_keys;
        Ok(Self {
            source,
            quota,
            revisions: RevisionLister::new(quota),
            unpacker: Unpacker::default(),
            key_names: KeyNames::new(answer_keys.clone(), answer_keys.clone()),
            key_names_in_repositories: KeyNames::new(settings.answer_keys_in_repositories()?, answer_keys.clone()),
        })
    }

    pub(crate) fn find(&mut self, spec: &InputSpec, notices: &mut Vec<String>) -> Result<InputFiles> {
        let mut search = SpecSearch { spec, notices, has_repository: false };
        let mut files = self.list_all(&spec.visible, &mut search)?;
        if let Some(source) = self.source {
            withhold_source(&mut files, source, &mut search);
        }
        ensure!(
            search.has_repository || spec.revision.is_none(),
            "it has a `revision`, but its files are no git repository; give a clone with --files, or go without it by --column revision="
        );
        let uses_harness_folder = files.iter().any(|file| is_at_or_below(&file.name, HARNESS_FOLDER));
        ensure!(!uses_harness_folder, "its files hold `{HARNESS_FOLDER}`, which is where the harness goes");

        let mut hidden = self.list_all(&spec.hidden, &mut search)?;
        let visible = self.withhold_answer_keys(files, &mut hidden, &mut search);
        if search.has_repository {
            ensure_none_is_in_a_git_folder(&visible)?;
        }
        Ok(InputFiles { visible, hidden, is_repository: search.has_repository })
    }

    /// Returns the files sorted by name.
    fn list_all(&mut self, locations: &[InputLocation], search: &mut SpecSearch<'_>) -> Result<InputList> {
        let mut files = InputList::new();
        for location in locations {
            let location_name = location.path().file_name().unwrap_or_default().to_string_lossy();
            files.extend(self.list(location, search).context(location_name)?);
        }
        files.sort_by(|a, b| a.name.cmp(&b.name));
        files.dedup_by(|a, b| is_same_input(a, b));
        ensure_names_do_not_clash(&files)?;
        let total_bytes = files.iter().map(|file| file.size).fold(0, u64::saturating_add);
        self.quota.check(files.len(), total_bytes)?;
        Ok(files)
    }

    fn list(&mut self, location: &InputLocation, search: &mut SpecSearch<'_>) -> Result<InputList> {
        ensure!(!location.path().is_symlink(), "it is a link, and links are not followed");
        match location {
            InputLocation::Named { name, path } if path.is_file() => Ok(vec![on_disk(name.parse()?, path.clone())?]),
            InputLocation::Named { name, path } => self.list_folder(path, name),
            InputLocation::Archive(path) => self.unpacker.unpack(path, self.quota, search.notices),
            InputLocation::Contents(path) if repository::is_repository(path) => {
                ensure!(!search.has_repository, "a task can have only one git repository");
                search.has_repository = true;
                let mut files = self.revisions.list(path, search.spec.revision.as_deref(), search.notices)?;
                // An export writes the harness's scripts there, and a unit finds its own harness in their place.
                files.retain(|file| !is_at_or_below(&file.name, HARNESS_FOLDER));
                Ok(files)
            }
            InputLocation::Contents(path) => self.list_folder(path, "."),
        }
    }

    /// The files are named as lying below `parent`. Anything that cannot be copied is an error, since the task would
    /// silently lack it.
    fn list_folder(&self, folder: &Path, parent: &str) -> Result<InputList> {
        ensure!(folder.is_dir(), "it is neither a plain file nor a folder");
        // The history of a repository further down may hold the answer.
        let listing = FileListing::of(folder, self.quota, |path| is_junk_file(path) || path.ends_with(".git"))?;
        if let Some(skipped) = listing.skipped.first() {
            bail!("{skipped}");
        }
        listing.files.into_iter().map(|(name, path)| on_disk(format!("{parent}/{name}").parse()?, path)).collect()
    }

    /// Moves the files that the `answer_keys` setting covers to `hidden`, and returns the rest.
    fn withhold_answer_keys(
        &mut self,
        files: InputList,
        hidden: &mut InputList,
        search: &mut SpecSearch<'_>,
    ) -> InputList {
        let key_names = if search.has_repository { &mut self.key_names_in_repositories } else { &mut self.key_names };
        let mut visible = InputList::with_capacity(files.len());
        let mut withheld = InputList::new();
        let mut suspects = Vec::new();
        for file in files {
            match key_names.classify(&file.name) {
                NameClass::Withheld => withheld.push(file),
                NameClass::Suspect => {
                    suspects.push(file.name.to_string());
                    visible.push(file);
                }
                NameClass::Ordinary => visible.push(file),
            }
        }
        if !suspects.is_empty() {
            search.notices.push(format!(
                "the agent is given {}, which by its name may hold the answer; if it does, list it under answer_keys in hone.yaml",
                text::one_line(&suspects.join(", "), 200)
            ));
        }
        if let Some(first) = withheld.first() {
            let count = text::count(withheld.len(), "input file");
            search.notices.push(format!("{count} withheld by answer_keys, such as {}", first.name));
        }
        for file in withheld {
            let name = file.name.under("files");
            hidden.push(Arc::new(InputFile { name, ..Arc::unwrap_or_clone(file) }));
        }
        visible
    }
}

fn on_disk(name: TreePath, path: PathBuf) -> Result<Arc<InputFile>> {
    let metadata = path.metadata()?;
    let kind = InputKind::of_permissions(metadata.permissions().mode());
    Ok(Arc::new(InputFile { name, size: metadata.len(), kind, content: InputContent::OnDisk(path) }))
}

/// Removes the source of the tasks from `files`, since it may hold their answers.
fn withhold_source(files: &mut InputList, source: &Path, search: &mut SpecSearch<'_>) {
    for location in &search.spec.visible {
        let InputLocation::Contents(folder) = location else { continue };
        let Ok(inside) = source.strip_prefix(folder) else { continue };
        let count_before = files.len();
        files.retain(|file| !Path::new(&*file.name).starts_with(inside));
        if files.len() < count_before {
            search.notices.push(format!("{} is withheld, since it holds the tasks", inside.display()));
        }
    }
}

fn is_at_or_below(name: &str, folder: &str) -> bool {
    name.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// A task may name one file twice, for example by itself and through its folder.
fn is_same_input(a: &InputFile, b: &InputFile) -> bool {
    match (&a.content, &b.content) {
        (InputContent::OnDisk(a_path), InputContent::OnDisk(b_path)) => a.name == b.name && a_path == b_path,
        _ => false,
    }
}

/// `files` must be sorted by name, so that any name which extends another follows it.
fn ensure_names_do_not_clash(files: &[Arc<InputFile>]) -> Result<()> {
    for pair in files.windows(2) {
        let name = &pair[0].name;
        let Some(rest) = pair[1].name.strip_prefix(&**name) else { continue };
        ensure!(!rest.is_empty(), "two inputs would both be named {name}");
        let as_folder = format!("{name}/");
        let first_below = files.get(files.partition_point(|file| *file.name < *as_folder));
        let is_folder = first_below.is_some_and(|file| file.name.starts_with(&as_folder));
        ensure!(!is_folder, "{name} would be both a file and a folder");
    }
    Ok(())
}

/// A repository's own listing has no such name, so only the files that come with it are checked.
fn ensure_none_is_in_a_git_folder(files: &[Arc<InputFile>]) -> Result<()> {
    for file in files {
        if matches!(file.content, InputContent::OnDisk(_) | InputContent::Unpacked { .. }) {
            ensure!(!repository::is_in_git_folder(&file.name), "{} cannot be added to a git repository", file.name);
        }
    }
    Ok(())
}
