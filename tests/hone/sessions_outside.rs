//! Harvests the sessions that the real Claude Code, Codex and OpenCode save, with a scratch home and the fake model.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::outside::required_env;
use crate::sessions::{HARVEST, corrections_of, solves_and_judges, tasks_by_prompt};
use crate::support::{ChildProcess, FakeModel, Project, Reply, Request, says, wait_until};
use crate::tools_outside::call_first_offered;

const FIRST_PROMPT: &str = "Add a \"parser\" with a helper";
const SLOW_PROMPT: &str = "Take your time";
const SUBAGENT_PROMPT: &str = "INJECTED for the helper";

fn delegates_or_stalls(request: &Request) -> Reply {
    let text = request.text();
    let has_tools = request.body["tools"].as_array().is_some_and(|tools| !tools.is_empty());
    if text.contains(SLOW_PROMPT) && !text.contains("Use the old lexer") {
        return Reply::Stall;
    }
    if !has_tools || request.turn() > 0 || !text.contains("with a helper") {
        return says("INJECTED reply");
    }
    let delegated = |agent| json!({"description": "d", "prompt": SUBAGENT_PROMPT, "subagent_type": agent});
    let spawn = ("multi_agent_v1.spawn_agent", json!({"message": SUBAGENT_PROMPT}));
    call_first_offered(request, &[spawn, ("Agent", delegated("general-purpose")), ("task", delegated("general"))])
}

struct RealTool {
    kind: &'static str,
    project: Project,
    /// The tool talks to the first model, and hone to the second.
    tools_model: FakeModel,
    hones_model: FakeModel,
}

