//! Goes from a repository to a branch with the real agent CLIs, and harvests with the real test runners.

use std::process::Command;

use serde_json::json;

use crate::outside::required_env;
use crate::support::{ChildProcess, FakeModel, Project, Reply, Request, assert_contains, describes_commits, says};
use crate::tools_outside::call_shell;

const RULES: &str = "# Rules\n\nWork in calc.py.\n\nStay calm.\n\nNever touch the sums.\n";
const FIX: &str = "sed -i 's/abs(a)/a/' calc.py";
const HOOK_WORD: &str = "HOOK-7";

/// The agent fixes the bug only if the rule against it is gone, and the editor replaces that rule by a skill and a
/// hook.
fn obeys_its_rules(request: &Request) -> Reply {
    let text = request.text();
    match (request.role().as_str(), request.turn()) {
        ("rollout", 0) if !text.contains("Never touch the sums") => call_shell(request, FIX),
        ("rollout", 0) => says("I may not."),
        ("rollout", _) => says("exactly right"),
        ("propose", _) => {
            let hook = json!({"type": "command", "command": "echo HOOK-$((7))"});
            let hooks = json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}});
            let skill = "---\nname: signs\ndescription: When a sum has the wrong sign.\n---\nLook for abs.\n";
            let edits = json!([
                {"path": "system.md", "old": "Never touch the sums.", "new": "Mend what is wrong."},
                {"path": "skills/signs/SKILL.md", "old": "", "new": skill},
                {"path": "hooks.json", "old": "", "new": hooks.to_string()},
            ]);
            says(json!({"edits": edits, "notes": "A rule held it back."}))
        }
        _ => describes_commits(request),
    }
}

/// Returns how often a request holds each thing that the harness may give the model.
fn harness_in(request: &Request) -> [usize; 5] {
    let body = request.body.to_string();
    ["Never touch the sums", "Mend what is wrong", "Stay calm", "has the wrong sign", HOOK_WORD]
        .map(|part| body.matches(part).count())
}

/// Takes the five commands from a repository to a branch, and merges that over a later edit. Returns the probe's
/// request.
fn from_repository_to_branch(project: &mut Project, model: &FakeModel, tool: &str, instructions: &str) -> Request {
    let tools = required_env("HONE_TEST_TOOLS");
    let path = format!("{tools}/{tool}/node_modules/.bin:{}", std::env::var("PATH").unwrap());
    project.env.insert("PATH".into(), path);
    project.calculator_history();
    project.commit(7, "Instruct", &[(instructions, RULES)]);

    let init = format!("init tuning --from repo --url {} --model fake --agent {tool}", model.url);
    project.hone(&init).exits(0).says("4 tests passed");
    project.ok("-C tuning harvest ../repo --out tasks");
    let report = project.json("-C tuning run tasks --limit 1");
    let task = &report["tasks"][0];
    assert_eq!(task["learned"]["adopted"], true, "{report:#}");
    let entry = task["id"].as_str().unwrap().strip_prefix("1/").unwrap();
    project.ok(&format!("-C tuning promote {entry} --yes"));
    project.ok("-C tuning export --branch hone/agents");

    let patch = project.read(&format!("tuning/out/1/{entry}/changes.patch"));
    assert_eq!(patch.matches("diff --git").count(), 1, "{patch}");
    assert_contains(project.ok(&format!("-C tuning show 1/{entry}/final1")), "hooks.json was used");
    let evaluation = project.json("-C tuning eval 1");
    let marks = &evaluation["tasks"][0]["marks"];
    assert_eq!((&marks["base1"]["score"], &marks["final1"]["score"]), (&json!(0.0), &json!(1.0)));
    project.shell(
        "repo",
        &format!("sed -i s/Rules/Guide/ {instructions}; git commit -qam Later; git merge -q hone/agents"),
    );

    let is_start_of_rollout = |request: &&Request| request.role() == "rollout" && request.turn() == 0;
    let rollouts: Vec<Request> = model.requests().iter().filter(is_start_of_rollout).cloned().collect();
    assert_eq!(harness_in(&rollouts[0]), [1, 0, 1, 0, 0], "{tool}");
    let probe = rollouts.last().unwrap().clone();
    assert_eq!(harness_in(&probe), [0, 1, 1, 1, 1], "{tool}");
    probe
}

#[test]
#[ignore = "needs the tools"]
fn claude_code_behaves_on_the_merged_branch_as_it_did_in_the_probe() {
    let model = FakeModel::new(obeys_its_rules);
    let mut project = Project::empty();
    let probe = from_repository_to_branch(&mut project, &model, "claude", "CLAUDE.md");

    project.shell("repo", "mkdir ../home; sed -i 's/sum(.a, b.)/abs(a) + b/' calc.py");
    let earlier_requests = model.request_count();
    let mut claude = Command::new(format!("{}/claude/node_modules/.bin/claude", required_env("HONE_TEST_TOOLS")));
    claude.args(["-p", "Make the sums right.", "--model", "fake", "--allowedTools", "Bash"]);
    claude.current_dir(project.root.join("repo")).env_clear().env("PATH", &project.env["PATH"]);
    claude.env("HOME", project.root.join("home")).env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    claude.env("ANTHROPIC_BASE_URL", model.url.trim_end_matches("/v1")).env("ANTHROPIC_API_KEY", "sk-dummy");
    let mut claude = ChildProcess::spawn(claude, &project.temp_dir());
    drop(claude.child.stdin.take());
    claude.finish().exits(0).says("exactly right");
    assert_eq!(harness_in(&model.requests()[earlier_requests]), harness_in(&probe));
    assert_contains(project.read("repo/calc.py"), "return a + b");
}

