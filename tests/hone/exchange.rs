//! Tests `hone import` and `hone export`, which carry a harness to and from the files of other agent tools.

use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};

use crate::outside::{required_env, run_to_success};
use crate::support::{Project, assert_contains};

const SKILL: &str = "\u{feff}---\r\nname: sums\r\ndescription: Use when: adding\r\nversion: 2\r\n---\r\nAdd.\r\n";
const SETTINGS: &str = r#"{"permissions": {"allow": ["Bash"]}, "hooks": {
    "PreToolUse": [{"matcher": "Bash", "hooks": [
        {"type": "command", "command": "sh \"$CLAUDE_PROJECT_DIR\"/.claude/hooks/guard.sh"},
        {"type": "command", "command": "python3 .claude/hooks/absent.py"},
        {"type": "command", "command": "exit 2", "if": "Bash(git push*)"},
        {"type": "prompt", "prompt": "Is it safe?"}]}],
    "PreCompact": [{"hooks": [{"type": "command", "command": "true"}]}]}}"#;

fn initialised_project() -> Project {
    let project = Project::empty();
    project.ok("init");
    project
}

/// Returns a line of the form `path: cause` for each thing that an import did not carry.
fn not_carried(import: &Value) -> String {
    let items = import["not_carried"].as_array().unwrap();
    items.iter().map(|item| format!("{}: {}\n", item["path"], item["cause"]).replace('"', "")).collect()
}

fn claude_project() -> Project {
    let project = initialised_project();
    for (path, text) in [
        ("CLAUDE.md", "Be brief.\r\nSee @docs/style.md\r\n"),
        ("docs/style.md", "Style."),
        ("src/CLAUDE.md", "Local."),
        ("scripts/deploy.sh", "true"),
        (".claude/skills/sums/SKILL.md", SKILL),
        (".claude/skills/sums/assets/table.bin", "\0\u{1}"),
        (
            ".claude/agents/team/checker.md",
            "---\nname: checker\ndescription: Checks \"sums\".\nmodel: opus\n---\nCheck.\n",
        ),
        (".claude/commands/ship.md", "Ship."),
        (".claude/hooks/guard.sh", ". \"$(dirname \"$0\")/words.sh\"; refuse\n"),
        (".claude/hooks/words.sh", "refuse() { echo Never. >&2; exit 2; }\n"),
        (".claude/settings.json", SETTINGS),
    ] {
        project.write(&format!("app/{path}"), text);
    }
    project.write("secret/SKILL.md", "SECRET");
    symlink("CLAUDE.md", project.root.join("app/AGENTS.md")).unwrap();
    symlink("../../../secret", project.root.join("app/.claude/skills/outside")).unwrap();
    project
}

#[test]
fn an_import_carries_what_it_can_and_names_the_rest() {
    let project = claude_project();
    let omissions = not_carried(&project.json("import app"));
    for cause in [
        ".claude/commands/ship.md: a slash command",
        ".claude/skills/outside: it is a link that leads out",
        "docs/style.md: CLAUDE.md includes it",
        "settings.json: only its hooks are carried, and not: permissions",
        "it runs .claude/hooks/absent.py",
        "a PreToolUse hook: a hook's `type`",
        "a PreCompact hook",
        "cannot honour its `if`",
    ] {
        assert_contains(&omissions, cause);
    }
    assert_eq!(project.read("harness/system.md"), "Be brief.\nSee @docs/style.md\n");
    let harness = project.files("harness");
    assert!(harness.contains_key("agents/checker.md"));
    assert!(harness.contains_key("folders/src/CLAUDE.md"));
    assert!(!harness.keys().any(|path| path.contains("deploy") || path.contains("outside")));
    let hooks: Value = serde_json::from_str(&project.read("harness/hooks.json")).unwrap();
    let handler = json!({"type": "command", "command": "sh \"$HONE_HARNESS\"/scripts/hooks/guard.sh"});
    assert_eq!(hooks["hooks"]["PreToolUse"], json!([{"matcher": "Bash", "hooks": [handler]}]));

    project.write("app/CLAUDE.md", "Be long.");
    project.write("app/.claude/skills/new/SKILL.md", SKILL);
    project.hone("import app").exits(2).says("system.md").says("--force");
    assert_eq!(project.files("harness"), harness);
    project.ok("import app --force");
    assert_eq!(project.read("harness/system.md"), "Be long.\n");
    project.hone("import app/docs").exits(2).says("holds nothing");
}

