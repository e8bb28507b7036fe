//! An environment as a value, which names content by hash and holds no path of this machine.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::build_context::BuildContext;
use crate::config::{EnvironmentSettings, Limits, Timeout};
use crate::error::{Context, Result};
use crate::store::{Store, Stored, Tree};

const DEFAULT_TIMEOUT: Timeout = Timeout::minutes(30);

/// The default is this machine's programs, with nothing set up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Environment {
    /// A blank command runs nothing, and so turns off the `setup` that it replaces.
    setup: Option<String>,
    pub(super) image: Option<ImageSource>,
    timeout: Option<Timeout>,
    pub container: ContainerOptions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum ImageSource {
    Named(String),
    Built(BuildContext),
}

/// A benchmark's task says these things about its container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ContainerOptions {
    /// This absolute path replaces the image's own working folder.
    pub workdir: Option<String>,
    /// These variables are set in addition to the image's own.
    pub env: BTreeMap<String, String>,
    /// The agent's work is then all that it changes in the container, and not only in the work folder.
    pub keeps_all_changes: bool,
}

impl Environment {
    /// A relative `dockerfile` starts at `folder`, which is the project's or the task's own.
    pub(crate) fn freeze(
        settings: &EnvironmentSettings,
        folder: &Path,
        limits: &Limits,
        store: &Store,
    ) -> Result<Self> {
        let mut image = settings.image.clone().map(ImageSource::Named);
        if let Some(dockerfile) = &settings.dockerfile {
            let context = BuildContext::read(dockerfile, folder, limits, store).context(dockerfile.display())?;
            image = Some(ImageSource::Built(context));
        }
        Ok(Self { setup: settings.setup.clone(), image, timeout: settings.timeout, ..Self::default() })
    }

    pub(crate) fn with_setup(command: &str) -> Self {
        Self { setup: Some(command.into()), ..Self::default() }
    }

    /// Takes from `defaults` whatever this environment leaves out.
    pub(crate) fn or(&self, defaults: &Self) -> Self {
        Self {
            setup: self.setup.clone().or_else(|| defaults.setup.clone()),
            image: self.image.clone().or_else(|| defaults.image.clone()),
            timeout: self.timeout.or(defaults.timeout),
            container: self.container.clone(),
        }
    }

    pub(crate) fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn has_image(&self) -> bool {
        self.image.is_some()
    }

    pub(crate) fn setup(&self) -> Option<&str> {
        self.setup.as_deref().filter(|command| !command.trim().is_empty())
    }

    pub(super) fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT).0
    }

    /// Returns whether the image is built from the files beside its Dockerfile, and not from the task's.
    pub(crate) fn builds_from_own_folder(&self) -> bool {
        matches!(&self.image, Some(ImageSource::Built(context)) if context.has_own_folder())
    }

    /// Returns the files from which the image is built, if it is built.
    pub(crate) fn build_files(&self) -> Option<Stored<Tree>> {
        let Some(ImageSource::Built(context)) = &self.image else { return None };
        Some(context.files)
    }
}
