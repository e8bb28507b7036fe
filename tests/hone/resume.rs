//! A stream that is killed at any moment and then resumed ends as an undisturbed one does.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::{ChildProcess, FakeModel, Project, Reply, assert_contains, sensible, wait_until};

/// What a finished stream leaves behind.
#[derive(PartialEq)]
struct FinalState {
    deliverables: BTreeMap<String, Vec<u8>>,
    library_trees: BTreeMap<String, String>,
    library_commits: usize,
}

fn two_tasks(model: &FakeModel) -> Project {
    Project::with_model(model, "", "").tasks(2)
}

fn has_stream(project: &Project) -> bool {
    project.hone("status 1").code == 0
}

/// Returns the command that carries on after a kill, which may have come before the stream was recorded.
fn next_command(project: &Project) -> &'static str {
    if has_stream(project) { "resume" } else { "run tasks.jsonl" }
}

/// Audits the project and its bill, and returns its state.
fn checked_final_state(project: &Project, model: &FakeModel) -> FinalState {
    project.audit();
    let (settled, uncertain) = project.spent(1);
    assert!((settled..=settled + uncertain).contains(&model.billed()));
    let library = project.library();
    assert!(library.statuses(None).unwrap().is_empty(), "the library's files are not those of main");
    let mut history = library.revwalk().unwrap();
    history.push_head().unwrap();
    FinalState {
        deliverables: project.files("out"),
        library_trees: project.library_trees(),
        library_commits: history.count(),
    }
}

/// Returns the final state of a run that nothing disturbs, and how long that run took.
fn undisturbed_run() -> (FinalState, Duration) {
    let model = FakeModel::new(sensible);
    let started = Instant::now();
    let project = two_tasks(&model);
    project.ok("run tasks.jsonl");
    let time = started.elapsed();
    (checked_final_state(&project, &model), time)
}

#[test]
#[cfg(debug_assertions)]
fn a_crash_at_any_commit_boundary_changes_nothing() {
    let (expected, _) = undisturbed_run();
    let next_boundary = AtomicUsize::new(1);
    let crash_until_none_fires = || {
        let mut boundaries = Vec::new();
        loop {
            let model = FakeModel::new(sensible);
            // Units run one at a time. Otherwise commits would be grouped differently in each run, and a boundary
            // could be missed.
            let mut project = Project::with_model(&model, "", "jobs: 1").tasks(2);
            project.env.insert("HONE_CRASH_AT".into(), next_boundary.fetch_add(1, Ordering::SeqCst).to_string());
            let crashed = project.hone("run tasks.jsonl");
            if crashed.code == 0 {
                return boundaries;
            }
            let crashed = crashed.exits(-9).says("crashing at boundary");
            boundaries.push(crashed.stderr.lines().last().unwrap().to_owned());
            project.env.clear();
            project.ok(next_command(&project));
            assert!(checked_final_state(&project, &model) == expected, "{boundaries:?}");
        }
    };
    let boundaries = std::thread::scope(|scope| {
        let threads = [scope.spawn(crash_until_none_fires), scope.spawn(crash_until_none_fires)];
        threads.map(|thread| thread.join().unwrap()).concat()
    });
    assert!(boundaries.len() > 60, "{}", boundaries.len());
    for name in ["ledger commit", "delivery", "adopted branch", "library branch"] {
        assert_contains(boundaries.join("\n"), name);
    }
}

#[test]
fn a_hundred_random_kills_change_nothing() {
    let (expected, run_time) = undisturbed_run();
    let mut kills = 0;
    while kills < 100 {
        let model = FakeModel::new(sensible);
        let project = two_tasks(&model);
        for round in 1.. {
            let run = project.start(next_command(&project));
            // The kill may come later in each round, so that a machine which has slowed down still gets to the end.
            let longest_share = 0.4 + 0.02 * f64::from(round);
            std::thread::sleep(run_time.mul_f64(fastrand::f64() * longest_share));
            let ended = run.kill();
            if ended.code == 0 {
                break;
            }
            ended.exits(-9);
            kills += 1;
        }
        assert!(checked_final_state(&project, &model) == expected);
    }
}

