//! In a run on the repository that a harness was imported from, the harness replaces the repository's own files.

use crate::support::{Project, assert_contains};

const SKILL: &str = "---\nname: deploy\ndescription: When deploying.\n---\nSKILL-RULE\n";
const HOOKS: &str =
    r#"{"env": {"A": "b"}, "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo HOOK-RULE"}]}]}}"#;
/// This agent reports every rule that it can find, in its folder or through git, and then changes two files.
const AGENT: &str =
    "(grep -rhoE '[A-Z]+-RULE' . --exclude-dir=.git --exclude-dir=.harness; git grep -hoE '[A-Z]+-RULE' HEAD) | sort -u
git status --short; git fsck --no-dangling 2>&1; echo new >> code.txt; echo mine >> AGENTS.md";

fn imported_project() -> Project {
    let project = Project::scripted(AGENT, "", "");
    let old_skill = (".claude/skills/old/SKILL.md", "---\nname: old\ndescription: d\n---\nOLD-RULE\n");
    project.commit(
        1,
        "Begin",
        &[("code.txt", "a\n"), ("AGENTS.md", "OLD-RULE\n"), ("api/CLAUDE.md", "OLD-RULE\n"), old_skill],
    );
    project.shell("repo", "git rm -qr .claude api/CLAUDE.md; ln -s AGENTS.md CLAUDE.md");
    project.commit(
        2,
        "Instruct",
        &[
            ("AGENTS.md", "KEPT-RULE\n\nTOP-RULE\n"),
            ("api/AGENTS.md", "NESTED-RULE\n"),
            ("later/AGENTS.md", "LATER-RULE\n"),
            (".claude/skills/deploy/SKILL.md", SKILL),
            (".claude/settings.json", HOOKS),
        ],
    );
    project.ok("import repo");
    project
}

fn rules_seen(project: &Project, arguments: &str) -> String {
    let report = project.json(&format!("solve tasks.jsonl {arguments}"));
    let patch = project.read(&format!("out/{}/d/t1/changes.patch", report["stream"]));
    assert_eq!(patch.matches("diff --git").count(), 1, "{patch}");
    assert_contains(patch, "code.txt");
    report["tasks"][0]["delivered"]["answer"].as_str().unwrap().into()
}

#[test]
fn a_rule_that_the_harness_lacks_is_nowhere_in_the_run_and_no_patch_holds_the_harness() {
    let project = imported_project();
    assert_eq!(rules_seen(&project, "--files repo"), "HOOK-RULE KEPT-RULE LATER-RULE NESTED-RULE SKILL-RULE TOP-RULE");
    assert_contains(project.ok("report"), "AGENTS.md: the agent changed it, but it is a file of the harness");

    // An old revision gets today's harness, but nothing about a folder that it does not have yet.
    assert_eq!(
        rules_seen(&project, "--files repo --revision HEAD~"),
        "HOOK-RULE KEPT-RULE NESTED-RULE SKILL-RULE TOP-RULE"
    );

    project.write("harness/system.md", "KEPT-RULE\n\nNEW-RULE\n");
    project.write("harness/folders/api/AGENTS.md", "CHANGED-RULE\n");
    project.shell("harness", "rm -r skills hooks.json folders/later");
    assert_eq!(rules_seen(&project, "--files repo"), "CHANGED-RULE KEPT-RULE NEW-RULE");
    project.shell(".", "git clone -q repo clone");
    assert_eq!(rules_seen(&project, "--files clone"), "CHANGED-RULE KEPT-RULE NEW-RULE");
    project.audit();
}

#[test]
fn another_repository_keeps_its_own_files() {
    let project = imported_project();
    project.shell(".", "git init -q other; cd other; echo OTHER-RULE > AGENTS.md; git add .; git commit -qm other");
    let report = project.json("solve tasks.jsonl --files other");
    assert_eq!(report["tasks"][0]["delivered"]["answer"], "OTHER-RULE");
    assert_contains(project.read("out/1/d/t1/changes.patch"), "+mine");
}

#[test]
fn a_settings_file_that_git_does_not_track_reaches_no_agent() {
    let project = Project::scripted("grep -rlE 'hunter2|HOOK-RULE' . --exclude-dir=.harness | xargs cat", "", "");
    project.repository(&[("CLAUDE.md", "Be brief.\n"), (".gitignore", ".claude/\n")]);
    project.write("repo/.claude/settings.json", &HOOKS.replace("\"b\"", "\"hunter2\""));
    project.ok("import repo");
    let answer = project.json("solve tasks.jsonl --files repo")["tasks"][0]["delivered"]["answer"].to_string();
    assert!(answer.contains("HOOK-RULE") && !answer.contains("hunter2"), "{answer}");
}

#[test]
fn a_run_says_when_the_repository_has_moved_on_since_the_import() {
    let project = imported_project();
    project.commit(3, "More", &[("api/AGENTS.md", "NEWER-RULE\n")]);
    project.hone("solve tasks.jsonl --files repo").exits(0).says("harness lacks what has changed in api/AGENTS.md");
    project.ok("import repo --force");
    assert_contains(rules_seen(&project, "--files repo"), "NEWER-RULE");
}
