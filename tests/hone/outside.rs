//! Tests against real outside programs. `scripts/test-extended` installs them, and gives their paths in the
//! `HONE_TEST_*` environment variables.

use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{ChildProcess, FakeModel, Project, Reply, assert_contains, calls, free_port, is_running, says};

pub(crate) fn required_env(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; run scripts/test-extended"))
}

/// Runs a command that must succeed, and returns its stdout followed by its stderr.
pub(crate) fn run_to_success(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{text}");
    text
}

/// Signals the last of the servers that hone has started. Each of them appends its process id to the file `pids`.
fn signal_latest_server(project: &Project, signal: Signal) {
    let pid = project.read("pids").lines().last().unwrap().parse().unwrap();
    kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

#[test]
#[ignore = "needs git"]
fn stock_git_shows_the_one_line_fix_and_finds_the_library_sound() {
    let project = Project::empty();
    project.ok("demo .");
    let git = |arguments: &str| {
        run_to_success(
            Command::new("git")
                .args(arguments.split(' '))
                .current_dir(project.root.join("library"))
                .env("GIT_CONFIG_GLOBAL", "/dev/null"),
        )
    };
    let shown = git("show adopted/accounting/ledger-1");
    assert_contains(&shown, "Sum every row");
    let changed: Vec<&str> = shown.lines().filter(|line| line.starts_with("+ ") || line.starts_with("- ")).collect();
    assert_eq!(changed, ["-  NR > 1 && $2 > 0 { total += $2 }", "+  NR > 1 { total += $2 }"]);
    assert_eq!(git("status --short") + &git("fsck --strict --no-dangling"), "");

    git("-c user.name=user -c user.email=user@localhost revert --no-edit HEAD");
    git("gc --quiet");
    assert_eq!(project.json("run tasks --k 1")["tasks"][0]["served"], json!(["accounting/ledger-1"]));
    assert_eq!(git("status --short"), "");
}

#[test]
#[ignore = "needs Harbor"]
fn trajectories_pass_harbors_validator() {
    let model = FakeModel::new(|request| {
        let is_subagent = request.text().starts_with("Scout.");
        match request.turn() {
            0 => calls("shell", json!({"command": "echo hello; false"})),
            1 if !is_subagent => calls("shell", "{not json"),
            2 if !is_subagent => calls("delegate", json!({"name": "scout", "prompt": "Look."})),
            _ => says("done"),
        }
    });
    let agent_project = Project::with_model(&model, "", "");
    let demo_project = Project::empty();
    agent_project.write("harness/agents/scout.md", "---\nname: scout\ndescription: Use when scouting.\n---\nScout.");
    agent_project.write(
        "harness/hooks.json",
        &json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo note"}]}]}}).to_string(),
    );
    agent_project.ok("solve tasks.jsonl");
    demo_project.ok("demo .");
    for (project, unit) in [(&agent_project, "1/d/t1/base1"), (&demo_project, "1/accounting/ledger-1/final1")] {
        project.write("trajectory.json", &project.json(&format!("show {unit}"))["trajectory"].to_string());
        let validator = ["-m", "harbor.utils.trajectory_validator", "trajectory.json"];
        assert_contains(
            run_to_success(
                Command::new(required_env("HONE_TEST_HARBOR_PYTHON")).args(validator).current_dir(&project.root),
            ),
            "is valid",
        );
    }
    assert_contains(agent_project.read("trajectory.json"), "subagent_trajectories");
}

#[test]
#[ignore = "needs llama.cpp"]
fn hone_starts_llama_cpp_restarts_it_and_stops_it() {
    let project = Project::scripted("", "", "");
    let port = free_port();
    let alias = format!("tiny-{}", fastrand::u64(..));
    let start = format!(
        "echo $$ >> pids; exec '{}' -m '{}' --alias {alias} --host 127.0.0.1 --port {port} -c 2048 -np 1 -t 1",
        required_env("HONE_TEST_LLAMA_SERVER"),
        required_env("HONE_TEST_GGUF")
    );
    let model = json!({"url": format!("http://127.0.0.1:{port}/v1"), "name": alias, "max_output": 24, "serve": ["sh", "-c", start]});
    project.write("hone.yaml", &json!({"models": {"tiny": model}, "executor": {"max_steps": 1}}).to_string());
    let daemon = project.daemon();
    assert!(!project.root.join("pids").exists(), "it started before it was needed");
    let report = project.json("solve tasks.jsonl");
    assert!(report["tokens"].as_u64() > Some(50), "{report}");
    assert_eq!(report["tokens_uncertain"], 0, "{report}");

    assert_eq!(project.read("pids").lines().count(), 1);
    signal_latest_server(&project, Signal::KILL);
    // This text is longer than the server's context, and the server refuses it in its own words.
    project.write("harness/memory.md", &"a word ".repeat(2000));
    project.hone("solve tasks.jsonl").exits(4).says("has less context than the stream's 32768 tokens");
    assert_eq!(project.read("pids").lines().count(), 2);
    assert!(is_running(&alias));

    signal_latest_server(&project, Signal::STOP);
    project.write("harness/memory.md", "");
    project.replace("hone.yaml", r#""max_output""#, r#""request_timeout":"10s","max_output""#);
    project.ok("solve tasks.jsonl");
    assert_eq!(project.read("pids").lines().count(), 3, "a server that hung was not restarted");
    daemon.signal(Signal::TERM);
    daemon.finish().exits(0);
    assert!(!is_running(&alias));
}

#[test]
#[ignore = "needs llama.cpp"]
fn init_reads_llama_cpps_limits_and_each_of_its_three_apis_streams_a_counted_reply() {
    let server_folder = Project::empty();
    let port = free_port().to_string();
    let mut command = Command::new(required_env("HONE_TEST_LLAMA_SERVER"));
    command.args(["-m", &required_env("HONE_TEST_GGUF"), "--host", "127.0.0.1", "--port", &port]);
    command.args(["-c", "4096", "-np", "2", "-t", "1", "--chat-template-file"]);
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/local-model/smollm2-tools.jinja"));
    let server = ChildProcess::spawn(command, &server_folder.root);
    server.wait_for_output("listening on");
    for api in ["openai", "responses", "anthropic"] {
        let project = Project::empty();
        project.ok(&format!("init --provider llama.cpp --model tiny --url http://127.0.0.1:{port} --api {api}"));
        assert_contains(project.read("hone.yaml"), "context: 2048 ");
        assert_contains(project.read("hone.yaml"), "concurrency: 2 ");
        project.replace("hone.yaml", "max_output: 512", "max_output: 24");
        // The doctor's check takes three turns, of which the last has a schema, and two more if no tool is called.
        let checks = project.json("doctor")["checks"].to_string();
        assert_contains(&checks, "it answers");
        assert!(!checks.contains("so hone"), "{checks}");
        let today = project.json("status")["today"].clone();
        assert_eq!(today["requests"], if checks.contains("calls a tool") { 3 } else { 5 }, "{today}");
        assert!(today["tokens"].as_u64() > Some(50), "{today}");
        assert_eq!(today["tokens_uncertain"], 0, "{today}");
    }
}

#[test]
#[ignore = "needs Ollama"]
fn ollamas_silent_cut_pauses_the_stream() {
    let mut project = Project::scripted("", "", "");
    let host = format!("127.0.0.1:{}", free_port());
    project.env.insert("HOME".into(), project.root.display().to_string());
    project.env.insert("OLLAMA_HOST".into(), host.clone());
    project.env.insert("OLLAMA_NO_CLOUD".into(), "1".into());
    project.env.insert("OLLAMA_CONTEXT_LENGTH".into(), "512".into());
    let model = json!({"url": format!("http://{host}/v1"), "name": "tiny", "max_output": 16, "serve": [required_env("HONE_TEST_OLLAMA"), "serve"]});
    project.write("hone.yaml", &json!({"models": {"tiny": model}, "executor": {"max_steps": 1}}).to_string());
    // This model takes no tools.
    project.write("templates/tools.json", "[]");
    project.write("Modelfile", &format!("FROM {}", required_env("HONE_TEST_GGUF")));
    let _daemon = project.daemon();
    project.hone("solve tasks.jsonl").exits(4).says("rejected the request").says("not found");
    run_to_success(
        Command::new(required_env("HONE_TEST_OLLAMA"))
            .args(["create", "tiny"])
            .current_dir(&project.root)
            .env_clear()
            .envs(&project.env),
    );
    project.ok("resume 1");
    project.ok("wait 1");
    let new_project = Project::empty();
    new_project
        .hone(&format!("init --provider ollama --model tiny --url http://{host}"))
        .exits(0)
        .says("a context of 512 tokens");

    project.write(
        "tasks.jsonl",
        &json!({"prompt": "Count these. ".to_owned() + &"one more word ".repeat(500)}).to_string(),
    );
    project.hone("solve tasks.jsonl").exits(4).says("cuts prompts in silence").says("OLLAMA_CONTEXT_LENGTH");
    assert_eq!(project.json("report")["rollouts"], 0);
}

/// Runs a shell script, with hone as `$0`, in a copy of a project of two tasks on a disk of 40 MB.
fn on_a_small_disk(script: &str) -> (FakeModel, String) {
    let model = FakeModel::new(|_| Reply::After(Duration::from_secs(3), says("paid for").into()));
    let project =
        Project::with_model(&model, "", "jobs: 1\nsandbox: {kind: none}\nlimits: {min_free_bytes: 8000000}").tasks(2);
    let prelude = r#"cp -r . /mnt; cd /mnt
        until_in_flight() { until $0 report --json 2>/dev/null | grep -q '"requests": 1'; do sleep 0.1; done; }"#;
    let mut sandbox = Command::new("bwrap");
    sandbox.args(["--dev-bind", "/", "/", "--size", "40000000", "--tmpfs", "/mnt", "--unshare-pid", "--proc", "/proc"]);
    sandbox.args(["timeout", "200", "sh", "-c", &format!("{prelude}\n{script}"), env!("CARGO_BIN_EXE_hone")]);
    let printed = run_to_success(sandbox.current_dir(&project.root).env("TMPDIR", project.temp_dir()));
    (model, printed)
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_disk_that_really_fills_during_a_request_loses_nothing() {
    let (model, printed) = on_a_small_disk(
        "$0 solve tasks.jsonl & until_in_flight
        cat /dev/zero > filler; wait; cat /dev/zero >> filler; $0 status; rm filler; $0 resume && $0 doctor",
    );
    assert_contains(&printed, "is nearly full");
    assert_contains(&printed, "2 of 2 done");
    assert!(!printed.contains("backup"), "{printed}");
    assert_eq!(model.requests().len(), 2 + 5, "one for each task, and the doctor's for a model that calls no tool");
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_agent_that_fills_the_disk_fails_alone() {
    // The first command writes slowly and would never stop. The second fills the disk before hone can notice.
    for fill in ["while true; do head -c 2000000 /dev/zero >> big; sleep 0.2; done", "cat /dev/zero > $HOME/big"] {
        let agent = format!("echo kept > notes; if grep -q Question.1; then {fill}; fi; echo 4");
        let settings = json!({
            "executor": {"kind": "command", "run": ["sh", "-c", agent]},
            "editor": {"kind": "command", "run": ["true"]},
            "jobs": 1,
            "sandbox": {"kind": "none"},
            "limits": {"min_free_bytes": 8_000_000},
        });
        let script = format!(
            "printf %s {} > hone.yaml; mkdir /mnt/.tmp; TMPDIR=/mnt/.tmp $0 solve tasks.jsonl; cat out/1/d/t1/notes",
            shlex::try_quote(&settings.to_string()).unwrap()
        );
        let (_, printed) = on_a_small_disk(&script);
        assert_contains(&printed, "2 of 2 done");
        assert_contains(&printed, "\nkept\n");
        let is_slow = fill.starts_with("while");
        let was_stopped = printed.contains("crashed: ") && printed.contains("it filled the disk");
        assert_eq!(was_stopped, is_slow, "{printed}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_daemon_outlasts_a_disk_that_really_fills() {
    // The script keeps filling the disk, so that it also takes the room that hone had set aside.
    let (model, printed) = on_a_small_disk(
        "$0 daemon 2> $TMPDIR/log & daemon=$!
        until grep -q listening $TMPDIR/log; do sleep 0.1; done
        $0 solve tasks.jsonl > /dev/null 2>&1 & until_in_flight
        until grep -qE 'until the ledger has room|is nearly full' $TMPDIR/log; do cat /dev/zero >> filler 2> /dev/null; done
        cat /dev/zero >> filler; sleep 2; rm filler; $0 wait 1; status=$?; kill $daemon; wait; cat $TMPDIR/log; exit $status",
    );
    assert_contains(&printed, "2 of 2 done");
    assert_eq!(model.request_count(), 2);
}

#[test]
#[ignore = "needs bubblewrap"]
fn where_user_namespaces_are_forbidden_bubblewraps_own_error_is_shown() {
    let project = Project::scripted("echo answer", "", "sandbox: {kind: bubblewrap}");
    let mut without_namespaces = Command::new("bwrap");
    without_namespaces.args(["--dev-bind", "/", "/", "--unshare-user", "--disable-userns", env!("CARGO_BIN_EXE_hone")]);
    let refused = without_namespaces.args(["solve", "tasks.jsonl"]).current_dir(&project.root).output().unwrap();
    let stderr = String::from_utf8_lossy(&refused.stderr);
    assert_contains(&stderr, "bwrap: Creating new namespace failed");
    assert_contains(&stderr, "allow unprivileged user namespaces");
}
