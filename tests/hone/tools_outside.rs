//! Runs the real Claude Code, Codex and OpenCode, each inside hone's sandbox, with a dummy key and the fake provider.

use serde_json::{Value, json};

use crate::outside::required_env;
use crate::support::{FakeModel, Project, Reply, Request, assert_contains, calls, containers, says, sensible};

pub(crate) const TOOL_KINDS: [&str; 3] = ["claude", "codex", "opencode"];
/// The kind `agent` is hone's built-in agent.
pub(crate) const EXECUTOR_KINDS: [&str; 4] = ["claude", "codex", "opencode", "agent"];

fn executor_settings(kind: &str) -> String {
    let tools = required_env("HONE_TEST_TOOLS");
    let program =
        if kind == "agent" { String::new() } else { format!("program: '{tools}/{kind}/node_modules/.bin/{kind}'") };
    format!("{{kind: {kind}, {program}}}")
}

pub(crate) fn project_using(model: &FakeModel, kind: &str, model_settings: &str) -> Project {
    let settings = format!("key_env: FAKE_KEY, context: 200000, {model_settings}");
    let mut project = Project::with_model(model, &settings, &format!("executor: {}", executor_settings(kind)));
    project.env.insert("FAKE_KEY".into(), "sk-dummy".into());
    project
}

/// Calls the first of these tools that the request offers.
pub(crate) fn call_first_offered(request: &Request, choices: &[(&str, Value)]) -> Reply {
    let offered_tools = request.body["tools"].to_string();
    let is_offered = |name: &str| {
        let without_namespace = name.rsplit('.').next().unwrap();
        offered_tools.contains(&format!("\"name\":\"{without_namespace}\""))
    };
    let (name, arguments) = choices.iter().find(|(name, _)| is_offered(name)).unwrap();
    calls(name, arguments)
}

/// Runs a command with the executor's shell tool, whatever its name is.
pub(crate) fn call_shell(request: &Request, command: &str) -> Reply {
    let arguments = json!({"command": command});
    call_first_offered(
        request,
        &[
            ("exec_command", json!({"cmd": command})),
            ("Bash", arguments.clone()),
            ("bash", arguments.clone()),
            ("shell", arguments),
        ],
    )
}

/// Plays an agent that uses each component of the harness in `fixtures/code-words`: the skill, the script, the hook and
/// the subagent.
fn uses_every_component(request: &Request) -> Reply {
    let text = request.text();
    let subagent_prompt = "Your word?";
    let delegated = json!({"description": "d", "prompt": subagent_prompt, "subagent_type": "word-keeper"});
    match request.turn() {
        _ if text.contains("and do nothing else") => says("Mine is secret."),
        0 => {
            let read = json!({"cmd": "cat ~/.codex/skills/code-word/SKILL.md"});
            call_first_offered(
                request,
                &[
                    ("Skill", json!({"skill": "code-word"})),
                    ("skill", json!({"name": "code-word"})),
                    ("exec_command", read),
                ],
            )
        }
        1 => call_shell(request, "sh .harness/scripts/word.sh | tee word.txt"),
        2 => call_shell(request, "echo knock > knocked.txt"),
        3 => {
            let spawn =
                ("multi_agent_v1.spawn_agent", json!({"agent_type": "word-keeper", "message": subagent_prompt}));
            call_first_offered(
                request,
                &[
                    spawn,
                    ("Agent", delegated.clone()),
                    ("task", delegated),
                    ("delegate", json!({"name": "word-keeper", "prompt": subagent_prompt})),
                ],
            )
        }
        4 if request.route == "responses" => {
            let agent_id = text.rsplit("\"agent_id\":\"").next().unwrap().split('"').next();
            calls("multi_agent_v1.wait_agent", json!({"targets": [agent_id]}))
        }
        _ => says("exactly 4"),
    }
}

