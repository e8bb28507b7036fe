//! Ends a whole process tree when its first process ends, or when hone closes the pipe or dies.

use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process, wait};

/// How long a model server gets to free its GPU.
const SERVER_GRACE: Duration = Duration::from_secs(10);

pub fn keep_unit(arguments: impl Iterator<Item = OsString>) -> Result<()> {
    keep(Command::new(std::env::current_exe()?).arg(super::GUEST).args(arguments), Duration::ZERO).map(drop)
}

pub fn keep_server(mut arguments: impl Iterator<Item = OsString>) -> Result<()> {
    let program = arguments.next().context("the command is empty")?;
    let status = keep(Command::new(&program).args(arguments).stdin(Stdio::null()), SERVER_GRACE).with_context(|| format!("cannot start {}", program.display()))?;
    match status.exit_status() {
        Some(code) => bail!("the server ended with status {code}"),
        None => bail!("the server was ended by a signal"),
    }
}

fn keep(command: &mut Command, grace: Duration) -> Result<WaitStatus> {
    // A session of its own keeps the user's terminal, and its Ctrl-C, away from the tree.
    rustix::process::setsid()?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let first = Pid::from_child(&command.spawn()?);
    std::thread::spawn(move || {
        // Asking for no event leaves the requests to the guest, and still reports a closed pipe.
        let stdin = std::io::stdin();
        while poll(&mut [PollFd::new(&stdin, PollFlags::empty())], None) == Err(Errno::INTR) {}
        let _ = kill_process(first, Signal::TERM);
        std::thread::sleep(grace);
        let _ = kill_process(first, Signal::KILL);
    });
    loop {
        if let Some((_, status)) = wait(WaitOptions::empty())?.filter(|(ended, _)| *ended == first) {
            end_orphans();
            return Ok(status);
        }
    }
}

/// Each orphan becomes our child, so killing children until there are none leaves no descendant.
fn end_orphans() {
    while let Ok(reaped) = wait(WaitOptions::NOHANG) {
        if reaped.is_none() {
            for child in children() {
                let _ = kill_process(child, Signal::KILL);
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }
}

fn children() -> impl Iterator<Item = Pid> {
    let me = std::process::id().to_string();
    std::fs::read_dir("/proc").into_iter().flatten().filter_map(move |entry| {
        let entry = entry.ok()?;
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // The line reads `pid (name) state parent ...`, and the name can hold anything.
        (String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(1)? == me).then_some(pid)
    })
}
