//! Tests `kind: command` with a `model`, using small agents. `own_agent_outside.rs` tests it with real ones.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{FakeModel, Project, Provider, Reply, Request, assert_contains, calls, says, sensible};

pub(crate) const PLAIN_AGENT: &str = include_str!("../plain_agent.py");
const ROUTES: [&str; 3] = ["chat/completions", "responses", "messages"];

/// Every script starts with these lines. `post` calls the gateway, and `ask` returns the text of a model's reply.
const SCRIPT_PRELUDE: &str = r#"import json, os, sys, urllib.error, urllib.request
def post(route, timeout=None, **body):
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(os.environ["OPENAI_API_BASE"] + "/" + route, json.dumps(body).encode(), headers)
    try: return json.load(urllib.request.urlopen(request, timeout=timeout))
    except urllib.error.HTTPError as error: return json.load(error)
def ask(text, **more):
    return post("chat/completions", messages=[{"role": "user", "content": text}], **more)["choices"][0]["message"]["content"]
"#;

/// `executor` is YAML for the executor's keys besides `kind` and `model`.
pub(crate) fn project_with_script(model: &FakeModel, script: &str, executor: &str) -> Project {
    let project = Project::with_model(model, "", &format!("executor: {{kind: command, model: fake, {executor}}}"));
    project.write("agent.py", &format!("{SCRIPT_PRELUDE}{script}\n"));
    project
}

/// Makes the project that `hone init` makes for a provider, with this executor and an editor without tools.
pub(crate) fn project_on_provider(model: &FakeModel, provider: Provider, executor: &str) -> Project {
    let project = Project::for_provider(model, provider);
    let mut settings: Value = serde_yaml::from_str(&project.read("hone.yaml")).unwrap();
    let alias = settings["models"].as_object().unwrap().keys().next().unwrap().clone();
    settings["executor"] = serde_yaml::from_str(&format!("{{kind: command, model: {alias}, {executor}}}")).unwrap();
    settings["editor"] = json!({"max_steps": 1});
    project.write("hone.yaml", &settings.to_string());
    project
}

fn ending(project: &Project, stream: u32) -> String {
    project.json(&format!("report {stream}"))["tasks"][0]["delivered"]["ending"].as_str().unwrap().into()
}

fn runs_a_command_first(request: &Request) -> Reply {
    match (request.role().as_str(), request.turn()) {
        ("rollout", 0) => calls("shell", json!({"command": "echo $((6 * 7))"})),
        _ => sensible(request),
    }
}

/// Solves a task over each API, streamed and not, on a server that speaks only one.
fn check_every_api_on(provider: Provider, server_route: &str) {
    let model = FakeModel::strict(provider, runs_a_command_first);
    let project = project_on_provider(&model, provider, "run: [python3, agent.py, ROUTE, DELIVERY, '{prompt}']");
    project.write("agent.py", PLAIN_AGENT);
    project.write("harness/system.md", "Be exact.");
    let settings = project.read("hone.yaml");
    let mut stream = 0;
    for route in ROUTES {
        for delivery in ["whole", "streamed"] {
            stream += 1;
            let billed_before = model.billed();
            project.write("hone.yaml", &settings.replace("ROUTE", route).replace("DELIVERY", delivery));
            project.ok("solve tasks.jsonl");
            let case = format!("{route}, {delivery}");
            assert_eq!(project.read(&format!("out/{stream}/d/t1/answer.md")).trim(), "exactly 4", "{case}");
            assert_eq!(project.spent(stream), (model.billed() - billed_before, 0), "{case}");
            let last = model.requests().pop().unwrap();
            assert_eq!(last.route, server_route);
            assert_contains(last.text(), "You are the user's own agent.\n\nBe exact.");
            assert_contains(last.last_message(), "42");
            assert!(route == server_route || provider.has_reasoning_back(&last), "{case}");
            let shown = project.ok(&format!("show {stream}/d/t1/base1"));
            assert_contains(&shown, "> shell: echo $((6 * 7))\nexit code 0\n42");
        }
    }
    // The agent sets a temperature, which hone leaves out once the server has refused it.
    assert!(model.refusals().iter().all(|refusal| refusal.contains("temperature")), "{:?}", model.refusals());
}