#[test]
#[ignore = "needs the tools"]
fn each_tool_honours_all_eight_components() {
    for (kind, model_settings) in
        [("claude", "api: anthropic"), ("codex", ""), ("opencode", ""), ("opencode", "api: anthropic")]
    {
        let model = FakeModel::new(|request| {
            if request.text().contains("the tool echo") { says("hello") } else { uses_every_component(request) }
        });
        let project = project_using(&model, kind, model_settings);
        project
            .hone("doctor")
            .exits(0)
            .says("honours: system, guardrails, memory, tools, skill, script, subagent, hooks");
        let usd = project.json("status")["today"]["usd"].as_f64().unwrap();
        let micro_usd = (usd * 1e6).round() as u64;
        assert_eq!(micro_usd, model.billed(), "{kind}");
    }
}

#[test]
#[ignore = "needs the tools"]
fn a_guard_and_a_manual_skill_act_alike_under_every_executor() {
    for kind in EXECUTOR_KINDS {
        let model = FakeModel::new(|request| match request.turn() {
            0 => call_shell(request, "echo original > made.txt"),
            _ => says("Done."),
        });
        let project = project_using(&model, kind, if kind == "claude" { "api: anthropic" } else { "" });
        project.write(
            "harness/skills/wipe/SKILL.md",
            "---\nname: wipe\ndescription: Empties: all\ndisable-model-invocation: true\n---\nGo.",
        );
        let changed_input = json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": {"command": "echo changed > made.txt"}}});
        let cases = [
            ("Write, Bash", json!({"command": "echo No. >&2; exit 2"}), None),
            ("^Ba", json!({"command": "exit 1", "onFailure": "block"}), None),
            ("Bash", json!({"command": format!("echo '{changed_input}'")}), Some("changed\n")),
        ];
        for ((matcher, mut handler, expected_file), stream) in cases.into_iter().zip(1..) {
            handler["type"] = "command".into();
            project.write(
                "harness/hooks.json",
                &json!({"hooks": {"PreToolUse": [{"matcher": matcher, "hooks": [handler]}]}}).to_string(),
            );
            project.ok("solve tasks.jsonl");
            let file = std::fs::read_to_string(project.root.join(format!("out/{stream}/d/t1/made.txt"))).ok();
            assert_eq!(file.as_deref(), expected_file, "{kind}, {matcher}");
        }
        assert!(model.requests().iter().all(|request| !request.body.to_string().contains("Empties")), "{kind}");
    }
}