impl RealTool {
    fn new(kind: &'static str) -> Self {
        let hones_model = FakeModel::new(solves_and_judges);
        let mut project = Project::with_model(&hones_model, "", "");
        project.env.insert("HOME".into(), project.root.join("home").display().to_string());
        let tools_model = FakeModel::new(delegates_or_stalls);
        let url = &tools_model.url;
        let codex_settings = json!({
            "model": "fake", "model_provider": "fake", "check_for_update_on_startup": false, "web_search": "disabled",
            "analytics": {"enabled": false},
            "features": {"plugins": false, "apps": false, "enable_request_compression": false},
            "model_providers": {"fake": {"name": "fake", "base_url": url, "env_key": "KEY", "wire_api": "responses"}},
        });
        project.write("home/.codex/config.toml", &toml::to_string(&codex_settings).unwrap());
        let options = json!({"baseURL": url, "apiKey": "sk-dummy"});
        let provider = json!({"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"fake": {}}});
        let opencode_settings = json!({"model": "fake/fake", "share": "disabled", "provider": {"fake": provider}});
        project.write("home/.config/opencode/opencode.json", &opencode_settings.to_string());
        for path in ["home/.claude/commands/tidy.md", "home/.config/opencode/commands/tidy.md"] {
            project.write(path, "INJECTED by a command for $ARGUMENTS");
        }
        for path in ["AGENTS.md", "CLAUDE.md", "src/a.txt"] {
            project.write(&format!("my_app/{path}"), "INJECTED rule");
        }
        project.shell(".", "git init -q my_app; git init -q my-app");
        Self { kind, project, tools_model, hones_model }
    }

    fn commit(&self) -> String {
        let script = "echo more >> src/a.txt; git add -A; git commit -qm c; git rev-parse HEAD";
        self.project.shell("my_app", script).trim().to_owned()
    }

    fn start(&self, folder: &str, arguments: &[&str]) -> ChildProcess {
        let kind = self.kind;
        let mut command = Command::new(format!("{}/{kind}/node_modules/.bin/{kind}", required_env("HONE_TEST_TOOLS")));
        command.args(arguments).current_dir(self.project.root.join(folder)).env_clear().envs(&self.project.env);
        command.env("PATH", required_env("PATH")).env("TMPDIR", self.project.temp_dir());
        command.env("ANTHROPIC_BASE_URL", self.tools_model.url.trim_end_matches("/v1"));
        command.envs([
            ("KEY", "sk-dummy"),
            ("ANTHROPIC_API_KEY", "sk-dummy"),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
            ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
            ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
            ("npm_config_offline", "true"),
        ]);
        let mut process = ChildProcess::spawn(command, &self.project.temp_dir());
        process.child.stdin.take();
        process
    }

    fn run(&self, folder: &str, arguments: &[&str]) {
        self.start(folder, arguments).finish().exits(0);
    }

    fn interrupt(&self, arguments: &[&str]) {
        let process = self.start("my_app", &[arguments, &[SLOW_PROMPT]].concat());
        self.wait_until_asked(SLOW_PROMPT);
        process.signal(Signal::INT);
        process.finish();
    }

    fn wait_until_asked(&self, text: &str) {
        let was_asked = || self.tools_model.requests().iter().any(|request| request.text().contains(text));
        wait_until(&format!("the model was sent `{text}`"), was_asked);
    }

    /// Runs the sessions that every tool has: one that starts a subagent, and one in a folder of nearly the same name.
    fn begin(&self, headless: &str) -> String {
        let commit = self.commit();
        self.run("my-app", &[headless, "INJECTED in another repository"]);
        self.run("my_app", &[headless, FIRST_PROMPT]);
        self.wait_until_asked("INJECTED rule");
        commit
    }

    /// Runs a last session from a later commit, harvests, and solves. Returns the first task and the left-out sessions.
    fn harvest(&self, headless: &str, first_commit: &str) -> (Value, String) {
        let project = &self.project;
        let second_commit = self.commit();
        project.write("my_app/src/a.txt", "uncommitted");
        self.run("my_app/src", &[headless, "Rename this"]);
        self.commit();

        let home = project.files("home");
        let report = project.json(HARVEST);
        assert!(project.files("home") == home, "a file of the tool's was changed");
        let tasks = tasks_by_prompt(project, &report);
        assert_eq!(Vec::from_iter(tasks.keys()), [FIRST_PROMPT, "Rename this"], "{report:#}");
        let says_if_uncommitted = |value| if self.kind == "codex" { Value::Null } else { json!(value) };
        for (prompt, commit, was_dirty) in [(FIRST_PROMPT, first_commit, false), ("Rename this", &second_commit, true)]
        {
            let task = &tasks[prompt];
            assert_eq!(task["revision"], commit, "{report:#}");
            assert_eq!(task["uncommitted_work"], says_if_uncommitted(was_dirty), "{report:#}");
            assert_eq!(task["headless"], true);
            assert!(task["tokens"].as_u64() > Some(0));
        }
        assert_eq!(self.hones_model.request_count(), 0);
        let solved = project.json("solve tasks --limit 1");
        // Tasks of one rank and one day are ordered by a hash, so either may be the first.
        let solved = &solved["tasks"][0];
        let commits_before = if solved["name"] == tasks[FIRST_PROMPT]["id"] { 1 } else { 2 };
        assert_eq!(solved["delivered"]["answer"].as_str().unwrap().matches("more").count(), commits_before);
        (tasks[FIRST_PROMPT].clone(), report["left_out"].to_string())
    }
}

#[test]
#[ignore = "needs the tools"]
fn the_sessions_of_claude_code_come_back() {
    let tool = RealTool::new("claude");
    let commit = tool.begin("-p");
    tool.interrupt(&["-p", "--continue"]);
    tool.run("my_app", &["-p", "--continue", "Use the old lexer"]);
    tool.run("my_app", &["-p", "--continue", "--fork-session", "Thanks"]);
    tool.run("my_app", &["-p", "/tidy src"]);
    let (task, left_out) = tool.harvest("-p", &commit);
    assert_eq!(corrections_of(&task), ["Use the old lexer"]);
    assert!(left_out.contains("fork") && left_out.contains("no prompt"), "{left_out}");
    assert!(tool.project.files("home").keys().any(|path| path.contains("subagents/agent-")));
    assert_eq!(tool.project.scores("eval 1"), json!([1.0]));
}

#[test]
#[ignore = "needs the tools"]
fn the_sessions_of_codex_come_back() {
    let tool = RealTool::new("codex");
    let commit = tool.begin("exec");
    let preview = tool.project.json(&format!("{HARVEST} --dry-run"));
    let session = preview["tasks"][0]["session"].as_str().unwrap();
    tool.interrupt(&["exec", "resume", session]);
    tool.run("my_app", &["exec", "resume", session, "Use the old lexer"]);
    tool.run("my_app", &["exec", "fork", session, "Thanks"]);
    tool.run("my_app", &["exec", "review", "--uncommitted"]);
    let (task, left_out) = tool.harvest("exec", &commit);
    assert_eq!(corrections_of(&task), ["Use the old lexer"]);
    assert!(["fork", "subagent", "no prompt"].iter().all(|reason| left_out.contains(reason)), "{left_out}");
    assert_eq!(tool.project.scores("eval 1"), json!([1.0]));
}

#[test]
#[ignore = "needs the tools"]
fn the_sessions_of_opencode_come_back() {
    let tool = RealTool::new("opencode");
    let commit = tool.begin("run");
    tool.run("my_app", &["run", "--continue", "--fork", "Thanks a lot"]);
    tool.run("my_app", &["run", "--command", "tidy", "src"]);
    tool.run("my_app", &["run", "--command", "init"]);
    let (_, left_out) = tool.harvest("run", &commit);
    assert!(["fork", "subagent", "no prompt"].iter().all(|reason| left_out.contains(reason)), "{left_out}");
}
