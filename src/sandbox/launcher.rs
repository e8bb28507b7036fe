//! Chooses a back end that works on this machine, and starts sandboxes with it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::backends::{self, Backend, BackendFailure, Container, UnitAccess};
use super::base::{BaseFolders, UnitBase};
use super::container::{ContainerEngine, ContainerImage};
use super::folder::{UnitNetwork, WorkFolder};
use super::instance::{SandboxInstance, no_sandbox};
use super::level::SandboxLevel;
use super::protocol::{ProcessLimits, UNIT_SUPERVISOR_FLAG, UnitLimits};
use super::proxy::Proxy;
use super::view::ViewKind;
use super::{readable, variables};
use crate::config::{Network, SandboxSettings};
use crate::error::{Outage, Problem, Result};

const DEFAULT_IMAGE: &str = "python:3.12-slim";
const PULL_TIMEOUT: Duration = Duration::from_secs(1800);
const DEFAULT_MAX_MEMORY_BYTES: u64 = 8 << 30;
const DEFAULT_MAX_PROCESSES: usize = 512;
const DEFAULT_REMEDY: &str = "install bubblewrap, and leave sandbox.kind at auto";

/// A back end that is known to start, with the settings that it applies to every unit.
#[derive(Clone)]
pub(crate) struct Sandbox {
    level: SandboxLevel,
    backend: Arc<dyn Backend>,
    /// This back end runs each unit whose base has an image, whatever the level.
    container: Arc<Container>,
    /// Every new work folder starts from this.
    base: Arc<UnitBase>,
    /// This says why a stronger back end, which was tried first, did not start.
    stronger_failure: Option<BackendFailure>,
    scratch: PathBuf,
    readable: Arc<[PathBuf]>,
    private: Arc<[PathBuf]>,
    settings: Arc<SandboxSettings>,
}

impl Sandbox {
    /// Takes the strongest back end that really starts here. Work folders are made in `scratch`. No unit can see
    /// anything in `private`, even below a readable folder.
    pub(crate) async fn choose(settings: &SandboxSettings, scratch: &Path, private: &[PathBuf]) -> Result<Self> {
        let private: Vec<PathBuf> =
            private.iter().map(PathBuf::as_path).chain([scratch]).flat_map(Path::canonicalize).collect();
        let readable = readable::paths(&settings.read, &private)?;
        let scratch = scratch.canonicalize()?;
        let mut errors = Vec::new();
        let mut first_failure = None;
        for candidate in backends::candidates(settings.kind) {
            let mut sandbox = Self {
                level: candidate.level,
                backend: (candidate.create)(&readable, &scratch)?.into(),
                container: Arc::new(Container::new(&readable, &scratch)?),
                base: Arc::default(),
                stronger_failure: first_failure.clone(),
                scratch: scratch.clone(),
                readable: readable.clone().into(),
                private: private.clone().into(),
                settings: Arc::new(settings.clone()),
            };
            let Err(error) = sandbox.try_out().await? else {
                if matches!(settings.network, Network::Hosts(_)) {
                    sandbox.check_gateway("a list of hosts in sandbox.network")?;
                }
                return Ok(sandbox);
            };
            errors.push(format!("{}: {error:#}", candidate.level));
            if first_failure.is_none() {
                first_failure = sandbox.backend.diagnose(&error);
            }
        }
        let remedy = first_failure.map_or(DEFAULT_REMEDY.into(), |failure| failure.problem.hint);
        let hint =
            format!("{remedy}; or, to let agents run with all your rights, put `sandbox: {{kind: none}}` in hone.yaml");
        Err(Problem::new("no sandbox works on this machine", hint).because(errors.join("; ")).into())
    }

    /// The inner error says why the back end does not start.
    async fn try_out(&mut self) -> Result<Result<()>> {
        if self.level == SandboxLevel::Container {
            match self.default_image().await {
                Ok(image) => self.base = Arc::new(UnitBase { image: Some(image), ..UnitBase::default() }),
                Err(error) => return Ok(Err(error)),
            }
        }
        let folder = self.create_folder()?;
        Ok(self.start_and_close(&folder).await)
    }