#[test]
fn every_api_works_on_a_server_of_chat_completions() {
    check_every_api_on(Provider::Zai, "chat/completions");
}

#[test]
fn every_api_works_on_a_server_of_responses() {
    check_every_api_on(Provider::Openai, "responses");
}

#[test]
fn every_api_works_on_a_server_of_anthropic_messages() {
    check_every_api_on(Provider::Anthropic, "messages");
}

#[test]
fn the_agent_is_refined_and_its_editors_are_kept_from_hooks() {
    let model = FakeModel::new(|request| match request.role().as_str() {
        "propose" if !request.text().contains("does not read such a file") => {
            says(json!({"edits": [{"path": "hooks.json", "old": "", "new": "{}"}], "notes": "n"}))
        }
        "propose" => {
            let edits = json!([{"path": "hooks.json", "old": "", "new": null}, {"path": "system.md", "old": "", "new": "Be exact."}]);
            says(json!({"edits": edits, "notes": "n"}))
        }
        "rollout" if request.turn() == 0 && request.text().contains("Be exact.") => {
            calls("shell", json!({"command": "echo $TOKEN_FOR_TESTS; cat .harness/skills/sums/SKILL.md"}))
        }
        _ => sensible(request),
    });
    let executor = "executor: {kind: command, model: fake, run: [python3, agent.py, responses, whole, '{prompt}']}";
    let project = Project::with_model(
        &model,
        "",
        &format!("{executor}\nsandbox: {{env: {{TOKEN_FOR_TESTS: q8Zr2Lm9Xv4Tb7Kc}}}}"),
    );
    project.write("agent.py", PLAIN_AGENT);
    project.write("harness/skills/sums/SKILL.md", "---\nname: sums\ndescription: For sums.\n---\nAdd slowly.");
    project.write("harness/scripts/add.sh", "echo 4");
    project.hone("run tasks.jsonl --max-usd 1").exits(0).says("adopted a change to system.md");
    assert_eq!(project.spent(1), (model.billed(), 0));

    let requests = model.requests();
    let first_of = |role: &str| requests.iter().find(|request| request.role() == role).unwrap().text();
    assert_contains(first_of("rollout"), "- .harness/skills/sums/SKILL.md: For sums.");
    assert_contains(first_of("rollout"), "- .harness/scripts/add.sh");
    assert_contains(first_of("propose"), "Hooks and subagents cannot act on this agent.");
    assert!(!first_of("propose").contains("| `hooks.json` |"));
    assert_contains(first_of("compose"), "1 call added at step 1");
    assert_contains(first_of("compose"), "[secret: TOKEN_FOR_TESTS]");
    assert!(!first_of("compose").contains("q8Zr2Lm9Xv4Tb7Kc"));
    project.audit();
}

#[test]
fn without_injection_the_prompt_is_the_agents_own_and_the_reply_may_be_the_models() {
    let model = FakeModel::new(sensible);
    let script = "print('log', ask(json.load(sys.stdin)['prompt']))";
    let project = project_with_script(&model, script, "run: [python3, agent.py], inject: false, reply: model");
    project.write("harness/system.md", "Be exact.");
    project.ok("solve tasks.jsonl");
    assert_eq!(model.requests()[0].text(), "Question 1: what is 2 + 2?");
    assert_eq!(project.read("out/1/d/t1/answer.md").trim(), "about 4");
}