#[test]
fn an_export_gives_the_skills_back_byte_for_byte_and_overwrites_nothing_unasked() {
    let project = claude_project();
    project.ok("import app");
    assert_eq!(project.json("export --to claude app")["written"], json!([]));
    project.write("harness/guardrails.md", "Never guess.");
    project.write("harness/scripts/total.sh", "true\n");
    let before = project.files("app");
    project.hone("export --to claude app").exits(2).says("CLAUDE.md");
    project.hone("export --to claude app --dry-run").exits(0).says("Would write").says("only --force");
    assert_eq!(project.files("app"), before);
    project.ok("export --to claude app --force");
    assert_eq!(project.read("app/.claude/settings.json"), SETTINGS);
    assert_contains(project.read("app/CLAUDE.md"), "Never guess.");

    project.replace("harness/scripts/hooks/words.sh", "Never.", "No.");
    project.replace("harness/agents/checker.md", "Check.", "Check. Twice.");
    project.ok("export --to claude app --force");
    assert_eq!(project.read("app/.claude/settings.json"), SETTINGS);
    assert_contains(project.read("app/.claude/hooks/words.sh"), "No.");
    project.replace("harness/hooks.json", "\"Bash\"", "\"Bash|Read\"");
    project.ok("export --to claude app --force");
    let settings = project.read("app/.claude/settings.json");
    assert!(!settings.contains(".claude/hooks/guard.sh"), "{settings}");
    assert_eq!(settings.matches("guard.sh").count(), 1, "{settings}");
    for kept in ["permissions", "git push", "PreCompact"] {
        assert_contains(&settings, kept);
    }
    assert_eq!(Vec::from_iter(project.files("app/.claude/agents").into_keys()), ["team/checker.md"]);
    project.write("app/CLAUDE.md", &(project.read("app/CLAUDE.md") + "\n# Deploy\nNever on Friday.\n"));
    project.ok("import app --into again");
    assert_contains(
        project.read("again/system.md") + &project.read("again/scripts/hooks/words.sh"),
        "Never on Friday.\nrefuse() { echo No.",
    );

    for (tool, skills) in [("claude", ".claude"), ("codex", ".agents"), ("opencode", ".opencode")] {
        project.ok(&format!("export --to {tool} {tool}"));
        assert_eq!(project.files(&format!("{tool}/{skills}/skills")), project.files("app/.claude/skills"));
        assert_eq!(project.json(&format!("export --to {tool} {tool}"))["written"], json!([]));
        assert_eq!(not_carried(&project.json(&format!("import {tool} --into back-{tool}"))), "");
        for path in ["system.md", "guardrails.md", "scripts/total.sh", "scripts/hooks/words.sh", "skills/sums/SKILL.md"]
        {
            assert_eq!(
                project.read(&format!("back-{tool}/{path}")).trim(),
                project.read(&format!("harness/{path}")).trim(),
                "{tool}"
            );
        }
        assert_contains(
            project.read(&format!("back-{tool}/hooks.json")),
            r#""sh \"$HONE_HARNESS\"/scripts/hooks/guard.sh""#,
        );
        assert_contains(project.read(&format!("back-{tool}/agents/checker.md")), "Check.");
    }
}

