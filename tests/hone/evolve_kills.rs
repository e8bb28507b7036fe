//! An evolving stream decides the same, wherever it is killed.
#![cfg(debug_assertions)]

use serde_json::{Value, json};

use crate::evolve::{EVOLVE, TASKS, learns_to_be_exact};
use crate::support::{FakeModel, Project};

/// Lists the promotions, what each task delivered, and the champion's history.
fn decisions(project: &Project) -> Value {
    let report = project.json("report 1");
    let tasks = report["tasks"].as_array().unwrap();
    let delivered: Value =
        tasks.iter().map(|task| json!([task["delivered"]["rollout"], task["delivered"]["answer"]])).collect();
    assert_eq!(report["promotions"][0]["kind"], "promoted");
    json!([report["promotions"], delivered, project.shell("library", "git log --format=%T%B champion/d")])
}

/// Runs a command that is killed at the given boundary. Returns false if it ended before that.
fn is_killed_at(project: &mut Project, command: &str, boundary: usize) -> bool {
    project.env.insert("HONE_CRASH_AT".into(), boundary.to_string());
    let output = project.hone(command);
    project.env.clear();
    let is_killed = output.code != 0;
    if is_killed {
        output.exits(-9);
    }
    is_killed
}

#[test]
fn a_stream_that_is_killed_again_and_again_decides_the_same() {
    let model = FakeModel::new(learns_to_be_exact);
    let undisturbed = Project::with_model(&model, "", "").tasks(TASKS);
    undisturbed.ok(EVOLVE);

    // Units run one at a time, so that a kill seldom hits the same unit twice.
    let mut project = Project::with_model(&model, "", "jobs: 1").tasks(TASKS);
    let mut kills = 0;
    while is_killed_at(&mut project, if kills == 0 { EVOLVE } else { "resume 1" }, 8 + kills % 11) {
        kills += 1;
    }
    assert!(kills > 50, "{kills}");
    assert_eq!(decisions(&project), decisions(&undisturbed));
    project.audit();
}

/// Counts what the stream has done for good, which no restart does again.
fn lasting_progress(project: &Project) -> i64 {
    project.count(
        "SELECT (SELECT count(assignment) + count(served) + count(*) FILTER (WHERE state = 'done') FROM tasks)
              + (SELECT count(*) FROM tasks WHERE assignment IS NOT NULL AND NOT is_provisional)
              + (SELECT count(recorded_at) FROM units)
              + (SELECT count(*) FROM entries)
              + (SELECT coalesce(sum(state ->> 'changes_committed'), 0) FROM evolutions)",
    )
}

/// Each run is killed one boundary later than the last, until one gets something done for good. The next starts again
/// from its first boundary, so none is passed without a kill.
#[test]
#[ignore = "takes minutes, so it is run by hand"]
fn a_stream_that_is_killed_at_every_boundary_ends_with_the_same_champion() {
    const COMMAND: &str = "evolve tasks.jsonl --learn 20 --seed 1";

    let model = FakeModel::new(learns_to_be_exact);
    let project_with = |tasks| Project::with_model(&model, "", "jobs: 1").tasks(tasks);
    // The test takes the shortest stream that reaches a promotion.
    let (tasks, undisturbed) = (48..TASKS)
        .step_by(4)
        .map(|tasks| (tasks, project_with(tasks)))
        .find(|(_, project)| project.json(COMMAND)["promotions"][0].is_object())
        .unwrap();

    let mut project = project_with(tasks);
    let mut boundary = 1;
    let mut progress = 0;
    let mut kills = 0;
    let mut command = COMMAND;
    while is_killed_at(&mut project, command, boundary) {
        kills += 1;
        if project.count("SELECT count(*) FROM tasks") > 0 {
            command = "resume 1";
        }
        let progress_now = lasting_progress(&project);
        boundary = if progress_now > progress { 1 } else { boundary + 1 };
        progress = progress_now;
    }
    println!("A stream of {tasks} tasks was killed {kills} times.");
    assert_eq!(decisions(&project), decisions(&undisturbed));
    project.audit();
}
