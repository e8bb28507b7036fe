//! Tests `hone harvest --sessions` on small logs. Text that no user typed has the word INJECTED in it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::session_logs::{ClaudeLog, CodexLog, OpencodeLog, START_SECONDS};
use crate::support::{FakeModel, Project, Reply, Request, assert_contains, calls, micro_usd, says, sensible};

pub(crate) const HARVEST: &str = "harvest --sessions my_app --out tasks";

/// A project with a scratch home, and a repository that got one commit at second 0 and another at second 1000.
struct Scene {
    project: Project,
    repository: PathBuf,
    old_commit: String,
    new_commit: String,
    model: FakeModel,
}

impl Scene {
    fn new(behaviour: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let model = FakeModel::new(behaviour);
        let mut project = Project::with_model(&model, "", "");
        project.env.insert("HOME".into(), project.root.join("home").display().to_string());
        project.write("my_app/src/a.txt", "old");
        project.write(
            "my_app/.opencode/commands/gone.md",
            "---\ndescription: d\n---\nINJECTED for $1 by a removed command.",
        );
        let commit_at = |seconds: u64, script: &str| {
            let date = format!("export GIT_COMMITTER_DATE='{} +0000'", START_SECONDS + seconds);
            let script = format!("{date}; {script}; git add -A; git commit -qm c; git rev-parse HEAD");
            project.shell("my_app", &script).trim().to_owned()
        };
        let old_commit = commit_at(0, "git init -qb main");
        let new_commit = commit_at(1000, "echo new > src/a.txt; rm -r .opencode");
        project.write("my_app/.git/opencode", OpencodeLog::PROJECT_ID);
        Self { repository: project.root.join("my_app"), project, old_commit, new_commit, model }
    }

    fn claude(&self, start: u64, prompt: &str) -> ClaudeLog {
        ClaudeLog::new(&self.repository, start).typed(prompt).git_status("(clean)", &self.old_commit).reply("Done.")
    }

    fn codex(&self, id: &str, start: u64, fields: Value) -> CodexLog {
        CodexLog::new(id, &self.repository, &self.old_commit, start, fields)
    }

    fn step_start(&self, commit: &str) -> Value {
        let tree = self.project.shell("my_app", &format!("git rev-parse {commit}^{{tree}}"));
        json!({"type": "step-start", "snapshot": tree.trim()})
    }
}

/// Returns each task by the text of its `task.md`: its row of the report, with the fields of its `task.yaml`.
#[track_caller]
pub(crate) fn tasks_by_prompt(project: &Project, report: &Value) -> BTreeMap<String, Value> {
    let mut tasks = BTreeMap::new();
    for row in report["tasks"].as_array().unwrap() {
        let folder = format!("tasks/my_app/{}", row["id"].as_str().unwrap());
        let mut task: Value = serde_yaml::from_str(&project.read(&format!("{folder}/task.yaml"))).unwrap();
        task.as_object_mut().unwrap().extend(row.as_object().unwrap().clone());
        task["folder"] = folder.clone().into();
        let prompt = project.read(&format!("{folder}/task.md")).trim().to_owned();
        assert!(tasks.insert(prompt, task).is_none(), "a prompt is repeated");
    }
    for (path, content) in project.files("tasks") {
        assert!(!String::from_utf8_lossy(&content).contains("INJECTED"), "{path}");
    }
    tasks
}

/// Returns the user's words from each criterion that was made without a model.
pub(crate) fn corrections_of(task: &Value) -> Vec<&str> {
    let criteria = task["rubric"].as_array().into_iter().flatten();
    criteria.map(|criterion| criterion.as_str().unwrap().rsplit(": ").next().unwrap()).collect()
}

#[track_caller]
fn reason_for<'a>(report: &'a Value, session: &str) -> &'a str {
    let left_out = report["left_out"].as_array().unwrap().iter().find(|row| row["session"] == session);
    left_out.expect(session)["reason"].as_str().unwrap()
}

