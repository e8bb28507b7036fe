//! Tasks, read from folders or JSONL and split into a visible part and a hidden part.
//!
//! Invariant: the visible part is built from named fields only, and no answer key is among its files.

mod fields;
mod folder;
mod jsonl;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::fields::Fields;
pub(crate) use self::jsonl::lines;
use crate::config::{Settings, Timeout};
use crate::error::Problem;
use crate::store::{Hash, Listing, Quota, Store, Stored, Tree, TreePath};
use crate::text;
use crate::tripwire::{Markers, Tripwire};
use crate::unit::HARNESS_FOLDER;

/// All that the loop may know about a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Task {
    pub domain: String,
    pub id: String,
    pub prompt: String,
    pub files: Stored<Tree>,
    pub outputs: Vec<TreePath>,
    pub check: Option<String>,
    pub timeout: Option<Timeout>,
    pub own_markers: Markers,
}

impl Task {
    /// For a session that hone itself calls for.
    pub(crate) fn of_prompt(domain: &str, id: &str, prompt: &str, store: &Store) -> Result<Self> {
        Ok(Self {
            domain: domain.into(),
            id: id.into(),
            prompt: prompt.into(),
            files: store.put(&Tree::default())?,
            outputs: Vec::new(),
            check: None,
            timeout: None,
            own_markers: Markers::default(),
        })
    }

    /// `DOMAIN/TASK`, safe as a path and as a ref.
    pub(crate) fn slug(&self) -> String {
        format!("{}/{}", text::slug(&self.domain), text::slug(&self.id))
    }

    /// Of what it asks, whatever it is called.
    pub(crate) fn hash(&self) -> Result<Hash> {
        Hash::of_value(&Self { id: String::new(), ..self.clone() })
    }
}

/// What is kept for grading. No rollout or session is given any of it.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Hidden {
    fields: Map<String, Value>,
    pub files: Tree,
}

impl Hidden {
    pub(crate) fn field(&self, name: &str) -> &Value {
        self.fields.get(name).unwrap_or(&Value::Null)
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.fields.iter()
    }

    /// As text, for a grader or a judge to go by.
    pub(crate) fn answer(&self) -> Option<String> {
        let answer = Some(self.field("answer")).filter(|answer| !answer.is_null())?;
        Some(answer.as_str().map_or_else(|| answer.to_string(), String::from))
    }
}

type Files = BTreeMap<TreePath, PathBuf>;

/// A task that has been checked, and whose files have been found but not yet read.
pub(crate) struct Draft {
    pub domain: String,
    pub id: String,
    /// Whether its id was made up from its position.
    pub unnamed: bool,
    /// Its line or, in a folder, its position.
    pub place: i64,
    /// Where it was written, for messages.
    origin: String,
    prompt: String,
    fields: Fields,
    files: Files,
    hidden_files: Files,
}

#[derive(Default)]
pub(crate) struct Intake {
    pub drafts: Vec<Draft>,
    /// What was withheld or passed over, which the user should hear of.
    pub notices: Vec<String>,
}

/// What messages call a live stream.
pub(crate) const INPUT: &str = "the input";
const HINT: &str = "a task is a folder DOMAIN/TASK/ with a task.md, or a JSONL line with a `prompt`; see docs/tasks.md";

impl Intake {
    /// A folder of tasks, or a JSONL file.
    pub(crate) fn read(source: &Path, settings: &Settings) -> Result<Self, Problem> {
        let name = source.display().to_string();
        let unopened = |error| Problem::bad_input(format!("{name} cannot be opened"), HINT).because(error);
        let real = source.canonicalize().map_err(unopened)?;
        if real.is_dir() {
            return Self::gather(&name, |intake| folder::read(source, settings, intake));
        }
        if source.ends_with("task.md") {
            return Err(Problem::bad_input(format!("{name} is only a task's prompt"), "name the folder that holds it"));
        }
        let file = File::open(source).map_err(unopened)?;
        Self::gather(&name, |intake| jsonl::read(file, &real, 1, settings, intake))
    }

    /// Some lines of a live JSONL stream, whose files lie in `folder`.
    pub(crate) fn of_lines(lines: &str, first_line: i64, folder: &Path, settings: &Settings) -> Result<Self, Problem> {
        Self::gather(INPUT, |intake| {
            jsonl::read(lines.as_bytes(), &folder.canonicalize()?.join("-"), first_line, settings, intake)
        })
    }

