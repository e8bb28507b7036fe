//! A fresh work folder in a sandbox. It is filled from the store before a run, and read back into the store after it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use tokio::task::block_in_place;

use super::outputs::{Collect, OutputSpec, Outputs};
use super::read_back::{FinishedFolder, read_back};
use crate::environment::PreparedEnvironment;
use crate::error::Result;
use crate::harness;
use crate::sandbox::{HostLog, Sandbox, SandboxInstance, SavedChanges, UnitNetwork, WorkFolder};
use crate::store::{Blob, FileListing, Quota, Skipped, Store, Tree};
use crate::unit::HARNESS_FOLDER;

#[derive(Default)]
pub(crate) struct WorkspaceSpec {
    /// Without an environment, the sandbox has only the system's programs.
    pub environment: Option<Arc<PreparedEnvironment>>,
    /// With these changes of a rollout's, the container starts as that rollout left its own, and `files` is not used.
    pub container_changes: Option<Blob>,
    /// These files lie at the root of the work folder, and are writable.
    pub files: Tree,
    /// Each tree appears in the work folder as a read-only folder with the given name.
    pub read_only: Vec<(&'static str, Tree)>,
    /// This is true if `files` hold the harness already, in the layout of the agent CLI.
    pub has_exported_harness: bool,
    /// These files lie in the sandbox's home folder.
    pub home: Tree,
    pub collect: Collect,
    /// With a log for the hosts that it visits, the sandbox gets whatever `sandbox.network` allows. Without one, it has
    /// no network.
    pub online: Option<HostLog>,
    /// The log then names the hosts that were asked for even if `sandbox.network` allows no network.
    pub logs_refused_hosts: bool,
    /// `run_with_gateway` sets this, so that the sandbox can reach the gateway.
    pub has_gateway: bool,
}

pub(crate) struct Workspace {
    // The instance is declared first, so that it is dropped before the folder that its processes use.
    pub instance: SandboxInstance,
    folder: WorkFolder,
    read_only_folders: Vec<&'static str>,
    collect: Collect,
    inputs: Tree,
    saved: SavedChanges,
    started: SystemTime,
}

impl Workspace {
    /// Fills a new work folder, and waits until its sandbox is ready. The sandbox may also read the given host paths.
    pub(crate) async fn open(
        sandbox: &Sandbox,
        store: &Store,
        spec: WorkspaceSpec,
        also_readable: &[PathBuf],
    ) -> Result<Self> {
        let mut workspace = Self::launch(sandbox, store, spec, also_readable)?;
        workspace.instance.ready().await?;
        Ok(workspace)
    }

    /// Works like `open`, but does not wait until the sandbox is ready.
    pub(super) fn launch(
        sandbox: &Sandbox,
        store: &Store,
        spec: WorkspaceSpec,
        also_readable: &[PathBuf],
    ) -> Result<Self> {
        let folder = block_in_place(|| create_folder(sandbox, store, &spec))?;
        let started = SystemTime::now();
        let instance = sandbox.launch(&folder, also_readable)?;
        let read_only_folders = spec.read_only.iter().map(|(name, _)| *name).collect();
        let saved = spec.saved_changes();
        Ok(Self { instance, folder, read_only_folders, saved, collect: spec.collect, inputs: spec.files, started })
    }

    /// Starts a new sandbox around the folder that a rollout left, which keeps its links, modes and empty folders.
    pub(crate) async fn reopen(sandbox: &Sandbox, mut folder: WorkFolder) -> Result<Self> {
        block_in_place(|| folder.keep_only_work())?;
        let started = SystemTime::now();
        let mut instance = sandbox.launch(&folder, &[])?;
        instance.ready().await?;
        Ok(Self {
            instance,
            folder,
            read_only_folders: Vec::new(),
            collect: Collect::Nothing,
            inputs: Tree::default(),
            saved: SavedChanges::Nothing,
            started,
        })
    }

