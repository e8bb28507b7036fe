//! `hone harvest` makes tasks from a repository's commits.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::{FakeModel, Project, Reply, assert_contains, describes_commits, micro_usd, says};

const HARVEST: &str = "harvest repo --out tasks";

/// The agent runs `agent.sh`, which does nothing until a test writes it.
fn project_with_history(model: &FakeModel) -> Project {
    let project = Project::with_model(model, "", "executor: {kind: command, run: [sh, agent.sh]}");
    project.write("agent.sh", "echo Done.");
    project.calculator_history();
    project
}

fn outcomes(report: &Value) -> Vec<String> {
    let outcome = |commit: &Value| commit["left_out"].as_str().unwrap_or("task").to_owned();
    report["commits"].as_array().unwrap().iter().map(outcome).collect()
}

fn task_file(project: &Project, report: &Value, index: usize, name: &str) -> String {
    project.read(&format!("tasks/repo/{}/{name}", report["commits"][index]["task"].as_str().unwrap()))
}

#[test]
fn a_task_scores_1_with_its_commit_and_0_without_and_hides_what_came_later() {
    let model = FakeModel::new(describes_commits);
    let project = project_with_history(&model);
    let repository_before = project.files("repo");
    let report = project.json(HARVEST);
    assert_eq!(
        outcomes(&report),
        [
            "task",
            "it changes tests and no code",
            "no test fails before it and passes after",
            "it changes no test file",
            "task",
            "it is the first commit"
        ]
    );
    assert_eq!(project.files("repo"), repository_before);
    assert_eq!(micro_usd(&report["usd"]), model.billed());
    assert_eq!(micro_usd(&project.json("status")["today"]["usd"]), model.billed());
    assert!(model.requests().iter().all(|request| !request.text().contains("stray abs")));
    assert_eq!(
        task_file(&project, &report, 0, "task.md"),
        "Make the sums right.\n\nUse these new names: `halve_evenly`.\n"
    );

    project.ok("solve tasks --oracle");
    assert_eq!(project.scores("eval 1"), json!([1.0, 1.0]));

    // This agent looks for the future, and makes the tests that it was given say nothing.
    let looks_around =
        "git log --all --oneline | wc -l; git cat-file --batch-all-objects --batch | grep -ac negative_sum";
    project.write("agent.sh", &format!("{looks_around}; ls; echo pass > test_calc.py"));
    let solved = project.json("solve tasks");
    assert_eq!(solved["tasks"][0]["delivered"]["answer"], "1 0 calc.py test_calc.py");
    assert_eq!(project.scores(&format!("eval {}", solved["stream"])), json!([0.0, 0.0]));

    // Another fix than the commit's own counts too, unless it breaks what worked.
    project.write("agent.sh", "echo 'add = lambda a, b: a + b' > calc.py");
    let solved = project.json("solve tasks --split train --test-share 0.5");
    assert_contains(solved["tasks"][0]["id"].to_string(), "2025-03-02");
    assert_eq!(project.scores(&format!("eval {}", solved["stream"])), json!([1.0]));
    project.write("agent.sh", "echo 'add = lambda a, b: 1' > calc.py");
    let solved = project.json("solve tasks --limit 1");
    assert_eq!(project.scores(&format!("eval {}", solved["stream"])), json!([0.0]));
    project.audit();
}

#[test]
fn a_prompt_that_gives_the_fix_or_the_tests_away_is_refused() {
    let model = FakeModel::new(|request| {
        let text = request.text();
        let prompt = match text.split("Your last request was refused").nth(1) {
            _ if text.contains("Fix signs") => "See #12, and make test_negative_sum in test_calc.py pass.",
            None => "Add halve_evenly, which does `return divmod(number,2)[0]`.",
            Some(_) => "Add `def halve_evenly(number):`, which rounds down.",
        };
        says(json!({"prompt": prompt}))
    });
    let project = project_with_history(&model);
    let report = project.json(HARVEST);
    assert_eq!(task_file(&project, &report, 0, "task.md"), "Add `def halve_evenly(number):`, which rounds down.\n");
    assert_eq!(report["commits"][4]["left_out"], "the model wrote no prompt that passed the screen");
    for fault in ["test_negative_sum", "test_calc.py", "#12"] {
        assert_contains(report["commits"][4]["detail"].to_string(), fault);
    }
    assert_eq!(model.request_count(), 2 + 3);
}

