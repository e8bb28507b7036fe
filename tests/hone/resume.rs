use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::{FakeModel, Project, Reply, Running, assert_has, sensible, until};

type Result = (BTreeMap<String, Vec<u8>>, BTreeMap<String, String>, usize);

fn two_tasks(model: &FakeModel) -> Project {
    Project::with(model, "", "").tasks(2)
}

/// What carries on from wherever the project stands.
fn next_command(project: &Project) -> &'static str {
    if project.hone("status 1").code == 0 { "resume" } else { "run tasks.jsonl" }
}

/// The deliverables, the library's trees and the length of its history, once every check has passed.
fn result(project: &Project, model: &FakeModel) -> Result {
    project.audit();
    let ((settled, uncertain), library) = (project.spent(1), project.library());
    assert!(settled <= model.billed() && model.billed() <= settled + uncertain);
    assert!(library.statuses(None).unwrap().is_empty(), "the library's files are not those of main");
    let mut history = library.revwalk().unwrap();
    history.push_head().unwrap();
    (project.files("out"), project.trees(), history.count())
}

fn undisturbed() -> (Result, Duration) {
    let (model, started) = (FakeModel::new(sensible), Instant::now());
    let project = two_tasks(&model);
    project.ok("run tasks.jsonl");
    let time = started.elapsed();
    (result(&project, &model), time)
}

#[test]
#[cfg(debug_assertions)]
fn a_crash_at_any_commit_boundary_changes_nothing() {
    let (expected, next) = (undisturbed().0, AtomicUsize::new(1));
    let crash_until_none_fires = || {
        let mut boundaries = Vec::new();
        loop {
            let model = FakeModel::new(sensible);
            // One unit at a time, or commits would be grouped differently each time, and a boundary could be missed.
            let mut project = Project::with(&model, "", "jobs: 1").tasks(2);
            project.env.insert("HONE_CRASH_AT".into(), next.fetch_add(1, Ordering::SeqCst).to_string());
            let crashed = project.hone("run tasks.jsonl");
            if crashed.code == 0 {
                return boundaries;
            }
            boundaries.push(crashed.exits(-9).says("crashing at boundary").stderr.lines().last().unwrap().to_owned());
            project.env.clear();
            project.ok(next_command(&project));
            assert!(result(&project, &model) == expected, "{boundaries:?}");
        }
    };
    let boundaries = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(crash_until_none_fires)).map(|thread| thread.join().unwrap()).concat()
    });
    assert!(boundaries.len() > 60, "{}", boundaries.len());
    for name in ["ledger commit", "delivery", "adopted branch", "library branch"] {
        assert_has(boundaries.join("\n"), name);
    }
}

#[test]
fn a_hundred_random_kills_change_nothing() {
    let ((expected, time), mut kills) = (undisturbed(), 0);
    while kills < 100 {
        let model = FakeModel::new(sensible);
        let project = two_tasks(&model);
        for round in 1.. {
            let run = project.start(next_command(&project));
            // Ever later, so that a machine which has slowed down still gets to the end.
            std::thread::sleep(time.mul_f64(fastrand::f64() * (0.4 + 0.02 * f64::from(round))));
            let ended = run.kill();
            if ended.code == 0 {
                break;
            }
            ended.exits(-9);
            kills += 1;
        }
        assert!(result(&project, &model) == expected);
    }
}

#[test]
fn a_first_signal_lets_units_finish_and_a_second_cuts_them() {
    let model = FakeModel::new(|request| match request.number {
        0 => Reply::After(Duration::from_secs(3), sensible(request).into()),
        1 | 2 => Reply::Stall,
        _ => sensible(request),
    });
    let project = Project::with(&model, "", "");
    let run = project.start("run tasks.jsonl");
    run.until_it_says("started");
    until("a request is in flight", || model.requests().len() == 1);
    run.signal(Signal::INT);
    run.finish().exits(4).says("hint: hone resume 1");
    assert_eq!((project.json("report")["rollouts"].as_u64(), project.spent(1).1), (Some(1), 0));

    let run = project.start("resume");
    until("two requests stall", || model.requests().len() == 3);
    run.signal(Signal::TERM);
    run.until_it_says("again");
    run.signal(Signal::TERM);
    run.finish().exits(4).says("uncertain");
    assert_eq!(project.json("show 1/d/t1/propose-inv1")["attempts"][0]["ending"], "cut");
    project.hone("solve tasks.jsonl").exits(0).says("`hone resume 1` carries that one on");
    assert_eq!(project.json("resume")["stream"], 1);
}

#[test]
fn a_stream_keeps_its_frozen_copy_and_a_new_one_reuses_nothing() {
    let model = FakeModel::new(sensible);
    let project = Project::with(&model, "", "");
    project.write("tasks/d/t/task.md", "Add.");
    project.write("tasks/d/t/files/input.txt", "old input");
    project.hone("run tasks --max-tokens 1").exits(5);
    project.write("tasks/d/t/files/input.txt", "new input");
    project.write("templates/rollout.md", "new template");
    project.write("harness/memory.md", "new harness");
    project.replace(
        "hone.yaml",
        "name: fake, usd_per_million: {input: 1,",
        "name: new model, usd_per_million: {input: 50,",
    );
    let sent =
        |from: usize| model.requests()[from..].iter().map(|request| request.body.to_string()).collect::<String>();
    project.ok("resume --max-tokens 1000000");
    let changes = ["new input", "new template", "new harness", "new model"];
    assert!(sent(0).contains("old input") && changes.iter().all(|change| !sent(0).contains(change)));
    assert_eq!(project.spent(1).0, model.billed());
    let first = model.requests().len();
    assert_eq!(project.json("run tasks")["rollouts_reused"], 0);
    assert!(changes.iter().all(|change| sent(first).contains(change)));
}

/// git takes a lock by making a file, and gives it up by a link or a rename: a kill between them leaves the file.
#[test]
#[ignore = "needs strace"]
fn a_kill_while_git_holds_any_lock_changes_nothing() {
    let command = "run tasks.jsonl --experiment x";
    let project = || {
        Project::scripted(
            "cat .harness/memory.md > out.txt; true",
            "case $role in invariant) echo m > .harness/memory.md;; esac",
            "selection: paper",
        )
    };
    let undisturbed = project();
    undisturbed.ok(command);
    let references =
        ["main", "exp/x/main", "base/harness", "exp/x/adopted/d/t1"].map(|name| format!(".git/refs/heads/{name}"));
    let files = [".git-draft/.git/config", ".git-draft/.git/HEAD", ".git/index"].map(String::from);
    for file in references.iter().chain(&files) {
        let project = project();
        let mut strace = std::process::Command::new("strace");
        strace.args(["-f", "-o", "/dev/null", "-e", "inject=/^(link|rename):signal=KILL", "-P"]);
        strace.arg(project.root.join(format!("library/{file}.lock"))).arg(env!("CARGO_BIN_EXE_hone"));
        strace.args(command.split(' ')).current_dir(&project.root).env("TMPDIR", project.scratch());
        assert_eq!(Running::of(strace, &project.scratch()).finish().code, -9, "{file}");
        project.ok(if next_command(&project) == "resume" { "resume" } else { command });
        assert_eq!(project.trees(), undisturbed.trees(), "{file}");
        assert!(project.library().statuses(None).unwrap().is_empty(), "{file}");
    }
}