    async fn default_image(&self) -> Result<ContainerImage> {
        let name = self.settings.image.as_deref().unwrap_or(DEFAULT_IMAGE);
        let image = ContainerImage::find_or_pull(&self.engine().await?, name, PULL_TIMEOUT).await?;
        Ok(image.with_own_work_folder())
    }

    async fn start_and_close(&self, folder: &WorkFolder) -> Result<()> {
        let mut instance = self.start(folder, &[])?;
        instance.handshake().await?;
        instance.close().await
    }

    pub(crate) async fn engine(&self) -> Result<ContainerEngine, Outage> {
        ContainerEngine::find(self.settings.engine.as_deref()).await
    }

    /// Returns a sandbox with the same settings, whose units start from `base`.
    pub(crate) fn with_base(&self, base: Arc<UnitBase>) -> Self {
        Self { base, ..self.clone() }
    }

    /// Returns the image that units run in, if they run in one.
    pub(crate) fn image(&self) -> Option<&ContainerImage> {
        self.base.image.as_ref()
    }

    pub(crate) fn level(&self) -> SandboxLevel {
        if self.base.image.is_some() { SandboxLevel::Container } else { self.level }
    }

    fn backend_for(&self, base: &UnitBase) -> &dyn Backend {
        if base.image.is_some() { &*self.container } else { &*self.backend }
    }

    /// Returns all about this sandbox that shapes what a command leaves in its folders.
    pub(crate) fn identity(&self) -> impl serde::Serialize {
        let SandboxSettings { read, env, .. } = &*self.settings;
        let image = self.image().map(|image| (&image.id, &image.workdir, &image.env));
        // A base can be moved only between paths of one length.
        let path_length = if self.needs_relocation() { self.scratch.as_os_str().len() } else { 0 };
        (self.level(), read, env, image, path_length, &self.base.programs)
    }

    fn needs_relocation(&self) -> bool {
        !self.backend_for(&self.base).has_fixed_paths()
    }

    /// Moves what a unit has left in `folder` to `root`, so that it can be the base of other units.
    pub(crate) fn keep_as_base(&self, folder: WorkFolder, root: &Path) -> Result<BaseFolders> {
        folder.move_to_base(root, self.needs_relocation())
    }

    /// Returns `None` unless bubblewrap is installed, was tried, and did not start.
    pub(crate) fn why_not_bubblewrap(&self) -> Option<&Problem> {
        let failure = self.stronger_failure.as_ref()?;
        if failure.is_installed { Some(&failure.problem) } else { None }
    }

    pub(crate) fn settings(&self) -> &SandboxSettings {
        &self.settings
    }

    /// Returns what a rollout may reach.
    pub(crate) fn network(&self) -> &Network {
        &self.settings.network
    }

    /// Fails if the back end cannot forward ports. `feature` names what needs them, for the message.
    pub(crate) fn check_gateway(&self, feature: &str) -> Result<(), Problem> {
        let Some(no_gateway) = self.backend_for(&self.base).why_no_gateway() else { return Ok(()) };
        let what = format!("{feature} needs the gateway, which the {} sandbox cannot offer", no_gateway.backend_name);
        Err(match &self.stronger_failure {
            Some(BackendFailure { problem, .. }) => Problem::bad_input(what, &problem.hint).because(problem.message()),
            None => Problem::bad_input(what, DEFAULT_REMEDY).because(no_gateway.reason),
        })
    }

    /// Makes a new work folder, which shows the base and nothing else.
    pub(crate) fn create_folder(&self) -> Result<WorkFolder> {
        let is_large = self.base.folders.as_ref().is_some_and(|folders| folders.is_large);
        let kind = if self.base.image.is_some() {
            ViewKind::Container { removed: Vec::new() }
        } else if is_large && self.backend.has_overlays() {
            ViewKind::Overlay
        } else {
            ViewKind::whole()
        };
        WorkFolder::create_in(&self.scratch, self.base.clone(), kind)
    }

