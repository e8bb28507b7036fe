//! Remembers the repositories that the user has named to this project.
//!
//! A task may take its files only from one of these. Otherwise a task that someone else wrote could hand any
//! repository on this machine to a model.

use std::fs;
use std::path::{Path, PathBuf};

use super::paths::Project;
use crate::config::Settings;
use crate::error::Result;

impl Project {
    /// `root` must be canonical.
    pub(crate) fn remember_repository(&self, root: &Path) -> Result<()> {
        let mut known = self.remembered_repositories();
        if known.iter().any(|path| path == root) {
            return Ok(());
        }
        known.push(root.into());
        self.create_state_folder()?;
        let temp_file = tempfile::NamedTempFile::new_in(self.state_folder())?;
        serde_json::to_writer(temp_file.as_file(), &known)?;
        temp_file.persist(self.repositories_file())?;
        Ok(())
    }

    /// Returns the canonical paths of the remembered repositories, and of the one that `hone.yaml` names.
    pub(crate) fn known_repositories(&self) -> Vec<PathBuf> {
        let mut known = self.remembered_repositories();
        known.extend(self.settings().ok().and_then(|settings| self.configured_repository(&settings)));
        known
    }

    /// Returns the canonical path of `repository.path`, if that is set and exists.
    pub(crate) fn configured_repository(&self, settings: &Settings) -> Option<PathBuf> {
        self.root.join(&settings.repository.as_ref()?.path).canonicalize().ok()
    }

    /// Returns `repository.test`, if `hone.yaml` names the repository at `root`.
    pub(crate) fn test_command_for<'a>(&self, root: &Path, settings: &'a Settings) -> Option<&'a str> {
        self.configured_repository(settings).filter(|configured| configured == root)?;
        settings.repository.as_ref()?.test.as_deref()
    }

    fn remembered_repositories(&self) -> Vec<PathBuf> {
        let json = fs::read(self.repositories_file()).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    fn repositories_file(&self) -> PathBuf {
        self.state_folder().join("repositories.json")
    }
}