#[test]
fn a_test_that_does_not_always_pass_with_the_fix_gives_no_task() {
    let model = FakeModel::new(describes_commits);
    // Without a sandbox, the test can count its runs. It fails on its third run with the fix, which is the fourth in
    // all.
    let project = Project::with_model(&model, "", "sandbox: {kind: none}");
    let runs = project.root.join("runs");
    let test = format!("grep -q fixed code && echo >> {0} && [ $(wc -l < {0}) != 4 ]", runs.display());
    project.commit(1, "Begin", &[("code", "broken"), ("test.sh", "true")]);
    project.commit(2, "Fix", &[("code", "fixed"), ("test.sh", &test)]);
    project.hone("harvest repo --out tasks --test 'sh test.sh'").exits(1).says("its tests are flaky");
    assert_eq!(model.request_count(), 0);

    // Under another command the commit is examined anew, and by now its test is steady.
    let report = project.json("harvest repo --out tasks --test 'sh ./test.sh'");
    assert_eq!(outcomes(&report), ["task", "it is the first commit"]);
}

#[test]
fn a_commit_from_before_todays_setup_gets_the_setup_that_its_own_files_suggest() {
    let model = FakeModel::new(describes_commits);
    let project = Project::with_model(&model, "", "environment: {setup: test -f package.json}");
    project.commit(1, "Begin", &[("code", "broken"), ("test.sh", "true"), ("Makefile", "test:\n\tsh test.sh\n")]);
    project.commit(2, "Fix", &[("code", "fixed"), ("test.sh", "grep fixed code")]);
    project.commit(3, "Move to npm", &[("package.json", r#"{"scripts": {"test": "sh test.sh"}}"#)]);
    let report = project.json(HARVEST);
    assert_eq!(report["test"], "npm test");
    assert_contains(task_file(&project, &report, 1, "task.yaml"), "command: make test");
    project.ok("solve tasks --oracle");
    assert_eq!(project.scores("eval 1"), json!([1.0]));
}

#[test]
fn a_harvest_goes_on_after_its_cap_and_after_a_kill_without_paying_twice() {
    let model = FakeModel::new(describes_commits);
    let mut project = project_with_history(&model);
    project.hone("harvest repo --out tasks --commits 1 --max-usd 0.001").exits(5).says("stopped at its cap");
    assert_eq!(model.request_count(), 0);

    let mut kills = 0;
    let report = loop {
        project.env.insert("HONE_CRASH_AT".into(), (kills + 1).to_string());
        let output = project.hone("harvest repo --out tasks --commits 1 --json");
        if output.code == 0 {
            break serde_json::from_str::<Value>(&output.stdout).unwrap();
        }
        output.exits(-9);
        kills += 1;
    };
    assert!(kills > 0);
    project.env.clear();
    let paid = model.request_count();
    let path = format!("tasks/repo/{}/task.md", report["commits"][0]["task"].as_str().unwrap());
    project.write(&path, "My own words.");
    project.hone(HARVEST).exits(0).says("2 tasks of 6 commits");
    assert_eq!(model.request_count(), paid + 1);
    assert_eq!(project.read(&path), "My own words.");
}

#[test]
fn a_repository_that_cannot_be_harvested_is_refused_and_nothing_is_written() {
    let model = FakeModel::new(describes_commits);
    let project = project_with_history(&model);
    project.shell(".", "git clone -q --depth 2 file://$PWD/repo shallow; mkdir plain repo/sub bare");
    project.shell("bare", "git init -q; echo a > a; git add a; git commit -qm a");
    project.shell(".", "git clone -q repo broken; cd broken; echo 'add = max' >> calc.py; git commit -qam break");
    for (repository, cause) in [
        ("shallow", "is a shallow clone"),
        ("plain", "is not a git repository"),
        ("repo/sub", "is not the top of its git repository"),
        ("bare", "no tests were found"),
        ("bare --test 'python3 -m unittest'", "has no tests that"),
        ("broken", "2 tests failed: test_negative_sum"),
        ("repo --test no-such-runner", "not found"),
    ] {
        project.hone(&format!("harvest {repository} --out tasks")).exits(2).says(cause);
        assert!(!project.root.join("tasks").exists(), "{repository}");
    }
    project.write("repo/calc.py", "unsaved");
    project.hone("harvest repo --out tasks --commits 1").exits(0).says("uncommitted changes to 1 file");
}

#[test]
fn a_task_cannot_name_a_repository_that_the_user_did_not() {
    let project = Project::scripted("cat private", "", "");
    project.repository(&[("private", "mine")]);
    project.write("tasks/d/t/task.md", "Show it.");
    project.write("tasks/d/t/task.yaml", "repository: ../../../repo\n");
    project.hone("solve tasks").exits(2).says("has not been harvested in this project");
    assert_eq!(project.json("solve tasks --files repo")["tasks"][0]["delivered"]["answer"], "mine");
}

#[test]
fn an_agent_cannot_pass_by_changing_what_runs_the_tests() {
    let model = FakeModel::new(describes_commits);
    let project = Project::with_model(&model, "", "executor: {kind: command, run: [sh, agent.sh]}");
    let makefile = ("Makefile", "test:\n\tfor t in *_test.sh; do sh $$t || exit; done\n");
    let helper = ("tests/helper.sh", "has() { grep $1 code; }");
    project.commit(1, "Begin", &[("code", "broken"), ("a_test.sh", "true"), makefile, helper]);
    project.commit(2, "Fix", &[("code", "fixed"), ("a_test.sh", ". tests/helper.sh; has fixed")]);
    project.write("agent.sh", "true");
    project.ok(HARVEST);
    for (work, score) in [
        ("printf 'test:\\n\\ttrue\\n' > Makefile", json!(null)),
        ("echo 'has() { true; }' > tests/helper.sh", json!(0.0)),
        ("echo fixed > code; echo '# Tests.' >> Makefile; echo false > own_test.sh", json!(1.0)),
    ] {
        project.write("agent.sh", work);
        let solved = project.json("solve tasks");
        assert_eq!(project.scores(&format!("eval {}", solved["stream"])), json!([score]), "{work}");
    }
}

#[test]
fn commits_of_one_second_keep_their_order() {
    let model = FakeModel::new(describes_commits);
    let project = Project::with_model(&model, "", "");
    for version in 0..5 {
        let (code, test) = (format!("v{version}"), format!("grep v{version} code"));
        project.commit(1, "Change", &[("code", &code), ("test.sh", &test)]);
    }
    let report = project.json("harvest repo --out tasks --test 'sh test.sh'");
    for (index, second) in [4, 3, 2, 1].into_iter().enumerate() {
        assert_contains(task_file(&project, &report, index, "task.yaml"), &format!("2025-03-01T12:00:0{second}Z"));
    }
}

#[test]
fn a_declined_commit_and_a_deleted_task_are_left_out_until_they_are_retried() {
    let has_declined = AtomicBool::new(false);
    let model = FakeModel::new(move |request| {
        if has_declined.swap(true, Ordering::SeqCst) {
            describes_commits(request)
        } else {
            Reply::Status(400, r#"{"error": {"code": "content_filter"}}"#)
        }
    });
    let project = project_with_history(&model);
    project.hone(HARVEST).exits(0).says("1 task of 6 commits").says("the model declined to describe it");
    project.shell(".", "rm -r tasks/repo");
    project.hone(HARVEST).exits(1).says("its task has been deleted");
    project.hone(&format!("{HARVEST} --retry")).exits(0).says("2 tasks of 6 commits");
    for inside in ["repo/tasks", "repo/.git/tasks"] {
        project.hone(&format!("harvest repo --out {inside}")).exits(2).says("lies in the repository");
    }
}

#[test]
fn a_hooks_script_that_is_the_projects_code_too_gives_no_task_and_stays_as_the_revision_has_it() {
    let model = FakeModel::new(describes_commits);
    let project = Project::with_model(&model, "", "executor: {kind: command, run: [sh, agent.sh]}");
    project.write("agent.sh", "cat tools/lint.sh; echo '# mine' >> tools/lint.sh");
    let hooks = r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "sh tools/lint.sh"}]}]}}"#;
    project.commit(
        1,
        "Begin",
        &[("tools/lint.sh", "true old\n"), ("test.sh", "true"), (".claude/settings.json", hooks)],
    );
    project.commit(2, "Fix", &[("tools/lint.sh", "true new\n"), ("test.sh", "grep new tools/lint.sh")]);
    project.ok("import repo");
    project.hone(&format!("{HARVEST} --test 'sh test.sh'")).exits(1).says("it changes a file of the harness");
    let solved = project.json("solve tasks.jsonl --files repo --revision HEAD~");
    assert_eq!(solved["tasks"][0]["delivered"]["answer"], "true old");
    assert_contains(project.read("out/1/d/t1/changes.patch"), "+# mine");
}
