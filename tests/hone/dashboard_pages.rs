//! The dashboard's pages tell the true state, and stay usable with much content.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use regex::Regex;
use serde_json::json;

use crate::support::{
    Browser, ENTER, FakeModel, Project, Reply, Ui, assert_contains, calls, says, sensible, wait_until,
};

fn state_of(project: &Project, stream: u32) -> serde_json::Value {
    project.json(&format!("status {stream}"))["state"].take()
}

#[test]
fn the_command_of_the_empty_page_works_with_and_without_prices() {
    let model = FakeModel::new(sensible);
    let suggested = Regex::new("hone (run .*--max.*)</pre>").unwrap();
    for prices in ["", "--priced-as gpt-5"] {
        let project = Project::empty();
        project.ok(&format!("init --url {} --model fake {prices}", model.url));
        let page = Ui::start(&project).get("").text;
        let command = suggested.captures(&page).unwrap()[1].to_owned();
        project.ok(&command);
    }
}

#[test]
fn with_no_daemon_pausing_one_stream_leaves_another_running() {
    let project = Project::scripted("sleep 0.2; echo 4", "", "jobs: 2").tasks(2000);
    for stream in [1, 2] {
        let run = project.start("solve tasks.jsonl");
        run.wait_for_output("added");
        project.ok(&format!("pause {stream}"));
        run.finish().exits(4);
    }
    let ui = Ui::start(&project);
    for action in ["1/resume", "2/resume", "1/pause"] {
        assert_eq!(ui.post(&format!("streams/{action}"), "").status, 200);
    }
    wait_until("the first stream is paused", || state_of(&project, 1) == "paused");
    let tasks_done = || project.json("status 2")["tasks_done"].as_u64().unwrap();
    let done_before = tasks_done();
    wait_until("the second stream goes on", || tasks_done() > done_before + 4);
    assert!(!project.ok("logs 2").contains("hone was stopped"));
}

#[test]
fn a_stream_with_cancelled_tasks_is_incomplete_and_can_be_retried() {
    let model = FakeModel::new(sensible);
    let project = Project::with_model(&model, "", "").tasks(6);
    project.hone("solve tasks.jsonl --max-tokens 1").exits(5);
    project.ok("cancel 1/d/t1");
    let ui = Ui::start(&project);
    assert_contains(ui.get("streams/1").text, "Retry 1 task");
    project.hone("resume 1 --max-tokens 1000000").exits(0).says("stream 1: incomplete").says("hone retry 1");
    assert_contains(ui.get("streams/1").text, "badge incomplete");
    ui.post("streams/1/retry", "");
    wait_until("all is done", || ui.get("streams/1").text.contains("Stream 1 <span class=\"badge done\""));
}

#[test]
fn the_offered_cap_covers_the_projection() {
    let model = FakeModel::new(|_| Reply::Costing(1000, 1000, says("4").into()));
    let project = Project::with_model(&model, "", "jobs: 1").tasks(200);
    project.hone("solve tasks.jsonl --max-usd 0.03").exits(5).says("hone resume 1 --max-usd 0.67");
    assert_contains(Ui::start(&project).get("streams/1").text, "value=\"0.67\"");
}

#[test]
fn a_failing_server_and_a_running_setup_are_shown() {
    let fails = Arc::new(AtomicBool::new(true));
    let model = FakeModel::new({
        let fails = fails.clone();
        move |request| if fails.load(Ordering::SeqCst) { Reply::Disconnect } else { sensible(request) }
    });
    let project = Project::with_model(&model, "", "");
    let ui = Ui::start(&project);
    let run = project.start("solve tasks.jsonl");
    wait_until("the page has a notice", || ui.get("streams/1").text.contains("Requests are failing"));
    fails.store(false, Ordering::SeqCst);
    run.finish().exits(0);
    assert!(!ui.get("streams/1").text.contains("Requests are failing"));

    project.replace("hone.yaml", "editor:", "environment: {setup: sleep 600}\neditor:");
    let _run = project.start("solve tasks.jsonl");
    wait_until("the page lists the setup", || ui.get("").text.contains("Running the setup of d/t1"));
}

