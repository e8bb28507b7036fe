//! Refines the real mini-swe-agent, and an agent on the real OpenAI Agents SDK, against strict fake providers.

use serde_json::json;

use crate::outside::required_env;
use crate::own_agent::{PLAIN_AGENT, project_on_provider};
use crate::support::{
    FakeModel, Project, Provider, Reply, Request, assert_contains, calls, containers, says, sensible,
};

/// The agent has a shell and a subagent. It takes the API to use, and whether to stream, before its prompt.
const SDK_AGENT: &str = r#"import asyncio, subprocess, sys
from agents import Agent, Runner, function_tool, set_default_openai_api

@function_tool
def bash(command: str) -> str:
    """Runs a command."""
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout

async def main(api: str, delivery: str, prompt: str) -> None:
    model = "litellm/anthropic/any" if api == "anthropic" else None
    if model is None:
        set_default_openai_api(api)
    checker = Agent(name="checker", instructions="You check sums.", model=model)
    agent = Agent(name="solver", instructions="You solve.", model=model, tools=[bash, checker.as_tool("check", "Checks.")])
    if delivery == "streamed":
        result = Runner.run_streamed(agent, prompt)
        async for _ in result.stream_events():
            pass
    else:
        result = await Runner.run(agent, prompt)
    print(result.final_output)

asyncio.run(main(*sys.argv[1:]))
"#;

fn program(name: &str) -> String {
    format!("{}/own-agents/bin/{name}", required_env("HONE_TEST_TOOLS"))
}

/// Writes a file, with what the harness has taught. Only an agent that was given the edit writes `exactly`.
fn write_sum(request: &Request) -> Reply {
    let sum = if request.text().contains("Be exact.") { "exactly 4" } else { "about 4" };
    calls("bash", json!({"command": format!("echo {sum} | tee sum.txt")}))
}

fn drives_sdk_agent(request: &Request) -> Reply {
    match (request.role().as_str(), request.turn()) {
        ("rollout", _) if request.text().contains("You check sums.") => says("It is right."),
        ("rollout", 0) => write_sum(request),
        ("rollout", 1) => calls("check", json!({"input": "Is 2 + 2 = 4?"})),
        _ => sensible(request),
    }
}

fn sdk_project(model: &FakeModel, provider: Provider, api: &str, delivery: &str) -> Project {
    let run = format!("run: ['{}', agent.py, {api}, {delivery}, '{{prompt}}']", program("python"));
    let project = project_on_provider(model, provider, &run);
    project.write("agent.py", SDK_AGENT);
    project
}

fn assert_is_refined(project: &Project, model: &FakeModel) {
    project.hone("run tasks.jsonl --max-usd 20").exits(0).says("adopted a change to system.md");
    assert_eq!(project.read("out/1/d/t1/answer.md").trim(), "exactly 4");
    assert_eq!(project.spent(1), (model.billed(), 0));
    assert_eq!(model.refusals(), Vec::<String>::new());
    let composition = model.requests().into_iter().find(|request| request.role() == "compose").unwrap();
    assert_contains(composition.text(), "+echo exactly 4 | tee sum.txt");
    project.audit();
}

#[test]
#[ignore = "needs the agents"]
fn mini_swe_agent_is_refined() {
    let model = FakeModel::strict(Provider::Anthropic, |request| match (request.role().as_str(), request.turn()) {
        ("rollout", 0) => write_sum(request),
        ("rollout", _) => {
            let Reply::Message(mut message) =
                calls("bash", json!({"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}))
            else {
                unreachable!()
            };
            message["content"] =
                if request.last_message().contains("exactly 4") { "exactly 4" } else { "about 4" }.into();
            Reply::Message(message)
        }
        _ => sensible(request),
    });
    let variables = "env, MSWEA_CONFIGURED=1, MSWEA_COST_TRACKING=ignore_errors";
    let options = "--model, openai/any, --yolo, --exit-immediately, --task, '{prompt}'";
    let executor = format!("run: [{variables}, '{}', {options}], reply: model", program("mini"));
    assert_is_refined(&project_on_provider(&model, Provider::Anthropic, &executor), &model);
}

#[test]
#[ignore = "needs the agents"]
fn an_agent_on_the_openai_agents_sdk_is_refined() {
    let model = FakeModel::strict(Provider::Openai, drives_sdk_agent);
    let project = sdk_project(&model, Provider::Openai, "responses", "whole");
    assert_is_refined(&project, &model);
    assert_contains(project.ok("show 1/d/t1/final1"), "> check: input=Is 2 + 2 = 4?\n    Step 1");
}

#[test]
#[ignore = "needs the agents"]
fn real_sdks_read_the_translated_replies_of_each_api() {
    for (provider, api, delivery) in [
        (Provider::Gemini, "responses", "whole"),
        (Provider::Anthropic, "responses", "streamed"),
        (Provider::Openai, "chat_completions", "streamed"),
        (Provider::Deepseek, "anthropic", "streamed"),
    ] {
        let model = FakeModel::strict(provider, drives_sdk_agent);
        let project = sdk_project(&model, provider, api, delivery);
        project.ok("solve tasks.jsonl");
        // LiteLLM prints notices of its own before the answer.
        assert_eq!(project.read("out/1/d/t1/answer.md").trim().lines().last(), Some("about 4"), "{api}, {delivery}");
        assert_eq!(project.spent(1), (model.billed(), 0));
        assert!(provider.has_reasoning_back(&model.requests().pop().unwrap()), "{api}, {delivery}");
    }
}

#[test]
#[ignore = "needs a Python of conda's"]
fn a_virtual_environment_brings_the_python_that_it_was_made_from() {
    let model = FakeModel::new(sensible);
    let run = "run: [.venv/bin/python, agent.py, messages, whole, '{prompt}']";
    let project = Project::with_model(&model, "", &format!("executor: {{kind: command, model: fake, {run}}}"));
    project.shell("", &format!("'{}' -m venv --without-pip .venv", required_env("HONE_TEST_HARBOR_PYTHON")));
    project.write("agent.py", PLAIN_AGENT);
    project.ok("solve tasks.jsonl");
    assert_eq!(project.read("out/1/d/t1/answer.md").trim(), "about 4");
}

#[test]
#[ignore = "needs podman"]
fn an_agent_in_a_container_reaches_the_gateway() {
    let model = FakeModel::new(sensible);
    let executor = "executor: {kind: command, model: fake, run: [sh, agent.sh], reply: model}";
    let mut project =
        Project::with_model(&model, "", &format!("{executor}\nenvironment: {{image: {}}}", containers::BUSYBOX));
    containers::prepare(&mut project);
    let post = r#"wget -qO- --header "x-api-key: $OPENAI_API_KEY" --post-data '{"input": "Go."}' "$OPENAI_BASE_URL/responses""#;
    project.write("agent.sh", post);
    project.write("harness/system.md", "Be exact.");
    project.ok("solve tasks.jsonl");
    assert_eq!(project.read("out/1/d/t1/answer.md").trim(), "exactly 4");
    assert_eq!(project.spent(1), (model.billed(), 0));
}
