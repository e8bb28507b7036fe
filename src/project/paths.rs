//! Finds a user's project, and says where each of its parts lies.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::config::{self, Settings};
use crate::error::{Context, Problem, Result, bail};

const PRIVATE_FOLDER_MODE: u32 = 0o700;

#[derive(Clone)]
pub(crate) struct Project {
    pub root: PathBuf,
}

impl Project {
    /// Finds the nearest folder with a `hone.yaml`, from `start` upward.
    pub(crate) fn find(start: &Path) -> Result<Self> {
        let start = start.canonicalize()?;
        let Some(root) = start.ancestors().find(|folder| folder.join(config::FILE).exists()) else {
            let what = format!("there is no {} in {} or above it", config::FILE, start.display());
            bail!(Problem::bad_input(what, "`hone init` makes a project, and `-C DIR` names one"));
        };
        Ok(Self { root: root.into() })
    }

    /// Reads `hone.yaml` anew at each call.
    pub(crate) fn settings(&self) -> Result<Settings, Problem> {
        Settings::load(&self.settings_file())
    }

    pub(super) fn settings_file(&self) -> PathBuf {
        self.root.join(config::FILE)
    }

    pub(crate) fn library(&self) -> PathBuf {
        self.root.join("library")
    }

    /// Returns hone's own folder, which no other user may enter.
    pub(crate) fn state_folder(&self) -> PathBuf {
        self.root.join(".hone")
    }

    pub(crate) fn create_state_folder(&self) -> Result<()> {
        let folder = self.state_folder();
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        // The mode is set each time, since a copy or a checkout of the project does not keep it.
        fs::set_permissions(&folder, Permissions::from_mode(PRIVATE_FOLDER_MODE))?;
        let gitignore = folder.join(".gitignore");
        if !gitignore.exists() {
            fs::write(gitignore, "*\n")?;
        }
        Ok(())
    }

    pub(crate) fn corpora(&self) -> PathBuf {
        self.state_folder().join("corpora")
    }

    pub(crate) fn environments(&self) -> PathBuf {
        self.state_folder().join("environments")
    }

    /// Returns the place where hone keeps what it has learned that models' servers refuse.
    pub(crate) fn adaptations(&self) -> PathBuf {
        self.state_folder().join("adaptations")
    }

    pub(crate) fn ledger(&self) -> PathBuf {
        self.state_folder().join("ledger.sqlite")
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.state_folder().join("store")
    }

    /// Returns the store of what has been imported and exported, which `hone gc` leaves alone.
    pub(crate) fn exchanged_files(&self) -> PathBuf {
        self.state_folder().join("exchanges/store")
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.state_folder().join("socket")
    }
}

/// Creates the folder in which a process makes its work folders. It is private, and lies outside the project.
pub(crate) fn create_scratch_folder() -> Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix("hone-")
        .permissions(Permissions::from_mode(PRIVATE_FOLDER_MODE))
        .tempdir()
        .context("cannot make a temporary folder")
}
