//! `hone init --from` makes a project for a repository.

use crate::support::{Project, assert_contains};

#[test]
fn the_agent_its_files_its_servers_and_the_tests_are_found() {
    let project = Project::empty();
    project.calculator_history();
    let servers = r#"{"mcpServers": {"docs": {"command": "python3", "args": ["server.py"]}}}"#;
    let settings = r#"{"model": "haiku"}"#;
    let files = [("CLAUDE.md", "Be brief.\n"), (".mcp.json", servers), (".claude/settings.json", settings)];
    project.commit(7, "Instruct", &files);
    let repository_before = project.files("repo");
    project
        .hone("init tuning --from repo")
        .exits(0)
        .says("The agent is claude, since the repository has CLAUDE.md")
        .says("4 tests passed in the sandbox")
        .says("test:  python3 -m unittest discover");
    assert_eq!(project.files("repo"), repository_before);
    assert_eq!(project.read("tuning/harness/system.md"), "Be brief.\n");
    for part in ["kind: claude", "claude-haiku", "server.py", "test: python3 -m unittest discover"] {
        assert_contains(project.read("tuning/hone.yaml"), part);
    }

    // Claude Code cannot speak to this provider.
    project.hone("init other --from repo --provider openai --model gpt-5").exits(0).says("The agent is hone's own");
}

#[test]
fn a_command_from_the_ci_that_cannot_work_here_gives_way_to_the_usual_one() {
    let project = Project::empty();
    let package =
        r#"{"scripts": {"test": "eslint . && npm run unit", "unit": "node --test", "build": "echo 4 > built"}}"#;
    let test = "require('node:test')('is built', () => require('fs').readFileSync('built'))";
    project.repository(&[("package.json", package), ("a.test.js", test)]);
    project.hone("init tuning --from repo").exits(0).says("1 test passed").says("npm run build && node --test");
}

#[test]
fn a_repository_that_does_not_work_is_refused_and_nothing_is_made() {
    let project = Project::empty();
    project.calculator_history();
    project.shell(".", "git clone -q repo dirty; echo >> dirty/calc.py");
    project.shell(".", "git clone -q repo broken; cd broken; echo 'add = max' >> calc.py; git commit -qam break");
    project.shell(".", "git clone -q repo untested; cd untested; git rm -q test_calc.py; git commit -qm drop");
    let entries = || project.shell(".", "ls -A . repo");
    let entries_before = entries();
    for (arguments, cause) in [
        ("tuning --from dirty", "has uncommitted changes"),
        ("tuning --from broken", "test_negative_sum"),
        ("tuning --from untested", "no tests were found"),
        ("tuning --from missing", "cannot be opened"),
        ("tuning --from repo --setup 'echo no such package; false'", "no such package"),
        ("repo/tuning --from repo", "which hone never writes to"),
    ] {
        project.hone(&format!("init {arguments}")).exits(2).says(cause);
        assert_eq!(entries(), entries_before, "{arguments}");
    }
}

#[test]
fn a_sparse_checkout_is_clean_and_a_worktrees_main_checkout_is_not_written_to() {
    let project = Project::empty();
    project.calculator_history();
    project.commit(7, "Explain", &[("docs/guide.md", "Adds.\n")]);
    project.shell("repo", "git worktree add -q ../side; git sparse-checkout set src");
    project.hone("init repo/tuning --from side").exits(2).says("which hone never writes to");
    project.hone("init tuning --from repo").exits(0).says("4 tests passed");
}
