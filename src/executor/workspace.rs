//! A fresh work folder, filled from the store and read back into it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tokio::task::block_in_place;

use crate::harness;
use crate::sandbox::{Cell, Folder, Sandbox, Visits};
use crate::store::{Listing, Quota, Skipped, Store, Tree};
use crate::unit::HARNESS_FOLDER;

#[derive(Default)]
pub(crate) struct Layout {
    /// Writable, at the root of the work folder.
    pub files: Tree,
    /// Folders of the work folder, by name.
    pub read_only: Vec<(&'static str, Tree)>,
    pub home: Tree,
    pub keep: Keep,
    /// With this it gets whatever `sandbox.network` allows, and otherwise no network.
    pub online: Option<Visits>,
    pub has_gateway: bool,
}

/// Which of the files that a run leaves are read back.
#[derive(Clone, Copy, Default)]
pub(crate) enum Keep {
    #[default]
    Nothing,
    Harness(Quota),
    /// The quota is for what the run adds.
    Everything(Quota),
}

pub(crate) struct Left {
    pub files: Tree,
    pub skipped: Vec<Skipped>,
}

pub(crate) struct Workspace {
    // Declared first, so that it is dropped before the folder that its processes use.
    pub cell: Cell,
    folder: Folder,
    read_only: Vec<&'static str>,
    keep: Keep,
    start: Tree,
}

impl Workspace {
    pub(crate) async fn open(
        sandbox: &Sandbox,
        store: &Store,
        layout: Layout,
        also_readable: &[PathBuf],
    ) -> Result<Self> {
        let mut workspace = Self::launch(sandbox, store, layout, also_readable)?;
        workspace.cell.ready().await?;
        Ok(workspace)
    }

    /// Does not wait for its cell to be ready.
    pub(super) fn launch(sandbox: &Sandbox, store: &Store, layout: Layout, also_readable: &[PathBuf]) -> Result<Self> {
        let folder = block_in_place(|| {
            let mut folder = sandbox.folder()?;
            (folder.online, folder.has_gateway) = (layout.online.clone(), layout.has_gateway);
            store.check_out(&layout.files, &folder.work())?;
            store.check_out(&layout.home, &folder.home())?;
            for (name, tree) in &layout.read_only {
                store.check_out(tree, &folder.add_read_only(name))?;
            }
            if let Keep::Harness(_) = layout.keep {
                std::fs::create_dir_all(folder.work().join(HARNESS_FOLDER))?;
            }
            anyhow::Ok(folder)
        })?;
        let cell = sandbox.launch(&folder, also_readable)?;
        let read_only = layout.read_only.iter().map(|(name, _)| *name).collect();
        Ok(Self { cell, folder, read_only, keep: layout.keep, start: layout.files })
    }

    /// Ends every process first, so that nothing can swap a file for a link while it is read.
    pub(crate) async fn close(self, store: &Store) -> Result<Left> {
        let Self { cell, folder, read_only, keep, start } = self;
        cell.close().await?;
        block_in_place(move || {
            let given = |path: &Path| read_only.iter().any(|name| path == Path::new(name));
            let listing = match keep {
                Keep::Nothing => Ok(Listing::default()),
                Keep::Harness(quota) => Listing::of(&folder.work(), quota, |path| {
                    !path.starts_with(HARNESS_FOLDER) || harness::is_litter(path)
                }),
                Keep::Everything(quota) => Listing::of(&folder.work(), quota.besides(&start), given),
            };
            Ok(match listing {
                Ok(listing) => Left { files: store.put_files(&listing.files)?, skipped: listing.skipped },
                Err(over) => Left {
                    files: start,
                    skipped: vec![Skipped { path: "the folder".into(), reason: over.to_string() }],
                },
            })
        })
    }
}
