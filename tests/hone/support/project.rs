//! Makes a project in a temporary folder, and runs the real binary in it.
//!
//! Invariant: hone inherits only `PATH` from the environment of the tests.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};
use tempfile::TempDir;

use super::{FakeModel, Provider, assert_contains, wait_until};

/// Every scripted editor starts with these lines. They define `$request`, `$role`, `$retrying` and `take`.
const EDITOR_PRELUDE: &str = r#"request=$(cat)
role=$(printf %s "$request" | sed 's/^{"role":"\([a-z]*\)".*/\1/')
retrying=$(printf %s "$request" | grep -vc '"error":null}$')
take() { echo "{\"start_from\": \"$1\", \"decisions\": [{\"candidate\": \"$1\", \"observations\": [\"${2:-$1.1}\"], \"reason\": \"r\", \"verdict\": \"take\"}]}"; }
"#;

/// Every scripted editor ends with these lines, which answer for the roles that the test's own lines do not handle.
/// They propose nothing, take `inv1`, and choose A.
const IDLE_EDITOR: &str = r#"case $role in
compose) take inv1 ;;
select) echo '{"reason": "r", "choice": "A"}' ;;
reflect) echo '{"edits": [], "lesson": null}' ;;
*) echo '{"notes": "n"}' ;;
esac
"#;

pub(crate) struct Project {
    folder: TempDir,
    pub root: PathBuf,
    pub env: BTreeMap<String, String>,
}

pub(crate) struct Output {
    /// If a signal ended the process, the code is the signal's number, negated.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A child process whose output goes to files. Dropping the value kills the process.
pub(crate) struct ChildProcess {
    pub child: Child,
    logs: TempDir,
}

impl Project {
    pub(crate) fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("project");
        fs::create_dir(&root).unwrap();
        fs::create_dir(folder.path().join("tmp")).unwrap();
        Self { folder, root, env: BTreeMap::new() }
    }

    /// Makes a project with one task that uses the fake model. `model_settings` is YAML for the model's table in
    /// `hone.yaml`, and `settings` is YAML for the file's top level.
    pub(crate) fn with_model(model: &FakeModel, model_settings: &str, settings: &str) -> Self {
        let project = Self::empty();
        project.write("harness/system.md", "");
        let url = &model.url;
        let table = format!("url: '{url}', name: fake, usd_per_million: {{input: 1, output: 2}}, {model_settings}");
        project.write("hone.yaml", &format!("models:\n  fake: {{{table}}}\neditor: {{max_steps: 1}}\n{settings}\n"));
        project.tasks(1)
    }

    /// Makes the project that `hone init` makes for a provider. Only the address differs, and the
    /// key's variable is set.
    pub(crate) fn for_provider(model: &FakeModel, provider: Provider) -> Self {
        let mut project = Self::empty();
        if let Some(variable) = provider.key_variable() {
            project.env.insert(variable.into(), Provider::KEY.into());
        }
        project.ok(&format!("init --provider {} --model {} --url {}", provider.name(), provider.model(), model.url));
        project.tasks(1)
    }

    /// Makes a project with one task, in which shell scripts play the agent and the editor. `settings` is YAML for the
    /// top level of `hone.yaml`.
    pub(crate) fn scripted(agent: &str, editor: &str, settings: &str) -> Self {
        let project = Self::empty();
        project.write("harness/system.md", "");
        project.write("agent.sh", agent);
        project.write("editor.sh", &format!("{EDITOR_PRELUDE}{editor}\n{IDLE_EDITOR}"));
        let commands = "executor: {kind: command, run: [sh, agent.sh]}\neditor: {kind: command, run: [sh, editor.sh]}";
        project.write("hone.yaml", &format!("{commands}\n{settings}\n"));
        project.tasks(1)
    }

    /// Writes `tasks.jsonl`, with the tasks `d/t1` and so on.
    pub(crate) fn tasks(self, count: usize) -> Self {
        let mut lines = String::new();
        for number in 1..=count {
            let prompt = format!("Question {number}: what is 2 + 2?");
            let row = json!({"domain": "d", "id": format!("t{number}"), "prompt": prompt});
            lines += &format!("{row}\n");
        }
        self.write("tasks.jsonl", &lines);
        self
    }

