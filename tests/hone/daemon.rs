//! Tests the daemon: its sole ownership of a project, and the commands that feed and control its streams.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{FakeModel, Project, Reply, assert_contains, sensible, wait_until};

/// Returns a model and a flag. The model answers no request that arrives while the flag is set, as it is at first.
fn stalling_model() -> (FakeModel, Arc<AtomicBool>) {
    let stalls = Arc::new(AtomicBool::new(true));
    let model = FakeModel::new({
        let stalls = stalls.clone();
        move |request| if stalls.load(Ordering::SeqCst) { Reply::Stall } else { sensible(request) }
    });
    (model, stalls)
}

#[test]
fn the_daemon_is_the_one_owner_and_runs_what_is_enqueued() {
    let model = FakeModel::new(sensible);
    let project = Project::with_model(&model, "", "").tasks(2);
    project.hone("enqueue tasks.jsonl").exits(3).says("hone daemon");
    let daemon = project.daemon();
    project.hone("daemon").exits(1).says(&format!("process {} is its daemon", daemon.child.id()));
    assert_eq!(project.root.join(".hone").metadata().unwrap().permissions().mode() & 0o777, 0o700);

    assert_eq!(project.ok("enqueue tasks.jsonl --k 2"), "1\n");
    assert!(project.ok("logs -f 1").ends_with("stream 1: done\n"));
    assert_eq!(project.json("wait 1")["rollouts"], 16);
    assert!(project.ok("logs 1/d/t2").lines().all(|line| line.contains("d/t2")));
    assert_eq!(project.json("solve tasks.jsonl")["stream"], 2);
    project.audit();

    daemon.signal(Signal::TERM);
    let output = daemon.finish().exits(0);
    let logs: Vec<Value> = output.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(logs.iter().any(|line| line["stream"] == 1 && line["task"] == "d/t2" && line["unit"] == "final2"));
}

