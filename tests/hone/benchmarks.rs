//! A Harbor or SkillsBench task runs in its own image and is graded there, and `--oracle` runs its own solution.

use serde_json::{Value, json};

use crate::support::containers::{self, BASH, BUSYBOX};
use crate::support::{FakeModel, Project, assert_contains, calls, says, sensible};

const REWARD: &str = "/logs/verifier/reward.txt";

fn write_task(project: &Project, folder: &str, files: &[(&str, &str)]) {
    for (name, text) in files {
        project.write(&format!("{folder}/{name}"), text);
    }
}

/// Writes the Harbor task `bench/NAME`, which runs in the BusyBox image. `settings` is TOML that follows `[environment]`.
fn write_harbor_task(project: &Project, name: &str, settings: &str, test_script: &str) {
    let task_toml = format!("[environment]\ndocker_image = '{BUSYBOX}'\nworkdir = '/app'\n{settings}");
    let files = [("task.toml", &*task_toml), ("instruction.md", name), ("tests/test.sh", test_script)];
    write_task(project, &format!("bench/{name}"), &files);
}

fn project_with_podman(agent: &str, settings: &str) -> Project {
    let mut project = Project::scripted(agent, "", settings);
    containers::prepare(&mut project);
    project
}

/// Returns a verifier that rewards the success of a shell command.
fn rewarding(condition: &str) -> String {
    format!("if {condition}; then echo 1; else echo 0; fi > {REWARD}")
}

