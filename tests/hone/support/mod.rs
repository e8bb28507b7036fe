//! What the tests share: a project to run hone in, a fake model for it to call, and ways to wait and to assert.

mod browser;
mod clock;
pub(crate) mod containers;
mod history;
mod http;
mod model;
mod nats;
mod project;
mod providers;
pub(crate) mod session_logs;
mod sources;
pub(crate) mod tutorial_models;
mod ui;
mod wire;

use std::time::{Duration, Instant};

pub(crate) use self::browser::{Browser, ENTER};
pub(crate) use self::clock::Clock;
pub(crate) use self::history::describes_commits;
pub(crate) use self::http::{HttpResponse, fetch, free_port};
pub(crate) use self::model::{FakeModel, Reply, Request, calls, says, sensible};
pub(crate) use self::nats::Nats;
pub(crate) use self::project::{ChildProcess, Output, Project, micro_usd};
pub(crate) use self::providers::Provider;
pub(crate) use self::sources::{ItemPath, SourceFile};
pub(crate) use self::ui::Ui;

/// Waits until the condition holds. `what` describes the condition, for the message if it never does.
#[track_caller]
pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "it never came true that {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub(crate) fn assert_contains(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "`{part}` is not in:\n{}", text.as_ref());
}

/// Returns whether any process has this word as one of its arguments.
pub(crate) fn is_running(word: &str) -> bool {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let mut command_lines = processes.filter_map(|process| std::fs::read(process.path().join("cmdline")).ok());
    command_lines.any(|line| line.split(|&byte| byte == 0).any(|argument| argument == word.as_bytes()))
}