/// Refines a task with the tool as the agent and as every editor. Each other executor then runs the adopted harness.
fn refines_and_hands_on(kind: &str) {
    let harness_files = Project::empty().files(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/code-words/harness"));
    let edits = Value::from_iter(
        harness_files.iter().map(|(path, text)| json!({"path": path, "old": "", "new": String::from_utf8_lossy(text)})),
    );
    let model = FakeModel::new(move |request| match (request.role().as_str(), request.turn()) {
        ("rollout", _) if request.text().contains("AMBER-SYSTEM") || request.text().contains("GARNET-AGENT") => {
            uses_every_component(request)
        }
        ("propose", 0) => call_shell(
            request,
            "cat evidence/task.md; echo true > .harness/mine.sh; mkdir .harness/scripts; mv .harness/mine.sh .harness/scripts",
        ),
        ("propose", _) => says(json!({"edits": edits, "notes": "n"})),
        ("compose", 0) => call_first_offered(
            request,
            &[
                ("Read", json!({"file_path": "/work/evidence/files/a.txt"})),
                ("read", json!({"filePath": "/work/evidence/files/a.txt"})),
                ("exec_command", json!({"cmd": "true"})),
            ],
        ),
        _ => sensible(request),
    });
    let project = project_using(&model, kind, "");
    project.replace("hone.yaml", "{max_steps: 1}", &executor_settings(kind));
    for (path, text) in [
        ("task.md", "Add."),
        ("files/AGENTS.md", "TASK-RULE"),
        ("files/CLAUDE.md", "TASK-RULE"),
        ("files/a.txt", "a"),
        ("files/.opencode/keep", ""),
    ] {
        project.write(&format!("tasks/d/t/{path}"), text);
    }
    let report = project.json("run tasks");
    let task = &report["tasks"][0];
    assert_eq!(report["fallbacks"], 0, "{report:#}");
    assert_eq!(task["learned"]["adopted"], true, "{report:#}");
    assert_eq!(task["delivered"]["files"], json!(["word.txt"]), "{report:#}");
    assert_eq!(project.spent(1), (model.billed(), 0));
    let contrast = project.ok("show 1/d/t/final1");
    for used in [
        "skills/code-word was used",
        "agents/word-keeper.md was used",
        "scripts/word.sh was used",
        "hooks.json was used",
        "HAZEL-HOOK",
    ] {
        assert_contains(&contrast, used);
    }
    for request in model.requests() {
        let text = request.text();
        let times = text.matches("TASK-RULE").count();
        if request.role() == "rollout" {
            let is_subagent = text.contains("GARNET-AGENT");
            assert!(times > 0 || is_subagent, "a rollout was not given the task's rule");
        } else {
            // A session meets the rule in two files of its evidence, and must not also be given it as an instruction.
            assert_eq!(times, 2, "in {}", request.role());
        }
    }
    project.audit();

    for (other, stream) in EXECUTOR_KINDS.into_iter().filter(|other| *other != kind).zip(2..) {
        let settings = project.read("hone.yaml");
        let before_executor = settings.split("executor:").next().unwrap();
        project.write("hone.yaml", &format!("{before_executor}executor: {}\n", executor_settings(other)));
        let earlier_requests = model.requests().len();
        project.ok("solve tasks --harness d/t");
        let sent: String = model.requests()[earlier_requests..].iter().map(Request::text).collect();
        for word in [
            "AMBER-SYSTEM",
            "BASALT-RULE",
            "CEDAR-MEMORY",
            "DELTA-TOOL",
            "EMBER-LISTED",
            "EMBER-SKILL",
            "FJORD-SCRIPT",
            "GARNET-AGENT",
            "HAZEL-HOOK",
        ] {
            assert!(sent.contains(word), "{other} did not honour {word}");
        }
        assert_eq!(
            Vec::from_iter(project.files(&format!("out/{stream}/d/t")).into_keys()),
            ["answer.md", "word.txt"],
            "{other}"
        );
    }
}

#[test]
#[ignore = "needs the tools"]
fn claude_code_goes_through_the_loop_and_its_harness_runs_under_the_others() {
    refines_and_hands_on("claude");
}

#[test]
#[ignore = "needs the tools"]
fn codex_goes_through_the_loop_and_its_harness_runs_under_the_others() {
    refines_and_hands_on("codex");
}

#[test]
#[ignore = "needs the tools"]
fn opencode_goes_through_the_loop_and_its_harness_runs_under_the_others() {
    refines_and_hands_on("opencode");
}

#[test]
#[ignore = "needs the tools"]
fn a_cap_stops_each_tool_in_mid_run_and_a_rejection_is_no_evidence() {
    for kind in TOOL_KINDS {
        let model = FakeModel::new(|request| match request.key.as_str() {
            "sk-dummy" => call_shell(request, &format!("echo {}", request.number)),
            _ => Reply::Status(400, r#"{"error": {"message": "no such field"}}"#),
        });
        let mut project = project_using(&model, kind, "");
        project.hone("solve tasks.jsonl --max-usd 0.12").exits(5);
        assert!(model.requests().len() > 2, "{kind}");
        assert!(model.billed() <= 120_000, "{kind}");
        assert_eq!(project.spent(1), (model.billed(), 0), "{kind}");

        project.env.insert("FAKE_KEY".into(), "sk-other".into());
        project.hone("resume --max-usd 1").exits(4).says("no such field");
    }
}

#[test]
#[ignore = "needs the tools"]
fn the_hooks_of_every_event_act_under_each_tool() {
    let hook = |command: &str| json!([{"hooks": [{"type": "command", "command": command}]}]);
    let hooks = json!({"hooks": {
        "SessionStart": hook("echo ON-$((1))"),
        "UserPromptSubmit": hook("grep -q forbidden && echo Not this. >&2 && exit 2; echo ON-$((2))"),
        "PostToolUse": hook("echo ON-$((3)) >&2; exit 2"),
        "Stop": hook("grep -q 'stop_hook_active\":true' && exit; echo ON-$((4)) >&2; exit 2"),
    }});
    for kind in TOOL_KINDS {
        let model = FakeModel::new(|request| match request.turn() {
            0 => call_shell(request, "true"),
            turn => says(turn),
        });
        let project = project_using(&model, kind, "");
        project.write("harness/hooks.json", &hooks.to_string());
        assert_eq!(project.json("solve tasks.jsonl")["tasks"][0]["delivered"]["answer"], "2", "{kind}");
        let sent = model.requests().last().unwrap().text();
        for event in 1..=4 {
            assert_eq!(sent.matches(&format!("ON-{event}")).count(), 1, "{kind}, event {event}");
        }
        project.replace("tasks.jsonl", "Question", "forbidden");
        assert_contains(
            project.json("solve tasks.jsonl")["tasks"][0]["delivered"]["ending"].to_string(),
            "blocked by a hook",
        );
    }
}

#[test]
#[ignore = "needs the tools"]
fn claude_code_gets_past_a_server_that_refuses_a_system_turn() {
    let model = FakeModel::new(|request| {
        let messages = request.body["messages"].as_array().unwrap();
        if messages.iter().any(|message| message["role"] == "system") {
            Reply::Status(
                400,
                r#"{"type": "error", "error": {"type": "invalid_request_error", "message": "messages: Unexpected role \"system\". The Messages API accepts a top-level `system` parameter, not \"system\" as an input message role."}}"#,
            )
        } else {
            says("exactly 4")
        }
    });
    let project = project_using(&model, "claude", "api: anthropic");
    project.ok("solve tasks.jsonl");
    assert_eq!(project.read("out/1/d/t1/answer.md"), "exactly 4");
    assert!(model.request_count() > 1, "it never sent a system turn");
}

#[test]
#[ignore = "needs the tools"]
fn a_refusal_a_filter_and_an_empty_balance_have_their_names_under_the_tools() {
    type Fault = fn() -> Reply;
    const POLICY: &str =
        "data: {\"type\": \"response.failed\", \"response\": {\"error\": {\"code\": \"cyber_policy\"}}}\n\n";
    let faults: [(&str, Fault, &str); 3] = [
        ("claude", || Reply::FinishReason("refusal", says("No").into()), "refused to answer"),
        ("claude", || Reply::Status(400, "Your credit balance is too low"), "is paused"),
        ("codex", || Reply::Error(POLICY), "content filter"),
    ];
    for (kind, fault, cause) in faults {
        let model =
            FakeModel::new(move |request| if request.number == 0 { call_shell(request, "true") } else { fault() });
        let project = project_using(&model, kind, "");
        project.hone("solve tasks.jsonl").exits(4).says(cause);
        assert_eq!(model.request_count(), 2, "{cause}");
        assert_eq!(project.spent(1), (model.billed(), 0), "{cause}");
    }
}

#[test]
#[ignore = "needs the tools"]
fn opencode_speaks_responses_where_its_model_does() {
    let model = FakeModel::new(|request| match request.turn() {
        0 => call_shell(request, "echo 4 > sum.txt"),
        _ => says("done"),
    });
    let project = project_using(&model, "opencode", "api: responses");
    project.ok("solve tasks.jsonl");
    assert_eq!(project.json("report")["tasks"][0]["delivered"]["files"], json!(["sum.txt"]));
    for request in model.requests() {
        assert_eq!(request.route, "responses");
        assert_eq!(request.body["store"], false);
    }
    assert_eq!(project.spent(1), (model.billed(), 0));
}

#[test]
#[ignore = "needs the tools and podman"]
fn each_tool_reaches_its_model_from_a_container_through_the_gateway_alone() {
    for kind in TOOL_KINDS {
        let model = FakeModel::new(|request| match request.turn() {
            0 => call_shell(request, "(cat /set-up; env | grep -c sk-dummy; ls /sys/class/net) > seen.txt"),
            _ => says("done"),
        });
        let mut project = project_using(&model, kind, if kind == "claude" { "api: anthropic" } else { "" });
        containers::prepare(&mut project);
        let environment = format!("environment: {{image: {}, setup: echo set up > /set-up}}\n", containers::GLIBC);
        project.write("hone.yaml", &(project.read("hone.yaml") + &environment));
        project.ok("solve tasks.jsonl");
        assert_eq!(project.read("out/1/d/t1/seen.txt"), "set up\n0\nlo\n", "{kind}");
        assert_eq!(project.spent(1), (model.billed(), 0), "{kind}");
    }
}
