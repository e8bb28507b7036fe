//! `hone evolve` delivers every task, and changes the harness only on evidence.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::search::{PAPERS, searcher, with_documents};
use crate::support::{FakeModel, Project, Reply, Request, Ui, assert_contains, micro_usd, says, sensible};
use crate::tools_outside::{TOOL_KINDS, project_using};

pub(crate) const TASKS: usize = 90;
pub(crate) const EVOLVE: &str = "evolve tasks.jsonl --learn 3 --seed 1";

/// This behaviour is `sensible`, and distils the one rule that helps.
pub(crate) fn learns_to_be_exact(request: &Request) -> Reply {
    match request.role().as_str() {
        "distil" => says(json!({
            "start_from": "current",
            "edits": [{"path": "system.md", "old": "", "new": "Be exact."}],
            "notes": "All the entries agree.",
        })),
        "propose" if request.text().contains("Be exact.") && !request.text().contains("about 4") => {
            says(json!({"edits": [], "notes": "Nothing is wrong."}))
        }
        _ => sensible(request),
    }
}

fn champion_file(project: &Project, path: &str) -> String {
    project.shell("library", &format!("git show champion/d:{path}"))
}

/// Returns a project whose challenger has just gone on trial.
pub(crate) fn project_with_trial(model: &FakeModel) -> Project {
    let mut project = Project::with_model(model, "", "");
    for batch in 0..20 {
        project = project
            .rows((0..2).map(|task| json!({"id": format!("{batch}-{task}"), "prompt": format!("{batch} {task}")})));
        if project.json("evolve tasks.jsonl --learn 20")["champions"][0]["trial"].is_object() {
            return project;
        }
    }
    panic!("no trial began");
}

fn kinds(report: &Value) -> Vec<&str> {
    report["promotions"].as_array().unwrap().iter().map(|promotion| promotion["kind"].as_str().unwrap()).collect()
}

fn later_tasks(project: Project, count: usize) -> Project {
    project.rows((0..count).map(|number| json!({"id": format!("later{number}"), "prompt": format!("Later {number}.")})))
}

#[test]
fn a_better_harness_is_promoted_on_unseen_tasks_and_later_streams_start_from_it() {
    let model = FakeModel::new(learns_to_be_exact);
    let project = Project::with_model(&model, "", "").tasks(TASKS);
    let report = project.json(EVOLVE);
    assert_eq!(kinds(&report), ["promoted"]);
    let answer = |index: usize| &report["tasks"][index]["delivered"]["answer"];
    assert_eq!([answer(1), answer(TASKS - 1)], ["about 4", "exactly 4"]);
    assert_eq!(micro_usd(&report["usd"]), model.billed());
    assert_eq!(champion_file(&project, "system.md").trim(), "Be exact.");
    assert_eq!(project.read("harness/system.md"), "");
    let log = project.shell("library", "git log champion/d");
    for part in ["Promote a harness distilled from", "lost 0", "All the entries agree.", "Learned-from: d/t"] {
        assert_contains(&log, part);
    }
    project.hone("report 1").exits(0).says("hone promote --champion d");
    project.ok("report 1 --html report.html");
    assert_contains(project.read("report.html"), "Promote a harness distilled from");
    let ui = Ui::start(&project);
    assert_contains(ui.get("streams/1").text, "Champions");
    assert_contains(ui.get("champions/1").text, "Tasks 1 to 10: 100%");
    project.ok("gc");
    project.audit();

    let project = later_tasks(project, 1);
    project.write("harness/tools.md", "Mine.\n");
    assert_eq!(project.json("evolve tasks.jsonl")["tasks"][0]["delivered"]["answer"], "exactly 4");
    assert_eq!(champion_file(&project, "tools.md"), "Mine.\n");

    project.replace("hone.yaml", "name: fake", "name: newer");
    let trial = &project.json("evolve tasks.jsonl")["champions"][0]["trial"];
    assert_eq!(trial["challenger"], "your own harness, since the model has changed");

    project.ok("promote --champion d --yes");
    assert_eq!([project.read("harness/system.md").trim(), &project.read("harness/tools.md")], ["Be exact.", "Mine.\n"]);
}

