//! Times `hone enqueue` of a CSV file, and reads the daemon's peak memory.
#![expect(clippy::disallowed_methods, reason = "the benchmark starts the binary")]

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

const SETTINGS: &str = "executor: {kind: command, run: [sleep, '600']}\neditor: {kind: command, run: ['true']}";

fn enqueue(tasks: usize) -> Result<Duration> {
    let folder = tempfile::tempdir()?;
    let rows = (0..tasks).map(|n| {
        format!(
            "t{n},d{},\"A shop sold {n} pens at 3 dollars each. What did it take in, in dollars?\",{}\n",
            n % 10,
            3 * n
        )
    });
    fs::write(folder.path().join("tasks.csv"), "id,domain,question,answer\n".to_owned() + &rows.collect::<String>())?;
    fs::write(folder.path().join("hone.yaml"), SETTINGS)?;
    fs::create_dir(folder.path().join("harness"))?;
    fs::write(folder.path().join("harness/system.md"), "")?;
    let hone = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hone"));
        command.args(arguments).current_dir(folder.path());
        command
    };
    let mut daemon = hone(&["daemon"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    std::thread::sleep(Duration::from_secs(1));
    let started = Instant::now();
    let enqueued = hone(&["enqueue", "tasks.csv"]).output()?;
    let (time, status) = (started.elapsed(), fs::read_to_string(format!("/proc/{}/status", daemon.id()))?);
    daemon.kill()?;
    daemon.wait()?;
    ensure!(enqueued.status.success(), "{}", String::from_utf8_lossy(&enqueued.stderr));
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).context("no peak")?;
    println!(
        "{tasks} tasks: {time:.2?}, and {} MB in the daemon at its peak",
        peak.trim().parse::<u64>()? * 1024 / 1_000_000
    );
    Ok(time)
}

fn main() -> Result<()> {
    let (few, many) = (enqueue(100_000)?, enqueue(1_000_000)?);
    println!("ten times the tasks take {:.1} times as long", many.div_duration_f64(few));
    Ok(())
}
