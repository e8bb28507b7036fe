//! Writes a harvested task as a folder in hone's own layout.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::config::yaml;
use crate::error::{Context, Result};
use crate::store::{Store, Tree};
use crate::task::{CommitFix, HiddenTests};

pub(super) struct HarvestedTask {
    pub prompt: String,
    pub fields: HarvestedFields,
    /// The paths of these files start with `key/`.
    pub key_files: Tree,
}

/// These are the fields of `task.yaml`.
#[derive(Default, Serialize)]
pub(super) struct HarvestedFields {
    pub repository: PathBuf,
    pub revision: String,
    /// The date is written as RFC 3339 has it.
    pub date: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<HarvestedEnvironment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rubric: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<CommitFix>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tests: Option<HiddenTests>,
}

#[derive(Serialize)]
pub(super) struct HarvestedEnvironment {
    pub setup: String,
}

impl HarvestedTask {
    /// `folder` is `OUT/DOMAIN/ID`, and must not exist. It appears whole or not at all.
    pub(super) fn write(&self, folder: &Path, store: &Store) -> Result<()> {
        let domain_folder = folder.parent().context("a task's folder needs a domain")?;
        fs::create_dir_all(domain_folder)?;
        // An intake passes over a folder whose name begins with a dot, so a killed harvest leaves no half of a task.
        let draft = tempfile::Builder::new().prefix(".draft-").tempdir_in(domain_folder)?;
        store.check_out(&self.key_files, draft.path())?;
        write_durably(&draft.path().join("task.yaml"), &serde_yaml::to_string(&self.fields)?)?;
        write_durably(&draft.path().join("task.md"), &prompt_file_text(&self.prompt))?;
        fs::rename(draft.path(), folder).with_context(|| format!("cannot make {}", folder.display()))
    }
}

/// A prompt that looks as if it had front matter gets a line before it, since `task.md` may have none.
pub(super) fn prompt_file_text(prompt: &str) -> String {
    let prompt = format!("{}\n", prompt.trim());
    if yaml::front_matter(&prompt).is_some() { format!("The request:\n\n{prompt}") } else { prompt }
}

fn write_durably(path: &Path, text: &str) -> Result<()> {
    let mut file = File::create(path)?;
    file.write_all(text.as_bytes())?;
    Ok(file.sync_all()?)
}