#[test]
fn claude_code_gives_only_what_was_typed() {
    let scene = Scene::new(sensible);
    let local = json!({"rowSource": "local", "turnOrigin": "human"});
    let failed = json!([{"type": "tool_result", "is_error": true, "content": "INJECTED"}]);
    let queued = |kind, prompt| json!({"type": "queued_command", "prompt": prompt, "origin": {"kind": kind}});
    let first = json!([
        {"type": "text", "text": "<ide_opened_file>INJECTED</ide_opened_file>"},
        {"type": "text", "text": "<system-reminder>\nINJECTED\n</system-reminder>"},
        {"type": "text", "text": "Parse this\n<pasted_content id=\"a1\">\nx = 1\n</pasted_content id=\"a1\">"},
        {"type": "image", "source": {}},
    ]);
    let log = ClaudeLog::new(&scene.repository, 2000)
        .user("<bash-input>INJECTED</bash-input>", local.clone())
        .user("<command-name>/tidy</command-name>\n<command-args>INJECTED</command-args>", local)
        .user("INJECTED expansion", json!({"isMeta": true}))
        .user("INJECTED without a mark", json!({}))
        .git_status(" M src/a.txt", &scene.old_commit)
        .reply("Tidied.")
        .typed("INJECTED, since Esc took it back")
        .user(first, json!({"promptSource": "typed", "parentUuid": "u6"}))
        .reply("One reply in two blocks.")
        .reply("One reply in two blocks.")
        .user(failed.clone(), json!({}))
        .interrupted()
        .user("INJECTED notice", json!({"promptSource": "system"}))
        .user("INJECTED subagent", json!({"promptSource": "typed", "isSidechain": true}))
        .typed("Use the old lexer")
        .attachment(queued("task-notification", "INJECTED"))
        .attachment(queued("human", "Keep it short"))
        .interrupted()
        .typed("Continue.")
        .line("system", json!({"subtype": "compact_boundary"}))
        .user("INJECTED summary", json!({"isCompactSummary": true}))
        .git_status("(clean)", &scene.new_commit)
        .typed("Now the docs")
        .user(failed, json!({"toolDenialKind": "user-rejected", "userFeedback": "No new files"}));
    let path = log.save(&scene.project, "original");
    let subagent = scene.project.read(&path).replace("Parse this", "INJECTED");
    scene.project.write(&path.replace(".jsonl", "/subagents/agent-1.jsonl"), &subagent);
    log.interrupted().typed("Said in the fork").save(&scene.project, "the-fork");
    ClaudeLog::new(&scene.repository, 3000).user("INJECTED", json!({"isMeta": true})).save(&scene.project, "idle");
    let plan = json!({"promptSource": "typed", "planContent": "INJECTED"});
    ClaudeLog::new(&scene.repository, 4000).user("INJECTED plan", plan).save(&scene.project, "plan");
    ClaudeLog::new(&scene.repository, 500).user("From an old version", json!({})).save(&scene.project, "old");

    let report = scene.project.json(HARVEST);
    let tasks = tasks_by_prompt(&scene.project, &report);
    assert_eq!(Vec::from_iter(tasks.keys()), ["From an old version", "Parse this\nx = 1"]);
    let task = &tasks["Parse this\nx = 1"];
    assert_eq!(task["revision"], scene.old_commit);
    assert_eq!(task["date"], "2026-03-01T00:33:28Z");
    assert_eq!(corrections_of(task), ["Use the old lexer", "Keep it short", "No new files", "Said in the fork"]);
    assert_contains(task["rubric"][2].as_str().unwrap(), "after also asking \"Now the docs\"");
    assert_eq!(task["marks"], json!(["uncommitted", "after_command", "attachment"]));
    assert_eq!([&task["tokens"], &task["tool_errors"]], [222, 1]);
    assert_contains(scene.project.read(&format!("{}/task.yaml", task["folder"].as_str().unwrap())), "uncommitted work");
    assert_eq!(tasks["From an old version"]["revision"], scene.old_commit);
    assert_eq!(tasks["From an old version"]["marks"], json!(["old_format"]));
    assert_contains(reason_for(&report, "the-fork"), "fork or a copy of original");
    assert_contains(reason_for(&report, "idle"), "no prompt");
    assert_eq!(scene.model.request_count(), 0);
}

