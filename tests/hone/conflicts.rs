//! A user settles a conflict between an entry and their own harness, and sees all that a merge does.

use serde_json::json;

use crate::support::{FakeModel, Project, Ui, assert_contains, says, sensible};

/// The entry adds "Be exact." after `before`, and the user has since made the file `after`.
fn project_with_edit(before: &str, after: &str) -> Project {
    let edit = json!({"path": "system.md", "old": "", "new": format!("{before}Be exact.\n")});
    let model = FakeModel::new(move |request| match request.role().as_str() {
        "propose" => says(json!({"edits": [edit], "notes": "It guessed."})),
        _ => sensible(request),
    });
    let project = Project::with_model(&model, "", "");
    project.write("harness/system.md", before);
    project.ok("run tasks.jsonl");
    project.write("harness/system.md", after);
    project
}

#[test]
fn a_conflict_shows_its_lines_and_either_side_or_both_can_be_kept() {
    let mine = "Be kind.\nBe brief.\n";
    let project = project_with_edit("Be kind.\n", mine);
    project.hone("promote d/t1").exits(1).says("-Be brief.\n+Be exact.").says("--keep both");
    project.hone("promote d/t1 --keep mine").exits(0).says("nothing to add");
    project.hone("promote d/t1 --keep both --dry-run").exits(0).says("--keep both");
    for (keep, expected) in [("theirs", "Be kind.\nBe exact."), ("both", "Be kind.\nBe brief.\nBe exact.")] {
        project.ok(&format!("promote d/t1 --keep {keep}"));
        assert_eq!(project.read("harness/system.md").trim_end(), expected);
        project.hone("promote d/t1").exits(0).says("nothing to add");
        project.ok("promote --undo");
        assert_eq!(project.read("harness/system.md"), mine);
    }
}

#[test]
fn the_dashboard_settles_a_conflict_and_its_preview_then_shows_the_present_state() {
    let project = project_with_edit("Be kind.\n", "Be kind.\nBe brief.\n");
    let ui = Ui::start(&project);
    let conflict = ui.post("library/d/t1/propose", "").text;
    for part in ["<td>Be brief.</td>", "<td>Be exact.</td>", "Keep both"] {
        assert_contains(&conflict, part);
    }
    assert_eq!(ui.get("library/d/t1/conflict").text, conflict);
    assert_contains(ui.post("library/d/t1/propose", "keep=both").text, "Merge this change");
    project.write("harness/memory.md", "A later edit.\n");
    let stale = ui.get("library/d/t1/promotion/1").text;
    assert!(stale.contains("Your harness has changed") && !stale.contains("Merge this change"), "{stale}");
    std::fs::remove_file(project.root.join("harness/memory.md")).unwrap();
    ui.post("library/d/t1/apply", "proposal=1");
    assert_contains(project.read("harness/system.md"), "Be brief.\nBe exact.");
    let revisited = ui.get("library/d/t1/promotion/1");
    assert_eq!(revisited.headers["cache-control"], "no-store");
    assert!(revisited.text.contains("is merged") && !revisited.text.contains("Merge this change"));
    ui.post("library/d/t1/retract", "proposal=1");
    assert_contains(ui.get("library/d/t1/undoing/1").text, "is not in your harness");
}

#[test]
fn one_windows_line_stays_the_only_one() {
    let project = project_with_edit("A\nB\nC\nD\n", "A\r\nB\nC\nD\n");
    project.ok("promote d/t1");
    assert_eq!(project.read("harness/system.md").trim_end(), "A\r\nB\nC\nD\nBe exact.");
}

#[test]
fn a_change_of_mode_is_shown() {
    let editor = "[ $role = invariant ] && chmod +x .harness/scripts/sum.sh";
    let project = Project::scripted("[ -x .harness/scripts/sum.sh ] && echo 4 || echo 5", editor, "");
    project.write("harness/scripts/sum.sh", "echo 4\n");
    project.ok("run tasks.jsonl");
    assert_contains(Ui::start(&project).get("tasks/1/d/t1").text, "now executable");
    project.hone("show 1/d/t1/propose-inv1").exits(0).says("old mode 100644\nnew mode 100755");
}
