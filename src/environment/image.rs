//! Finds, pulls or builds the image that an environment names.

use std::fs::File;
use std::path::Path;

use tokio::task::block_in_place;

use super::build_context::BuildContext;
use super::cache::{CacheEntry, EnvironmentCache};
use super::definition::{Environment, ImageSource};
use crate::error::{Context, Outage, Result};
use crate::sandbox::{ContainerEngine, ContainerImage, Sandbox};
use crate::screen::secrets::Secrets;
use crate::store::{Hash, Store, Tree};
use crate::system::activity::{Activity, ActivityKind};

pub(super) struct FoundImage {
    pub image: ContainerImage,
    /// This keeps an image that hone built from being removed.
    pub lock: Option<File>,
}

pub(super) struct ImageFinder<'a> {
    pub environment: &'a Environment,
    pub task_files: &'a Tree,
    pub cache: &'a EnvironmentCache,
    pub store: &'a Store,
    pub scratch: &'a Path,
    /// Messages call the task by this name.
    pub task: &'a str,
}

impl ImageFinder<'_> {
    /// Returns `None` if the units are to run on this machine's programs.
    pub(super) async fn find(&self, sandbox: &Sandbox) -> Result<Option<FoundImage>> {
        let environment = self.environment;
        let FoundImage { mut image, lock } = match (&environment.image, sandbox.image()) {
            (None, None) => return Ok(None),
            (None, Some(default)) => FoundImage { image: default.clone(), lock: None },
            (Some(ImageSource::Named(name)), _) => {
                let image = ContainerImage::find_or_pull(&sandbox.engine().await?, name, environment.timeout()).await?;
                FoundImage { image, lock: None }
            }
            (Some(ImageSource::Built(context)), _) => self.find_or_build(&sandbox.engine().await?, context).await?,
        };
        let options = &environment.container;
        image.env.extend(options.env.clone());
        if let Some(workdir) = &options.workdir {
            image.workdir = Path::new("/").join(workdir);
        }
        // A benchmark's prompt takes for granted the folder that its image starts in.
        if !options.keeps_all_changes {
            image = image.with_own_work_folder();
        }
        Ok(Some(FoundImage { image, lock }))
    }

    async fn find_or_build(&self, engine: &ContainerEngine, context: &BuildContext) -> Result<FoundImage> {
        let files = context.files_for(self.task_files, self.store)?;
        let key = self.cache.lock(Hash::of_value(&(context, &files))?).await?;
        while let Some((entry, ())) = key.find(|()| true) {
            match ContainerImage::find(engine, &entry.image_tag()).await {
                Some(image) => return Ok(FoundImage { image, lock: Some(entry.in_use) }),
                None => entry.discard(),
            }
        }
        let entry = key.create_entry()?;
        match self.build(engine, context, &files, &entry).await {
            Ok(image) => Ok(FoundImage { image, lock: Some(entry.in_use) }),
            Err(error) => {
                entry.discard();
                Err(error)
            }
        }
    }

    async fn build(
        &self,
        engine: &ContainerEngine,
        context: &BuildContext,
        files: &Tree,
        entry: &CacheEntry,
    ) -> Result<ContainerImage> {
        let description = format!("Building the image of {}", self.task);
        tracing::info!("{description}");
        let _activity = Activity::begin(ActivityKind::Setup, description);
        let folder = tempfile::tempdir_in(self.scratch)?;
        block_in_place(|| context.check_out(files, folder.path(), self.store))?;
        let mut secrets = Secrets::default();
        secrets.add_env_files(files, self.store)?;
        let tag = entry.claim_image_tag()?;
        let built = engine.build(folder.path(), &context.dockerfile, &tag, self.environment.timeout()).await;
        built.map_err(|error| Outage::EnvironmentFails {
            step: format!("building the image of {}", self.task),
            output: secrets.mask(&format!("{error:#}")).into(),
        })?;
        entry.finish(&())?;
        ContainerImage::find(engine, &tag).await.context("the engine does not list the image that it has built")
    }
}