#[test]
fn a_key_decides_the_trial_but_chooses_no_deliverable_and_reaches_no_model() {
    let model = FakeModel::new(learns_to_be_exact);
    // The selector prefers the challenger's answer, and the key prefers the champion's.
    let grader = "grep -q about answer.md && echo 1 || echo 0 # HIDDEN-KEY";
    let rows = (0..TASKS).map(|_| json!({"grader": grader}));
    let project = Project::with_model(&model, "", "").rows(rows);
    let report = project.json(EVOLVE);
    assert_eq!(report["promotions"], json!([]));
    assert_contains(project.ok("logs 1"), "it won 0, lost");
    let tasks = report["tasks"].as_array().unwrap();
    let won_by_challenger = tasks.iter().filter(|task| task["delivered"]["rollout"] == "challenger");
    assert_eq!(report["learning"]["duels"], won_by_challenger.count());
    assert!(model.requests().iter().all(|request| !request.text().contains("HIDDEN-KEY")));
    project.audit();
}

#[test]
fn learning_stays_within_its_share_and_a_cap_pauses_the_stream() {
    let model = FakeModel::new(learns_to_be_exact);
    let project = Project::with_model(&model, "", "").tasks(60);
    project.hone("evolve tasks.jsonl --dry-run").exits(0).says("d: 60 tasks buy about");
    project.hone("evolve tasks.jsonl --dry-run --learn 2 --k 1").says("buy about 30 duels");
    project.hone("evolve tasks.jsonl --dry-run --learn 2 --k 4").says("buy about 9 duels");
    project.hone("evolve tasks.jsonl --learn 50").exits(2).says("must be from 0 to 20");
    project.hone("evolve tasks.jsonl --max-usd 0.001").exits(5);
    assert!(model.billed() <= 1000);
    project.ok("resume 1 --max-usd 100");
    let learning = &project.json("report 1")["learning"];
    assert!(learning["tasks_refined"].as_u64().unwrap() > 0);
    assert!(learning["share"].as_f64().unwrap() <= 0.5, "{learning}");

    let requests = model.request_count();
    later_tasks(project, 20).ok("evolve tasks.jsonl --learn 0");
    assert_eq!(model.request_count(), requests + 20);
}

#[test]
fn a_harness_that_only_saves_tokens_is_promoted() {
    let model = FakeModel::new(|request| match request.role().as_str() {
        "rollout" => {
            let output_tokens = if request.text().contains("Be exact.") { 100 } else { 1000 };
            Reply::Costing(10, output_tokens, Box::new(says("4")))
        }
        _ => learns_to_be_exact(request),
    });
    let project = Project::with_model(&model, "", "").tasks(260);
    let report = project.json(EVOLVE);
    assert_contains(report["promotions"][0]["reason"].to_string(), "cheaper or smaller");
    assert!(model.requests().iter().all(|request| request.role() != "choose"));
}

#[test]
fn a_skill_that_no_rollout_uses_is_removed() {
    let model = FakeModel::new(|request| match request.role().as_str() {
        "propose" => says(json!({"edits": [], "notes": "Nothing is wrong."})),
        _ => sensible(request),
    });
    let project = Project::with_model(&model, "", "").tasks(240);
    project.write("harness/skills/old/SKILL.md", "---\nname: old\ndescription: Never.\n---\nGo.\n");
    let report = project.json(EVOLVE);
    assert_eq!(report["promotions"][0]["title"], "Promote the champion without its unused skills/old");
    assert_eq!(project.shell("library", "git ls-tree -r --name-only champion/d").trim(), "system.md");
}

#[test]
fn a_daemon_evolves_over_tasks_that_arrive_in_batches() {
    let model = FakeModel::new(learns_to_be_exact);
    let mut project = Project::with_model(&model, "", "");
    let _daemon = project.daemon();
    for batch in 0..TASKS / 10 {
        project = project
            .rows((0..10).map(|task| json!({"id": format!("{batch}-{task}"), "prompt": format!("{batch} {task}")})));
        let stream = &project.json("enqueue tasks.jsonl --evolve --learn 3")["stream"];
        project.ok(&format!("wait {stream}"));
    }
    assert_eq!(champion_file(&project, "system.md").trim(), "Be exact.");
}