    /// Collects the files. Every process is ended first, so that none can swap a file for a link while it is read.
    pub(crate) async fn close(self, store: &Store) -> Result<Outputs> {
        let Self { mut instance, mut folder, read_only_folders, collect, inputs, saved, started } = self;
        let root_in_sandbox = PathBuf::from(&instance.work);
        let saving = if saved == SavedChanges::Nothing { Ok(()) } else { instance.save_changes().await? };
        instance.close().await?;
        // The folder moves into the closure, since dropping it deletes it, which blocks.
        block_in_place(move || {
            let mut losses = Vec::new();
            if saved != SavedChanges::Nothing
                && let Err(reason) = saving.and_then(|()| folder.unpack_changes().map_err(|error| format!("{error:#}")))
            {
                losses.push(Skipped { path: "the container's files".into(), reason });
            }

            let mut outputs = match collect {
                Collect::Nothing => Outputs::default(),
                Collect::Harness(quota) => read_harness(&folder, quota, inputs, store)?,
                Collect::Everything(spec) => {
                    let too_large = folder.free_disk_space(started);
                    let finished = FinishedFolder {
                        root: &folder.work(),
                        view: &folder.view,
                        root_in_sandbox: &root_in_sandbox,
                        inputs: &inputs,
                        read_only_folders: &read_only_folders,
                    };
                    let mut outputs = read_back(finished, &spec, store)?;
                    record_removed_files(&mut outputs, too_large);
                    if saved == SavedChanges::All && losses.is_empty() {
                        keep_container_changes(&folder, &spec, &mut outputs, store)?;
                    }
                    outputs.folder = Some(folder);
                    outputs
                }
            };
            outputs.skipped.append(&mut losses);
            Ok(outputs)
        })
    }
}

impl WorkspaceSpec {
    fn saved_changes(&self) -> SavedChanges {
        let keeps_all = self.environment.as_ref().is_some_and(|environment| environment.keeps_all_changes);
        match self.collect {
            Collect::Nothing => SavedChanges::Nothing,
            Collect::Everything(_) if keeps_all => SavedChanges::All,
            Collect::Everything(_) | Collect::Harness(_) => SavedChanges::WorkFolder,
        }
    }
}

fn create_folder(sandbox: &Sandbox, store: &Store, spec: &WorkspaceSpec) -> Result<WorkFolder> {
    let mut folder = match &spec.environment {
        Some(environment) => environment.create_folder(sandbox, &spec.files, store)?,
        None => {
            let folder = sandbox.create_folder()?;
            store.check_out(&spec.files, &folder.work())?;
            folder
        }
    };
    if let Some(host_log) = spec.online.clone() {
        folder.network = UnitNetwork::AsConfigured { host_log, logs_refused_hosts: spec.logs_refused_hosts };
    }
    folder.has_gateway = spec.has_gateway;
    if let Some(changes) = spec.container_changes {
        store.copy(changes.hash, &mut File::create(folder.archive_to_replay())?)?;
    }
    for path in spec.home.keys() {
        folder.make_way_in_home(Path::new(&**path))?;
    }
    store.check_out(&spec.home, &folder.home())?;
    for (name, tree) in &spec.read_only {
        folder.view.remove(Path::new(name))?;
        store.check_out(tree, &folder.add_read_only(name))?;
    }
    if let Collect::Harness(_) = spec.collect {
        std::fs::create_dir_all(folder.work().join(HARNESS_FOLDER))?;
    }
    folder.watch_changes(spec.saved_changes())?;
    Ok(folder)
}

/// Lists as skipped the files that hone removed because they filled the disk.
fn record_removed_files(outputs: &mut Outputs, removed: Vec<String>) {
    for path in removed {
        // An input keeps its original content, since it was not the agent that removed it.
        outputs.removed.remove(path.as_str());
        outputs.skipped.push(Skipped { path, reason: "it filled the disk".into() });
    }
}

fn keep_container_changes(folder: &WorkFolder, spec: &OutputSpec, outputs: &mut Outputs, store: &Store) -> Result<()> {
    let archive = folder.changes_archive();
    match spec.quota.check(1, archive.metadata()?.len()) {
        Ok(()) => outputs.container_changes = Some(store.put_file(&archive)?),
        Err(over_quota) => outputs
            .skipped
            .push(Skipped { path: "what the run changed in its container".into(), reason: over_quota.to_string() }),
    }
    Ok(())
}

/// Reads the harness folder. If it is over the quota, the inputs are returned unchanged.
fn read_harness(folder: &WorkFolder, quota: Quota, inputs: Tree, store: &Store) -> Result<Outputs> {
    let listing = FileListing::of(&folder.work(), quota, |path| {
        !path.starts_with(HARNESS_FOLDER) || harness::is_ignored_file(path)
    });
    match listing {
        Ok(listing) => {
            let files = store.put_files(&listing.files)?;
            Ok(Outputs { files, skipped: listing.skipped, ..Outputs::default() })
        }
        Err(over_quota) => {
            let skipped = vec![Skipped { path: "the folder".into(), reason: over_quota.to_string() }];
            Ok(Outputs { files: inputs, skipped, ..Outputs::default() })
        }
    }
}