    fn gather(name: &str, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<Self, Problem> {
        let problem = |what: &str| Problem::bad_input(format!("{name} {what}"), HINT);
        let mut intake = Self::default();
        read(&mut intake).map_err(|error| problem("holds a task that is not valid").because(error))?;
        if intake.drafts.is_empty() {
            let problem = problem("holds no task");
            return Err(if let Some(notice) = intake.notices.first() { problem.because(notice) } else { problem });
        }
        let mut seen = HashMap::new();
        for Draft { domain, id, origin, .. } in &intake.drafts {
            if let Some(first) = seen.insert((domain, id), origin) {
                let what = format!("the task id `{}` is repeated in its domain", text::headline(id, 80));
                return Err(Problem::bad_input(what, "give each task an id of its own")
                    .because(format!("{first} and {origin}")));
            }
        }
        Ok(intake)
    }

    fn add(&mut self, mut draft: Draft, settings: &Settings) -> Result<()> {
        let limits = &settings.limits;
        ensure!(
            self.drafts.len() < limits.stream_tasks,
            "a stream holds at most {} tasks (limits.stream_tasks)",
            limits.stream_tasks
        );
        ensure!(!draft.prompt.trim().is_empty(), "its prompt is empty");
        ensure!(
            draft.prompt.len() as u64 <= limits.prompt_bytes,
            "its prompt has more than {} bytes (limits.prompt_bytes)",
            limits.prompt_bytes
        );
        let reserved = draft.files.keys().any(|path| path.split('/').next() == Some(HARNESS_FOLDER));
        ensure!(!reserved, "its files hold `{}`, which is where the harness goes", HARNESS_FOLDER);
        let (keys, files): (Files, Files) =
            draft.files.into_iter().partition(|(path, _)| settings.answer_keys.covers_anywhere(path));
        if let Some(first) = keys.keys().next() {
            let withheld = text::count(keys.len(), "input file");
            self.notices.push(format!("{}: {withheld} withheld by answer_keys, such as {first}", draft.origin));
        }
        draft.files = files;
        draft.hidden_files.extend(keys.into_iter().map(|(name, path)| (name.under("files"), path)));
        self.drafts.push(draft);
        Ok(())
    }
}

impl Draft {
    /// Without its files, which are not read yet.
    pub(crate) fn hidden_fields(&self) -> Hidden {
        Hidden { fields: self.fields.hidden.clone(), files: Tree::default() }
    }

    pub(crate) fn check(&self) -> Option<&str> {
        self.fields.check.as_deref()
    }

    pub(crate) fn store(self, store: &Store, tripwire: &Tripwire) -> Result<(Task, Hidden)> {
        let Self { domain, id, prompt, fields, .. } = self;
        let files = store.put_files(&self.files)?;
        let asked = format!("{prompt}\n{}", fields.outputs.iter().map(|path| format!("./{path} ")).collect::<String>());
        let own_markers = tripwire.markers(store, &asked, &files)?;
        let Fields { outputs, check, timeout, hidden } = fields;
        let task = Task { domain, id, prompt, files: store.put(&files)?, outputs, check, timeout, own_markers };
        Ok((task, Hidden { fields: hidden, files: store.put_files(&self.hidden_files)? }))
    }
}

fn quota(settings: &Settings) -> Quota {
    Quota { bytes: settings.limits.task_bytes, files: settings.limits.task_files, setting: "task" }
}

/// Lists a folder of inputs. Whatever cannot be copied is refused, since the task would silently lack it.
fn list(folder: &Path, settings: &Settings) -> Result<Files> {
    ensure!(!folder.is_symlink(), "it is a link, and links are not followed");
    ensure!(folder.is_dir(), "it is not a folder");
    let listing = Listing::of(folder, quota(settings), is_litter)?;
    listing.skipped.first().map_or(Ok(listing.files), |skipped| Err(anyhow::anyhow!("{skipped}")))
}

/// What file managers and archivers leave behind.
fn is_litter(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    matches!(&*name, ".DS_Store" | "Thumbs.db" | "desktop.ini" | "__MACOSX") || name.starts_with("._")
}

#[cfg(test)]
mod tests;