#[test]
fn an_original_tree_imports_and_an_entry_exports() {
    let project = Project::empty();
    project.ok("demo .");
    let paths = [
        "systemprompt.md",
        "guardrails.md",
        "LongTermMEMORY.md",
        "tool_descriptions/tool_guidance.md",
        "scripts/a.sh",
        "plugin/guard.ts",
    ];
    for path in paths {
        project.write(&format!("tree/{path}"), path);
    }
    project.write("tree/sub_agents/reader/AGENT.md", "---\nname: reader\ndescription: Reads.\n---\nRead.");
    let import = project.json("import tree --into other");
    assert_eq!(
        import["written"],
        json!(["agents/reader.md", "guardrails.md", "memory.md", "scripts/a.sh", "system.md", "tools.md"])
    );
    assert_contains(not_carried(&import), "plugin/guard.ts: code that runs inside OpenCode");

    project.ok("export --to codex app --entry accounting/ledger-1");
    assert_contains(project.read("app/.harness/scripts/total.sh"), "NR > 1 { total");
    assert_contains(project.read("app/AGENTS.md"), "sh .harness/scripts/total.sh");
}

#[test]
#[ignore = "needs HONE_TEST_DATA"]
fn public_data_harness_files_import_or_are_named_and_their_skills_come_back_whole() {
    let project = initialised_project();
    let root = format!("{}/harness-files", required_env("HONE_TEST_DATA"));
    let omissions = not_carried(&project.json(&format!("import {root}")));
    project.ok("export --to claude back");
    let files = project.files(&root);
    let harness = project.files("harness");
    let mut carried = 0;
    for (path, content) in &files {
        let is_carried = match path.split('/').collect::<Vec<_>>()[..] {
            ["skills", _, name, file] => {
                project.files("back/.claude/skills").get(&format!("{name}/{file}")) == Some(content)
            }
            _ => harness.values().any(|file| file == content),
        };
        assert!(is_carried || omissions.contains(&format!("{path}: ")), "{path}");
        if is_carried {
            carried += 1;
        }
    }
    println!("{carried} of {} are carried whole.\n{omissions}", files.len());
    assert_eq!(files.len(), 37);
    assert!(carried >= 30);
}

#[test]
#[ignore = "needs agentskills"]
fn each_skill_that_an_editor_may_write_passes_agentskills_validate() {
    let front_matters = [
        "name: sums\ndescription: Use for sums.",
        "name: 'sums'\ndescription: >\n  Use when: adding.\nlicense: MIT\nmetadata:\n  from: here\nallowed-tools: Read Bash",
        "name: sums\ndescription: Use when: adding",
        "name: sums\ndescription: Use.\nversion: 2",
        "name: sums\ndescription: Use.\nallowed-tools: [Read]",
        "name: sums\ndescription: Use.\nmetadata: {a: b}",
        "name: sums\ndescription: \"Use --- now.\"",
        "name: sums\ndescription: &a Use.\nlicense: *a",
        "name: sums\ndescription: Use.\ndescription: Twice.",
        "name: sums\ndescription: Use.\ncompatibility:\n  - a",
        "name: Sums\ndescription: Use.",
    ];
    let mut skills = front_matters.map(|front_matter| format!("---\n{front_matter}\n---\nAdd.\n")).to_vec();
    for prefix in ["\u{feff}", "\n"] {
        skills.push(format!("{prefix}---\nname: sums\ndescription: Use.\n---\nAdd.\n"));
    }

    let mut accepted = 0;
    for skill in skills {
        let reply = json!({"edits": [{"path": "skills/sums/SKILL.md", "old": "", "new": skill}], "notes": "n"});
        let editor = format!("case $role in invariant) cat <<'END'\n{reply}\nEND\nexit;; esac");
        let project = Project::scripted("true", &editor, "");
        if project.json("run tasks.jsonl")["fallbacks"] == 0 {
            project.write("sums/SKILL.md", &skill);
            run_to_success(
                Command::new(required_env("HONE_TEST_AGENTSKILLS")).arg("validate").arg(project.root.join("sums")),
            );
            accepted += 1;
        }
    }
    assert_eq!(accepted, 2);
}
