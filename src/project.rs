//! A user's project: where each of its parts lies.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::config::{self, Settings};
use crate::error::Problem;

#[derive(Clone)]
pub(crate) struct Project {
    pub root: PathBuf,
}

impl Project {
    /// The nearest folder with a `hone.yaml`, from `start` upward.
    pub(crate) fn find(start: &Path) -> Result<Self> {
        let start = start.canonicalize()?;
        let root = start.ancestors().find(|folder| folder.join(config::FILE).exists()).ok_or_else(|| {
            let what = format!("there is no {} in {} or above it", config::FILE, start.display());
            Problem::bad_input(what, "`hone init` makes a project, and `-C DIR` names one")
        })?;
        Ok(Self { root: root.into() })
    }

    pub(crate) fn settings(&self) -> Result<Settings, Problem> {
        Settings::load(&self.root.join(config::FILE))
    }

    pub(crate) fn library(&self) -> PathBuf {
        self.root.join("library")
    }

    /// hone's own folder, which only its owner may enter.
    pub(crate) fn state(&self) -> PathBuf {
        self.root.join(".hone")
    }

    pub(crate) fn ledger(&self) -> PathBuf {
        self.state().join("ledger.sqlite")
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.state().join("store")
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.state().join("socket")
    }
}