    pub(crate) fn write(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Writes `tasks.jsonl`, with one task for each row. A row that lacks a domain, an id or a prompt is given one.
    pub(crate) fn rows(self, rows: impl IntoIterator<Item = Value>) -> Self {
        let mut lines = String::new();
        for (mut row, number) in rows.into_iter().zip(1..) {
            let fields = row.as_object_mut().unwrap();
            fields.entry("domain").or_insert("d".into());
            fields.entry("id").or_insert(format!("t{number}").into());
            fields.entry("prompt").or_insert(format!("Question {number}.").into());
            lines += &format!("{row}\n");
        }
        self.write("tasks.jsonl", &lines);
        self
    }

    /// Runs a script in a folder of the project, with a `git` that needs no settings, and returns what it printed.
    #[track_caller]
    pub(crate) fn shell(&self, folder: &str, script: &str) -> String {
        let script =
            format!("git() {{ command git -c user.name=t -c user.email=t@localhost \"$@\"; }}; set -e; {script}");
        let mut command = Command::new("sh");
        command.args(["-c", &script]).current_dir(self.root.join(folder)).env("GIT_CONFIG_GLOBAL", "/dev/null");
        ChildProcess::spawn(command, self.folder.path()).finish().exits(0).stdout
    }

    /// Makes `repo/` a git repository with these files.
    pub(crate) fn repository(&self, files: &[(&str, &str)]) {
        for (name, text) in files {
            self.write(&format!("repo/{name}"), text);
        }
        self.shell("repo", "git init -q; git add .; git commit -qm one");
    }

    /// Runs an `eval` command, and returns the score of each task's first reference.
    #[track_caller]
    pub(crate) fn scores(&self, arguments: &str) -> Value {
        let evaluation = self.json(arguments);
        evaluation["tasks"].as_array().unwrap().iter().map(|task| task["marks"]["base1"]["score"].clone()).collect()
    }

    /// Sends a request such as `GET /v1/status` to the daemon's API, and returns the response's status and body.
    pub(crate) fn api(&self, request: &str, body: &str) -> (u16, Value) {
        let (status, text) = self.api_text(request, body);
        (status, serde_json::from_str(&text).unwrap())
    }

    pub(crate) fn api_text(&self, request: &str, body: &str) -> (u16, String) {
        let mut socket = UnixStream::connect(self.root.join(".hone/socket").canonicalize().unwrap()).unwrap();
        write!(socket, "{request} HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        let (head, text) = response.split_once("\r\n\r\n").unwrap();
        let status = head.split(' ').nth(1).unwrap();
        (status.parse().unwrap(), text.into())
    }

    pub(crate) fn replace(&self, path: &str, old: &str, new: &str) {
        assert_contains(self.read(path), old);
        self.write(path, &self.read(path).replace(old, new));
    }

    #[track_caller]
    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).expect(path)
    }

