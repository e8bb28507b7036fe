//! Keeps the folder of tasks that are made from sessions, with a record of each in `.sessions/`.
//!
//! Invariant: a task that the user has edited, renamed or removed is never written again.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::corrections::SessionRubric;
use super::private_files::{create_private_folder, private_temp_folder};
use super::starting_point::unix_seconds_of;
use super::survey::UsableSession;
use crate::error::{Context, Result};
use crate::harvest::task_folder::{HarvestedFields, HarvestedTask};
use crate::store::{Store, Tree};
use crate::text;

const RECORDS_FOLDER: &str = ".sessions";
const TASK_FILES: [&str; 2] = ["task.md", "task.yaml"];
/// A rubric that is longer than this could not be graded.
const MAX_CRITERIA: usize = 1000;

pub(super) struct SessionTaskFolder {
    domain_folder: PathBuf,
    repository: PathBuf,
    check: Option<String>,
    /// This maps the key at the end of each existing task's name to that name.
    names_by_key: HashMap<String, String>,
}

/// What hone knew of a session when it last wrote its task.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct SessionRecord {
    pub id: String,
    pub later_prompts: usize,
    pub corrections: usize,
    pub is_reviewed: bool,
    files_hash: String,
}

pub(super) enum EarlierTask {
    Absent,
    AsWritten(SessionRecord),
    Edited(SessionRecord),
    Removed,
}

impl SessionTaskFolder {
    /// Writes nothing.
    pub(super) fn open(domain_folder: PathBuf, repository: PathBuf, check: Option<String>) -> Self {
        let mut names_by_key = HashMap::new();
        for entry in domain_folder.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if let Some((_, key)) = name.rsplit_once('-') {
                names_by_key.insert(key.to_owned(), name);
            }
        }
        Self { domain_folder, repository, check, names_by_key }
    }

    pub(super) fn create(&self) -> Result<()> {
        let records = self.domain_folder.join(RECORDS_FOLDER);
        let created = create_private_folder(&records).and_then(|()| keep_out_of_git(&records));
        created.with_context(|| format!("cannot write to {}", self.domain_folder.display()))
    }

    pub(super) fn earlier_task(&self, key: &str) -> EarlierTask {
        let json = fs::read(self.record_file(key)).unwrap_or_default();
        let record: Option<SessionRecord> = serde_json::from_slice(&json).ok();
        let Some(name) = self.names_by_key.get(key) else {
            return if record.is_some() { EarlierTask::Removed } else { EarlierTask::Absent };
        };
        let record = record.unwrap_or_default();
        let hash = hash_of_files(&self.domain_folder.join(name)).ok();
        if *name == record.id && hash.as_ref() == Some(&record.files_hash) {
            EarlierTask::AsWritten(record)
        } else {
            EarlierTask::Edited(SessionRecord { id: name.clone(), ..record })
        }
    }

    /// Makes the task, or replaces the files of the one that is there and gives it its new name.
    pub(super) fn write(&self, usable: &UsableSession, rubric: SessionRubric, store: &Store) -> Result<SessionRecord> {
        let key = &usable.prompts.key;
        let mut record = SessionRecord::of(usable, &rubric);
        let staging = private_temp_folder(&self.domain_folder)?;
        let draft = staging.path().join("task");
        self.task_of(usable, rubric).write(&draft, store)?;
        let yaml_file = draft.join("task.yaml");
        replace_file(&yaml_file, &(heading_of(usable) + &fs::read_to_string(&yaml_file)?))?;
        fs::set_permissions(draft.join("task.md"), Permissions::from_mode(0o600))?;
        fs::set_permissions(&draft, Permissions::from_mode(0o700))?;
        keep_out_of_git(&draft)?;
        record.files_hash = hash_of_files(&draft)?;

        let mut folder = draft.clone();
        if let Some(name) = self.names_by_key.get(key) {
            folder = self.domain_folder.join(name);
            for file in TASK_FILES {
                fs::rename(draft.join(file), folder.join(file))?;
            }
        }
        let destination = self.domain_folder.join(&record.id);
        fs::rename(folder, &destination).with_context(|| format!("cannot make {}", destination.display()))?;
        replace_file(&self.record_file(key), &serde_json::to_string(&record)?)?;
        Ok(record)
    }

    fn task_of(&self, usable: &UsableSession, mut rubric: SessionRubric) -> HarvestedTask {
        rubric.criteria.truncate(MAX_CRITERIA);
        let fields = HarvestedFields {
            repository: self.repository.clone(),
            revision: usable.start.commit.to_string(),
            date: date_of(usable),
            check: self.check.clone(),
            rubric: rubric.criteria,
            ..HarvestedFields::default()
        };
        // A file with a NUL would not be read as text.
        let prompt = usable.prompts.first.text.replace('\0', "\u{fffd}");
        HarvestedTask { prompt, fields, key_files: Tree::default() }
    }

    fn record_file(&self, key: &str) -> PathBuf {
        self.domain_folder.join(RECORDS_FOLDER).join(format!("{key}.json"))
    }
}

impl SessionRecord {
    /// Tasks run in the order of their names, so the name starts with a rank.
    pub(super) fn of(usable: &UsableSession, rubric: &SessionRubric) -> Self {
        let prompts = &usable.prompts;
        let rank = if !rubric.criteria.is_empty() {
            "1-corrected"
        } else if prompts.interruptions > 0 {
            "2-interrupted"
        } else {
            "3-plain"
        };
        let date = date_of(usable);
        let day = date.split('T').next().unwrap_or_default();
        Self {
            id: format!("{rank}-{day}-{}-{}", usable.session.tool, prompts.key),
            later_prompts: prompts.later.len(),
            corrections: rubric.criteria.len().min(MAX_CRITERIA),
            is_reviewed: rubric.is_reviewed,
            files_hash: String::new(),
        }
    }
}

pub(super) fn date_of(usable: &UsableSession) -> String {
    text::format_time(unix_seconds_of(&usable.prompts.first))
}

/// The comments at the top of `task.yaml` say where the task came from, and what its marks mean.
fn heading_of(usable: &UsableSession) -> String {
    let session = &usable.session;
    let id: String = session.id.chars().filter(char::is_ascii_graphic).collect();
    let mut heading = format!("# This task was made from the {} session {id}.\n", session.tool);
    for mark in usable.marks() {
        heading += &format!("# {mark}: {}\n", mark.meaning());
    }
    heading
}

/// The hash covers the texts of the task, and the name of anything that the user has put beside them.
fn hash_of_files(folder: &Path) -> Result<String> {
    let mut names = Vec::new();
    for entry in folder.read_dir()? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    let mut hasher = blake3::Hasher::new();
    hasher.update(names.join("/").as_bytes());
    for file in TASK_FILES {
        hasher.update_reader(fs::File::open(folder.join(file))?)?;
    }
    Ok(hasher.finalize().to_hex().to_string())
}

/// The folder of tasks may lie in a repository, where a careless `git add` would publish the user's prompts.
fn keep_out_of_git(folder: &Path) -> Result<()> {
    replace_file(&folder.join(".gitignore"), "*\n")
}

/// The new file appears whole, and only its owner can read it.
fn replace_file(path: &Path, text: &str) -> Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().context("a file needs a folder")?)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