#[test]
fn codex_gives_only_what_was_typed() {
    let scene = Scene::new(sensible);
    let project = &scene.project;
    project.write("home/.codex/prompts/tidy.md", "INJECTED: tidy $FILE and then stop.");
    let context = json!({"type": "message", "role": "user", "content": [{"text": "INJECTED AGENTS.md"}]});
    let usage = json!({"usage": {"input_tokens": 100, "cached_input_tokens": 90, "output_tokens": 5}});
    scene
        .codex("parent", 10, json!({}))
        .line("response_item", context)
        .typed("t0", "Generate a file named AGENTS.md that serves INJECTED")
        .typed("t1", "INJECTED: tidy src/a.txt and then stop.")
        .typed("t2", "# Context from my IDE setup:\nINJECTED open tabs\n## My request for Codex:\nAdd a parser")
        .line("token_usage_record", usage)
        .typed("t2", "Keep it short")
        .item("t2", json!({"type": "CommandExecution", "status": "failed", "source": "agent"}))
        .item("t2", json!({"type": "CommandExecution", "status": "failed", "source": "user_shell"}))
        .aborted("replaced")
        .typed("t3", "Thanks")
        .aborted("interrupted")
        .item("t4", json!({"type": "EnteredReviewMode"}))
        .typed("t5", "INJECTED review")
        .item("t4", json!({"type": "ExitedReviewMode"}))
        .typed("t6", "Use the old lexer")
        .aborted("interrupted")
        .line("turn_context", json!({"cwd": project.root}))
        .typed("t7", "INJECTED, since it was typed in another folder")
        .save(project);
    scene.codex("fork", 100, json!({"forked_from_id": "parent"})).typed("t1", "Said in the fork").save(project);
    scene.codex("orphan", 200, json!({"forked_from_id": "gone"})).typed("t1", "INJECTED sequel").save(project);
    let subagent = json!({"thread_source": "subagent", "session_id": "parent"});
    scene.codex("child", 300, subagent).typed("t1", "INJECTED").save(project);
    scene.codex("lost", 400, json!({"git": {"commit_hash": "1".repeat(40)}})).typed("t1", "Rebased").save(project);
    let old_prompt = json!({"type": "user_message", "message": "Archived and old"});
    let archived = scene.codex("archived", 500, json!({"source": "exec"})).line("event_msg", old_prompt).text();
    fs::create_dir(project.root.join("home/.codex/archived_sessions")).unwrap();
    let compressed = zstd::encode_all(archived.as_bytes(), 0).unwrap();
    fs::write(project.root.join("home/.codex/archived_sessions/rollout-archived.jsonl.zst"), compressed).unwrap();

    let report = project.json(HARVEST);
    let tasks = tasks_by_prompt(project, &report);
    assert_eq!(Vec::from_iter(tasks.keys()), ["Add a parser", "Archived and old"]);
    let task = &tasks["Add a parser"];
    assert_eq!(corrections_of(task), ["Keep it short", "Use the old lexer", "Said in the fork"]);
    assert_eq!(task["revision"], scene.old_commit);
    assert_eq!(task["uncommitted_work"], Value::Null);
    assert_eq!([&task["tokens"], &task["tool_errors"], &task["interruptions"]], [105, 1, 2]);
    assert_eq!(tasks["Archived and old"]["headless"], true);
    assert_contains(reason_for(&report, "fork"), "fork or a copy of parent");
    assert_contains(reason_for(&report, "orphan"), "fork of gone");
    assert_contains(reason_for(&report, "child"), "subagent");
    assert_contains(reason_for(&report, "lost"), "1111111, which the repository does not have");
}

