//! What each command and route prints, in a project whose model, tasks and order of work never vary.
//!
//! After a change that users are meant to see, `UPDATE_EXPECT=1 cargo test snapshots` rewrites the files in `snapshots/`.

use std::fmt::Write;

use expect_test::expect_file;
use regex::Regex;
use serde_json::json;

use crate::support::{FakeModel, Project, Reply, Request, says, sensible};

/// Each pattern matches something that differs from run to run or from machine to machine.
const VARYING_TEXT: [(&str, &str); 9] = [
    (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", "[time]"),
    (r#""(at|created_at|started_at|ended_at|pid|bytes)": \d+"#, r#""$1": [number]"#),
    (r#""seconds": [\d.e-]+"#, r#""seconds": [number]"#),
    (r"\b[0-9a-f]{64}\b", "[hash]"),
    (r"\b[0-9a-f]{40}\b", "[commit]"),
    (r"\+[0-9a-f]{12}\b", "+[build]"),
    (r"(?m)^warning: agents run under the weaker sandbox.*\n", ""),
    (r"\b(bubblewrap|landlock)\b", "[sandbox]"),
    (r"[\d.]+ (KiB|MiB|B) in", "[size] in"),
];

/// The commands and requests that a test has made, each with all that it printed.
struct Transcript {
    project: Project,
    text: String,
}

impl Transcript {
    fn new(project: Project) -> Self {
        Self { project, text: String::new() }
    }

    fn run(&mut self, arguments: &str) {
        let output = self.project.hone(arguments);
        writeln!(self.text, "$ hone {arguments}\n{}", output.stdout).unwrap();
        if !output.stderr.is_empty() {
            writeln!(self.text, "-- standard error\n{}", output.stderr).unwrap();
        }
        writeln!(self.text, "-- exit {}\n", output.code).unwrap();
    }

    fn run_as_text_and_json(&mut self, arguments: &str) {
        self.run(arguments);
        self.run(&format!("{arguments} --json"));
    }

    fn request(&mut self, route: &str, body: &str) {
        let (status, answer) = self.project.api(route, body);
        writeln!(self.text, "> {route} {body}\n< {status} {answer:#}\n").unwrap();
    }

    fn assert_matches(self, name: &str) {
        let mut text = self.text.replace(self.project.root.to_str().unwrap(), "[project]");
        for (pattern, placeholder) in VARYING_TEXT {
            text = Regex::new(pattern).unwrap().replace_all(&text, placeholder).into_owned();
        }
        let path = format!("{}/tests/hone/snapshots/{name}.txt", env!("CARGO_MANIFEST_DIR"));
        expect_file![path].assert_eq(&text);
    }
}

fn model_reply(request: &Request) -> Reply {
    match request.role().as_str() {
        "distil" => {
            says(json!({"edits": [{"path": "system.md", "old": "", "new": "Be exact."}], "notes": "One rule."}))
        }
        _ => sensible(request),
    }
}

/// One unit runs at a time, so that events always come in the same order.
fn project_with_two_tasks(model: &FakeModel) -> Project {
    let project = Project::with_model(model, "", "jobs: 1\nwindow: 1");
    let grader = json!({"grader": "grep -q exactly"});
    let held_out =
        (1..=6).map(|number| json!({"id": number, "prompt": format!("Sum {number}."), "grader": "grep -q exactly"}));
    project.write("held-out.jsonl", &held_out.map(|row| format!("{row}\n")).collect::<String>());
    project.rows([grader, json!({"answer": "exactly 4"})])
}

#[test]
fn running_a_stream_and_reading_its_records() {
    let model = FakeModel::new(model_reply);
    let mut transcript = Transcript::new(project_with_two_tasks(&model));
    transcript.run("status");
    transcript.run_as_text_and_json("run tasks.jsonl --dry-run");
    transcript.run("run tasks.jsonl");
    transcript.run("solve tasks.jsonl --best-of 2 --same-base 1 --out answers.csv");
    transcript.run("run tasks.jsonl --dry-run --k 2");
    transcript.run("logs 1/d/t1");
    for command in ["status", "status 2", "wait 1", "report 1", "show 2", "show 1/d/t2", "show d/t1", "diff d/t1"] {
        transcript.run_as_text_and_json(command);
    }
    for unit in ["base1", "propose-inv1", "inv1", "compose1", "select", "reflect"] {
        transcript.run(&format!("show 1/d/t1/{unit}"));
    }
    transcript.run("show 1/d/t1/final1 --json");
    transcript.run_as_text_and_json("library list");
    transcript.run_as_text_and_json("gc --older-than 0s --dry-run");
    transcript.assert_matches("streams");
}

#[test]
fn grading_and_comparing_streams() {
    let model = FakeModel::new(model_reply);
    let mut transcript = Transcript::new(project_with_two_tasks(&model));
    transcript.project.ok("run tasks.jsonl");
    transcript.project.ok("solve tasks.jsonl");
    transcript.run_as_text_and_json("eval 1 --dry-run");
    transcript.run_as_text_and_json("eval 1");
    transcript.run_as_text_and_json("eval 2 1");
    transcript.run("eval 1 --regrade --no-judge");
    transcript.run("eval 1 --keys tasks.jsonl");
    transcript.run("eval 3");
    transcript.run("status");
    transcript.run("logs 3");
    transcript.assert_matches("evaluation");
}

#[test]
fn promoting_tracing_and_revoking_an_entry() {
    let model = FakeModel::new(model_reply);
    let mut transcript = Transcript::new(project_with_two_tasks(&model));
    transcript.project.ok("run tasks.jsonl");
    transcript.run_as_text_and_json("promote d/t1 --dry-run");
    transcript.run("promote d/t1 --trial held-out.jsonl --max-tokens 1");
    transcript.run("promote --proposal 1 --trial held-out.jsonl");
    transcript.run_as_text_and_json("library blame system.md");
    transcript.run("export --to claude exported");
    transcript.run("import exported --into imported --json");
    transcript.run("promote --undo");
    transcript.run("promote d/t1 --json");
    transcript.run("promote --undo --json");
    transcript.run("promote --domain d --dry-run");
    transcript.run_as_text_and_json("library note d 'Check the sign.'");
    transcript.run_as_text_and_json("library revoke d/t1 --reason stale");
    transcript.run("promote d/t1");
    transcript.assert_matches("promotion");
}

#[test]
fn pausing_at_a_cap_and_refusing_bad_input() {
    let model = FakeModel::new(model_reply);
    let mut transcript = Transcript::new(project_with_two_tasks(&model));
    for command in [
        "report",
        "run absent.jsonl",
        "run tasks.jsonl --k 0",
        "enqueue tasks.jsonl",
        "solve tasks.jsonl --max-usd 0.001",
        "status",
        "resume 1",
        "cancel 1/d/t2",
        "resume 1 --max-usd 5",
        "pause 1",
        "retry 1",
        "retry 1",
        "show 1/d/absent",
        "show 7",
        "promote d/t1",
        "promote --undo",
    ] {
        transcript.run(command);
    }
    transcript.assert_matches("steering");
}

#[test]
fn the_routes_of_the_daemon() {
    let model = FakeModel::new(model_reply);
    let mut transcript = Transcript::new(project_with_two_tasks(&model));
    let _daemon = transcript.project.daemon();
    transcript.request("GET /v1/owner", "");
    transcript.request("POST /v1/streams", r#"{"tasks": "tasks.jsonl", "k": 1, "max_usd": 20, "key": "once"}"#);
    transcript.project.ok("wait 1");
    transcript.request("POST /v1/streams", r#"{"tasks": "tasks.jsonl", "key": "once"}"#);
    transcript.request("POST /v1/grade", r#"{"sides": {"a": [1]}}"#);
    transcript.project.ok("wait 2");
    for (route, body) in [
        ("POST /v1/grade", r#"{"sides": {"a": [1]}}"#),
        ("POST /v1/eval", r#"{"a": [1]}"#),
        ("POST /v1/keys", r#"{"sides": {"a": [1]}, "tasks": "tasks.jsonl"}"#),
        ("GET /v1/streams", ""),
        ("GET /v1/streams/1", ""),
        ("GET /v1/events?stream=2&after=0", ""),
        ("GET /v1/show/d/t1", ""),
        ("GET /v1/show/1/d/t1/select", ""),
        ("POST /v1/streams/1/resume", r#"{"max_usd": 30}"#),
        ("POST /v1/streams/1/pause", r#"{"now": true}"#),
        ("POST /v1/streams/1/cancel", r#"{"task": "d/t1"}"#),
        ("POST /v1/streams/1/retry", ""),
        ("POST /v1/promotions", r#"{"entry": "d/t1"}"#),
        ("POST /v1/promotions/apply", r#"{"proposal": 1}"#),
        ("POST /v1/promotions/apply", r#"{"proposal": 1}"#),
        ("POST /v1/promotions/undo", r#"{"entry": "d/t1"}"#),
        ("POST /v1/promotions", r#"{"domain": "d"}"#),
        ("POST /v1/library/note", r#"{"about": "d", "text": "Check the sign."}"#),
        ("POST /v1/library/revoke", r#"{"about": "d/t1"}"#),
        ("POST /v1/gc", r#"{"older_than_seconds": 3600, "dry_run": true}"#),
        ("POST /v1/streams", "{}"),
        ("POST /v1/gc", "{"),
        ("GET /v1/absent", ""),
    ] {
        transcript.request(route, body);
    }
    transcript.assert_matches("routes");
}