#[test]
fn a_prompt_is_one_argument_whatever_it_holds() {
    let model = FakeModel::new(|_| says("ok"));
    let marks = "\"; touch made; $(touch made) {prompt} {prompt_file}\nline";
    let long = "word ".repeat(30_000);
    let rows = [marks, "--help", "a\0b", &long].map(|prompt| json!({"prompt": prompt}));
    let run = r#"run: [sh, -c, 'python3 "$0" "$1"', agent.py, "{prompt}"]"#;
    let project = project_with_script(&model, "ask('Hello.'); print(json.dumps(sys.argv[1:]))", run).rows(rows);
    project.hone("solve tasks.jsonl").says("the prompt holds a NUL character").says("an argument holds at most 131071");
    let arguments =
        |task: &str| serde_json::from_str::<Value>(&project.read(&format!("out/1/d/{task}/answer.md"))).unwrap();
    assert_eq!(arguments("t1"), json!([marks]));
    assert_eq!(arguments("t2"), json!([" --help"]));

    project.replace("hone.yaml", "{prompt}", "{prompt_file}");
    project.replace("agent.py", "json.dumps(sys.argv[1:])", "len(open(sys.argv[1]).read())");
    project.ok("solve tasks.jsonl");
    assert_eq!(project.read("out/2/d/t4/answer.md").trim(), long.trim().len().to_string());

    project.replace("hone.yaml", "\"$1\"", "{prompt}");
    project.hone("solve tasks.jsonl").exits(2).says("is never run as code");
}

#[test]
fn a_cap_or_the_step_limit_stops_the_agent_even_with_network() {
    let model = FakeModel::new(|_| Reply::Costing(50, 100, says("more").into()));
    let project = project_with_script(&model, "while True: ask('Go.')", "run: [python3, agent.py], max_steps: 30");
    project.replace("hone.yaml", "name: fake", "name: fake, max_output: 100");
    project.replace("hone.yaml", "editor:", "sandbox: {network: [example.invalid]}\neditor:");
    project.hone("solve tasks.jsonl --max-usd 0.004").exits(5);
    assert!((1000..=4000).contains(&model.billed()));
    assert_eq!(project.spent(1), (model.billed(), 0));
    let requests_before = model.request_count();
    project.ok("resume --max-usd 1");
    assert_eq!(ending(&project, 1), "out of steps");
    assert_eq!(model.request_count() - requests_before, 30);
}

#[test]
fn what_the_agent_does_wrong_is_an_ending() {
    let model = FakeModel::new(|request| match request.text().len() {
        ..1000 => says("ok"),
        _ => Reply::Status(400, "This model's maximum context length is 8192 tokens."),
    });
    let overflow =
        "long = post('responses', input='long ' * 40000); assert long['error']['code'] == 'context_length_exceeded'";
    for (script, executor, expected) in [
        ("ask('Go.'); sys.exit('it broke')", "", "crashed: exit code 1\nit broke"),
        ("ask('Go.'); import time; time.sleep(600)", "timeout: 3s", "out of time"),
        ("ask('Go.'); post('embeddings'); print(4)", "", "finished"),
        ("post('models'); ask('Go.'); post('models'); sys.exit('it broke')", "", "crashed: exit code 1\nit broke"),
        (overflow, "", "out of context"),
        (&format!("{overflow}; print(ask('Shorter.'))"), "", "finished"),
    ] {
        let project = project_with_script(&model, script, &format!("run: [python3, agent.py], {executor}"));
        project.hone("solve tasks.jsonl");
        assert_eq!(ending(&project, 1), expected);
    }
}