#[test]
fn opencode_gives_only_what_was_typed() {
    let scene = Scene::new(sensible);
    let Scene { project, repository, .. } = &scene;
    let settings = "{ // A comment.\n\"command\": {\"x\": {\"template\": \"INJECTED from the settings\"}}}";
    project.write("home/.config/opencode/opencode.jsonc", settings);
    let old_tree = [scene.step_start(&scene.old_commit)];
    let tool = |state| [json!({"type": "tool", "state": state})];
    let refusal = "The user rejected permission with the following feedback: No new files";
    let synthetic = json!({"type": "text", "text": "INJECTED file", "synthetic": true});
    let mut log = OpencodeLog::create(project);
    log.session("talk", repository, 10, json!({}))
        .typed("INJECTED for src by a removed command.")
        .reply(1, json!({}), &old_tree)
        .typed("INJECTED from the settings\n\nwith arguments")
        .message(json!({"role": "user"}), &[json!({"type": "text", "text": "\"Add a parser\""}), synthetic])
        .reply(1, json!({"error": {"name": "MessageAbortedError"}}), &[])
        .typed("Use the old lexer")
        .reply(1500, json!({}), &tool(json!({"status": "completed", "metadata": {"exit": 1}})))
        .typed("Keep it short")
        .reply(1, json!({}), &tool(json!({"status": "error", "error": refusal})))
        .message(json!({"role": "user"}), &[json!({"type": "compaction"})])
        .reply(1, json!({"summary": true}), &[json!({"type": "text", "text": "INJECTED summary"})])
        .typed("Thanks");
    log.session("child", repository, 20, json!({"parent_id": "talk"})).typed("INJECTED");
    let headless = json!({"permission": [{"permission": "question", "action": "deny"}]});
    for (id, columns) in [("fork", json!({"title": "A title (fork #1)", "created": 5000})), ("run", headless)] {
        log.session(id, repository, 2000, columns).typed(r#""Say \"hi\" twice""#).reply(1, json!({}), &old_tree);
    }
    log.session("same-second", repository, 1000, json!({})).typed("Just before").reply(1, json!({}), &old_tree);
    log.close();

    let report = project.json(HARVEST);
    let tasks = tasks_by_prompt(project, &report);
    assert_eq!(Vec::from_iter(tasks.keys()), ["\"Add a parser\"", "Just before", "Say \"hi\" twice"]);
    let task = &tasks["\"Add a parser\""];
    assert_eq!(corrections_of(task), ["Use the old lexer", "Keep it short", "No new files"]);
    assert_eq!([&task["tokens"], &task["tool_errors"]], [5 * 113, 1]);
    assert_eq!(task["revision"], scene.old_commit);
    assert_eq!(task["uncommitted_work"], false);
    assert_eq!(tasks["Just before"]["revision"], scene.old_commit);
    assert_eq!(tasks["Say \"hi\" twice"]["revision"], scene.new_commit);
    assert_eq!(tasks["Say \"hi\" twice"]["marks"], json!(["uncommitted"]));
    assert_contains(reason_for(&report, "fork"), "fork or a copy of run");
    assert_contains(reason_for(&report, "child"), "subagent");

    // Without a reflog, only a session that began from exactly some commit's files can be placed.
    project.shell("my_app", "rm -r .git/logs ../tasks");
    let before = project.files("my_app");
    let mut log = reopened(project);
    log.session("clean", repository, 10, json!({})).typed("Clean").reply(1, json!({}), &old_tree);
    log.session("unplaced", repository, 20, json!({})).typed("No snapshot");
    log.close();
    let report = project.json(HARVEST);
    assert_eq!(tasks_by_prompt(project, &report)["Clean"]["revision"], scene.old_commit);
    assert_contains(reason_for(&report, "unplaced"), "reflog");
    assert_eq!(project.files("my_app"), before);
}

#[test]
fn an_opencode_session_of_another_repository_or_with_a_damaged_prompt_gives_no_task() {
    let scene = Scene::new(sensible);
    let Scene { project, repository, old_commit, .. } = &scene;
    project.write("my_app/vendor/b.txt", "The repository that was here is gone.");
    let foreign = json!({"project_id": "f".repeat(40)});
    let mut log = OpencodeLog::create(project);
    log.session("foreign", &repository.join("vendor"), 10, foreign.clone()).typed("INJECTED");
    log.session("merged", &repository.join("src"), 20, json!({"project_id": old_commit})).typed("INJECTED");
    log.session("root", repository, 30, json!({"project_id": old_commit})).typed("By its root commit");
    log.session("cloned", repository, 40, foreign).typed("By its files");
    log.reply(1, json!({}), &[scene.step_start(old_commit)]);
    log.session("damaged", repository, 50, json!({})).typed("Cut off").damage_parts();
    log.close();
    let report = project.json(HARVEST);
    assert_eq!(Vec::from_iter(tasks_by_prompt(project, &report).keys()), ["By its files", "By its root commit"]);
    assert_contains(reason_for(&report, "foreign"), "another repository");
    assert_contains(reason_for(&report, "merged"), "another repository");
    assert_contains(reason_for(&report, "damaged"), "its log is damaged");
}

#[test]
fn typed_text_that_looks_like_a_tools_own_is_kept() {
    let scene = Scene::new(sensible);
    let project = &scene.project;
    let heading = "Parse this line:\n## My request for Codex:\nand the next";
    let reminder = "Our parser drops this:\n<system-reminder>keep me</system-reminder>\nplease fix";
    scene.claude(10, reminder).save(project, "a");
    scene.codex("b", 20, json!({})).typed("t", heading).save(project);
    let from_editor = format!("# Context from my IDE setup:\nINJECTED\n## My request for Codex:\nQuickly. {heading}");
    scene.codex("c", 30, json!({})).typed("t", &from_editor).save(project);
    let tasks = tasks_by_prompt(project, &project.json(HARVEST));
    assert_eq!(Vec::from_iter(tasks.keys()), [reminder, heading, &format!("Quickly. {heading}")]);
}

fn reopened(project: &Project) -> OpencodeLog {
    fs::remove_dir_all(project.root.join(OpencodeLog::FOLDER)).unwrap();
    OpencodeLog::create(project)
}

#[test]
fn the_database_is_read_in_any_state_and_no_file_of_it_changes() {
    let scene = Scene::new(sensible);
    let project = &scene.project;
    let mut log = OpencodeLog::create(project);
    log.session("s", &scene.repository, 10, json!({})).typed("Add a parser");
    // Another process copies the files, since closing one in this process would drop SQLite's locks on it.
    let folder = OpencodeLog::FOLDER;
    let script = "cp -r home killed; cp -r home 'no index?'; rm no*/.local/share/opencode/*-shm";
    project.shell(".", script);
    let check = |home: &str| {
        let folder = folder.replace("home", home);
        let checksums = || project.shell(&folder, "cksum *");
        let before = checksums();
        let request = json!({"repository": "my_app", "out": "tasks", "dry_run": true, "logs": {"opencode": folder}});
        let (_, report) = project.api("POST /v1/harvest/sessions", &request.to_string());
        assert_eq!(report["tasks"][0]["prompt"], "Add a parser", "{home}: {report}");
        assert_eq!(checksums(), before, "{home}");
    };
    let _daemon = project.daemon();
    for home in ["home", "killed", "no index?"] {
        check(home);
    }
    log.close();
    check("home");
    // The daemon's own `HOME` has a session, but the request does not name that folder.
    let (_, report) = project.api("POST /v1/harvest/sessions", r#"{"repository": "my_app", "out": "o", "logs": {}}"#);
    assert_eq!(report["tasks"], json!([]));
}

#[test]
fn only_sessions_in_the_repository_and_its_worktrees_are_read() {
    let mut scene = Scene::new(sensible);
    let project = &scene.project;
    let script = "mkdir ../my-app ../my_app-old; git init -q inner; git worktree add -q --detach ../tree HEAD~";
    project.shell("my_app", &format!("export GIT_COMMITTER_DATE='{} +0000'; {script}", START_SECONDS + 1500));
    let mut opencode = OpencodeLog::create(project);
    let folders = ["my_app/src", "tree", "my-app", "my_app-old", "my_app/inner", "my_app/gone/../../my-app"];
    for (number, name) in (0..).zip(folders) {
        let word = if number < 2 { name } else { "INJECTED" };
        let folder = project.root.join(name);
        let id = format!("s{number}");
        let start = 2000 + number;
        let mut claude = ClaudeLog::new(&folder, start).typed(format!("claude {word}"));
        if number >= 2 {
            // This line would be an error if it were read.
            claude = claude.line("user", json!({"cwd": scene.repository}));
        }
        claude.save(project, &id);
        CodexLog::new(&id, &folder, &scene.old_commit, start, json!({}))
            .typed("t", &format!("codex {word}"))
            .save(project);
        opencode.session(&id, &folder, start, json!({})).typed(&format!("opencode {word}"));
    }
    opencode.close();
    project.write("home/.claude/projects/-elsewhere/unknown.jsonl", "not JSON\n");
    project.shell("home", "mv .claude ../claude; mv .codex ../codex; mv .local/share ../data");
    for (variable, folder) in [("CLAUDE_CONFIG_DIR", "claude"), ("CODEX_HOME", "codex"), ("XDG_DATA_HOME", "data")] {
        scene.project.env.insert(variable.into(), folder.into());
    }

    let report = scene.project.json(HARVEST);
    let tasks = tasks_by_prompt(&scene.project, &report);
    assert_eq!(tasks.len(), 6, "{report:#}");
    assert_eq!(report["left_out"], json!([]));
    assert_eq!(tasks["codex my_app/src"]["marks"], json!(["subfolder"]));
    assert_eq!(tasks["opencode my_app/src"]["revision"], scene.new_commit);
    assert_eq!(tasks["opencode tree"]["revision"], scene.old_commit);
    let from_worktree = scene.project.json("harvest --sessions tree --out other --tool codex,claude");
    assert_eq!(from_worktree["tasks"].as_array().unwrap().len(), 4);
}

#[test]
fn an_unknown_format_changes_nothing_and_damage_loses_only_its_own_line() {
    let scene = Scene::new(sensible);
    let project = &scene.project;
    project.hone(HARVEST).exits(1).says("no session gave a task").says("matched by the path");
    let good = scene.claude(10, "Add a parser").interrupted().typed("Use the old lexer").save(project, "good");
    let huge_line = format!("{{\"type\": \"api-request\", \"body\": \"{}\"}}\n", "x".repeat(65 << 20));
    project.write(&good, &format!("{huge_line}{}{{\"type\": \"user\", \"mess", project.read(&good)));
    project.write("home/.codex/sessions/rollout-empty.jsonl", "");
    project.write("home/.codex/sessions/rollout-starting.jsonl", "{\"timestamp\": \"2026");
    let cut = zstd::encode_all(scene.codex("cut", 20, json!({})).typed("t", "Cut short").text().as_bytes(), 0).unwrap();
    let frames = [&cut[..], &cut[..cut.len() / 2]].concat();
    fs::write(project.root.join("home/.codex/sessions/rollout-cut.jsonl.zst"), frames).unwrap();

    let beside_good = good.replace("good.jsonl", "bad.jsonl");
    let no_content = json!({"type": "user", "cwd": scene.repository, "text": "Hello"}).to_string();
    let database = format!("{}/opencode.db", OpencodeLog::FOLDER);
    for (path, content, cause) in [
        (beside_good.as_str(), "plain text", "JSON object"),
        (&beside_good, "{\"type\": \"turn\"}\n", "has a `type` that hone knows"),
        (&beside_good, &no_content, "no `message.content`"),
        ("home/.codex/sessions/rollout-bad.jsonl", "{\"id\": 1}\n", "`session_meta`"),
        ("home/.codex/sessions/rollout-bad.jsonl.zst", "not compressed", "frame"),
        (&database, "This is no database, although it is long enough to be one.", "not a database"),
        (&database, "", "no such table: session"),
    ] {
        // The good log is put aside, since it is slow to read.
        fs::rename(project.root.join(&good), project.root.join("aside")).unwrap();
        scene.claude(30, "Another").save(project, "good");
        project.write(path, content);
        project.hone(HARVEST).exits(2).says(path).says(cause);
        project.hone(&format!("{HARVEST} --skip-unknown --dry-run")).exits(0).says(cause).says("Another");
        assert!(!project.root.join("tasks").exists());
        fs::remove_file(project.root.join(path)).unwrap();
        fs::rename(project.root.join("aside"), project.root.join(&good)).unwrap();
    }

    let tasks = tasks_by_prompt(project, &project.json(HARVEST));
    assert_eq!(corrections_of(&tasks["Add a parser"]), ["Use the old lexer"]);
    assert_eq!(tasks["Add a parser"]["marks"], json!(["damaged"]));
    assert_eq!(tasks["Cut short"]["marks"], json!(["damaged"]));
}

#[test]
fn a_second_harvest_adds_what_is_new_and_keeps_what_the_user_did() {
    let scene = Scene::new(sensible);
    let project = &scene.project;
    let prompts = ["Edited", "Removed", "Resumed", "Untouched"];
    let logs: Vec<_> = prompts.iter().map(|prompt| scene.claude(10, prompt)).collect();
    for (log, id) in logs.iter().zip(prompts) {
        log.save(project, id);
    }
    let tasks = tasks_by_prompt(project, &project.json(HARVEST));
    let folder_of = |prompt: &str| tasks[prompt]["folder"].as_str().unwrap();
    project.write(&format!("{}/task.md", folder_of("Edited")), "Mine");
    fs::remove_dir_all(project.root.join(folder_of("Removed"))).unwrap();
    for (log, id) in logs.into_iter().zip(prompts).take(3) {
        log.interrupted().typed("Not so").save(project, id);
    }
    scene.claude(20, "New").save(project, "New");

    let report = project.json(HARVEST);
    let tasks = tasks_by_prompt(project, &report);
    let states = Value::from_iter(tasks.iter().map(|(prompt, task)| (prompt.as_str(), task["state"].clone())));
    assert_eq!(states, json!({"Mine": "edited", "New": "new", "Resumed": "updated", "Untouched": "unchanged"}));
    assert_eq!(tasks["Mine"]["rubric"], Value::Null);
    assert_eq!(corrections_of(&tasks["Resumed"]), ["Not so"]);
    assert_contains(reason_for(&report, "Removed"), "removed");
    let files = project.files("tasks");
    assert_eq!(files.keys().filter(|path| path.ends_with("task.md")).count(), 4);
    project.ok(HARVEST);
    assert_eq!(project.files("tasks"), files);
}

fn finds_one_correction(request: &Request) -> Reply {
    match request.text() {
        text if text.contains("Garble") => says(json!({"corrections": [{"message": 9, "criterion": "None such."}]})),
        _ => says(json!({"corrections": [{"message": 1, "criterion": "The code has no tabs."}]})),
    }
}

#[test]
fn a_second_harvest_masks_a_new_secret_for_good_and_keeps_a_paid_rubric() {
    let criterion = json!({"corrections": [{"message": 1, "criterion": "It logs in with hunter2-hunter2."}]});
    let scene = Scene::new(move |_| says(&criterion));
    let project = &scene.project;
    scene.claude(10, "Paid hunter2-hunter2").typed("Log in").save(project, "paid");
    scene.claude(20, "Edited hunter2-hunter2").save(project, "edited");
    let tasks = tasks_by_prompt(project, &project.json(&format!("{HARVEST} --ask-model")));
    let edited = format!("{}/task.md", tasks["Edited hunter2-hunter2"]["folder"].as_str().unwrap());
    project.write(&edited, "Mine hunter2-hunter2");
    let log = scene.claude(30, "Free").interrupted().typed("Use hunter2-hunter2");
    log.save(project, "free");
    project.ok(HARVEST);

    project.write("my_app/.env", "DB_PASSWORD=hunter2-hunter2");
    let tasks = tasks_by_prompt(project, &project.json(&format!("{HARVEST} --test true")));
    let paid = &tasks["Paid [secret: DB_PASSWORD]"];
    assert_eq!(paid["rubric"], json!(["It logs in with [secret: DB_PASSWORD]."]));
    assert_eq!(json!([paid["state"], paid["check"], paid["reviewed"]]), json!(["updated", "true", true]));
    let mine = &tasks["Mine hunter2-hunter2"];
    assert_eq!(json!([mine["prompt"], mine["marks"]]), json!(["Mine [secret: DB_PASSWORD]", ["unmasked"]]));
    assert_eq!(project.json(HARVEST)["tasks"][0]["state"], "unchanged");

    project.write("my_app/.env", "");
    log.interrupted().typed("Not so").save(project, "free");
    let tasks = tasks_by_prompt(project, &project.json(&format!("{HARVEST} --ask-model --dry-run")));
    assert_eq!(tasks["Paid [secret: DB_PASSWORD]"]["state"], "unchanged");
    let tasks = tasks_by_prompt(project, &project.json(HARVEST));
    assert_eq!(corrections_of(&tasks["Free"]), ["DB_PASSWORD]", "Not so"]);
    assert_eq!(scene.model.request_count(), 1);
}

#[test]
fn a_model_is_sent_only_what_was_disclosed_and_only_with_consent() {
    let scene = Scene::new(finds_one_correction);
    let Scene { project, model, .. } = &scene;
    let token = format!("ghp_{}", "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8");
    project.write("my_app/.env", "DB_PASSWORD=hunter2-hunter2");
    let log = scene.claude(10, &format!("Push with {token}")).reply("I used hunter2-hunter2.").typed("We use spaces");
    log.save(project, "a");
    scene.claude(20, "Nothing followed this").save(project, "b");
    let host = model.url.split('/').nth(2).unwrap();
    let disclosure = format!("to the model fake at {host}:\n  the first prompt of 1 session, 1 later prompt");

    let output = project.hone(HARVEST).exits(0).says(&format!("With --ask-model, the following would go {disclosure}"));
    assert_contains(output.stdout.lines().last().unwrap(), "running these tasks sends their prompts to your models");
    project.hone(&format!("{HARVEST} --ask-model --dry-run")).exits(0).says("I used [secret: DB_PASSWORD].");
    let daemon = project.daemon();
    let digest = project.json(HARVEST)["disclosure"]["digest"].clone();
    log.reply("Fixed.").typed("Thanks").save(project, "a");
    for consent in [Value::Null, digest] {
        let logs = json!({"claude": "home/.claude"});
        let request =
            json!({"repository": "my_app", "out": "tasks", "logs": logs, "ask_model": true, "consent": consent});
        assert_eq!(project.api("POST /v1/harvest/sessions", &request.to_string()).0, 400);
    }
    daemon.kill();
    project.hone(&format!("{HARVEST} --ask-model --max-usd 0.000001")).exits(5).says("--max-usd");
    assert_eq!(model.request_count(), 0);

    let output = project.hone(&format!("{HARVEST} --ask-model --json")).exits(0);
    assert_contains(&output.stderr, &format!("The following goes to the model fake at {host}"));
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_contains(report["tasks"][0]["id"].as_str().unwrap(), "1-corrected");
    let tasks = tasks_by_prompt(project, &report);
    let (_, task) = tasks.iter().find(|(prompt, _)| prompt.starts_with("Push with [secret")).unwrap();
    assert_eq!(task["rubric"], json!(["The code has no tabs."]));
    assert_eq!(task["marks"], json!(["masked"]));
    assert_eq!(micro_usd(&report["usd"]), model.billed());
    assert_eq!(micro_usd(&project.json("status")["today"]["usd"]), model.billed());
    let sent = model.requests()[0].text();
    assert_contains(&sent, "We use spaces");
    for private in [&token, "hunter2", "Nothing followed"] {
        assert!(!sent.contains(private), "{private}");
    }
    for entry in walkdir::WalkDir::new(project.root.join("tasks")) {
        let entry = entry.unwrap();
        assert_eq!(fs::metadata(entry.path()).unwrap().permissions().mode() & 0o077, 0, "{}", entry.path().display());
    }
    assert_eq!(project.shell("tasks", "git init -q; git status --short; rm -r .git"), "");

    // What is paid for is not bought again, and a useless reply loses no task.
    scene.claude(30, "Garble").interrupted().typed("Not so").save(project, "c");
    project.hone(&format!("{HARVEST} --ask-model")).exits(1).says("no usable reply about 1 session");
    assert_eq!(model.request_count(), 2);
    assert_eq!(corrections_of(&tasks_by_prompt(project, &project.json(HARVEST))["Garble"]), ["Not so"]);
}

/// Plays an agent that reports the content of a file, and a judge that finds every first criterion met.
pub(crate) fn solves_and_judges(request: &Request) -> Reply {
    match (request.role().as_str(), request.turn()) {
        ("judge", _) => says(json!({"criteria": [{"number": 1, "reason": "r", "met": true}]})),
        (_, 0) => calls("shell", json!({"command": "cat src/a.txt"})),
        _ => says(request.last_message()),
    }
}

#[test]
fn harvested_tasks_are_solved_corrected_first_and_graded_by_their_hidden_rubric() {
    let scene = Scene::new(solves_and_judges);
    let Scene { project, model, .. } = &scene;
    project.write("hone.yaml", &(project.read("hone.yaml") + "repository: {path: my_app, test: test -f src/a.txt}\n"));
    scene.claude(10, "---\ntitle: Plain\n---\nwith\0odd text").save(project, "a");
    scene.claude(20, "Interrupted").interrupted().save(project, "b");
    scene.claude(30, "Corrected").interrupted().typed("Use the old lexer").save(project, "c");
    let report = project.json(HARVEST);
    let corrected = &tasks_by_prompt(project, &report)["Corrected"];
    assert_eq!(corrected["check"], "test -f src/a.txt");

    let solved = project.json("solve tasks --limit 1");
    assert_contains(solved["tasks"][0].to_string(), corrected["id"].as_str().unwrap());
    assert_contains(solved["tasks"][0]["delivered"]["answer"].as_str().unwrap(), "old");
    assert!(model.requests().iter().all(|request| !request.text().contains("lexer")));
    assert_eq!(project.scores("eval 1"), json!([1.0]));
    assert_contains(model.requests().last().unwrap().text(), "Use the old lexer");
    let solved = project.json("solve tasks");
    for (task, rank) in solved["tasks"].as_array().unwrap().iter().zip(["1-corrected", "2-interrupted", "3-plain"]) {
        assert_contains(task.to_string(), rank);
    }
    assert_eq!(project.scores("eval 3"), json!([1.0, null, null]));
}