#[test]
fn results_name_an_ungraded_task_with_its_cause_and_both_sides_spending() {
    let model = FakeModel::new(sensible);
    let project = Project::with_model(&model, "", "")
        .rows([json!({"grader": "echo broken-grader; exit 9"}), json!({"answer": "4"})]);
    project.ok("run tasks.jsonl --no-library");
    project.ok("solve tasks.jsonl");
    project.ok("eval 1");
    let ui = Ui::start(&project);
    wait_until("the evaluation is there", || ui.get("results?stream=1").text.contains("ungraded:"));
    for part in ["tasks/1/d/t1\">1/d/t1</a>: ", "broken-grader", "hone eval 1 --keys"] {
        assert_contains(ui.get("results?stream=1").text, part);
    }
    let comparison = ui.get("results?stream=2&against=1").text;
    assert!(comparison.contains("in stream 1") && comparison.contains("in stream 2"));

    let report = project.ok("report 1 --html -");
    assert_contains(&report, "<td>Be exact.</td>");
    assert!(!report.contains("broken-grader") && !project.root.join("-").exists());
    project.ok("gc --older-than 0s");
    ui.crawl();
}

/// The edit has a long script beside one line. The rollouts make many files and calls, of which one differs.
fn project_with_much_content() -> Project {
    let model = FakeModel::new(|request| {
        let is_exact = request.text().contains("Be exact.");
        match (request.role().as_str(), request.turn()) {
            ("rollout", 0) => {
                calls("shell", json!({"command": "echo own > answer.md; touch $(seq -f 'ファイル%g' 30)"}))
            }
            ("rollout", 8) => calls("shell", json!({"command": format!("echo 正確さ {is_exact}")})),
            ("rollout", turn @ ..16) => calls("shell", json!({"command": format!("echo {turn}")})),
            ("propose", _) => {
                let script = json!({"path": "scripts/long.sh", "old": "", "new": "true\n".repeat(3500)});
                says(json!({"edits": [script, {"path": "system.md", "old": "", "new": "Be exact."}], "notes": "n"}))
            }
            _ => sensible(request),
        }
    });
    let prompt = format!("ما هو الجواب؟ {}", "長い".repeat(300));
    let project = Project::with_model(&model, "", "").rows([json!({"prompt": prompt, "answer": "exactly 4"})]);
    project.ok("run tasks.jsonl");
    project
}

#[test]
fn long_content_folds_and_downloads_have_the_names_of_the_delivered_files() {
    let project = project_with_much_content();
    let ui = Ui::start(&project);
    for part in ["<td>Be exact.</td>", "<details class=\"diff\">", "<summary>26 more files", "final1#step-9"] {
        assert_contains(ui.get("tasks/1/d/t1").text, part);
    }
    for part in ["6 equal calls", "id=\"step-9\""] {
        assert_contains(ui.get("tasks/1/d/t1/final1").text, part);
    }
    let disposition = &ui.get("tasks/1/d/t1/final1/download").headers["content-disposition"];
    assert!(disposition.to_str().unwrap().ends_with("'final-message.md"));
    assert_eq!(project.read("out/1/d/t1/final-message.md").trim(), "exactly 4");
}

#[test]
#[ignore = "needs Chromium"]
fn no_page_is_wider_than_a_phone_rows_stay_in_place_and_back_shows_the_present() {
    let project = project_with_much_content();
    let ui = Ui::start(&project);
    let browser = Browser::start(&project);
    let phone = json!({"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": false});
    browser.call("/goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": phone}));
    for (path, _) in ui.crawl().into_iter().filter(|(path, _)| !path.contains("download") && !path.contains('.')) {
        browser.open(&format!("{}{path}", ui.address));
        assert!(browser.value("document.documentElement.scrollWidth").as_u64().unwrap() <= 390, "{path}");
    }

    browser.open(&ui.address);
    project.write("hone.yaml", "executor: {kind: command, run: [echo, '4']}\neditor: {kind: command, run: ['true']}");
    project.ok("solve tasks.jsonl");
    browser.find("//tr[@id='stream-1']/following-sibling::tr[@id='stream-2']");

    browser.open(&format!("{}library/d/t1", ui.address));
    browser.press("Promote…");
    browser.sees("Nothing has changed yet");
    browser.types("//summary[contains(., 'long.sh')]", ENTER);
    browser.find("//details[@open]/summary[contains(., 'long.sh')]");
    browser.press("Merge this change");
    browser.sees("It is merged into your harness");
    browser.call("/back", json!({}));
    browser.sees("This change is merged into your harness");
}