    /// Starts a sandbox around `folder`, in which the host's paths `also_readable` can be read too.
    pub(crate) fn launch(&self, folder: &WorkFolder, also_readable: &[PathBuf]) -> Result<SandboxInstance, Outage> {
        self.start(folder, also_readable).map_err(no_sandbox)
    }

    fn start(&self, folder: &WorkFolder, also_readable: &[PathBuf]) -> Result<SandboxInstance> {
        let base = folder.base();
        let backend = self.backend_for(base);
        let proxy = self.proxy_for(folder, backend);
        if folder.has_gateway || proxy.is_some() {
            std::fs::create_dir(folder.ports())?;
        }

        let paths = backend.guest_paths(folder);
        let process_limits = ProcessLimits {
            memory_bytes: self.settings.max_memory_bytes.unwrap_or(DEFAULT_MAX_MEMORY_BYTES),
            processes: self.settings.max_processes.unwrap_or(DEFAULT_MAX_PROCESSES),
        };
        let writable_folders = match base.image {
            Some(_) => vec!["/".into()],
            None => vec![paths.work.clone(), paths.home.clone(), paths.tmp.clone()],
        };
        let limits = serde_json::to_string(&UnitLimits { process_limits, writable_folders })?;

        let shares_host_network = match folder.network {
            UnitNetwork::None => false,
            UnitNetwork::AsConfigured { .. } => self.settings.network == Network::Open,
            UnitNetwork::Host => true,
        };
        let mut extra_readable = self.extra_readable(also_readable.iter().chain(&base.programs.readable), base);
        if shares_host_network && base.image.is_none() {
            extra_readable.push("/etc/resolv.conf".into());
        }
        let access = UnitAccess { folder, extra_readable: &extra_readable, shares_host_network };
        let command = backend.command(&access, &[UNIT_SUPERVISOR_FLAG, &limits])?;
        let env = variables::of_unit(base, &paths, &self.settings.env);
        SandboxInstance::spawn(
            command,
            folder,
            &paths,
            env,
            self.forwarding_host(),
            proxy,
            backend.running_container(folder)?,
        )
    }

    fn proxy_for(&self, folder: &WorkFolder, backend: &dyn Backend) -> Option<Proxy> {
        let UnitNetwork::AsConfigured { host_log, logs_refused_hosts } = &folder.network else { return None };
        match &self.settings.network {
            Network::Hosts(allowed) => Some(Proxy::new(allowed, host_log.clone())),
            Network::None if *logs_refused_hosts && backend.why_no_gateway().is_none() => {
                Some(Proxy::new(&[], host_log.clone()))
            }
            Network::None | Network::Open => None,
        }
    }

    /// Returns those of the `requested` paths that are neither private nor readable already.
    fn extra_readable<'a>(&self, requested: impl Iterator<Item = &'a PathBuf>, base: &UnitBase) -> Vec<PathBuf> {
        // A container has none of this machine's system, so a program that lies there must be mounted too.
        let is_readable = |path: &Path| {
            let is_left_out = base.image.is_some() && readable::lies_in_system(path);
            !is_left_out && self.readable.iter().any(|readable| path.starts_with(readable))
        };
        let needed: BTreeSet<&PathBuf> =
            requested.filter(|path| readable::may_be_shown(path, &self.private) && !is_readable(path)).collect();
        needed.into_iter().cloned().collect()
    }

    /// Returns the loopback address on which the guest listens for forwarded ports.
    fn forwarding_host(&self) -> &'static str {
        match self.settings.network {
            // The list may name 127.0.0.1, and then means the machine's own, which is reached through the proxy.
            Network::Hosts(_) => "127.0.0.99",
            Network::None | Network::Open => "127.0.0.1",
        }
    }
}
