//! Keeps the folder of tasks that are made from sessions, with a record of each in `.sessions/`.
//!
//! Invariant: a task that the user has edited, renamed or removed is never written again.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::corrections::SessionRubric;
use super::private_files::{create_private_folder, private_temp_folder};
use super::starting_point::unix_seconds_of;
use super::survey::UsableSession;
use super::task_content::TaskContent;
use crate::error::{Context, Result};
use crate::harvest::task_folder::{HarvestedFields, HarvestedTask};
use crate::store::{Store, Tree};
use crate::text;
use crate::text::json::{one_or_many, to_text};

const RECORDS_FOLDER: &str = ".sessions";
const TASK_FILES: [&str; 2] = ["task.md", "task.yaml"];

pub(super) struct SessionTaskFolder {
    domain_folder: PathBuf,
    repository: PathBuf,
    /// This harvest gives each task this command.
    pub check: Option<String>,
    /// This maps the key at the end of each existing task's name to that name.
    names_by_key: HashMap<String, String>,
}

/// What hone knew of a session when it last wrote its task.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct SessionRecord {
    pub id: String,
    pub later_prompts: usize,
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

    /// Reads a task as it is now. Whatever the user has removed or broken reads as empty.
    pub(super) fn read(&self, usable: &UsableSession, record: &SessionRecord) -> TaskContent {
        let fields: Value = serde_yaml::from_str(&self.text_of(record, "task.yaml")).unwrap_or_default();
        let criteria = one_or_many(&fields["rubric"]).iter().filter(|item| !item.is_null()).map(to_text).collect();
        TaskContent {
            prompt: self.text_of(record, "task.md"),
            revision: fields["revision"].as_str().unwrap_or_default().to_owned(),
            check: fields["check"].as_str().map(String::from),
            rubric: SessionRubric { criteria, is_reviewed: record.is_reviewed },
            later_prompts: record.later_prompts,
            marks: usable.marks(),
        }
    }

    /// Returns whether writing this content would leave the task's name and files as they are.
    pub(super) fn holds(&self, usable: &UsableSession, content: &TaskContent, record: &SessionRecord) -> Result<bool> {
        Ok(SessionRecord::of(usable, content).id == record.id
            && self.text_of(record, "task.md") == content.prompt
            && self.text_of(record, "task.yaml") == self.yaml_of(usable, content)?)
    }

    /// Makes the task, or replaces the files of the one that is there and gives it its new name.
    pub(super) fn write(&self, usable: &UsableSession, content: &TaskContent, store: &Store) -> Result<SessionRecord> {
        let key = &usable.prompts.key;
        let mut record = SessionRecord::of(usable, content);
        let staging = private_temp_folder(&self.domain_folder)?;
        let draft = staging.path().join("task");
        self.task_of(usable, content).write(&draft, store)?;
        replace_file(&draft.join("task.yaml"), &self.yaml_of(usable, content)?)?;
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

    fn task_of(&self, usable: &UsableSession, content: &TaskContent) -> HarvestedTask {
        let fields = HarvestedFields {
            repository: self.repository.clone(),
            revision: content.revision.clone(),
            date: date_of(usable),
            check: content.check.clone(),
            rubric: content.rubric.criteria.clone(),
            ..HarvestedFields::default()
        };
        HarvestedTask { prompt: content.prompt.clone(), fields, key_files: Tree::default() }
    }

    fn yaml_of(&self, usable: &UsableSession, content: &TaskContent) -> Result<String> {
        Ok(heading_of(usable, content) + &serde_yaml::to_string(&self.task_of(usable, content).fields)?)
    }

    fn text_of(&self, record: &SessionRecord, file: &str) -> String {
        let bytes = fs::read(self.domain_folder.join(&record.id).join(file)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn record_file(&self, key: &str) -> PathBuf {
        self.domain_folder.join(RECORDS_FOLDER).join(format!("{key}.json"))
    }
}

impl SessionRecord {
    /// Tasks run in the order of their names, so the name starts with a rank.
    pub(super) fn of(usable: &UsableSession, content: &TaskContent) -> Self {
        let rubric = &content.rubric;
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
            later_prompts: content.later_prompts,
            is_reviewed: rubric.is_reviewed,
            files_hash: String::new(),
        }
    }
}

pub(super) fn date_of(usable: &UsableSession) -> String {
    text::format_time(unix_seconds_of(&usable.prompts.first))
}

/// The comments at the top of `task.yaml` say where the task came from, and what its marks mean.
fn heading_of(usable: &UsableSession, content: &TaskContent) -> String {
    let session = &usable.session;
    let id: String = session.id.chars().filter(char::is_ascii_graphic).collect();
    let mut heading = format!("# This task was made from the {} session {id}.\n", session.tool);
    for mark in &content.marks {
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