#[test]
fn a_first_signal_lets_units_finish_and_a_second_cuts_them() {
    let model = FakeModel::new(|request| match request.number {
        0 => Reply::After(Duration::from_secs(3), sensible(request).into()),
        1 | 2 => Reply::Stall,
        _ => sensible(request),
    });
    let project = Project::with_model(&model, "", "");
    let run = project.start("run tasks.jsonl -v");
    run.wait_for_output("started");
    wait_until("a request is in flight", || model.requests().len() == 1);
    run.signal(Signal::INT);
    run.finish().exits(4).says("hint: hone resume 1");
    assert_eq!(project.json("report")["rollouts"], 1);
    let (_, uncertain) = project.spent(1);
    assert_eq!(uncertain, 0);

    let run = project.start("resume");
    wait_until("two requests stall", || model.requests().len() == 3);
    run.signal(Signal::TERM);
    run.wait_for_output("again");
    run.signal(Signal::TERM);
    run.finish().exits(4).says("uncertain");
    assert_eq!(project.json("show 1/d/t1/propose-inv1")["attempts"][0]["ending"], "cut");
    project.hone("solve tasks.jsonl").exits(0).says("`hone resume 1` carries that one on");
    assert_eq!(project.json("resume")["stream"], 1);
}

#[test]
fn a_stream_keeps_its_frozen_copy_and_a_new_one_reuses_nothing() {
    let model = FakeModel::new(sensible);
    let project = Project::with_model(&model, "", "");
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
    let sent_since =
        |first: usize| -> String { model.requests()[first..].iter().map(|request| request.body.to_string()).collect() };
    let changes = ["new input", "new template", "new harness", "new model"];

    project.ok("resume --max-tokens 1000000");
    let sent_by_old_stream = sent_since(0);
    assert!(sent_by_old_stream.contains("old input"));
    assert!(changes.iter().all(|change| !sent_by_old_stream.contains(change)));
    let (settled, _) = project.spent(1);
    assert_eq!(settled, model.billed());

    let earlier_requests = model.requests().len();
    assert_eq!(project.json("run tasks")["rollouts_reused"], 0);
    let sent_by_new_stream = sent_since(earlier_requests);
    assert!(changes.iter().all(|change| sent_by_new_stream.contains(change)));
}

/// git takes a lock by making a file, and gives it up by a link or a rename: a kill between them leaves the file.
#[test]
#[ignore = "needs strace"]
fn a_kill_while_git_holds_any_lock_changes_nothing() {
    let command = "run tasks.jsonl --experiment x";
    let new_project = || {
        Project::scripted(
            "cat .harness/memory.md > out.txt; true",
            "case $role in invariant) echo m > .harness/memory.md;; esac",
            "selection: paper",
        )
    };
    let undisturbed = new_project();
    undisturbed.ok(command);
    let branch_files =
        ["main", "exp/x/main", "base/harness", "exp/x/adopted/d/t1"].map(|name| format!(".git/refs/heads/{name}"));
    let other_files = [".git-draft/.git/config", ".git-draft/.git/HEAD", ".git/index"].map(String::from);
    for file in branch_files.iter().chain(&other_files) {
        let project = new_project();
        let mut strace = std::process::Command::new("strace");
        strace.args(["-f", "-o", "/dev/null", "-e", "inject=/^(link|rename):signal=KILL", "-P"]);
        strace.arg(project.root.join(format!("library/{file}.lock"))).arg(env!("CARGO_BIN_EXE_hone"));
        strace.args(command.split(' ')).current_dir(&project.root).env("TMPDIR", project.temp_dir());
        assert_eq!(ChildProcess::spawn(strace, &project.temp_dir()).finish().code, -9, "{file}");
        project.ok(if has_stream(&project) { "resume" } else { command });
        assert_eq!(project.library_trees(), undisturbed.library_trees(), "{file}");
        assert!(project.library().statuses(None).unwrap().is_empty(), "{file}");
    }
}
