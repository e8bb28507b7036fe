//! `hone worker` runs a daemon's units on this machine, until it is told to stop.

use std::num::NonZeroU16;

use clap::Args;
use tokio::sync::watch;

use crate::cli::current_project::find_project;
use crate::cli::signals::{StopSignals, StopUrgency};
use crate::config::{self, Settings};
use crate::error::{Problem, Result};
use crate::fleet::{Worker, WorkerMode};

#[derive(Args)]
pub(super) struct WorkerArgs {
    /// The NATS server, such as nats://10.0.0.2:4222 [default: nats.url in hone.yaml]
    #[arg(long, value_name = "URL")]
    nats: Option<String>,
    /// Units at once [default: jobs in hone.yaml]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroU16>,
}

impl WorkerArgs {
    pub(super) async fn run(self) -> Result<()> {
        let project = find_project().map_err(|error| {
            let hint = "write a hone.yaml that lists this machine's `models`; see `hone help fleet`";
            Problem { hint: hint.into(), ..error.into() }
        })?;
        let settings = Settings::load_for_worker(&project.root.join(config::FILE))?;
        let signals = StopSignals::catch()?;

        let mut nats = settings.nats.unwrap_or_default();
        if let Some(url) = self.nats {
            nats.url = url;
        }
        nats.check().map_err(|error| {
            let hint = "hone worker --nats nats://HOST:4222";
            Problem::bad_input("the worker has no usable address for NATS", hint).because(error)
        })?;
        let jobs = match self.jobs {
            Some(jobs) => jobs.get(),
            None => settings.jobs.get().try_into().unwrap_or(u16::MAX),
        };

        let worker = Worker::connect(&project, &nats, jobs).await?;
        tracing::info!(worker = worker.name, fleet = nats.fleet, jobs, "connected");
        let (mode_sender, mode) = watch::channel(WorkerMode::Work);
        tokio::spawn(forward_signals(signals, mode_sender));
        worker.run(mode).await?;
        tracing::info!("stopped");
        Ok(())
    }
}

async fn forward_signals(mut signals: StopSignals, mode: watch::Sender<WorkerMode>) {
    loop {
        let now = signals.next().await == StopUrgency::Immediate;
        tracing::info!(now, "stopping");
        mode.send_replace(if now { WorkerMode::StopNow } else { WorkerMode::FinishAndStop });
    }
}