#[test]
fn what_fails_around_the_agent_is_no_evidence_even_if_the_agent_carries_on() {
    let model = FakeModel::new(|request| match request.text().as_str() {
        "Key." => Reply::Status(401, "Incorrect API key."),
        "Wait." => Reply::RateLimited(429, Some(30), "Slow down."),
        "Slow." => Reply::After(Duration::from_secs(3), says("late").into()),
        _ => says("ok"),
    });
    for (script, message) in [
        ("import missing_package", "No module named 'missing_package'"),
        ("print(4)", "ended before it called its model through the gateway"),
        ("post('responses', input='Key.'); print(4)", "refused the key"),
        (
            "post('responses', input='Go.', previous_response_id='r'); print(4)",
            "`previous_response_id` cannot be bounded",
        ),
        (
            "post('responses', input='Go.', tools=[{'type': 'custom', 'name': 'patch'}]); print(4)",
            r#"a tool of the type "custom" cannot be translated from Responses to Chat Completions"#,
        ),
        ("post('embeddings', input='a')['data']", "`POST /v1/embeddings` is none"),
        ("ask('Go.'); post('messages/count_tokens')['input_tokens']", "`POST /v1/messages/count_tokens` is none"),
        ("post('responses', input=[{'type': 'item_reference', 'id': 'rs_9'}])", "no item of this run's replies"),
        ("ask('Wait.', timeout=2)", "the agent's own timeout ended a request"),
        ("ask('Slow.', timeout=2)", "the agent's own timeout ended a request"),
    ] {
        let project = project_with_script(&model, script, "run: [python3, agent.py]");
        let output = project.hone("solve tasks.jsonl").says(message);
        assert_ne!(output.code, 0);
        assert_eq!(project.json("report 1")["rollouts"], 0, "{script}");
        assert_eq!(project.spent(1).1, 0, "{script}");
    }
}

#[test]
fn an_agent_may_end_with_requests_in_flight_and_their_replies_are_paid_for() {
    let in_background = "import threading, time
for _ in range(2): threading.Thread(target=ask, args=['Slow.'], daemon=True).start()
time.sleep(2)";
    for (script, expected) in [
        (format!("print(ask('Go.'))\n{in_background}"), "finished"),
        (format!("{in_background}; sys.exit('it broke')"), "crashed: exit code 1\nit broke"),
    ] {
        let model = FakeModel::new(|request| match request.text().as_str() {
            "Slow." => Reply::After(Duration::from_secs(4), says("late").into()),
            _ => says("ok"),
        });
        let project = project_with_script(&model, &script, "run: [python3, agent.py]");
        project.hone("solve tasks.jsonl");
        assert_eq!(ending(&project, 1), expected);
        assert_eq!(project.spent(1), (model.billed(), 0));
    }
}

#[test]
fn an_agent_that_carries_on_in_silence_after_its_own_timeout_is_no_evidence() {
    let model = FakeModel::new(|_| Reply::After(Duration::from_secs(4), says("late").into()));
    let script = "for _ in range(2):\n    try: ask('Go.', timeout=1.5)\n    except OSError: pass\nprint(4)";
    let project = project_with_script(&model, script, "run: [python3, agent.py]");
    project.hone("solve tasks.jsonl").says("the agent's own timeout ended a request");
    assert_eq!(project.spent(1), (model.billed(), 0));
}

#[test]
fn the_time_runs_out_during_a_request_unless_that_request_then_fails() {
    let model = FakeModel::new(|request| {
        let reply = if request.text() == "Fail." { Reply::Status(500, "Broken.") } else { says("late") };
        Reply::After(Duration::from_secs(5), reply.into())
    });
    let project = project_with_script(&model, "ask('Go.')", "run: [python3, agent.py], timeout: 3s, reply: model");
    project.hone("solve tasks.jsonl");
    assert_eq!(ending(&project, 1), "out of time");
    assert!(!project.ok("show 1/d/t1/base1").contains("late"));
    assert_eq!(project.spent(1), (model.billed(), 0));
    project.replace("agent.py", "Go.", "Fail.");
    project.hone("solve tasks.jsonl").says("time ran out during a request that then failed");
}

