//! `hone promote` merges a library entry into the user's harness, can try it on other tasks first, and can be undone.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{FakeModel, Project, assert_contains, says, sensible};

const RULES: &str = "One.\nTwo.\nThree.\nFour.\nFive.\n";

/// Makes a project with the entry `d/t1`, whose editor ran the shell command `edit` in the harness.
fn project_with_entry(edit: &str) -> Project {
    let editor = format!("case $role in invariant) (cd .harness; {edit});; esac");
    let project = Project::scripted("find -L .harness -type f | sort | xargs cat | cksum", &editor, "selection: paper");
    project.write("harness/system.md", RULES);
    project.write("harness/scripts/old/gone.sh", "true\n");
    project.write("tasks.jsonl", r#"{"domain": "d", "id": "t1", "prompt": "Bill Maria Okafor for 1,280.75."}"#);
    assert_eq!(project.json("run tasks.jsonl")["tasks"][0]["learned"]["adopted"], true);
    project
}

#[derive(Debug, PartialEq)]
struct FileState {
    mode: u32,
    /// A folder has no content.
    content: Option<Vec<u8>>,
}

/// Returns the state of every file and folder of the user's harness, by its path.
fn harness_state(project: &Project) -> BTreeMap<String, FileState> {
    let mut states = BTreeMap::new();
    for entry in walkdir::WalkDir::new(project.root.join("harness")).into_iter().flatten() {
        let mode = fs::metadata(entry.path()).unwrap().permissions().mode();
        let content = fs::read(entry.path()).ok();
        states.insert(entry.path().display().to_string(), FileState { mode, content });
    }
    states
}

/// This edit changes a line, removes a folder and adds two scripts.
const EDIT: &str = "sed -i s/Five/Fifth/ system.md; rm -r scripts/old; mkdir -p scripts/new scripts/empty; \
    printf '#!/bin/sh\\n' | tee scripts/new/a.sh > scripts/empty/b.sh";

#[test]
fn a_promotion_merges_with_the_users_edits_and_is_undone_exactly() {
    let project = project_with_entry(EDIT);
    project.write("harness/system.md", &RULES.replace("One", "Mine").replace('\n', "\r\n"));
    fs::create_dir(project.root.join("harness/scripts/empty")).unwrap();
    for (path, mode) in [("system.md", 0o600), ("scripts/old/gone.sh", 0o640), ("scripts/old", 0o750)] {
        fs::set_permissions(project.root.join("harness").join(path), fs::Permissions::from_mode(mode)).unwrap();
    }
    let before = harness_state(&project);
    project.hone("promote d/t1 --dry-run").exits(0).says("+Fifth.").says("Nothing was changed");
    assert_eq!(harness_state(&project), before);

    project.hone("promote d/t1").exits(0).says("-Five.").says("Merged");
    assert_eq!(project.read("harness/system.md"), "Mine.\r\nTwo.\r\nThree.\r\nFour.\r\nFifth.\r\n");
    let new_script = project.root.join("harness/scripts/new/a.sh").metadata().unwrap();
    assert_eq!(new_script.permissions().mode() & 0o777, 0o755);
    assert!(!project.root.join("harness/scripts/old").exists());
    project.hone("promote d/t1").exits(0).says("nothing to add");
    project.ok("gc --older-than 0s");
    project.hone("promote --undo").exits(0).says("+Five.");
    assert_eq!(harness_state(&project), before);
    project.hone("promote --undo").exits(2).says("no promotion to undo");

    project.ok("promote d/t1");
    project.replace("harness/system.md", "Mine", "Later");
    project.ok("promote d/t1 --undo");
    assert_eq!(project.read("harness/system.md"), "Later.\r\nTwo.\r\nThree.\r\nFour.\r\nFive.\r\n");
    project.audit();
}

#[test]
fn a_conflict_or_a_pinned_file_changes_nothing() {
    let project = project_with_entry(EDIT);
    project.replace("harness/system.md", "Five", "Mine");
    let before = harness_state(&project);
    project.hone("promote d/t1").exits(1).says("both changed system.md");
    assert_eq!(harness_state(&project), before);

    project.write("harness/system.md", RULES);
    project.replace("hone.yaml", "selection", "pinned: [system.md]\nselection");
    project.hone("promote d/t1").exits(1).says("system.md: it is pinned");
    project.replace("hone.yaml", "[system.md]", "[]");
    project.ok("promote d/t1");
    project.replace("harness/system.md", "Fifth", "Mine");
    let before = harness_state(&project);
    project.hone("promote --undo").exits(1).says("both changed system.md");
    assert_eq!(harness_state(&project), before);
    project.hone("promote d/t2").exits(2).says("the nearest is d/t1");
}

#[test]
#[cfg(debug_assertions)]
fn a_promotion_that_is_killed_half_way_can_be_undone() {
    let mut project = project_with_entry(EDIT);
    let mut partial_promotions = 0;
    let before = harness_state(&project);
    for boundary in 1.. {
        project.env.insert("HONE_CRASH_AT".into(), boundary.to_string());
        let code = project.hone("promote d/t1").code;
        project.env.clear();
        if code != 0 && harness_state(&project) != before {
            partial_promotions += 1;
        }
        project.hone("promote --undo");
        assert_eq!(harness_state(&project), before, "{boundary}");
        if code == 0 {
            break;
        }
    }
    assert!(partial_promotions >= 3);
}

#[test]
fn a_memorised_line_is_objected_to_outside_memory_marked_in_it_and_never_promoted_unseen() {
    let project = project_with_entry(
        "if [ $retrying = 0 ]; then echo 'Okafor pays late.' >> system.md; else sed -i /Okafor/d system.md; fi; \
        printf 'Bills are due in 30 days.\\nThe sum is 1280.75.\\n' > memory.md",
    );
    let refusal = project.json("show 1/d/t1/propose-inv1")["outcome"]["edit"]["retried"].to_string();
    assert_contains(&refusal, "system.md: `Okafor pays late.` holds the name Okafor");
    assert!(!refusal.contains("1280"));
    assert_eq!(
        project.json("diff d/t1")["memorised"],
        json!([{"path": "memory.md", "line": "The sum is 1280.75.", "holds": "the number 1280.75"}])
    );
    project.hone("report").exits(0).says("1 line true of this task alone");
    project.write("tasks.jsonl", &project.read("tasks.jsonl").replace('}', r#", "answer": 1}"#));
    project.hone("eval 1 --keys tasks.jsonl").exits(0).says("the adopted harness memorised that task");
    project.hone("promote d/t1").exits(0).says("left out of memory.md");
    assert_eq!(project.read("harness/memory.md"), "Bills are due in 30 days.\n");
    project.ok("promote --undo");
    project.ok("promote d/t1 --with-memorised");
    assert_contains(project.read("harness/memory.md"), "1280.75");
    project.ok("promote --undo");

    // The next task's editor writes the same lines, which that task's own material does not hold.
    project.write("tasks.jsonl", r#"{"domain": "d", "id": "t2", "prompt": "Bill someone else."}"#);
    project.ok("run tasks.jsonl");
    assert_eq!(project.json("diff d/t2")["memorised"][0]["line"], "The sum is 1280.75.");
}

/// Writes seven tasks with this answer to `other.jsonl`. The first is the task that the entry was learned from.
fn write_trial_tasks(project: &Project, answer: &str) {
    let row = |n| {
        let prompt = format!("Question {n}: what is 2 + 2?");
        json!({"domain": "d", "id": format!("t{n}"), "prompt": prompt, "answer": answer}).to_string() + "\n"
    };
    project.write("other.jsonl", &(1..=7).map(row).collect::<String>());
}

#[test]
fn a_trial_merges_only_a_change_that_is_better_on_other_tasks() {
    let model = FakeModel::new(sensible);
    let project = Project::with_model(&model, "", "");
    project.ok("run tasks.jsonl");
    project.hone("promote d/t1 --trial tasks.jsonl").exits(2).says("the trial has 0 tasks");
    for (answer, verdict) in [("4", "no evidence"), ("about 4", "worse")] {
        write_trial_tasks(&project, answer);
        project.hone("promote d/t1 --trial other.jsonl").exits(1).says(&format!("the verdict is: {verdict}"));
        let earlier_requests = model.requests().len();
        project.hone("promote d/t1 --trial other.jsonl").exits(1);
        assert_eq!(project.read("harness/system.md"), "");
        assert_eq!(model.requests().len(), earlier_requests);
    }
    project
        .hone("promote d/t1 --trial other.jsonl --only d/* --limit 6 --max-usd 2.5 --dry-run")
        .exits(0)
        .says("--trial other.jsonl --only='d/*' --limit=6 --max-usd 2.5");
    write_trial_tasks(&project, "exactly 4");
    project
        .hone("promote d/t1 --trial other.jsonl --max-tokens 10")
        .exits(5)
        .says("leaves out 1 of the tasks, since the change was learned on")
        .says("--proposal 1 --trial");
    let outcome = project.json("promote --proposal 1 --trial other.jsonl --max-tokens 1000000");
    assert_eq!(outcome["merged"], true);
    assert_eq!(outcome["trial"]["difference"]["wins"], 6);
    assert_eq!(project.read("harness/system.md"), "Be exact.");
    project
        .hone("library blame harness/system.md")
        .exits(0)
        .says("hone show 1/d/t1")
        .says("inv1.1")
        .says("hone eval 7 8");
}

#[test]
fn a_domain_is_distilled_once_and_each_line_is_traced_to_its_entry() {
    let add_rules = |text: &str| json!([{"path": "system.md", "old": "", "new": text}]);
    let model = FakeModel::new(move |request| match request.role().as_str() {
        "propose" if request.text().contains("task.md\n```\nQuestion 2") => {
            says(json!({"edits": add_rules("Be exact.\nCheck the units of each sum.\n"), "notes": "n"}))
        }
        "distil" => says(
            json!({"edits": add_rules("Be exact.\nCheck the units of every sum.\nKeep it short.\n"), "notes": "Kept both."}),
        ),
        _ => sensible(request),
    });
    let project = Project::with_model(&model, "", "").tasks(3);
    project.hone("promote --domain d").exits(2).says("no entry of the domain d");
    project.ok("run tasks.jsonl");
    project.ok("library revoke d/t3");
    project.ok("library note d 'Mind the units.'");
    project.hone("promote --domain d --dry-run").exits(0).says("Distilled from 2 entries ($").says("+Keep it short.");
    let prompt = model.requests().last().unwrap().text();
    assert_contains(&prompt, "t2/EXPERIENCE.md");
    assert_contains(&prompt, "Mind the units.");
    assert!(!prompt.contains("t3"));
    let earlier_requests = model.requests().len();
    project.ok("promote --proposal 1");
    assert_eq!(model.requests().len(), earlier_requests);

    project.replace("harness/system.md", "Keep", "My own.\nKeep");
    let blame = project.json("library blame system.md");
    let origins =
        Vec::from_iter(blame["lines"].as_array().unwrap().iter().map(|line| json!([line["promotion"], line["entry"]])));
    assert_eq!(json!(origins), json!([[1, "d/t1"], [1, "d/t2"], [null, null], [1, null]]));
    assert_eq!(blame["entries"]["d/t2"]["task"], "1/d/t2");
    project.hone("library revoke d/t2").exits(0).says("hone promote --undo d/t2");
    project.hone("library blame system.md").exits(0).says("d/t2 (revoked)");
    project.hone("library blame hone.yaml").exits(2).says("not a file of the harness");
}

#[test]
fn an_entry_of_the_same_name_in_a_fork_does_not_pass_for_the_promoted_one() {
    let project = project_with_entry(EDIT);
    project.ok("run tasks.jsonl --same-base 1 --experiment fork");
    project.ok("promote d/t1");
    assert_eq!(project.json("show d/t1")["promoted"], true);
    assert_eq!(project.json("show d/t1 --experiment fork")["promoted"], false);
    project.hone("promote d/t1 --undo --experiment fork").exits(2).says("no promotion of d/t1 on exp/fork");
    project.ok("promote d/t1 --undo");
}
