//! The stronger level: new namespaces, with only the listed paths mounted.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::process::Command;

use super::Folder;

pub(super) const WORK: &str = "/work";
pub(super) const HOME: &str = "/run/home";
pub(super) const TMP: &str = "/tmp";
pub(super) const DOORS: &str = "/run/doors";
const EXECUTABLE: &str = "/run/hone";

/// A command that runs `executable` as process 1, so that every other process has ended once it has.
pub(super) fn command(executable: &Path, folder: &Folder, readable: &[PathBuf], network: bool) -> Result<Command> {
    // The command's own environment is emptied, so the search has to happen here.
    let program = super::find_program("bwrap");
    let mut command = Command::new(program.context("bwrap is not on the PATH")?);
    command.args(["--unshare-all", "--unshare-user", "--as-pid-1", "--cap-drop", "ALL", "--hostname", "sandbox"]);
    command.args(network.then_some("--share-net"));
    // These come first, so that a readable path below one of them is not covered by it.
    command.arg("--bind").arg(folder.tmp()).arg(TMP);
    command.arg("--bind").arg(folder.home()).arg(HOME);
    command.arg("--bind").arg(folder.work()).arg(WORK);
    for path in readable {
        command.arg("--ro-bind-try").args([path, path]);
    }
    for name in &folder.read_only {
        command.arg("--ro-bind").arg(folder.aside(name)).arg(Path::new(WORK).join(name));
    }
    command.arg("--ro-bind").arg(folder.doors()).arg(DOORS);
    command.arg("--ro-bind").arg(executable).arg(EXECUTABLE);
    command.args(["--proc", "/proc", "--dev", "/dev"]);
    // In memory, it would be beyond the bound on memory.
    command.arg("--bind").arg(folder.tmp()).arg("/dev/shm");
    command.args(["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORK, EXECUTABLE]);
    Ok(command)
}
