//! Ends a unit's whole process tree when the guest ends, or when hone closes the pipe or dies.

use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};

pub fn run(arguments: impl Iterator<Item = OsString>) -> Result<()> {
    // A session of its own keeps the user's terminal, and its Ctrl-C, away from the unit.
    rustix::process::setsid()?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let guest = Pid::from_child(&Command::new(std::env::current_exe()?).arg(super::GUEST).args(arguments).spawn()?);
    std::thread::spawn(move || {
        // Asking for no event leaves the requests to the guest, and still reports a closed pipe.
        let stdin = std::io::stdin();
        while poll(&mut [PollFd::new(&stdin, PollFlags::empty())], None) == Err(Errno::INTR) {}
        let _ = kill_process(guest, Signal::KILL);
    });
    while wait(WaitOptions::empty())?.is_none_or(|(ended, _)| ended != guest) {}
    end_orphans();
    Ok(())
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