#[test]
fn the_api_gives_the_same_values_as_the_commands() {
    let model = FakeModel::new(sensible);
    let project = Project::with_model(&model, "", "");
    let _daemon = project.daemon();
    let (_, created) = project.api("POST /v1/streams", r#"{"lines": {"text": "{\"prompt\": \"p\"}"}, "max_usd": 2}"#);
    assert_eq!(created["stream"], 1);
    project.ok("wait");
    for (route, command) in
        [("streams/1", "report 1"), ("streams", "status"), ("show/1/default/task-1/inv1", "show 1/default/task-1/inv1")]
    {
        assert_eq!(project.api(&format!("GET /v1/{route}"), ""), (200, project.json(command)));
    }
    for (request, body, expected_status) in [
        ("POST /v1/streams", "{", 400),
        ("POST /v1/streams", r#"{"tasks": "tasks.jsonl", "max_usd": -1}"#, 400),
        ("POST /v1/streams", r#"{"tasks": "tasks.jsonl", "to": 1, "k": 2}"#, 400),
        ("POST /v1/streams/7/pause", "", 400),
        ("GET /v2", "", 404),
    ] {
        let (status, problem) = project.api(request, body);
        assert_eq!(status, expected_status, "{request} {body}: {problem}");
        assert!(problem["hint"].is_string(), "{request} {body}: {problem}");
    }
}

#[test]
fn a_live_stream_runs_as_its_lines_come_and_a_key_makes_a_repeat_harmless() {
    let project = Project::scripted("echo answer", "", "");
    let _daemon = project.daemon();
    let mut feed = project.start("enqueue - --key monday");
    writeln!(feed.child.stdin.as_ref().unwrap(), r#"{{"prompt": "one"}}"#).unwrap();
    feed.wait_for_output("1\n");
    assert_eq!(project.json("wait 1")["tasks_done"], 1);
    let rest = "not JSON\n\n{\"prompt\": \"two\"}\n";
    feed.child.stdin.take().unwrap().write_all(rest.as_bytes()).unwrap();
    feed.finish().exits(2).says("line 2").says("added 2 tasks");

    let feed_again = |text: &str| {
        let run = project.start("enqueue - --key monday");
        run.child.stdin.as_ref().unwrap().write_all(text.as_bytes()).unwrap();
        run.finish()
    };
    feed_again("{\"prompt\": \"one\"}\n{\"prompt\": \"mended\"}\n\n{\"prompt\": \"two\"}\n")
        .exits(0)
        .says("added 1 task to stream 1, and passed over 2");
    feed_again("{\"prompt\": \"another\"}\n").exits(2).says("was used for other tasks");
    assert_eq!(project.ok("enqueue tasks.jsonl --to 1"), "1\n");
    project.hone("enqueue tasks.jsonl --to 1").exits(2).says("has a task d/t1 already");
    assert_eq!(project.json("wait 1")["tasks_done"], 4);
    assert_eq!(project.json("show 1/default/task-3")["prompt"], "mended");
    project.audit();
}

#[test]
fn streams_can_be_paused_resumed_cancelled_and_retried() {
    let (model, stalls) = stalling_model();
    let project = Project::with_model(&model, "", "").tasks(2);
    let _daemon = project.daemon();
    let wait_for_requests = |count| wait_until("a request stalls", || model.requests().len() == count);
    project.ok("enqueue tasks.jsonl");
    wait_for_requests(1);
    assert_contains(project.ok("pause 1"), "stream 1: pausing");
    assert_eq!(project.json("pause 1 --now")["state"], "paused");
    project.ok("cancel 1/d/t2");
    assert_eq!(project.json("retry 1/d/t2")["state"], "paused");
    project.hone("wait 1").exits(4);
    project.ok("resume 1");
    wait_for_requests(2);
    project.ok("cancel 1/d/t1");
    wait_for_requests(3);
    assert_contains(model.requests()[2].text(), "Question 2");
    assert_eq!(project.json("cancel 1")["tasks_cancelled"], 2);
    project.hone("resume 1").exits(2).says("hone retry 1");
    project.hone("enqueue tasks.jsonl --to 1").exits(2);

    stalls.store(false, Ordering::SeqCst);
    project.ok("retry 1/d/t2");
    assert_eq!(project.json("wait 1")["tasks_done"], 1);
    project.ok("retry 1");
    assert_eq!(project.json("wait 1")["tasks_done"], 2);
    project.hone("retry 1").exits(2).says("no failed or cancelled task");
    project.audit();
}

#[test]
fn a_new_daemon_carries_on_what_a_kill_interrupted_but_not_what_the_user_paused() {
    let (model, stalls) = stalling_model();
    let project = Project::with_model(&model, "", "");
    let daemon = project.daemon();
    project.ok("enqueue tasks.jsonl");
    project.ok("enqueue tasks.jsonl");
    wait_until("both stall", || model.requests().len() == 2);
    project.ok("pause 2");
    daemon.kill();
    project.hone("wait 1").exits(4).says("hone resume 1");
    stalls.store(false, Ordering::SeqCst);
    let _daemon = project.daemon();
    project.ok("wait 1");
    assert_eq!(project.json("status 2")["paused_by"], "user");
}

#[test]
fn a_run_takes_its_stream_over_when_the_owner_goes() {
    let (model, stalls) = stalling_model();
    let project = Project::with_model(&model, "", "");
    let first = project.start("solve tasks.jsonl");
    wait_until("the first stalls", || model.requests().len() == 1);
    let second = project.start("solve tasks.jsonl");
    wait_until("the second stalls", || model.requests().len() == 2);
    stalls.store(false, Ordering::SeqCst);
    first.kill();
    second.finish().exits(0).says("takes it over");
    let status = project.json("status");
    let states: Value = status["streams"].as_array().unwrap().iter().map(|stream| stream["state"].clone()).collect();
    assert_eq!(states, json!(["paused", "done"]));
}

#[test]
fn streams_share_the_jobs_and_a_long_path_is_no_obstacle() {
    let model = FakeModel::new(|request| Reply::After(Duration::from_millis(100), sensible(request).into()));
    let mut project = Project::with_model(&model, "", "jobs: 2").tasks(60);
    let long_path = project.root.with_file_name("x".repeat(150));
    std::fs::rename(&project.root, &long_path).unwrap();
    project.root = long_path;
    let _daemon = project.daemon();
    let long = project.start("solve tasks.jsonl -v");
    long.wait_for_output("started");
    project.write("short.jsonl", r#"{"prompt": "the short stream"}"#);
    project.ok("solve short.jsonl");
    long.finish().exits(0);
    assert!(!model.requests().last().unwrap().text().contains("the short stream"));
    assert_eq!(model.most_in_flight(), 2);
}

#[test]
fn gc_and_a_mistake_in_the_settings_disturb_no_unit_in_flight() {
    let (model, _) = stalling_model();
    let project = Project::with_model(&model, "", "");
    let daemon = project.daemon();
    let run = project.start("solve tasks.jsonl");
    wait_until("a request stalls", || model.requests().len() == 1);
    project.write(".hone/store/00/of-a-unit-in-flight", "");
    assert_eq!(project.json("gc --older-than 0s")["files"], 0);

    project.replace("hone.yaml", "editor:", "max_usd_per_dya: 1\neditor:");
    project.hone("status").exits(0).says("unknown key `max_usd_per_dya`");
    daemon.wait_for_output("the last valid settings stay in force");
    daemon.signal(Signal::TERM);
    // Two signals that arrive together count as one.
    daemon.wait_for_output("stopping");
    daemon.signal(Signal::TERM);
    daemon.finish().exits(0);
    run.finish().exits(4).says("hone resume 1");
    assert_eq!(model.requests().len(), 1, "the command took over from a daemon that was stopped");
}

#[test]
fn a_retry_is_refused_once_another_stream_has_its_folder() {
    let model = FakeModel::new(|request| if request.number == 0 { Reply::Stall } else { sensible(request) });
    let project = Project::with_model(&model, "", "");
    let run = project.start("solve tasks.jsonl --out answers");
    wait_until("it stalls", || model.requests().len() == 1);
    project.ok("cancel 1");
    run.finish().exits(4);
    project.ok("solve tasks.jsonl --out answers");
    project.hone("retry 1").exits(2).says("stream 2 has since been given the --out of stream 1");
}