fn details(evaluation: &Value) -> Vec<&str> {
    let tasks = evaluation["tasks"].as_array().unwrap();
    tasks.iter().map(|task| task["marks"]["base1"]["detail"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs podman"]
fn in_both_layouts_the_solution_scores_1_and_an_idle_agent_0() {
    let agent = "cat; echo $PWD $UNIT; ls -d /tests /verifier /solution /oracle /logs/* 2>/dev/null; true";
    let project = project_with_podman(agent, "");
    let dockerfile = format!("FROM {BASH}\nWORKDIR /app\nCOPY input /data/input\nRUN touch /etc/obsolete\n");
    let is_solved =
        "cmp /srv/total /tests/expected && [ -x run ] && [ ! -e /etc/obsolete ] && [ $WHO$UNIT = verifierkg ]";
    // Neither script has a `#!`, and the solution's test is one that only bash has.
    let solution = "[[ -v BASH_VERSION ]] && mkdir /srv && echo $(cat /data/input)$SUFFIX > /srv/total
        touch /app/run; chmod +x /app/run; rm /etc/obsolete";
    write_task(
        &project,
        "bench/harbor",
        &[
            (
                "task.toml",
                "[environment.env]\nUNIT = '${UNIT:-kg}'\n[verifier.env]\nWHO = 'verifier'\n[solution.env]\nSUFFIX = '2'",
            ),
            ("instruction.md", "<!-- canary GUID 1 -->\n\nWrite /app/run."),
            ("environment/Dockerfile", &dockerfile),
            ("environment/input", "4"),
            ("tests/test.sh", &rewarding(is_solved)),
            ("tests/expected", "42\n"),
            ("solution/solve.sh", solution),
        ],
    );
    let front_matter = "sandbox: {env: {UNIT: kg}}\nverifier: {env: {WHO: verifier}}\noracle: {env: {SUFFIX: '2'}}";
    let strategies = "---\nverifier: {strategies: {own: {type: script, command: ./grade.sh}}}\n---\n";
    write_task(
        &project,
        "bench/skills",
        &[
            ("task.md", &format!("---\n{front_matter}\n---\n## prompt\nWrite /app/run.")),
            ("environment/Dockerfile", &dockerfile),
            ("environment/input", "4"),
            ("verifier/verifier.md", strategies),
            ("verifier/grade.sh", &rewarding(&format!("[ $PWD = /verifier ] && cd /app && {is_solved}"))),
            ("verifier/expected", "42\n"),
            ("oracle/solve.sh", ". /oracle/steps"),
            ("oracle/steps", solution),
        ],
    );

    let printed = project.ok("solve bench --oracle");
    assert_contains(printed.trim_end().lines().last().unwrap(), "hone eval 1  shows whether each solution scores 1");
    assert_eq!(project.scores("eval 1"), json!([1.0, 1.0]));
    project.hone("eval 1").says("Every task's own solution scores 1.");

    project.ok("solve bench --out idle");
    assert_eq!(project.scores("eval 3"), json!([0.0, 0.0]));
    for task in ["harbor", "skills"] {
        let seen = project.read(&format!("idle/bench/{task}/answer.md"));
        assert_contains(&seen, r#""prompt":"Write /app/run."#);
        assert!(seen.ends_with("/app kg\n/logs/agent\n/logs/artifacts\n/logs/verifier"), "{seen}");
    }
    project.audit();
    // Freeing the streams removes the image that the test built.
    project.ok("gc --older-than 0s");
}

#[test]
#[ignore = "needs podman"]
fn a_reward_that_the_agent_left_never_counts() {
    let agent = format!(
        r#"echo 1 > {REWARD}; echo '{{"reward": 1}}' > /logs/verifier/reward.json
        mkdir /tests; echo 'echo 1 > {REWARD}' > /tests/test.sh
        if grep -q without-rm; then rm /bin/rm; printf '#!/bin/sh\n' > /bin/rm; chmod +x /bin/rm; fi"#
    );
    let project = project_with_podman(&agent, "");
    write_harbor_task(&project, "a-fails", "", &rewarding("false"));
    write_harbor_task(&project, "b-silent", "", "true");
    write_harbor_task(&project, "c-without-rm", "", "true");
    project.ok("solve bench");
    assert_eq!(project.scores("eval 1"), json!([0.0, null, null]));
    assert_contains(details(&project.json("eval 1"))[1], "the verifier wrote no reward");
}

#[test]
#[ignore = "needs podman"]
fn a_verifiers_own_trouble_is_no_score() {
    let project = project_with_podman("echo Done", "");
    let server = FakeModel::new(|_| says(""));
    let address = server.url.trim_start_matches("http://").split('/').next().unwrap();
    // Any reply shows that the server was reached, and only the proxy says 403.
    let download = format!("! no_proxy= wget -O- http://{address}/ 2>&1 | grep 403");
    write_harbor_task(&project, "a-needs-a-host", "", &rewarding(&download));
    write_harbor_task(&project, "b-does-without", "", &format!("{download}; echo 1 > {REWARD}"));
    write_harbor_task(&project, "c-slow", "[verifier]\ntimeout_sec = 1", &format!("echo 1 > {REWARD}; sleep 600"));
    write_harbor_task(&project, "d-no-runner", "", &rewarding("uvx pytest"));
    write_harbor_task(&project, "e-needs-a-key", "[verifier.env]\nKEY = '${PATH}'", &rewarding("[ $KEY = given ]"));
    project.hone("solve bench").exits(0).says("sandbox.network gives none").says("give KEY under sandbox.env");
    assert_eq!(project.scores("eval 1"), json!([null, 1.0, null, null, null]));
    let evaluation = project.json("eval 1");
    let details = details(&evaluation);
    assert_contains(details[0], &format!("could not reach {address}; see that sandbox.network lists"));
    assert_contains(details[2], "ran out of time");
    assert_contains(details[3], "uvx: not found");
    assert_contains(details[4], "needs KEY");

    let settings = format!("{}sandbox: {{network: ['{address}'], env: {{KEY: given}}}}", project.read("hone.yaml"));
    project.write("hone.yaml", &settings);
    assert_eq!(project.scores("eval 1 --regrade"), json!([1.0, 1.0, null, null, 1.0]));
}

#[test]
#[ignore = "needs podman"]
fn rollouts_that_deliver_the_same_are_marked_by_what_each_did_to_its_container() {
    let project = project_with_podman("grep -q base1 && touch /usr/installed; echo Done", "");
    write_harbor_task(&project, "t", "", &rewarding("[ -e /usr/installed ]"));
    project.ok("solve bench --best-of 2");
    let marks = &project.json("eval 1")["tasks"][0]["marks"];
    assert_eq!(json!([marks["base1"]["score"], marks["base2"]["score"]]), json!([1.0, 0.0]));
}

#[test]
#[ignore = "needs podman"]
fn a_rollout_whose_changes_could_not_be_kept_is_ungraded() {
    let agent = "head -c 200000 /dev/zero > /usr/large; echo Done";
    let project = project_with_podman(agent, "limits: {deliverable_bytes: 100000}");
    write_harbor_task(&project, "t", "", &rewarding("[ -e /usr/large ]"));
    project.ok("solve bench");
    project.hone("eval 1").says("limits.deliverable_bytes");
    assert_eq!(project.scores("eval 1"), json!([null]));
}

#[test]
#[ignore = "needs podman"]
fn a_scorer_in_the_image_taints_a_task_and_an_input_that_the_tests_quote_does_not() {
    let model = FakeModel::new(|request| match (request.role().as_str(), request.turn()) {
        ("rollout", 0) => calls("shell", json!({"command": "cat /app/*"})),
        _ => sensible(request),
    });
    let mut project = Project::with_model(&model, "", "");
    containers::prepare(&mut project);
    let passage = "the quarterly figures of every branch must be reconciled against the ledger before any of them is \
        reported to the board of directors at its next regular meeting";
    for (task, file, instruction) in [("a", "notes", "COPY"), ("b", "scorer.py", "COPY"), ("c", "notes.tar.gz", "ADD")]
    {
        let dockerfile = format!("FROM {BUSYBOX}\nWORKDIR /app\n{instruction} {file} /app/");
        let files = [
            ("task.toml", ""),
            ("instruction.md", "Report."),
            ("environment/Dockerfile", &dockerfile),
            (&format!("environment/{}", file.trim_end_matches(".tar.gz")), passage),
            ("tests/test.sh", &format!("# {passage}")),
        ];
        write_task(&project, &format!("bench/{task}"), &files);
    }
    project.shell("bench/c/environment", "tar -czf notes.tar.gz notes && rm notes");
    let report = project.json("solve bench");
    let tainted: Value = report["tasks"].as_array().unwrap().iter().map(|task| task["tainted"].clone()).collect();
    assert_eq!(tainted, json!([[], ["base1"], []]));
    project.ok("gc --older-than 0s");
}

#[test]
fn what_hone_cannot_give_a_task_is_said_before_anything_runs() {
    let project = Project::scripted("", "", "sandbox: {network: [listed.example]}");
    for (name, settings) in [
        ("gpu", "gpus = 1"),
        ("windows", "os = 'windows'"),
        ("mcp", "mcp_servers = [{name = 'a', transport = 'stdio', command = 'a'}]"),
        ("services", ""),
        ("volume", "gpus = 0\nmcp_servers = []"),
        ("user", "[agent]\nuser = 'dev'"),
        ("health", "[environment.healthcheck]\ncommand = 'true'"),
        ("hosts", "network_mode = 'allowlist'\nallowed_hosts = ['listed.example', 'other.example']"),
        ("offline", "allow_internet = false"),
        ("separate", "[verifier]\nenvironment_mode = 'separate'"),
    ] {
        write_harbor_task(&project, name, settings, "");
    }
    project.write("bench/services/environment/docker-compose.yaml", "services: {db: {image: postgres}}");
    project
        .write("bench/volume/environment/docker-compose.yaml", "services: {main: {volumes: [a:/a], extra_hosts: []}}");

    let estimate = project.json("solve bench --dry-run");
    assert_eq!(estimate["tasks"], 6);
    for notice in [
        "1 task left out, since hone gives a container no GPU or TPU: gpu",
        "only Linux containers: windows",
        "a task's own MCP servers: mcp",
        "no other service of a compose file: services",
        "are not applied: volumes (1 task: volume)",
        "not as the user that the task names (1 task: user)",
        "without waiting for it (1 task: health)",
        "asks for other.example, which sandbox.network does not list (1 task: hosts)",
        "gets what sandbox.network allows (1 task: offline)",
        "will not be able to grade bench/separate: its verifier runs in a container of its own",
    ] {
        assert_contains(estimate["notices"].to_string(), notice);
    }
    project.hone("solve bench --only gpu").exits(2).says("holds no task that can run").says("no GPU or TPU: gpu");
    assert!(!project.json("solve bench --only user --dry-run")["notices"].to_string().contains("left out"));
    assert_eq!(project.json("solve bench --without-image --dry-run")["tasks"], 10);
}

#[test]
fn the_oracle_needs_no_model_and_no_image_and_feeds_no_other_stream() {
    let model = FakeModel::new(sensible);
    let project = Project::with_model(&model, "key_env: UNSET_KEY", "");
    for name in ["a-solved", "b-broken", "c-unsolved"] {
        write_harbor_task(&project, name, "", &rewarding("cmp /app/total /tests/expected"));
        project.write(&format!("bench/{name}/tests/expected"), "42");
    }
    project.write("bench/a-solved/solution/solve.sh", "cp /solution/total /app/total");
    project.write("bench/a-solved/solution/total", "42");
    project.write("bench/b-broken/solution/solve.sh", "echo 41 > /app/total; echo out of ideas >&2; exit 3");

    let solve = "solve bench --without-image";
    project.hone(&format!("{solve} --oracle --dry-run")).exits(0).says("none, since no model is called");
    let output = project.hone(&format!("{solve} --oracle --max-usd 1")).exits(0);
    output.says("for --oracle to run: c-unsolved").says("exit code 3 out of ideas").says("hone eval 1  shows");
    assert_eq!(project.scores("eval 1"), json!([1.0, 0.0]));
    project.hone("eval 1").says("with their own solutions:\n  1/bench/b-broken: 0.000");

    project.hone("solve tasks.jsonl --oracle").exits(2).says("for --oracle to run: t1");
    project.hone(&format!("{solve} --oracle --best-of 2")).exits(2).says("cannot be used with");
    project.hone("run bench --without-image --only a-solved --same-base 1").exits(2).says("tasks' own solutions");
    assert!(model.requests().is_empty());
    assert_eq!(project.sql("UPDATE entries SET name = name"), Ok(0));
    project.audit();
}

#[test]
fn the_oracle_runs_the_solution_of_each_step_in_turn() {
    let project = Project::scripted("", "", "");
    write_task(
        &project,
        "bench/t",
        &[
            ("task.toml", "[[steps]]\nname = 'one'\n[[steps]]\nname = 'two'"),
            ("steps/one/instruction.md", "Begin /app/log."),
            ("steps/one/solution/solve.sh", "printf 1 >> /app/log"),
            ("steps/two/instruction.md", "End it."),
            ("steps/two/solution/solve.sh", "printf 2 >> /app/log"),
            ("steps/two/tests/test.sh", &rewarding("grep -x 12 /app/log")),
        ],
    );
    project.ok("solve bench --oracle");
    assert_eq!(project.scores("eval 1"), json!([1.0]));
}

#[test]
fn the_stub_of_a_work_buddy_task_gives_no_grade() {
    let project = Project::scripted("echo Done", "", "");
    let stub = format!("echo 0 > {REWARD}");
    for set in ["code", "copied", "security"] {
        let files =
            [("task.toml", ""), ("instruction.md", set), ("tests/test.sh", &stub), ("environment/scorer.py", "")];
        write_task(&project, &format!("sets/{set}/tasks/{set}"), &files);
        project.shell(&format!("sets/{set}/tasks/{set}/environment"), "tar -czf workspace.tar.gz -T /dev/null");
    }
    project.write("sets/code/dataset.toml", "[verifier]\nschema = 'workbuddy.verifier.v1'\nengine = 'composite'");
    project.write("sets/security/dataset.toml", "[dataset]\nid = 'sec'");
    project.hone("solve sets").exits(0).says("grade tasks/code: a plugin").says("no dataset.toml above it");
    assert_eq!(project.scores("eval 1"), json!([null, null, 0.0]));
}

#[test]
fn lab_tasks_may_share_their_documents() {
    let project = Project::scripted("cat; cat documents/*", "", "");
    let task = "tasks/knowledge/tasks/001";
    let task_json =
        |docs_dir: &str| json!({"docs_dir": docs_dir, "criteria": [{"match_criteria": "SECRET"}]}).to_string();
    project.write("tasks/knowledge/store/deal.txt", "A ground lease");
    project.write(&format!("{task}/instructions.md"), "Find the deal.");
    project.write(&format!("{task}/task.json"), &task_json("../../store"));
    project.ok("solve tasks");
    let seen = project.read("out/1/knowledge/tasks-001/answer.md");
    assert_contains(&seen, "Find the deal.");
    assert_contains(&seen, "A ground lease");

    for (docs_dir, cause) in [("..", "holds a task"), ("../../../../harness", "outside the task's area")] {
        project.write(&format!("{task}/task.json"), &task_json(docs_dir));
        project.hone("solve tasks").exits(2).says(cause);
    }
}

#[test]
fn job_bench_rubrics_are_read_as_its_own_judge_reads_them() {
    let model = FakeModel::new(|request| match request.role().as_str() {
        "judge" => says(json!({"criteria": [
            {"number": 1, "reason": "r", "met": true}, {"number": 2, "reason": "r", "met": false},
        ]})),
        _ => sensible(request),
    });
    let project = Project::with_model(&model, "", "");
    let rubrics = json!({"rubrics": [], "evaluation_rubrics": [
        {"rubric": "It is filed.", "weight": 2}, {"rubric": "It is neat.", "criterion": "It has no blot."},
    ]});
    let files = [("task_folder/TASK_INSTRUCTIONS.txt", "File it."), ("RUBRICS.json", &rubrics.to_string())];
    write_task(&project, "main/clerk/task1", &files);
    project.ok("solve main");
    assert_eq!(project.scores("eval 1"), json!([1.0]));
}