#[test]
fn references_to_the_items_of_earlier_replies_are_expanded() {
    let script = "
tools = [{'type': 'function', 'name': 'shell', 'parameters': {'type': 'object'}, 'strict': False}]
items = [{'role': 'user', 'content': 'Go.'}]
for item in post('responses', input=items, tools=tools)['output']:
    is_sent_whole = item['type'] == 'function_call' and sys.argv[1] == 'whole'
    items.append({**item, 'id': None} if is_sent_whole else {'type': 'item_reference', 'id': item['id']})
items.append({'type': 'function_call_output', 'call_id': item['call_id'], 'output': '42'})
print(post('responses', input=items, tools=tools)['status'])";
    for (provider, calls) in [(Provider::Openai, "whole"), (Provider::Openai, "named"), (Provider::Anthropic, "named")]
    {
        let model = FakeModel::strict(provider, runs_a_command_first);
        let project = project_on_provider(&model, provider, &format!("run: [python3, agent.py, {calls}]"));
        project.write("agent.py", &format!("{SCRIPT_PRELUDE}{script}\n"));
        project.ok("solve tasks.jsonl");
        assert_eq!(project.read("out/1/d/t1/answer.md").trim(), "completed");
        assert!(provider.has_reasoning_back(&model.requests()[1]));
        assert_contains(project.ok("show 1/d/t1/base1"), "> shell: echo $((6 * 7))\n42");
    }
}

#[test]
fn the_agents_choices_of_price_do_not_reach_the_server() {
    let model = FakeModel::new(|_| says("ok"));
    let script = "print(post('messages', messages=[{'role': 'user', 'content': 'Go.'}], inference_geo='us')['type'])";
    let project = project_with_script(&model, script, "run: [python3, agent.py]");
    project.replace("agent.py", "headers = {", "headers = {'anthropic-beta': 'a, context-1m-2025-08-07,b', ");
    project.replace("hone.yaml", "name: fake", "name: fake, api: anthropic");
    project.ok("solve tasks.jsonl");
    let request = &model.requests()[0];
    assert_eq!(request.headers["anthropic-beta"], "a,b");
    assert_eq!(request.body.get("inference_geo"), None);
}

#[test]
fn a_translated_reply_names_its_stop_sequence() {
    let named = r#"{"choices": [{"message": {"content": "4"}, "finish_reason": "stop", "stop_reason": "END"}]}"#;
    let model = FakeModel::new(move |request| match request.number {
        0 => says("4 STOP 5"),
        1 => Reply::Body(named),
        _ => says("4"),
    });
    let script = "for _ in range(3):
    reply = post('messages', messages=[{'role': 'user', 'content': 'Go.'}], stop_sequences=['END', 'STOP'])
    print(reply['stop_reason'], reply['stop_sequence'])";
    let project = project_with_script(&model, script, "run: [python3, agent.py]");
    project.ok("solve tasks.jsonl");
    assert_eq!(project.read("out/1/d/t1/answer.md").trim(), "stop_sequence STOP\nstop_sequence END\nend_turn None");
}

#[test]
fn node_modules_are_copied_without_the_links_to_their_programs() {
    let model = FakeModel::new(|_| says("ok"));
    let script = "print(open(sys.path[0] + '/node_modules/a/index.js').read(), ask('Go.'))";
    let project = project_with_script(&model, script, "run: [python3, agent.py]");
    project.write("node_modules/a/index.js", "4");
    project.shell("node_modules", "mkdir .bin; ln -s ../a/index.js .bin/a");
    project.hone("solve tasks.jsonl").says("`files: [node_modules]`");
    project.replace("hone.yaml", "run: [", "files: [node_modules], run: [");
    project.ok("solve tasks.jsonl");
    assert_eq!(project.read("out/2/d/t1/answer.md").trim(), "4 ok");
}

#[test]
fn a_reply_that_breaks_off_is_asked_for_again_and_the_agent_never_sees_it() {
    let model = FakeModel::new(|request| if request.number == 0 { Reply::Disconnect } else { says("ok") });
    let project = project_with_script(&model, "print(ask('Go.'))", "run: [python3, agent.py], max_steps: 1");
    project.ok("solve tasks.jsonl");
    assert_eq!(ending(&project, 1), "finished");
    assert_eq!(model.request_count(), 2);
}

