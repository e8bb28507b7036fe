//! Tests a fleet, with a daemon, real workers and a real NATS server.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::evolve::{EVOLVE, TASKS, learns_to_be_exact};
use crate::outside::run_to_success;
use crate::search::{PAPERS, searcher, with_documents};
use crate::support::{
    ChildProcess, FakeModel, Nats, Project, Reply, Request, assert_contains, calls, containers, fetch, free_port,
    is_running, says, sensible, wait_until,
};

/// A worker process in a project of its own. Its API key serves as its name, so the model can tell who is asking.
struct Worker {
    process: ChildProcess,
    project: Project,
}

impl Worker {
    fn of(model: &FakeModel, nats: &Nats, key: &str) -> Self {
        Self::start(Project::with_model(model, "key_env: KEY, concurrency: 1", "jobs: 2"), nats, key)
    }

    fn start(mut project: Project, nats: &Nats, key: &str) -> Self {
        project.env.insert("KEY".into(), key.into());
        let process = project.start(&format!("worker --nats {}", nats.url));
        process.wait_for_output("connected");
        Self { process, project }
    }
}

fn fleet_settings(nats: &Nats) -> String {
    format!("nats: {{url: '{}', lease: 4s}}", nats.url)
}

/// Makes a project that has no API key, so that only its workers can call the model.
fn keyless_project(model: &FakeModel, nats: &Nats, settings: &str) -> Project {
    Project::with_model(model, "key_env: KEY", &format!("{}\n{settings}", fleet_settings(nats)))
}

/// Returns the workers that `hone status` lists.
fn workers(project: &Project) -> Vec<Value> {
    project.json("status")["workers"].as_array().unwrap().clone()
}

fn makes_files(request: &Request) -> Reply {
    match (request.role().as_str(), request.turn()) {
        ("rollout", 0) => calls("shell", json!({"command": "touch empty; seq 400000 > large.txt"})),
        _ => sensible(request),
    }
}

