//! What `--dry-run` says that a stream will cost, with and without earlier streams.

use serde_json::{Value, json};

use crate::support::{FakeModel, Project, Reply, Request, micro_usd, says, sensible};
use crate::tools_outside::{TOOL_KINDS, project_using};

/// Returns each part's class, its number of units, its basis and its stream.
fn sources(estimate: &Value) -> Value {
    let parts = estimate["cost_parts"].as_array().unwrap().iter();
    parts.map(|part| json!([part["class"], part["units"], part["basis"], part["from_stream"]])).collect()
}

/// Asserts that a part's floor for one unit is at most the size of a real request, and over half of it.
#[track_caller]
fn assert_is_close_floor(part: &Value, request: &Request) {
    let floor_bytes = 4 * part["tokens"].as_u64().unwrap() / part["units"].as_u64().unwrap();
    let real_bytes = request.body.to_string().len() as u64;
    assert!((real_bytes / 2..=real_bytes).contains(&floor_bytes), "{part}: {floor_bytes} of {real_bytes} bytes");
}

#[test]
fn with_no_earlier_run_the_floor_is_near_each_units_first_request() {
    let model = FakeModel::new(sensible);
    let project = Project::with_model(&model, "", "");
    let estimate = project.json("run tasks.jsonl --dry-run");
    assert!(estimate["cost"].is_null());
    project.hone("run tasks.jsonl --dry-run").says("a floor of $").says("one request a unit");
    project.ok("run tasks.jsonl");
    let requests = model.requests();
    for (index, role) in ["rollout", "propose", "choose", "record"].into_iter().enumerate() {
        let request = requests.iter().find(|request| request.role() == role).unwrap();
        assert_is_close_floor(&estimate["cost_parts"][index], request);
    }
    assert!(micro_usd(&estimate["cost_floor"]["usd"]) < model.billed());
}

#[test]
fn the_floor_grows_with_the_harness_and_the_tasks() {
    let model = FakeModel::new(sensible);
    let project = Project::with_model(&model, "", "").rows([json!({"prompt": "Why?"})]);
    let floor =
        |project: &Project| project.json("solve tasks.jsonl --dry-run")["cost_floor"]["tokens"].as_u64().unwrap();
    let small = floor(&project);
    project.write("harness/system.md", &"Why?".repeat(500));
    let project = project.rows([json!({"prompt": "Why?".repeat(1001)})]);
    assert_eq!(floor(&project), small + 500 + 1000);
}

#[test]
fn a_solve_prices_the_rollouts_of_a_run_at_todays_prices() {
    let model = FakeModel::new(sensible);
    let project = Project::with_model(&model, "", "").tasks(2);
    project.ok("solve tasks.jsonl");
    let estimate = project.json("run tasks.jsonl --dry-run");
    let floors = [json!(["session", 6, "floor", null]), json!(["selection", 2, "floor", null])];
    assert_eq!(sources(&estimate)[0], json!(["rollout", 8, "same_executor", 1]));
    assert_eq!(sources(&estimate).as_array().unwrap()[1..3], floors);
    assert_eq!(micro_usd(&estimate["cost_parts"][0]["usd"]), 4 * model.billed());
    assert_eq!(estimate["cost"]["from_stream"], 1);
    project.hone("run tasks.jsonl --dry-run").says("or more, since part is a floor");

    project.replace("hone.yaml", "{input: 1, output: 2}", "{input: 10, output: 20}");
    project.replace("hone.yaml", "name: fake", "name: dearer");
    let estimate = project.json("solve tasks.jsonl --dry-run");
    assert_eq!(sources(&estimate), json!([["rollout", 2, "same_agent", 1]]));
    assert_eq!(micro_usd(&estimate["cost"]["usd"]), 10 * model.billed());
    assert!(estimate["cost_floor"].is_null());

    project.replace("hone.yaml", "usd_per_million: {input: 10, output: 20}, ", "");
    assert!(project.json("solve tasks.jsonl --dry-run")["cost"]["usd"].is_null());
}

#[test]
fn each_domain_is_priced_by_its_own_runs_and_its_own_executor() {
    let model = FakeModel::new(sensible);
    let project = Project::with_model(&model, "", "domains: {own: {executor: {kind: command, run: ['true']}}}");
    let project = project.rows(["a", "b", "c", "own"].map(|domain| json!({"domain": domain})));
    project.ok("solve tasks.jsonl --only a/*");
    project.ok("solve tasks.jsonl --only b/*");
    let expected = json!([
        ["rollout", 1, "same_executor", 1],
        ["rollout", 2, "same_executor", 2],
        ["rollout", 1, "unmetered", null]
    ]);
    assert_eq!(sources(&project.json("solve tasks.jsonl --dry-run")), expected);
}

#[test]
fn streams_are_pooled_and_a_crash_prices_nothing() {
    let model = FakeModel::new(|request| {
        let input = if request.text().contains("Large") { 1000 } else { 200 };
        Reply::Costing(input, 0, says("4").into())
    });
    let script = "ask(sys.argv[1]); sys.exit(sys.argv[1] == 'Crash')";
    let project = crate::own_agent::project_with_script(&model, script, "run: [python3, agent.py, '{prompt}']");
    let project = project.rows(["Large 1", "Large 2", "Large 3", "Tiny", "Crash"].map(|text| json!({"prompt": text})));
    let figures = || {
        let part = &project.json("solve tasks.jsonl --limit 1 --dry-run")["cost_parts"][0];
        json!([part["tokens"], part["sampled_units"], part["basis"], part["from_stream"]])
    };
    project.ok("solve tasks.jsonl --limit 3");
    project.hone("solve tasks.jsonl --only d/t5");
    assert_eq!(figures(), json!([1000, 3, "same_executor", 1]));
    project.ok("solve tasks.jsonl --only d/t4");
    assert_eq!(figures(), json!([800, 4, "same_executor", 3]));
    project.replace("hone.yaml", "run: [", "max_steps: 7, run: [");
    project.ok("solve tasks.jsonl --only d/t4");
    assert_eq!(figures(), json!([680, 5, "same_agent", 4]));
    project.hone("solve tasks.jsonl --dry-run").says("judging by 5 rollouts up to stream 4");
}

#[test]
#[ignore = "needs the tools"]
fn the_floor_of_each_tool_is_near_its_largest_first_request() {
    for kind in TOOL_KINDS {
        let model = FakeModel::new(sensible);
        let project = project_using(&model, kind, if kind == "claude" { "api: anthropic" } else { "" });
        let estimate = project.json("solve tasks.jsonl --dry-run");
        project.ok("solve tasks.jsonl");
        let largest = model.requests().into_iter().max_by_key(|request| request.body.to_string().len()).unwrap();
        assert_is_close_floor(&estimate["cost_parts"][0], &largest);
    }
}