    /// Returns the content of every file under a folder of the project, by its path within that folder.
    pub(crate) fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let mut files = BTreeMap::new();
        for entry in walkdir::WalkDir::new(self.root.join(folder)).into_iter().flatten() {
            if entry.file_type().is_file() {
                files.insert(entry.relative_path().display().to_string(), fs::read(entry.path()).unwrap());
            }
        }
        files
    }

    /// Returns the folder that hone has as its `TMPDIR`.
    pub(crate) fn temp_dir(&self) -> PathBuf {
        self.folder.path().join("tmp")
    }

    pub(crate) fn start(&self, arguments: &str) -> ChildProcess {
        self.start_binary(Path::new(env!("CARGO_BIN_EXE_hone")), arguments)
    }

    pub(crate) fn start_binary(&self, binary: &Path, arguments: &str) -> ChildProcess {
        let mut command = Command::new(binary);
        command.args(shlex::split(arguments).unwrap()).current_dir(&self.root).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("TMPDIR", self.temp_dir()).envs(&self.env);
        ChildProcess::spawn(command, self.folder.path())
    }

    pub(crate) fn hone(&self, arguments: &str) -> Output {
        self.start(arguments).finish()
    }

    /// Runs hone, asserts that it succeeds, and returns its standard output.
    #[track_caller]
    pub(crate) fn ok(&self, arguments: &str) -> String {
        self.hone(arguments).exits(0).stdout
    }

    #[track_caller]
    pub(crate) fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{arguments} --json"))).unwrap()
    }

    pub(crate) fn daemon(&self) -> ChildProcess {
        let daemon = self.start("daemon");
        daemon.wait_for_output("listening");
        daemon
    }

    /// Hands `tasks.jsonl` to the daemon to be solved, and leaves no command following it.
    pub(crate) fn enqueue_solve(&self) {
        let follower = self.start("solve tasks.jsonl");
        follower.wait_for_output("added");
        follower.kill();
    }

    /// Returns a stream's settled spending and its uncertain spending, in micro-dollars.
    pub(crate) fn spent(&self, stream: u32) -> (u64, u64) {
        let report = self.json(&format!("report {stream}"));
        (micro_usd(&report["usd"]), micro_usd(&report["usd_uncertain"]))
    }

    /// Asserts that `hone doctor` passes. The models are left out of the settings meanwhile, so
    /// that it sends no request.
    #[track_caller]
    pub(crate) fn audit(&self) {
        let settings = self.read("hone.yaml");
        self.write("hone.yaml", "executor: {kind: command, run: ['true']}\neditor: {kind: command, run: ['true']}");
        self.ok("doctor");
        self.write("hone.yaml", &settings);
    }

    /// Returns the id of the git tree of each branch of the library, by the branch's name.
    pub(crate) fn library_trees(&self) -> BTreeMap<String, String> {
        let library = self.library();
        let mut trees = BTreeMap::new();
        for branch in library.branches(None).unwrap() {
            let (branch, _) = branch.unwrap();
            let reference = branch.into_reference();
            let tree = reference.peel_to_tree().unwrap();
            trees.insert(reference.shorthand().unwrap().into(), tree.id().to_string());
        }
        trees
    }

    pub(crate) fn library(&self) -> git2::Repository {
        git2::Repository::open(self.root.join("library")).unwrap()
    }

    /// Runs a query on the ledger that gives one number.
    pub(crate) fn count(&self, sql: &str) -> i64 {
        let url = format!("sqlite:{}", self.root.join(".hone/ledger.sqlite").display());
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let mut ledger = SqliteConnection::connect(&url).await.unwrap();
            let count = sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(&mut ledger).await.unwrap();
            ledger.close().await.unwrap();
            count
        })
    }

    /// Runs raw SQL on the ledger, and returns how many rows it changed.
    pub(crate) fn sql(&self, sql: &str) -> Result<u64, String> {
        let url = format!("sqlite:{}", self.root.join(".hone/ledger.sqlite").display());
        let execute = async {
            let mut ledger = SqliteConnection::connect(&url).await?;
            let result = sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut ledger).await;
            ledger.close().await.and(result)
        };
        match tokio::runtime::Runtime::new().unwrap().block_on(execute) {
            Ok(result) => Ok(result.rows_affected()),
            Err(error) => Err(error.to_string()),
        }
    }
}

impl Output {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, part: &str) -> Self {
        assert_contains(format!("{}{}", self.stdout, self.stderr), part);
        self
    }
}

impl ChildProcess {
    /// Starts the command. The files that take its output are made under `folder`.
    pub(crate) fn spawn(mut command: Command, folder: &Path) -> Self {
        let logs = tempfile::tempdir_in(folder).unwrap();
        let create_log = |name| File::create(logs.path().join(name)).unwrap();
        command.stdin(Stdio::piped()).stdout(create_log("stdout")).stderr(create_log("stderr"));
        Self { child: command.spawn().unwrap(), logs }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub(crate) fn wait_for_output(&self, part: &str) {
        wait_until(&format!("hone said `{part}`"), || (self.stdout() + &self.stderr()).contains(part));
    }

    pub(crate) fn stdout(&self) -> String {
        self.read_log("stdout")
    }

    fn stderr(&self) -> String {
        self.read_log("stderr")
    }

    fn read_log(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.logs.path().join(name)).unwrap()).into_owned()
    }

    pub(crate) fn finish(mut self) -> Output {
        let status = self.child.wait().unwrap();
        let code = status.code().unwrap_or_else(|| -status.signal().unwrap());
        Output { code, stdout: self.stdout(), stderr: self.stderr() }
    }

    pub(crate) fn kill(self) -> Output {
        self.signal(Signal::KILL);
        self.finish()
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Converts an amount of dollars in hone's JSON output to micro-dollars, the unit of the fake model's bill.
pub(crate) fn micro_usd(usd: &Value) -> u64 {
    (usd.as_f64().unwrap() * 1e6).round() as u64
}
