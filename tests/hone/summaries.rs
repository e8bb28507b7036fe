//! What a command prints once its stream has run.

use crate::support::{FakeModel, Project, assert_contains, sensible};

#[test]
fn many_tasks_are_summed_up_without_hiding_one_that_fell_short() {
    let project = Project::scripted("grep -q 'Question 7:' && { echo no; exit 2; }; echo 4", "", "").tasks(40);
    let output = project.hone("solve tasks.jsonl").exits(0).says("1 task ended early or fell short: 1/d/t7");
    assert!(output.stdout.lines().count() + output.stderr.lines().count() < 20, "{}", output.stdout);
    assert_contains(output.stdout.split("Next:").nth(1).unwrap(), "hone report 1");
    project.hone("solve tasks.jsonl -v").exits(0).says("d/t40 base1: ").says("d/t40: done\n  delivered");
}

#[test]
fn a_pause_gives_its_cause_once_more_at_the_end_and_its_hint_finishes_the_stream() {
    let model = FakeModel::new(sensible);
    let project = Project::with_model(&model, "", "").tasks(80);
    let paused = project.hone("solve tasks.jsonl --max-usd 0.02").exits(5);
    assert_eq!((paused.stdout + &paused.stderr).matches("the next request may cost").count(), 2);
    let hint = paused.stderr.split("hint: hone ").nth(1).unwrap().trim();
    let finished = project.hone(hint).exits(0).says("80 of 80 done");
    assert!(!finished.stdout.contains("hone eval"), "no task has an answer to be graded by");
}

#[test]
fn an_edit_that_changes_nothing_is_said_to() {
    Project::scripted("echo 4", "", "").hone("run tasks.jsonl").exits(0).says("The edit changed nothing");
}
