//! Runs an environment's `setup`, unless the cache has its result already.
//!
//! Invariant: an entry of the cache is begun only when the command has succeeded.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::cache::{CacheEntry, EnvironmentCache, KeyLock};
use super::dependencies::{self, SetupDependencies};
use super::network_variables;
use super::prepared::write_changes;
use crate::error::{Error, Outage, Result};
use crate::sandbox::{
    BaseFolders, ContainerImage, GuestCommand, ProcessStatus, Sandbox, SandboxInstance, SavedChanges, UnitNetwork,
    WorkFolder,
};
use crate::screen::secrets::Secrets;
use crate::store::{Hash, Store, Tree};
use crate::system::activity::{Activity, ActivityKind};

const MAX_OUTPUT_BYTES: usize = 6000;
/// What the setup made must not show in `git status`, be staged by `git add .`, or be removed by `git clean`.
const HIDE_FROM_GIT: &str = r"git -c core.quotePath=false ls-files --others --exclude-standard --directory |
    sed 's/[][*?\\]/\\&/g; s|^|/|' >> .git/info/exclude";

pub(super) struct Setup<'a> {
    pub command: &'a str,
    pub time: Duration,
    /// This sandbox has the environment's image or toolchains, and no files.
    pub sandbox: &'a Sandbox,
    pub files: &'a Tree,
    pub store: &'a Store,
    /// Messages call the task by this name.
    pub task: &'a str,
}

pub(super) struct SetupResult {
    pub entry: CacheEntry,
    pub record: SetupRecord,
    /// If the setup ran in a container, this image holds all that it changed there.
    pub image: Option<ContainerImage>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SetupRecord {
    /// The setup ran on these files, which may be another task's.
    pub files: Tree,
    dependencies: SetupDependencies,
    pub folders: BaseFolders,
}

impl Setup<'_> {
    pub(super) async fn find_or_run(&self, cache: &EnvironmentCache) -> Result<SetupResult> {
        let key = Hash::of_value(&(self.command, self.sandbox.identity(), dependencies::manifests(self.files)))?;
        let key = cache.lock(key).await?;
        let fits = |record: &SetupRecord| record.dependencies.are_met_by(self.files);
        while let Some((entry, mut record)) = block_in_place(|| key.find(fits)) {
            record.folders.root = entry.folder.canonicalize()?;
            let image = self.saved_image(&entry).await;
            if image.is_some() == self.sandbox.image().is_some() {
                return Ok(SetupResult { entry, record, image });
            }
            entry.discard();
        }
        self.run(&key).await
    }

    /// The variables and the folder are the original image's, since saving a container mixes hone's own into them.
    async fn saved_image(&self, entry: &CacheEntry) -> Option<ContainerImage> {
        let original = self.sandbox.image()?;
        let saved = ContainerImage::find(&original.engine, &entry.image_tag()).await?;
        Some(ContainerImage { id: saved.id, ..original.clone() })
    }

    async fn run(&self, key: &KeyLock<'_>) -> Result<SetupResult> {
        let description = format!("Running the setup of {}", self.task);
        tracing::info!("{description}");
        let _activity = Activity::begin(ActivityKind::Setup, description);
        let folder = block_in_place(|| self.create_folder())?;
        let certificates = network_variables::copy_certificates(&folder.home())?;
        let mut instance = self.sandbox.launch(&folder, &[])?;
        instance.ready().await?;

        // A command of several lines ends at the first that fails.
        let mut command = GuestCommand::shell(&format!("set -e; {}", self.command), self.time, MAX_OUTPUT_BYTES);
        command.env.extend(network_variables::proxy());
        command.env.extend(certificates.into_iter().map(|(name, path)| (name, format!("{}/{path}", instance.home))));
        instance.watch_reads().await?;
        if let Err(error) = self.run_command(command, &mut instance).await {
            instance.close().await?;
            return Err(error);
        }
        let dependencies = SetupDependencies::of(self.files, instance.used_entries().await?);
        if self.files.has_folder(".git") {
            // Without git in the sandbox this fails, and then no agent there can use git either.
            let _ = instance.run(GuestCommand::shell(HIDE_FROM_GIT, self.time, 0)).await?;
        }

        let entry = key.create_entry()?;
        match self.keep(instance, folder, dependencies, &entry).await {
            Ok(record) => Ok(SetupResult { image: self.saved_image(&entry).await, entry, record }),
            Err(error) => {
                if let Some(image) = self.sandbox.image() {
                    let _ = image.engine.remove_image(&entry.image_tag()).await;
                }
                entry.discard();
                Err(self.failure(format!("its result cannot be kept: {error:#}")))
            }
        }
    }

    /// Puts what the command has made into `entry`.
    async fn keep(
        &self,
        mut instance: SandboxInstance,
        mut folder: WorkFolder,
        dependencies: SetupDependencies,
        entry: &CacheEntry,
    ) -> Result<SetupRecord> {
        instance.save_changes().await??;
        if self.sandbox.image().is_some() {
            instance.commit(&entry.claim_image_tag()?, self.time).await?;
        }
        instance.close().await?;
        block_in_place(|| {
            folder.unpack_changes()?;
            let folders = self.sandbox.keep_as_base(folder, &entry.folder)?;
            let record = SetupRecord { files: self.files.clone(), dependencies, folders };
            entry.finish(&record)?;
            Ok(record)
        })
    }

    fn create_folder(&self) -> Result<WorkFolder> {
        let mut folder = self.sandbox.create_folder()?;
        folder.network = UnitNetwork::Host;
        write_changes(&mut folder, &Tree::default(), self.files, self.store)?;
        folder.watch_changes(SavedChanges::WorkFolder)?;
        Ok(folder)
    }

    async fn run_command(&self, command: GuestCommand, instance: &mut SandboxInstance) -> Result<()> {
        let output = match instance.run(command).await {
            Ok(Ok(output)) if output.status == ProcessStatus::SUCCESS => return Ok(()),
            Ok(Ok(output)) if output.status == ProcessStatus::TimedOut => {
                format!("{}\nenvironment.timeout sets that limit", output.transcript())
            }
            Ok(Ok(output)) => output.transcript(),
            Ok(Err(reason)) => reason,
            Err(broken) => broken.to_string(),
        };
        Err(self.failure(output))
    }

    /// A command may print a value of `sandbox.env`, or of the task's `.env` files.
    fn failure(&self, mut output: String) -> Error {
        let mut secrets = Secrets::of_sandbox(self.sandbox.settings());
        if let Err(error) = secrets.add_env_files(self.files, self.store) {
            return error;
        }
        secrets.mask_in_place(&mut output);
        Outage::EnvironmentFails { step: format!("the setup of {}", self.task), output }.into()
    }
}