#[test]
#[ignore = "needs nats-server"]
fn every_fault_ends_in_the_library_of_a_local_run() {
    // Each fault is injected while the request with this number is in flight.
    const SLOW_REQUEST: usize = 9;
    let behaviour = |request: &Request| {
        let reply = match (request.role().as_str(), request.turn()) {
            ("rollout", 0) => calls("shell", json!({"command": "echo 2 + 2"})),
            _ => sensible(request),
        };
        let delay = Duration::from_millis(if request.number == SLOW_REQUEST { 2500 } else { 50 });
        Reply::After(delay, reply.into())
    };
    let model = FakeModel::new(behaviour);
    let local = Project::with_model(&model, "", "k: 2").tasks(2);
    local.ok("run tasks.jsonl");

    for fault in ["none", "killed worker", "frozen worker", "restarted server", "amnesic server", "restarted daemon"] {
        let model = FakeModel::new(behaviour);
        let mut nats = Nats::start("");
        let project = keyless_project(&model, &nats, "k: 2").tasks(2);
        let fleet = ["0", "1", "2"].map(|key| Worker::of(&model, &nats, key));
        let mut daemon = project.daemon();
        wait_until("all three are listed", || workers(&project).len() == 3);
        project.ok("enqueue tasks.jsonl");
        wait_until("a slow request is in flight", || model.requests().len() > SLOW_REQUEST);
        let busy_index: usize = model.requests()[SLOW_REQUEST].key.parse().unwrap();
        let busy_worker = &fleet[busy_index].process;
        match fault {
            "killed worker" => busy_worker.signal(Signal::KILL),
            "frozen worker" => {
                busy_worker.signal(Signal::STOP);
                daemon.wait_for_output("until its lease ended");
                busy_worker.signal(Signal::CONT);
            }
            "restarted server" | "amnesic server" => {
                nats.kill();
                daemon.wait_for_output("NATS: disconnected");
                if fault == "amnesic server" {
                    nats.lose_storage();
                }
                nats.restart();
            }
            "restarted daemon" => {
                daemon.kill();
                daemon = project.daemon();
            }
            _ => {}
        }
        wait_until("the stream is done", || {
            let stream = project.json("status 1");
            assert!(stream["paused_by"] != "outage", "{fault}: {stream}");
            stream["state"] == "done"
        });
        let survivors = if fault == "killed worker" { 2 } else { 3 };
        wait_until("the surviving workers are listed", || workers(&project).len() == survivors);
        let (settled, uncertain) = project.spent(1);
        assert!(settled <= model.billed() && model.billed() <= settled + uncertain, "{fault}");
        if fault == "none" {
            assert_eq!(settled, model.billed());
            assert_eq!(uncertain, 0);
            let keys_used: BTreeSet<_> = model.requests().into_iter().map(|request| request.key).collect();
            assert_eq!(keys_used.len(), 3);
        } else if !fault.ends_with("server") {
            assert!(settled < model.billed(), "{fault}: the interrupted request is billed as uncertain");
        }
        assert_eq!(project.library_trees(), local.library_trees(), "{fault}");
        assert!(project.files("out") == local.files("out"), "{fault}");
        drop(daemon);
        project.audit();
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_late_result_is_dropped_and_what_it_cost_stays_billed() {
    let answer = |request: &Request| says(format!("from {}", request.key));
    let model = FakeModel::new(move |request| match request.number {
        0 => calls("shell", json!({"command": "true"})),
        1 => Reply::After(Duration::from_secs(2), answer(request).into()),
        _ => answer(request),
    });
    let nats = Nats::start("");
    let project = keyless_project(&model, &nats, "");
    let late = Worker::of(&model, &nats, "late");
    let run = project.start("solve tasks.jsonl");
    wait_until("its last request is in flight", || model.requests().len() == 2);
    late.process.signal(Signal::STOP);
    run.wait_for_output("the stream waits, since no worker can take");
    let _other = Worker::of(&model, &nats, "other");
    run.finish().exits(0);
    let _daemon = project.daemon();
    let (settled, uncertain) = project.spent(1);
    late.process.signal(Signal::CONT);
    wait_until("it is back", || workers(&project).len() == 2);

    assert_eq!(project.read("out/1/d/t1/answer.md"), "from other");
    assert_eq!(project.spent(1), (settled, uncertain));
    assert!(settled < model.billed() && model.billed() <= settled + uncertain);
    let attempts = project.json("show 1/d/t1/base1")["attempts"].clone();
    assert_eq!(attempts[0]["ending"], "outage");
    assert_eq!(attempts[1]["ending"], "recorded");
    assert_ne!(attempts[0]["worker"], attempts[1]["worker"]);
    assert_contains(
        project.ok("show 1/d/t1/base1"),
        &format!("recorded on {}", attempts[1]["worker"].as_str().unwrap()),
    );
    assert_eq!(model.requests().len(), 3);
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_checks_itself_with_the_daemon_of_the_day() {
    let model = FakeModel::new(|request| match request.number {
        0 => Reply::Stall,
        1 => Reply::Status(401, "not now"),
        _ => sensible(request),
    });
    let nats = Nats::start("");
    let project = keyless_project(&model, &nats, "");
    let _worker = Worker::of(&model, &nats, "key");
    let daemon = project.daemon();
    project.ok("enqueue tasks.jsonl");
    wait_until("it stalls", || model.requests().len() == 1);
    daemon.kill();
    let _daemon = project.daemon();
    wait_until("it is done", || project.json("status 1")["state"] == "done");
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_with_a_broken_server_sits_out_and_leaves_no_evidence() {
    for (status, error) in [(404, "model not found"), (400, "This model's maximum context length is 512 tokens")] {
        let model = FakeModel::new(sensible);
        let nats = Nats::start("");
        let broken = FakeModel::new(move |_| Reply::Status(status, error));
        let project = keyless_project(&model, &nats, "").tasks(2);
        project.replace("hone.yaml", "lease: 4s", "lease: 60s");
        let _daemon = project.daemon();
        let _bad = Worker::of(&broken, &nats, "bad");
        project.ok("enqueue tasks.jsonl");
        wait_until("it sits out", || {
            project.json("status 1")["waiting"].as_str().is_some_and(|why| why.contains("sits out"))
        });
        assert_contains(project.ok("status 1"), "stream 1: waiting");
        let _good = Worker::of(&model, &nats, "good");
        project.ok("wait 1");
        let report = project.json("report");
        assert_eq!(report["fallbacks"], 0, "{report}");
        assert!(report["waiting"].is_null(), "{report}");
        assert_eq!(report["tasks"][0]["learned"]["adopted"], true);
    }
}

#[test]
#[ignore = "needs nats-server and podman"]
fn a_worker_takes_only_units_whose_environment_it_can_provide() {
    let model = FakeModel::new(|request| match request.turn() {
        0 => calls("shell", json!({"command": "cat /built made"})),
        _ => says(request.last_message()),
    });
    let nats = Nats::start("");
    let project =
        keyless_project(&model, &nats, "environment: {dockerfile: image/Dockerfile, setup: echo set up > made}");
    project.write("image/Dockerfile", &format!("FROM {}\nCOPY built /built\n", containers::BUSYBOX));
    project.write("image/built", "built\n");
    let _daemon = project.daemon();

    let mut without_engine = Project::with_model(&model, "key_env: KEY", "");
    std::os::unix::fs::symlink("/usr/bin/bwrap", without_engine.temp_dir().join("bwrap")).unwrap();
    without_engine.env.insert("PATH".into(), without_engine.temp_dir().display().to_string());
    let _unable = Worker::start(without_engine, &nats, "unable");
    project.enqueue_solve();
    wait_until("it says what it lacks", || project.ok("status").contains("podman or Docker"));
    assert!(model.requests().is_empty());

    let mut with_engine = Project::with_model(&model, "key_env: KEY", "");
    containers::prepare(&mut with_engine);
    let able = Worker::start(with_engine, &nats, "able");
    project.ok("wait 1");
    assert_eq!(project.read("out/1/d/t1/answer.md"), "built\nset up");
    able.process.kill();
    assert_eq!(able.project.json("gc --older-than 0s")["environments"], 2);
}

#[test]
#[ignore = "needs nats-server"]
fn the_cap_holds_across_the_fleet() {
    let model = FakeModel::new(|request| {
        Reply::After(Duration::from_millis(500), Reply::Costing(1000, 4000, sensible(request).into()).into())
    });
    let nats = Nats::start("");
    let project = keyless_project(&model, &nats, "").tasks(30);
    let _fleet = ["0", "1", "2"].map(|key| Worker::of(&model, &nats, key));
    project.hone("solve tasks.jsonl --max-usd 0.1").exits(5);
    assert!((80_000..=100_000).contains(&model.billed()), "{}", model.billed());
    // The cap may be reached before the third worker's request overlaps with both of the others.
    assert!((2..=3).contains(&model.most_in_flight()), "{}", model.most_in_flight());
    project.ok("resume 1 --max-usd 1");
    assert_eq!(model.most_in_flight(), 3);
    assert_eq!(project.spent(1), (model.billed(), 0));
    assert_eq!(model.requests().len(), 30);
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_takes_only_what_it_has_the_model_and_the_corpus_for() {
    let model = FakeModel::new(searcher);
    let nats = Nats::start("");
    let project = with_documents(keyless_project(&model, &nats, &PAPERS.replace("corpus: c", "corpus: c, model: h1")));
    let table = |alias| format!("  {alias}: {{url: '{}', name: {alias}, key_env: KEY}}\n", model.url);
    project.replace(
        "hone.yaml",
        "editor: {",
        &format!("{}executor: {{model: fake}}\neditor: {{model: fake, ", table("h1")),
    );
    project.ok("index docs --name c");
    let gpu_project = with_documents(Project::empty());
    let _daemon = project.daemon();
    gpu_project.write("hone.yaml", &format!("models:\n{}", table("h1")));
    let gpu = Worker::start(gpu_project, &nats, "gpu");
    let _other = Worker::of(&model, &nats, "other");
    project.ok("enqueue tasks.jsonl");
    wait_until("each says what it lacks", || {
        let status = project.ok("status");
        status.contains("no model `h1`") && status.contains("no copy of the corpus `c`")
    });
    assert!(model.requests().is_empty());

    gpu.project.ok("index docs --name c");
    project.ok("wait 1");
    assert!(model.requests().iter().all(|request| (request.role() == "rollout") == (request.key == "gpu")));
    assert_eq!(project.json("report")["tasks"][0]["learned"]["adopted"], true);
}

#[test]
#[ignore = "needs nats-server"]
fn files_travel_whole_and_the_hidden_part_stays_home_but_still_screens() {
    const RUBRIC: &str = "The memo must cite the indemnity clause of the second amended lease agreement in full";
    let leaks = Arc::new(AtomicBool::new(false));
    let nats = Nats::start("");
    let model = FakeModel::new({
        let leaks = leaks.clone();
        move |request| {
            if request.role() == "rollout" && request.turn() == 0 && leaks.load(Ordering::SeqCst) {
                // The rubric is written backwards, so that it appears in the command's output and not in the command.
                let reversed: String = RUBRIC.chars().rev().collect();
                calls("shell", json!({"command": format!("echo {reversed} | rev")}))
            } else {
                makes_files(request)
            }
        }
    });
    let project = keyless_project(&model, &nats, "");
    let worker = Worker::of(&model, &nats, "sk-dummy");
    project.write("tasks/d/t/task.md", "Add.");
    project.write("tasks/d/t/task.yaml", &format!("answer: SECRET\nrubric: {RUBRIC}"));
    project.write("tasks/d/t/key/a.txt", "SECRET");
    project.write("tasks/d/t/files/input.txt", "VISIBLE");
    assert_eq!(project.json("run tasks")["tasks"][0]["tainted"], json!([]));
    assert!(project.read("out/1/d/t/large.txt").ends_with("\n400000\n"));
    assert!(project.read("out/1/d/t/empty").is_empty());
    let cached: Vec<u8> = worker.project.files(".hone").into_values().flatten().collect();
    let cached = String::from_utf8_lossy(&cached);
    assert!(nats.has_stored("VISIBLE"));
    assert!(cached.contains("VISIBLE"));
    for secret in ["SECRET", "indemnity", "sk-dummy"] {
        assert!(!nats.has_stored(secret) && !cached.contains(secret), "{secret}");
    }
    leaks.store(true, Ordering::SeqCst);
    assert_eq!(project.json("run tasks")["tasks"][0]["tainted"].as_array().unwrap().len(), 4);
    project.audit();
}

#[test]
#[ignore = "needs nats-server"]
fn a_cancel_ends_the_processes_on_a_worker_and_a_signal_lets_its_units_finish() {
    let nats = Nats::start("");
    // The random fraction lets the test tell this `sleep` from every other process.
    let seconds = format!("600.{}", fastrand::u32(..));
    let agent = format!("case $(cat) in *'Question 1'*) sleep {seconds} ;; *) sleep 3; echo 4 ;; esac");
    let project = Project::scripted(&agent, "", &fleet_settings(&nats)).tasks(2);
    let worker_project = Project::empty();
    worker_project.write("hone.yaml", "");
    let _daemon = project.daemon();
    let worker = Worker::start(worker_project, &nats, "");
    let solve = project.start("solve tasks.jsonl");
    wait_until("both run", || is_running(&seconds) && workers(&project).iter().any(|worker| worker["in_flight"] == 2));
    worker.process.signal(Signal::TERM);
    project.ok("cancel 1/d/t1");
    wait_until("it has ended", || !is_running(&seconds));
    worker.process.finish().exits(0);
    solve.finish();
    assert_eq!(project.read("out/1/d/t2/answer.md"), "4");
    assert_contains(project.ok("status"), "No worker is heard from");

    let rival = Project::scripted("", "", &fleet_settings(&nats));
    rival.hone("daemon").exits(2).says("another project is using the fleet");
    rival.replace("hone.yaml", "lease: 4s}", "lease: 4s, fleet: rival}\nsandbox: {kind: none}");
    let run = rival.start("solve tasks.jsonl");
    let rival_worker_project = Project::empty();
    rival_worker_project.write("hone.yaml", "nats: {fleet: rival}");
    let rival_worker = Worker::start(rival_worker_project, &nats, "");
    run.wait_for_output("the stream has no sandbox");
    rival_worker.project.write("hone.yaml", "sandbox: {kind: none}");
    run.finish().exits(0);
}

#[test]
#[ignore = "needs nats-server and OpenSSL"]
fn credentials_and_tls_are_used_and_checked() {
    let mut project = Project::scripted("echo 4", "", "");
    let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    for (name, options) in [("ca", ""), ("stranger", ""), ("leaf", signed)] {
        let arguments =
            format!("req -x509 -subj /CN={name} -nodes -newkey rsa:2048 -keyout {name}.key -out {name}.pem {options}");
        run_to_success(Command::new("openssl").args(arguments.split_whitespace()).current_dir(&project.root));
    }
    let root = project.root.display();
    let base_settings = project.read("hone.yaml");
    let tls = format!(
        "tls {{ cert_file: '{root}/leaf.pem', key_file: '{root}/leaf.key', ca_file: '{root}/ca.pem', verify: true }}"
    );
    let secure = Nats::start(&format!("{tls}\nauthorization {{ user: hone, password: sesame }}"));
    let with_token = Nats::start("authorization { token: sesame }");
    project.env.insert("RIGHT".into(), "sesame".into());
    project.env.insert("WRONG".into(), "barley".into());
    let right = "user: hone, password_env: RIGHT, ca: ca.pem, certificate: leaf.pem, key: leaf.key";
    for (nats, settings, refusal) in [
        (&secure, right.into(), None),
        (&secure, right.replace("RIGHT", "WRONG"), Some("check the credentials")),
        (&secure, right.replace("RIGHT", "UNSET"), Some("the variable UNSET is not set")),
        (&secure, right.replace("ca.pem", "stranger.pem"), Some("UnknownIssuer")),
        (&secure, right.replace(", certificate: leaf.pem, key: leaf.key", ""), Some("nats.certificate")),
        (&with_token, "token_env: RIGHT".into(), None),
        (&with_token, "token_env: RIGHT, ca: ca.pem".into(), Some("cannot be used")),
        (&with_token, String::new(), Some("check the credentials")),
    ] {
        project.write("hone.yaml", &format!("{base_settings}nats: {{url: '{}', {settings}}}", nats.url));
        if let Some(refusal) = refusal {
            for command in ["worker", "solve tasks.jsonl"] {
                let refused = project.hone(command).exits(2).says(refusal);
                assert!(!refused.stderr.contains("sesame"));
            }
        } else {
            let _worker = project.start("worker");
            project.ok("solve tasks.jsonl");
        }
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn prometheus_reads_the_queue_the_bill_and_the_faults() {
    let model = FakeModel::new(|request| match request.number {
        0 => Reply::Status(429, "later"),
        10.. => Reply::Stall,
        _ => sensible(request),
    });
    let project = Project::with_model(&model, "", "jobs: 1").tasks(3);
    let metrics_address = format!("127.0.0.1:{}", free_port());
    let prometheus_address = format!("127.0.0.1:{}", free_port());
    project.replace("hone.yaml", "  fake:", r#"  'a "b" \c':"#);
    let daemon = project.start(&format!("daemon --metrics {metrics_address}"));
    daemon.wait_for_output("listening");
    project.ok("enqueue tasks.jsonl");
    wait_until("a request stalls", || model.requests().len() == 11);
    let stream = project.json("status 1");
    let job = format!("{{job_name: h, scrape_interval: 1s, static_configs: [{{targets: ['{metrics_address}']}}]}}");
    project.write("scrape.yml", &format!("scrape_configs: [{job}]"));
    let mut command = Command::new("prometheus");
    command
        .args(["--config.file=scrape.yml", "--storage.tsdb.path=data", "--web.listen-address", &prometheus_address])
        .current_dir(&project.root);
    let _prometheus = ChildProcess::spawn(command, &project.temp_dir());
    let first_result = |query: &str| {
        let response =
            fetch("GET", &format!("http://{prometheus_address}/api/v1/query?query={query}"), &[], "").ok()?;
        Some(serde_json::from_str::<Value>(&response.text).ok()?["data"]["result"][0].clone())
    };
    let value = |query| first_result(query)?["value"][1].as_str()?.parse::<f64>().ok();
    wait_until("it has scraped", || value("hone_units_in_flight") == Some(1.0));
    let units = value("sum(hone_units_total)").unwrap();
    assert!(units >= 8.0);
    // The stream has 27 units, and the one that is in flight is not in the queue.
    assert_eq!(value("hone_queue_depth"), Some(27.0 - units - 1.0));
    assert_eq!(value("hone_failed_requests_total"), Some(1.0));
    assert_eq!(value("count(hone_attempts_total)"), Some(4.0));
    for (name, field) in [
        ("hone_spent_dollars_total", "usd"),
        ("hone_tokens_total", "tokens"),
        ("hone_uncertain_dollars", "usd_uncertain"),
    ] {
        assert_eq!(value(name), stream[field].as_f64(), "{name}");
    }
    assert_eq!(first_result("hone_tokens_total").unwrap()["metric"]["model"], r#"a "b" \c"#);
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_of_another_build_is_refused() {
    let model = FakeModel::new(sensible);
    let nats = Nats::start("");
    let project = keyless_project(&model, &nats, "");
    let worker_project = Project::with_model(&model, "", "");
    // A copy of the program with another source hash stands in for a build of the same version from another commit.
    let build = env!("HONE_BUILD");
    let other_build = format!("{}other", &build[..build.len() - "other".len()]);
    let program = std::fs::read(env!("CARGO_BIN_EXE_hone")).unwrap();
    let build_pattern = regex::bytes::Regex::new(&regex::escape(build)).unwrap();
    let binary = worker_project.temp_dir().join("hone");
    std::fs::write(&binary, build_pattern.replace_all(&program, other_build.as_bytes())).unwrap();
    std::fs::set_permissions(&binary, Permissions::from_mode(0o755)).unwrap();
    wait_until("the copy can start", || Command::new(&binary).arg("--version").output().is_ok());

    let _daemon = project.daemon();
    let _worker = worker_project.start_binary(&binary, &format!("worker --nats {}", nats.url));
    project.ok("enqueue tasks.jsonl");
    let refusal = format!("it is the build {other_build} of hone, and the daemon is {build}");
    wait_until("it is refused", || {
        project.json("status 1")["waiting"].as_str().is_some_and(|why| why.contains(&refusal))
    });
    assert_eq!(model.request_count(), 0);
}

#[test]
#[ignore = "needs nats-server"]
fn an_account_with_limits_is_told_what_it_lacks() {
    let server_allowing = |subjects: &str| {
        let user =
            format!("{{user: u, password: secret, permissions: {{publish: [{subjects}], subscribe: [{subjects}]}}}}");
        Nats::start(&format!("accounts {{ A {{ jetstream {{ max_bytes_required: true }}, users: [{user}] }} }}"))
    };
    let model = FakeModel::new(sensible);
    let project_on = |nats: &Nats, nats_settings: &str| {
        let settings = format!("nats: {{url: '{}', user: u, password_env: P, {nats_settings}}}", nats.url);
        let mut project = Project::with_model(&model, "", &settings);
        project.env.insert("P".into(), "secret".into());
        project
    };
    let without_files = server_allowing("'hone.hone.>', '$JS.>', '_INBOX.>'");
    project_on(&without_files, "").hone("doctor").exits(1).says("set nats.max_bytes");
    project_on(&without_files, "max_bytes: 50000000").hone("doctor").exits(1).says("publish to `$O.hone-hone.>`");

    let nats = server_allowing("'hone.hone.>', '$JS.>', '_INBOX.>', '$O.hone-hone.>'");
    let project = project_on(&nats, "max_bytes: 50000000");
    let worker_project = project_on(&nats, "max_bytes: 50000000");
    project.hone("doctor").exits(0).says("takes files");
    let _worker = worker_project.start("worker");
    project.ok("solve tasks.jsonl");
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_gets_the_files_of_a_users_own_agent_and_meters_it() {
    let model = FakeModel::new(sensible);
    let nats = Nats::start("");
    let run = "run: [python3, -m, mine, responses, streamed, '{prompt}'], files: [mine]";
    let project = keyless_project(&model, &nats, &format!("executor: {{kind: command, model: fake, {run}}}"));
    project.write("mine/__main__.py", crate::own_agent::PLAIN_AGENT);
    let _worker = Worker::of(&model, &nats, "worker");
    let _daemon = project.daemon();
    project.hone("run tasks.jsonl").exits(0).says("adopted a change to system.md");
    assert_eq!(project.spent(1), (model.billed(), 0));
}

#[test]
#[ignore = "needs nats-server"]
fn workers_evolve_the_champion_of_a_local_run() {
    let model = FakeModel::new(learns_to_be_exact);
    let local = Project::with_model(&model, "", "").tasks(TASKS);
    let expected = local.json(EVOLVE);
    assert_eq!(expected["promotions"][0]["kind"], "promoted");

    let nats = Nats::start("");
    let project = keyless_project(&model, &nats, "").tasks(TASKS);
    let _fleet = ["0", "1"].map(|key| Worker::of(&model, &nats, key));
    let _daemon = project.daemon();
    wait_until("both are listed", || workers(&project).len() == 2);
    assert_eq!(project.json(EVOLVE)["promotions"], expected["promotions"]);
    assert_eq!(project.library_trees()["champion/d"], local.library_trees()["champion/d"]);
}