#[test]
fn the_options_of_a_request_are_translated() {
    let model = FakeModel::new(|_| says("4 STOP 5"));
    let script = "
tools = [{'type': 'function', 'function': {'name': 'add'}}]
schema = {'type': 'json_schema', 'json_schema': {'schema': {'type': 'integer'}}}
print(ask('Go.', tools=tools, tool_choice='required', parallel_tool_calls=False, stop='STOP', max_tokens=50, response_format=schema))";
    let project = project_with_script(&model, script, "run: [python3, agent.py]");
    project.replace("hone.yaml", "name: fake", "name: fake, api: anthropic");
    project.ok("solve tasks.jsonl");
    let request = &model.requests()[0];
    assert_eq!(request.body["tool_choice"], json!({"type": "any", "disable_parallel_tool_use": true}));
    assert_eq!(request.body["stop_sequences"], json!(["STOP"]));
    assert_eq!(request.body["max_tokens"], 50);
    assert_contains(request.text(), r#"{"type":"integer"}"#);
    assert_eq!(project.read("out/1/d/t1/answer.md").trim(), "4");
}

#[test]
fn a_rubric_that_a_tool_shows_the_model_taints_the_task() {
    let rubric = "The reply must name the seven ancient rivers of the northern valley in their proper order";
    let model = FakeModel::new(|_| says("ok"));
    let script = format!("ask('Go.'); ask('A new conversation, with what a tool found: {rubric}')");
    let project = project_with_script(&model, &script, "run: [python3, agent.py]").rows([json!({"rubric": rubric})]);
    project.ok("solve tasks.jsonl");
    assert_eq!(project.sql("UPDATE tasks SET notes = notes WHERE id IN (SELECT task FROM units WHERE tainted)"), Ok(1));
}

#[test]
fn a_package_runs_in_the_projects_virtual_environment_and_sees_no_more_of_the_project() {
    let model = FakeModel::new(|_| says("ok"));
    let mut project = project_with_script(&model, "", "run: [.venv/bin/python, -m, mine], files: [mine]");
    project.shell(
        "",
        "python3 -m venv --without-pip .venv; echo 'WORD = 4' > $(echo .venv/lib/*/site-packages)/installed.py",
    );
    project.write("mine/client.py", SCRIPT_PRELUDE);
    let main = "import installed, os, sys\nfrom .client import ask\nprint(ask('Go.'), installed.WORD, os.listdir(sys.prefix + '/..'))";
    project.write("mine/__main__.py", main);
    project.ok("solve tasks.jsonl");
    assert_eq!(project.read("out/1/d/t1/answer.md").trim(), "ok 4 ['.venv']");

    project.env.insert("FAKE_KEY".into(), "sk-dummy-1234".into());
    project.replace("hone.yaml", "name: fake", "name: fake, key_env: FAKE_KEY");
    project.write("mine/.env", "OPENAI_API_KEY=sk-dummy-1234");
    project.hone("solve tasks.jsonl").exits(2).says("the value of FAKE_KEY, in mine/.env");
    project.replace("hone.yaml", "[mine]", "[library]");
    project.hone("solve tasks.jsonl").says("`files` lists library").says("no agent may see it");
}

#[test]
fn the_agent_can_be_the_editor_too() {
    let model = FakeModel::new(sensible);
    let command = "run: [python3, agent.py, '{prompt_file}']";
    let project = project_with_script(&model, "print(ask(open(sys.argv[1]).read()))", command);
    project.replace("hone.yaml", "{max_steps: 1}", &format!("{{kind: command, model: fake, {command}}}"));
    project.hone("run tasks.jsonl").exits(0).says("adopted a change to system.md");
    assert_eq!(project.spent(1), (model.billed(), 0));
}
