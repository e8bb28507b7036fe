//! Tests the API's routes against the OpenAPI description that is made from their types.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{FakeModel, Project, assert_contains, sensible};

/// These commands make a project, or start or describe a process, so no running owner could carry them out.
const COMMANDS_WITHOUT_A_ROUTE: [&str; 8] = ["init", "demo", "daemon", "worker", "ui", "completions", "help", "schema"];

/// Each row has the commands that a route serves, the route as the description names it, an address
/// to call, and a body.
const CALLS: [(&str, &str, &str, &str); 37] = [
    ("", "get /v1/activities", "/v1/activities", ""),
    ("", "get /v1/owner", "/v1/owner", ""),
    ("", "post /v1/streams/estimate", "/v1/streams/estimate", r#"{"tasks": "tasks.jsonl", "k": 2}"#),
    (
        "run evolve solve enqueue search",
        "post /v1/streams",
        "/v1/streams",
        r#"{"tasks": "tasks.jsonl", "key": "once"}"#,
    ),
    ("status", "get /v1/streams", "/v1/streams", ""),
    ("wait", "get /v1/streams/{stream}/summary", "/v1/streams/1/summary", ""),
    ("report", "get /v1/streams/{stream}", "/v1/streams/1", ""),
    ("", "get /v1/streams/{stream}/page", "/v1/streams/1/page", ""),
    ("", "post /v1/streams/{stream}/table", "/v1/streams/1/table", r#"{"out": "answers.csv"}"#),
    ("logs", "get /v1/events", "/v1/events?stream=1&after=2", ""),
    ("show diff", "get /v1/show/{id}", "/v1/show/1/d/t1", ""),
    ("", "get /v1/show/{id}", "/v1/show/1/d/t1/final1", ""),
    ("", "get /v1/show/{id}", "/v1/show/d/t1", ""),
    ("library", "get /v1/library", "/v1/library?domain=d", ""),
    ("", "post /v1/grade/estimate", "/v1/grade/estimate", r#"{"sides": {"a": [1]}}"#),
    ("", "post /v1/grade", "/v1/grade", r#"{"sides": {"a": [1]}}"#),
    ("", "post /v1/keys", "/v1/keys", r#"{"sides": {"a": [1]}, "tasks": "tasks.jsonl"}"#),
    ("eval", "post /v1/eval", "/v1/eval", r#"{"a": [1]}"#),
    ("promote", "post /v1/promotions", "/v1/promotions", r#"{"entry": "d/t1"}"#),
    ("", "post /v1/promotions/apply", "/v1/promotions/apply", r#"{"proposal": 1}"#),
    ("", "post /v1/workflows", "/v1/workflows", r#"{"kind": "apply", "proposal": 1}"#),
    ("", "get /v1/workflows", "/v1/workflows", ""),
    ("", "get /v1/workflows/{workflow}", "/v1/workflows/1?wait_past_streams=0", ""),
    ("", "get /v1/library/blame", "/v1/library/blame?file=system.md", ""),
    ("export", "post /v1/export", "/v1/export", r#"{"to": "claude", "dir": "exported"}"#),
    ("import", "post /v1/import", "/v1/import", r#"{"path": "exported", "into": "imported"}"#),
    ("", "post /v1/promotions/undo", "/v1/promotions/undo", "{}"),
    ("", "post /v1/library/note", "/v1/library/note", r#"{"about": "d", "text": "Check the sign."}"#),
    ("", "post /v1/library/revoke", "/v1/library/revoke", r#"{"about": "d/t1"}"#),
    ("index", "post /v1/index", "/v1/index", r#"{"path": "documents", "name": "notes"}"#),
    ("rank", "post /v1/rank", "/v1/rank", r#"{"corpus": "notes", "queries": ["ferry"]}"#),
    ("read", "get /v1/document", "/v1/document?file=documents/ferry.md", ""),
    (
        "harvest",
        "post /v1/harvest/sessions",
        "/v1/harvest/sessions",
        r#"{"repository": "repo", "out": "harvested", "logs": {"codex": "absent"}}"#,
    ),
    ("doctor", "post /v1/doctor", "/v1/doctor", "{}"),
    ("resume", "post /v1/streams/{stream}/resume", "/v1/streams/1/resume", r#"{"max_usd": 3}"#),
    ("gc", "post /v1/gc", "/v1/gc", r#"{"older_than_seconds": 3600}"#),
    ("", "get /v1/openapi.json", "/v1/openapi.json", ""),
];

/// These routes refuse the finished stream of this test, and other tests call them with success.
const REFUSED_CALLS: [(&str, &str, &str, &str); 10] = [
    ("verdict", "post /v1/streams/{stream}/verdict", "/v1/streams/1/verdict", r#"{"task": "d/t1", "winner": "tie"}"#),
    ("harvest", "post /v1/harvest", "/v1/harvest", r#"{"repository": "documents", "out": "harvested"}"#),
    ("pause", "post /v1/streams/{stream}/pause", "/v1/streams/1/pause", r#"{"now": true}"#),
    ("cancel", "post /v1/streams/{stream}/cancel", "/v1/streams/1/cancel", r#"{"task": "d/t1"}"#),
    ("retry", "post /v1/streams/{stream}/retry", "/v1/streams/1/retry", "{}"),
    ("episodes", "get /v1/streams/{stream}/episodes", "/v1/streams/1/episodes?min_recall=0.5", ""),
    ("", "get /v1/streams/{stream}/turns", "/v1/streams/1/turns?episode=1/d/t1/base1", ""),
    (
        "questions",
        "post /v1/questions",
        "/v1/questions",
        r#"{"corpus": "notes", "out": "questions.jsonl", "count": 1}"#,
    ),
    ("", "post /v1/embed", "/v1/embed", r#"{"model": "absent", "texts": ["ferry"]}"#),
    ("", "get /v1/download/{stream}/{domain}/{task}/{unit}", "/v1/download/1/d/t1/final1?path=absent", ""),
];

fn finished_project(model: &FakeModel) -> Project {
    let project = Project::with_model(model, "", "").rows([json!({"answer": "exactly 4"})]);
    project.write("documents/ferry.md", "The ferry sails at dawn.");
    project.repository(&[("a.txt", "a")]);
    project.ok("run tasks.jsonl");
    project
}

#[track_caller]
fn assert_matches_schema(value: &Value, content: &Value, description: &Value, route: &str) {
    let mut schema = content["content"]["application/json"]["schema"].clone();
    // The schema of a value that may be anything is `true`.
    if schema.is_object() {
        schema["components"] = description["components"].clone();
    }
    let validator = jsonschema::validator_for(&schema).unwrap();
    let errors: Vec<_> =
        validator.iter_errors(value).map(|error| format!("{}: {error}", error.instance_path())).collect();
    assert!(errors.is_empty(), "{route}: {errors:?}");
}

#[test]
fn every_route_takes_and_gives_what_its_description_says() {
    let model = FakeModel::new(sensible);
    let project = finished_project(&model);
    let _daemon = project.daemon();
    let (_, description) = project.api("GET /v1/openapi.json", "");
    let successes = CALLS.map(|call| (call, 200, "200"));
    let refusals = REFUSED_CALLS.map(|call| (call, 400, "default"));
    for ((_, route, address, body), expected_status, response) in successes.into_iter().chain(refusals) {
        let (method, path) = route.split_once(' ').unwrap();
        let operation = &description["paths"][path][method];
        if method == "post" {
            assert_matches_schema(&serde_json::from_str(body).unwrap(), &operation["requestBody"], &description, route);
        }
        let (status, answer) = project.api(&format!("{} {address}", method.to_uppercase()), body);
        assert_eq!(status, expected_status, "{route}: {answer}");
        assert_matches_schema(&answer, &operation["responses"][response], &description, route);
    }

    let mut described = BTreeSet::new();
    let mut operation_ids = BTreeSet::new();
    for (path, operations) in description["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            described.insert(format!("{method} {path}"));
            operation_ids.insert(operation["operationId"].as_str().unwrap());
        }
    }
    assert_eq!(operation_ids.len(), described.len(), "two routes share an id");
    let called: BTreeSet<_> = CALLS.iter().chain(&REFUSED_CALLS).map(|(_, route, ..)| route.to_string()).collect();
    assert_eq!(described, called);
    assert_contains(project.read("answers.csv"), "exactly 4");
    assert_eq!(project.read("imported/system.md").trim(), "Be exact.");
    assert_eq!(project.api_text("GET /v1/download/1/d/t1/final1", ""), (200, "exactly 4".into()));
}

#[test]
fn every_command_that_works_on_a_project_has_a_route() {
    let help = Project::empty().ok("--help");
    let command = Regex::new(r"(?m)^  ([a-z]+)  ").unwrap();
    let commands = BTreeSet::from_iter(command.captures_iter(&help).map(|found| found.get(1).unwrap().as_str()));
    let served = CALLS.iter().chain(&REFUSED_CALLS).flat_map(|(commands, ..)| commands.split_whitespace());
    assert_eq!(commands, served.chain(COMMANDS_WITHOUT_A_ROUTE).collect());
}

#[test]
#[ignore = "needs openapi-spec-validator"]
fn a_published_validator_accepts_the_description() {
    let project = Project::scripted("echo answer", "", "");
    let _daemon = project.daemon();
    let (_, description) = project.api_text("GET /v1/openapi.json", "");
    project.write("openapi.json", &description);
    let validator = std::env::var("HONE_TEST_OPENAPI_VALIDATOR").unwrap();
    assert_contains(project.shell(".", &format!("{validator} openapi.json")), "OK");
}
