//! The ledger's own triggers enforce each task's budget, and a ledger of an older format is migrated safely.

use std::fs::File;
use std::os::unix::net::UnixListener;
use std::process::Command;

use serde_json::json;

use crate::support::{FakeModel, Project, assert_contains, sensible, wait_until};

#[test]
fn raw_sql_can_neither_add_unit_4k_plus_1_nor_finish_with_4k_minus_1() {
    // The reflection never ends, so the task is still open when hone is killed.
    let project = Project::scripted("echo answer", "[ $role = reflect ] && sleep 600", "k: 2");
    let run = project.start("run tasks.jsonl -v");
    run.wait_for_output("select: chose");
    wait_until("the reflection runs", || project.json("status 1")["in_flight"][0] == "d/t1/reflect");
    run.kill();
    let raw_sql = |sql: &str| project.sql(&format!("PRAGMA foreign_keys = OFF; {sql}"));
    for (sql, refusal) in [
        ("INSERT INTO units (task, kind, number) VALUES (1, 'final', 3)", "beyond the budget"),
        ("INSERT INTO units (task, kind, number) VALUES (1, 'base', 0)", "beyond the budget"),
        ("INSERT OR REPLACE INTO units (task, kind, number) VALUES (1, 'inv', 1)", "beyond the budget"),
        ("INSERT INTO units (task, kind, number) VALUES (1, 'extra', 1)", "beyond the budget"),
        ("INSERT INTO units (task, kind, number) VALUES (1, 'select', 2)", "beyond the budget"),
        ("UPDATE units SET kind = 'final', number = 3 WHERE kind = 'reflect'", "keeps its place"),
        ("UPDATE streams SET k = 3", "frozen"),
        ("UPDATE budgets SET allowed = 3 WHERE kind = 'final'", "frozen"),
        ("INSERT OR REPLACE INTO budgets VALUES (1, 'final', 3)", "frozen"),
        ("INSERT INTO budgets VALUES (1, 'grade', 1)", "frozen"),
        ("DELETE FROM budgets", "frozen"),
        ("UPDATE tasks SET served = NULL", "frozen"),
        ("DELETE FROM units WHERE kind = 'final'", "forgets nothing"),
        ("INSERT INTO attempts (unit) VALUES (1)", "recorded already"),
    ] {
        assert_contains(raw_sql(sql).unwrap_err(), refusal);
    }

    // This adds a second task, in which every unit is recorded but one rollout.
    raw_sql("INSERT INTO tasks (stream, domain, name, turn, hash, visible, hidden) SELECT 1, 'd', 't2', 2, hash, visible, hidden FROM tasks;
         INSERT INTO budgets SELECT 2, kind, allowed FROM budgets;
         INSERT INTO units (task, kind, number) SELECT 2, kind, number FROM units;
         UPDATE units SET outcome = '{}', recorded_at = 1 WHERE task = 2 AND NOT (kind = 'dom' AND number = 2)")
    .unwrap();
    let finish = "UPDATE tasks SET state = 'done' WHERE id = 2";
    assert_contains(raw_sql(finish).unwrap_err(), "short of its budget");
    raw_sql("UPDATE units SET outcome = '{}', recorded_at = 1 WHERE task = 2 AND recorded_at IS NULL").unwrap();
    assert_eq!(project.sql(finish), Ok(1));
}

fn unpack_project(name: &str) -> Project {
    let project = Project::empty();
    let archive = format!("{}/fixtures/projects/{name}.tar.gz", env!("CARGO_MANIFEST_DIR"));
    let status =
        Command::new("tar").args(["--no-same-owner", "-xzf", &archive]).current_dir(&project.root).status().unwrap();
    assert!(status.success());
    project
}

#[test]
fn an_older_ledger_is_not_migrated_while_another_process_owns_it() {
    let project = unpack_project("format-1");
    let is_migrated = || project.sql("SELECT * FROM amendments").is_ok();
    // The test stands in for an older daemon: it holds the lock and listens on the socket.
    let lock = File::create(project.root.join(".hone/lock")).unwrap();
    lock.lock().unwrap();
    let socket = UnixListener::bind(project.root.join(".hone/socket")).unwrap();
    for command in ["status", "report 1", "logs 1", "run tasks --dry-run"] {
        project.hone(command).exits(1).says("an older hone owns this project");
    }
    assert!(!is_migrated());

    drop(socket);
    drop(lock);
    assert_eq!(project.json("report 1")["tasks_done"], 2);
    assert!(is_migrated());
}

#[test]
fn a_project_of_format_1_opens_whole_and_a_newer_one_is_refused() {
    let project = unpack_project("format-1");
    let report = project.json("report 1");
    assert_eq!(report["tasks_done"], 2);
    assert_eq!(report["rollouts"], 16);
    assert_contains(project.ok("show 2/accounting/ledger-2/dom1"), "now: The total is 20.25.");
    assert_contains(project.ok("diff accounting/ledger-1"), "+  NR > 1 { total += $2 }");
    assert_eq!(project.spent(3), (599, 0));
    assert_contains(project.ok("show 3/accounting/paid/base1"), "shell: cat ledger.csv");
    project.audit();
    // The library's two entries have the same lesson, so only one of them is served.
    assert_eq!(project.json("library list")["entries"].as_array().unwrap().len(), 2);
    assert_eq!(project.json("run tasks --k 1")["tasks"][0]["served"].as_array().unwrap().len(), 1);

    project
        .sql("UPDATE _sqlx_migrations SET version = 9999 WHERE version = (SELECT max(version) FROM _sqlx_migrations)")
        .unwrap();
    for command in ["report", "run tasks", "daemon"] {
        project.hone(command).exits(1).says("written by a newer hone").says("upgrade hone");
    }
}

#[test]
fn the_migration_gives_each_task_its_budget_and_marks_the_rollouts_that_lack_an_output() {
    let project = unpack_project("format-1");
    let first_reference = "id = (SELECT min(id) FROM units)";
    project
        .sql(&format!(
            "DROP TRIGGER unit_is_recorded_once;
             UPDATE units SET outcome = json_set(outcome, '$.rollout.shortfalls', json_array('total.txt is missing'))
             WHERE {first_reference};
             CREATE TRIGGER unit_is_recorded_once BEFORE UPDATE ON units BEGIN SELECT 1; END"
        ))
        .unwrap();
    let lacks_output = |unit| {
        project.json(&format!("show 1/accounting/ledger-1/{unit}"))["outcome"]["rollout"]["lacks_output"].clone()
    };
    assert_eq!(lacks_output("base1"), true);
    assert!(lacks_output("base2").is_null());
    assert_contains(
        project.sql("INSERT INTO units (task, kind, number) VALUES (1, 'final', 3)").unwrap_err(),
        "beyond the budget",
    );
    assert_eq!(project.json("status 3")["goal"], "solve");
}

#[test]
fn streams_that_format_1_left_paused_and_killed_finish_and_buy_nothing_twice() {
    let model = FakeModel::new(sensible);
    let project = unpack_project("format-1-paused");
    project.replace("hone.yaml", "http://127.0.0.1:8000/v1", &model.url);

    // The first stream reached its cap in its second task. The second was killed while a request was in flight.
    for (stream, k, paused_by, spent, uncertain) in [(1, 1, "cap", 13_555, 0), (2, 2, "interruption", 25_475, 19_677)] {
        let report = project.json(&format!("report {stream}"));
        assert_eq!((&report["paused_by"], &report["tasks_done"]), (&json!(paused_by), &json!(1)));
        assert_eq!(project.spent(stream), (spent, uncertain));

        let billed_before = model.billed();
        let report = project.json(&format!("resume {stream} --max-usd 1"));
        assert_eq!(report["tasks_done"], 3);
        assert_eq!((&report["rollouts"], &report["sessions"]), (&json!(3 * 4 * k), &json!(3 * 3 * k)));
        assert_eq!(project.spent(stream), (spent + model.billed() - billed_before, uncertain));
        for task in 1..=3 {
            assert_eq!(project.read(&format!("out/{stream}/d/t{task}/answer.md")).trim(), "exactly 4");
        }
    }
    let requests_as = |role: &str| model.requests().iter().filter(|request| request.role() == role).count();
    assert_eq!(requests_as("rollout"), (12 - 7) + (24 - 12), "only the rollouts that were not recorded");
    assert_eq!(requests_as("propose") + requests_as("compose"), (9 - 5) + (18 - 8));
    assert_contains(project.ok("diff d/t2"), "+Be exact.");
    assert_contains(project.ok("diff d/t2 --experiment killed"), "+Be exact.");
    project.audit();
}