#[test]
fn a_duel_waits_for_a_stream_that_can_pay_and_a_declined_challenger_loses_it() {
    let model = FakeModel::new(|request| {
        let text = request.text();
        if request.role() == "rollout" && text.contains("Later") && text.contains("Be exact.") {
            return Reply::Status(400, r#"{"error": {"code": "content_filter"}}"#);
        }
        learns_to_be_exact(request)
    });
    // What a generous stream left unspent does not pay for the duels of a thrifty one.
    let project = project_with_trial(&model).rows([json!({"prompt": "Thrifty."})]);
    assert_eq!(project.json("evolve tasks.jsonl --learn 0.01")["learning"]["duels"], 0);

    let project = later_tasks(project, 1);
    let report = project.json("evolve tasks.jsonl --learn 20");
    assert_eq!(report["tasks"][0]["delivered"]["answer"], "about 4");
    assert_eq!(report["champions"][0]["trial"]["duels"]["losses"], 1);
}

#[test]
fn a_declined_rollout_is_neither_delivered_nor_learned_from() {
    for selection in ["guarded", "paper"] {
        let model = FakeModel::new(|request| match request.role().as_str() {
            "rollout" if request.text().contains("Be exact.") => {
                Reply::Status(400, r#"{"error": {"code": "content_filter"}}"#)
            }
            // With no contrast, there is no observation to cite.
            "compose" => {
                says(json!({"decisions": [], "edits": [{"path": "system.md", "old": "", "new": "Be exact."}]}))
            }
            _ => sensible(request),
        });
        // Every rollout that runs fails the check, so an empty deliverable would be no worse by that rule.
        let project = Project::with_model(&model, "", &format!("selection: {selection}"));
        let project = project.rows((0..4).map(|_| json!({"check": "false"})));
        let report = project.json("evolve tasks.jsonl --learn 20");
        assert_contains(project.json("show 1/d/t1/inv1")["summary"].to_string(), "not run: the content filter");
        assert_eq!(report["tasks"][0]["delivered"]["answer"], "about 4");
        let sessions: Vec<_> = model.requests().into_iter().filter(|request| request.role() != "rollout").collect();
        assert!(sessions.iter().any(|session| session.text().contains("This harness was not run")));
        assert!(sessions.iter().all(|session| !session.text().contains("content filter")));
        assert!(!project.ok("show d/t1").contains("content filter"));
    }
}

#[test]
fn a_selector_that_gives_no_answer_ends_the_trial() {
    let model = FakeModel::new(|request| {
        if request.role() == "choose" && request.text().contains("Later") {
            says("Hm.")
        } else {
            learns_to_be_exact(request)
        }
    });
    let project = later_tasks(project_with_trial(&model), 20);
    let report = project.json("evolve tasks.jsonl --learn 20");
    assert_contains(project.ok(&format!("logs {}", report["stream"])), "no valid answer in 10 duels");
}

#[test]
fn a_champion_that_learned_from_a_revoked_entry_goes_back_to_the_users_harness() {
    let model = FakeModel::new(learns_to_be_exact);
    let project = later_tasks(project_with_trial(&model), 20);
    let report = project.json("evolve tasks.jsonl --learn 20");
    project.ok(&format!("library revoke {} --reason Wrong", report["promotions"][0]["entries"][0].as_str().unwrap()));
    let report = project.json("evolve tasks.jsonl --learn 0 --limit 1");
    assert_eq!(kinds(&report), ["reset"]);
    assert_eq!(report["tasks"][0]["delivered"]["answer"], "about 4");
}

#[test]
fn a_paused_stream_does_not_keep_a_later_one_from_learning() {
    let model = FakeModel::new(learns_to_be_exact);
    let project = Project::with_model(&model, "", "").tasks(4);
    project.hone("evolve tasks.jsonl --learn 20 --max-usd 0.001").exits(5);
    assert_eq!(later_tasks(project, 2).json("evolve tasks.jsonl --learn 20")["learning"]["tasks_refined"], 1);
}

#[test]
fn a_promotion_that_harms_later_tasks_is_taken_back() {
    let model = FakeModel::new(|request| match request.role().as_str() {
        // On the later tasks, the rule has the opposite effect.
        "rollout" if request.text().contains("Changed") => {
            says(if request.text().contains("Be exact.") { "about 4" } else { "exactly 4" })
        }
        _ => learns_to_be_exact(request),
    });
    let project = later_tasks(project_with_trial(&model), 20);
    assert_eq!(kinds(&project.json("evolve tasks.jsonl --learn 20")), ["promoted"]);

    // A branch that was deleted is written again, with its whole history.
    project.shell("library", "git branch -D champion/d");
    let project = project.rows((0..110).map(|number| json!({"prompt": format!("Changed {number}.")})));
    let report = project.json("evolve tasks.jsonl --learn 20");
    assert_eq!(kinds(&report), ["taken_back"]);
    assert_eq!(champion_file(&project, "system.md"), "");
    assert_eq!(project.shell("library", "git rev-list --count champion/d").trim(), "3");
}

#[test]
fn every_task_is_delivered_although_the_provider_declines_all_learning() {
    let model = FakeModel::new(|request| match request.role().as_str() {
        "rollout" => sensible(request),
        _ => Reply::Status(400, r#"{"error": {"code": "content_filter"}}"#),
    });
    let project = Project::with_model(&model, "", "").rows((0..12).map(|_| json!({"domain": "Café Sums"})));
    let report = project.json("evolve tasks.jsonl --learn 20");
    assert_eq!(report["tasks_done"], 12);
    assert!(report["fallbacks"].as_u64().unwrap() >= 4);
    assert_contains(project.ok("logs 1"), "the session failed: the content filter");
    assert_eq!(report["champions"][0]["name"], "Café Sums");
    project.audit();
}

#[test]
fn the_last_results_count_although_the_last_task_fails_and_so_does_its_retry() {
    let is_declined = AtomicBool::new(true);
    let model = FakeModel::new(move |request| {
        let is_last = request.text().contains("Later 2.") && !request.text().contains("Be exact.");
        if is_last && is_declined.swap(false, Ordering::Relaxed) {
            return Reply::Status(400, r#"{"error": {"code": "content_filter"}}"#);
        }
        learns_to_be_exact(request)
    });
    let project = project_with_trial(&model).rows([json!({"prompt": "This duel shows what one costs."})]);
    project.ok("evolve tasks.jsonl --learn 20");
    let project = later_tasks(project, 3);
    project.replace("hone.yaml", "editor:", "jobs: 1\neditor:");
    assert_ne!(project.hone("evolve tasks.jsonl --learn 20").code, 0);
    let stream = project.count("SELECT max(id) FROM streams");
    let duels = || project.json(&format!("report {stream}"))["champions"][0]["trial"]["duels"].clone();
    assert_eq!([&duels()["wins"], &duels()["by_selector"]], [3, 3]);
    project.ok(&format!("retry {stream}"));
    assert_eq!(duels()["wins"], 4);
}

#[test]
fn a_branch_that_is_in_the_way_of_the_champion_is_named() {
    let model = FakeModel::new(learns_to_be_exact);
    let project = Project::with_model(&model, "", "");
    project.ok("run tasks.jsonl");
    project.shell("library", "git branch champion");
    project.hone("evolve tasks.jsonl").says("git -C library branch -m champion");
    project.shell("library", "git branch -m champion mine");
    project.ok("resume 2");
}

#[test]
fn a_search_agent_evolves_by_its_recall() {
    let model = FakeModel::new(|request| match request.role().as_str() {
        "distil" => learns_to_be_exact(request),
        _ => searcher(request),
    });
    let query =
        |number| json!({"domain": "papers", "prompt": format!("Lamp {number}?"), "relevant": ["a_keeper.md", "c.pdf"]});
    let project = with_documents(Project::with_model(&model, "", PAPERS)).rows((0..84).map(query));
    project.ok("index docs --name c");
    let report = project.json("evolve tasks.jsonl --learn 20 --seed 1");
    assert_eq!(kinds(&report), ["promoted"], "{}", report["champions"]);
    let duels = &report["promotions"][0]["duels"];
    assert_eq!(duels["by_key"], duels["wins"]);
}

#[test]
#[ignore = "needs HONE_TEST_TOOLS"]
fn each_agent_tool_runs_both_sides_of_a_duel() {
    for kind in TOOL_KINDS {
        let model = FakeModel::new(learns_to_be_exact);
        let mut project = later_tasks(project_with_trial(&model), 1);
        let with_tool = project_using(&model, kind, "");
        project.write("hone.yaml", &with_tool.read("hone.yaml"));
        project.env = with_tool.env.clone();
        let report = project.json("evolve tasks.jsonl --learn 20");
        assert_eq!(report["tasks"][0]["delivered"]["rollout"], "challenger", "{kind}");
        assert_eq!(report["champions"][0]["trial"]["duels"]["wins"], 1, "{kind}");
    }
}