#[test]
#[ignore = "needs the tools"]
fn codex_and_opencode_get_the_candidates_files_in_place_of_the_repositorys() {
    for tool in ["codex", "opencode"] {
        from_repository_to_branch(&mut Project::empty(), &FakeModel::new(obeys_its_rules), tool, "AGENTS.md");
    }
}

/// The repository's second commit turns `broken` into `fixed` in its code, and adds the test `second`, which needs
/// that.
struct RunnerCase<'a> {
    other_files: &'a [(&'a str, &'a str)],
    code: (&'a str, &'a str),
    test_file: &'a str,
    test_head: &'a str,
    /// In this text of one test, `NAME` stands for the test's name, and `WORD` for a word that the code must give.
    test: &'a str,
    test_command: &'a str,
}

impl RunnerCase<'_> {
    fn is_found_and_harvested(&self) {
        let model = FakeModel::new(describes_commits);
        let mut project = Project::empty();
        let passes_on = |name: &str| name.contains("_CA") || name.contains("CERT") || name.contains("RUSTUP");
        project.env.extend(std::env::vars().filter(|(name, _)| name == "HOME" || passes_on(name)));
        let (code_file, code) = self.code;
        let test = |name: &str, word: &str| self.test.replace("NAME", name).replace("WORD", word);
        let first = format!("{}{}", self.test_head, test("first", "is"));
        project.commit(1, "Begin", &[self.other_files, &[(code_file, code), (self.test_file, &first)]].concat());
        let both = format!("{first}{}", test("second", "fixed"));
        project.commit(2, "Fix", &[(code_file, &code.replace("broken", "fixed")), (self.test_file, &both)]);

        let init = format!("init tuning --from repo --url {} --model fake", model.url);
        project.hone(&init).exits(0).says(&format!("test:  {}\n", self.test_command));
        let report = project.json("-C tuning harvest ../repo --out tasks");
        let task_yaml =
            project.read(&format!("tuning/tasks/repo/{}/task.yaml", report["commits"][0]["task"].as_str().unwrap()));
        let task: serde_json::Value = serde_yaml::from_str(&task_yaml).unwrap();
        for (list, name) in [("fail_to_pass", "second"), ("pass_to_pass", "first")] {
            assert_eq!(task["tests"][list].as_array().unwrap().len(), 1, "{task_yaml}");
            assert_contains(task["tests"][list].to_string(), name);
        }
    }
}

#[test]
#[ignore = "needs the test runners"]
fn pytest_is_found_and_read() {
    let workflow =
        "jobs:\n  test:\n    steps:\n    - run: pip install pytest\n    - run: pytest --cov=app -m 'not slow'\n";
    RunnerCase {
        other_files: &[("requirements.txt", ""), (".github/workflows/ci.yml", workflow)],
        code: ("app.py", "STATE = 'is broken'\n"),
        test_file: "tests/test_app.py",
        test_head: "import app, pytest\n\n@pytest.mark.slow\ndef test_slow():\n    assert False\n",
        test: "def test_NAME():\n    assert 'WORD' in app.STATE\n",
        test_command: "python -m pytest -m 'not slow'",
    }
    .is_found_and_harvested();
}

#[test]
#[ignore = "needs the test runners"]
fn each_javascript_runner_is_found_and_read() {
    for (runner, version, test_head, test_command) in [
        ("node --test", None, "import it from 'node:test'\n", "node --test"),
        ("mocha", Some("11.7.5"), "", "npx mocha"),
        ("vitest", Some("3.2.4"), "import { it } from 'vitest'\n", "npx vitest run"),
        ("ava", Some("6.4.1"), "import it from 'ava'\n", "npx ava"),
        ("jest", Some("29.7.0"), "", "npx jest"),
    ] {
        let mut package = json!({"scripts": {"test": runner}, "ava": {"failWithoutAssertions": false}});
        if let Some(version) = version {
            package["devDependencies"] = json!({runner: version});
        }
        let test_head = if test_head.is_empty() {
            "const state = require('../app.cjs')\n".to_owned()
        } else {
            package["type"] = "module".into();
            format!("{test_head}import state from '../app.cjs'\n")
        };
        RunnerCase {
            other_files: &[("package.json", &package.to_string()), (".gitignore", "node_modules\n")],
            code: ("app.cjs", "module.exports = 'is broken'\n"),
            test_file: "test/app.test.js",
            test_head: &test_head,
            test: "it('NAME', () => { if (!state.includes('WORD')) throw new Error('no') })\n",
            test_command,
        }
        .is_found_and_harvested();
    }
}

#[test]
#[ignore = "needs the test runners"]
fn cargo_is_found_and_read() {
    RunnerCase {
        other_files: &[("Cargo.toml", "[package]\nname = \"app\"\nedition = \"2021\"\n"), (".gitignore", "target\n")],
        code: ("src/lib.rs", "pub const STATE: &str = \"is broken\";\n#[test]\nfn inside_broken() {}\n"),
        test_file: "tests/state.rs",
        test_head: "",
        test: "#[test]\nfn NAME() { assert!(app::STATE.contains(\"WORD\")); }\n",
        test_command: "cargo test",
    }
    .is_found_and_harvested();
}

#[test]
#[ignore = "needs the test runners"]
fn go_is_found_and_read() {
    RunnerCase {
        other_files: &[("go.mod", "module app\n\ngo 1.19\n")],
        code: ("state/state.go", "package state\n\nconst State = \"is broken\"\n"),
        test_file: "state/state_test.go",
        test_head: "package state\n\nimport (\n\"strings\"\n\"testing\"\n)\n",
        test: "func Test_NAME(t *testing.T) { if !strings.Contains(State, \"WORD\") { t.Fail() } }\n",
        test_command: "go test ./...",
    }
    .is_found_and_harvested();
}
