//! A model server that hone starts. It is the user's own command, so it is kept but not confined.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;

use anyhow::Result;
use tokio::process::{Child, Command};

/// Dropping it closes its keeper's pipe, which stops the server.
pub(crate) struct Server(Child);

impl Server {
    pub(crate) fn start(command: &[String], folder: &Path, log: &Path) -> Result<Self> {
        fs::create_dir_all(log.parent().unwrap_or(folder))?;
        if log.exists() {
            fs::rename(log, log.with_extension("previous.log"))?;
        }
        let log = File::create(log)?;
        let mut keeper = Command::new(std::env::current_exe()?);
        keeper
            .arg(super::SERVER_KEEPER)
            .args(command)
            .current_dir(folder)
            .stdin(Stdio::piped())
            .stdout(log.try_clone()?)
            .stderr(log);
        Ok(Self(keeper.spawn()?))
    }

    pub(crate) fn is_running(&mut self) -> bool {
        matches!(self.0.try_wait(), Ok(None))
    }

    pub(crate) async fn stop(mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait().await;
    }
}
