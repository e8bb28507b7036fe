//! `hone export --branch` commits the harness to a new branch of the user's repository.

use serde_json::json;

use crate::support::{FakeModel, Project, assert_contains, says, sensible};

const RULES: &str = "# Rules\n\nBe kind.\n\nBe brief.\n\nBe honest.\n\nBe calm.\n";

fn imported_project(model: &FakeModel) -> Project {
    let project = Project::with_model(model, "", "");
    let skill = (".agents/skills/old/SKILL.md", "---\nname: old\ndescription: d\n---\nGo.\n");
    project.commit(1, "Begin", &[("AGENTS.md", RULES), ("code.txt", "a\n"), skill]);
    project.ok("import repo");
    project
}

#[test]
fn the_branch_holds_the_change_with_its_lesson_and_merges_over_a_later_edit() {
    let model = FakeModel::new(|request| match request.role().as_str() {
        "propose" => {
            says(json!({"edits": [{"path": "system.md", "old": "Be kind.", "new": "Be exact."}], "notes": "n"}))
        }
        "record" => {
            let lesson =
                json!({"cue": "Sums", "lesson": "Ask @team; fixes #3.", "evidence": "inv1.1", "confidence": "low"});
            says(json!({"edits": [], "lesson": lesson}))
        }
        _ => sensible(request),
    });
    let project = imported_project(&model);
    project.ok("run tasks.jsonl --files repo");
    project.ok("promote d/t1 --yes");
    project.shell("harness", "rm -r skills/old; mkdir scripts; echo true > scripts/lint.sh");
    project.commit(2, "Earlier edit", &[("AGENTS.md", &RULES.replace("honest", "frank"))]);
    project.write("repo/code.txt", "unsaved\n");

    let state = || project.shell("repo", "cat .git/HEAD AGENTS.md code.txt; cksum .git/index; git rev-parse main");
    let state_before = state();
    project.hone("export --branch hone/agents --dry-run").exits(0).says("Would make the branch hone/agents");
    project.hone("export --branch hone/agents").exits(0).says("Made the branch hone/agents");
    assert_eq!(state(), state_before);
    let changed = project.shell("repo", "git diff --name-status main hone/agents");
    assert_eq!(changed, "D\t.agents/skills/old/SKILL.md\nA\t.harness/scripts/lint.sh\nM\tAGENTS.md\n");
    let message = project.shell("repo", "git log -1 --format=%B hone/agents");
    for part in ["not been tried on other", "- Sums: Ask `@team`; fixes `#3`.", "Task `d/t1`", "Exact."] {
        assert_contains(message.replace('\n', " "), part);
    }
    assert!(!message.contains("Question 1"), "{message}");

    project.shell("repo", "sed -i s/Rules/Guide/ AGENTS.md; git commit -qam 'Later edit'; git merge -q hone/agents");
    assert!(project.read("repo/AGENTS.md").starts_with("# Guide\n\nBe exact.\n\nBe brief.\n\nBe frank.\n"));

    // What the user changes after the merge is theirs, and a repository that holds exported scripts still gives tasks.
    project.shell("repo", "sed -i s/exact/precise/ AGENTS.md; git commit -qam Reword");
    project.hone("export --branch again").exits(1).says("has all of the harness already");
    project.ok("solve tasks.jsonl --files repo");
}

#[test]
fn a_rule_can_be_taken_back_after_its_branch_was_squashed() {
    let model = FakeModel::new(sensible);
    let project = imported_project(&model);
    project.replace("harness/system.md", "Be calm.", "Be calm.\nBe quick.");
    project.hone("export --branch one").exits(0).says("made in hone's copy");
    project.shell("repo", "git merge -q --squash one; git commit -qm Squashed");
    project.replace("harness/system.md", "\nBe quick.", "");
    project.ok("export --branch two");
    assert_eq!(project.shell("repo", "git show two:AGENTS.md"), RULES);
}

#[test]
fn a_branch_that_cannot_be_made_is_refused_and_the_repository_stays_as_it_is() {
    let model = FakeModel::new(sensible);
    let project = imported_project(&model);
    project.hone("export --branch new").exits(1).says("has all of the harness already");
    project.replace("harness/system.md", "Be kind.", "Be exact.");
    project.shell("repo", "git branch hone");
    project.write("repo/AGENTS.md", &format!("{RULES}Unsaved.\n"));
    let repository_before = project.files("repo");
    for (arguments, cause) in [
        ("--branch main", "has a branch main already"),
        ("--branch hone/agents", "beside the branch hone"),
        ("--branch 'a b'", "cannot name a branch"),
        ("--branch new", "has uncommitted changes"),
        ("--branch new harness", "is not a git repository"),
    ] {
        project.hone(&format!("export {arguments}")).exits(2).says(cause);
        assert_eq!(project.files("repo"), repository_before, "{arguments}");
    }
    project.commit(2, "Disagree", &[("AGENTS.md", &RULES.replace("kind", "stern"))]);
    project.hone("export --branch new").exits(1).says("system.md");
    assert_eq!(project.shell("repo", "git branch --list new"), "");
}

#[test]
fn a_line_that_the_user_deleted_after_squashing_an_earlier_branch_stays_deleted() {
    let model = FakeModel::new(sensible);
    let project = imported_project(&model);
    project.replace("harness/system.md", "Be calm.", "Be calm.\nBe quick.");
    project.ok("export --branch one");
    project.replace("harness/system.md", "Be kind.", "Be exact.");
    project.ok("export --branch two");
    project.shell("repo", "git merge -q --squash one; git commit -qm Squashed; git branch -qD one");
    project.shell("repo", "sed -i /quick/d AGENTS.md; git commit -qam Undo");
    project.ok("export --branch three");
    assert_eq!(project.shell("repo", "git show three:AGENTS.md"), RULES.replace("kind", "exact"));
}

#[test]
fn files_that_git_ignores_do_not_choose_the_layout_and_cannot_go_on_a_branch() {
    let model = FakeModel::new(sensible);
    let project = imported_project(&model);
    project.commit(2, "Ignore", &[(".gitignore", ".claude\nCLAUDE.md\n"), (".claude/settings.local.json", "{}")]);
    project.write("harness/skills/new/SKILL.md", "---\nname: new\ndescription: d\n---\nGo.\n");
    project.ok("export --branch one");
    assert_eq!(project.shell("repo", "git diff --name-only main one"), ".agents/skills/new/SKILL.md\n");

    project.write("repo/CLAUDE.md", "Be private.\n");
    project.ok("import repo --force");
    project.replace("harness/system.md", "Be private.", "Be secret.");
    project.hone("export --branch two").exits(2).says("git ignores CLAUDE.md");
}

#[test]
fn a_link_goes_with_the_part_that_it_leads_to() {
    let model = FakeModel::new(sensible);
    let project = imported_project(&model);
    project.shell("repo", "mkdir -p .claude/skills; ln -s ../../.agents/skills/old .claude/skills/old");
    project.commit(2, "Link", &[]);
    project.ok("import repo --force");
    project.shell("harness", "rm -r skills/old");
    project.ok("export --branch one --to codex");
    let changed = project.shell("repo", "git diff --name-status main one");
    assert_eq!(changed, "D\t.agents/skills/old/SKILL.md\nD\t.claude/skills/old\n");
}
