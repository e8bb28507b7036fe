//! Recognises the test runner that a shell command starts, and extends the command so that it reports on each test.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::text::{pattern, shell_word};

/// A runner that writes its report to a file finds the file's path in this variable.
pub(super) const REPORT_VARIABLE: &str = "HONE_TEST_REPORT";

/// Each of these is a runner with the words that start it.
const RUNNER_WORDS: [(TestRunner, &[&str]); 10] = [
    (TestRunner::Pytest, &["pytest"]),
    (TestRunner::Pytest, &["py.test"]),
    (TestRunner::Unittest, &["-m", "unittest"]),
    (TestRunner::Vitest, &["vitest"]),
    (TestRunner::Jest, &["jest"]),
    (TestRunner::Mocha, &["mocha"]),
    (TestRunner::Ava, &["ava"]),
    (TestRunner::Node, &["node", "--test"]),
    (TestRunner::Cargo, &["cargo", "test"]),
    (TestRunner::Go, &["go", "test"]),
];

static PYTEST_FILE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|/)(?:test[^/]*|[^/]*_test)\.py$"));
static JAVASCRIPT_FILE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\.[cm]?[jt]sx?$"));
static SUPPORT_FILE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|/)(?:_*fixtures?_*|helpers?|support)[/.]"));
static CARGO_TEST_TARGET: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|/)tests/([\w-]+)(?:/main)?\.rs$"));
static CARGO_TEST: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bcargo\s+test\b"));
static GO_TEST: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bgo\s+test\b"));
static NODE_TEST: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bnode\s+--test\b"));

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TestRunner {
    Pytest,
    Unittest,
    Vitest,
    Jest,
    Mocha,
    Ava,
    Node,
    Cargo,
    Go,
    /// The whole command counts as one test, which passes if the command exits with 0.
    Other,
}

/// A shell command whose report hone can read.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TestCommand {
    pub command: String,
    pub runner: TestRunner,
}

impl TestRunner {
    /// Only the last command of a chain with `&&` counts, and only if arguments can be added at its end.
    pub(crate) fn of(command: &str) -> Self {
        let (_, last) = split_off_last(command);
        if last.contains(['|', ';', '<', '>', '&', '#', '\n', '`']) || last.trim_end().ends_with([')', '}']) {
            return Self::Other;
        }
        let words = shlex::split(last).unwrap_or_default();
        let programs: Vec<&str> = words.iter().map(|word| word.rsplit('/').next().unwrap_or_default()).collect();
        let is_started = |start: &[&str]| programs.windows(start.len()).any(|window| window == start);
        RUNNER_WORDS.into_iter().find(|(_, start)| is_started(start)).map_or(Self::Other, |(runner, _)| runner)
    }
}

impl TestCommand {
    /// Runs the command as it is, and goes by its exit status alone.
    pub(crate) fn plain(command: &str) -> Self {
        Self { command: command.into(), runner: TestRunner::Other }
    }

    /// Makes the command report on each test. If any of `files` holds tests, only those files are run.
    pub(crate) fn reporting(command: &str, files: &[&str]) -> Self {
        let command = command.trim();
        let runner = TestRunner::of(command);
        let (earlier, last) = split_off_last(command);
        let report = format!("\"${REPORT_VARIABLE}\"");
        let scripts = path_arguments(files, |path| JAVASCRIPT_FILE.is_match(path) && !SUPPORT_FILE.is_match(path));
        let last = match runner {
            TestRunner::Pytest => {
                let files = path_arguments(files, |path| PYTEST_FILE.is_match(path));
                format!("{last} --maxfail=0 --continue-on-collection-errors --junitxml={report}{files}")
            }
            TestRunner::Unittest => format!("{last} -v"),
            TestRunner::Vitest => format!("{last} --reporter=json --outputFile={report}{scripts}"),
            TestRunner::Jest => format!("{last} --json --outputFile={report}{scripts}"),
            TestRunner::Mocha => format!("{last} --reporter=xunit --reporter-option=output={report}{scripts}"),
            TestRunner::Ava => format!("{last} --tap{scripts}"),
            TestRunner::Node => format!("{}{scripts}", insert_after(&NODE_TEST, last, " --test-reporter=tap")),
            // Cargo names each test program on standard error, and the program lists its tests on standard output.
            TestRunner::Cargo => format!("{} 2>&1", insert_after(&CARGO_TEST, last, &cargo_arguments(last, files))),
            TestRunner::Go => insert_after(&GO_TEST, &with_go_packages(last, files), " -json"),
            TestRunner::Other => last.into(),
        };
        Self { command: format!("{earlier}{last}"), runner }
    }
}

/// The first part is empty, or ends in `&&`.
fn split_off_last(command: &str) -> (&str, &str) {
    command.split_at(command.rfind("&&").map_or(0, |start| start + "&&".len()))
}

/// Each argument comes with a space before it. A path begins with `./`, so that none can pass for an option.
fn path_arguments(files: &[&str], holds_tests: impl Fn(&str) -> bool) -> String {
    let chosen = files.iter().filter(|path| holds_tests(path));
    chosen.map(|path| format!(" {}", shell_word(&format!("./{path}")))).collect()
}

fn insert_after(words: &Regex, command: &str, arguments: &str) -> String {
    let end = words.find(command).map_or(command.len(), |found| found.end());
    format!("{}{arguments}{}", &command[..end], &command[end..])
}

fn cargo_arguments(command: &str, files: &[&str]) -> String {
    let mut arguments = String::new();
    if !command.contains("--no-fail-fast") {
        arguments += " --no-fail-fast";
    }
    let targets: Option<BTreeSet<&str>> =
        files.iter().map(|path| Some(CARGO_TEST_TARGET.captures(path)?.get(1)?.as_str())).collect();
    // Any other changed file may be a module or the data of any target.
    for target in targets.unwrap_or_default() {
        arguments += &format!(" --test={target}");
    }
    arguments
}

fn with_go_packages(command: &str, files: &[&str]) -> String {
    let test_files = files.iter().filter(|path| path.ends_with("_test.go"));
    let folders: BTreeSet<&str> =
        test_files.map(|path| path.rsplit_once('/').map_or("", |(folder, _)| folder)).collect();
    if folders.is_empty() {
        return command.into();
    }
    command.replace(" ./...", &path_arguments(&Vec::from_iter(folders), |_| true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_narrowed_to_the_changed_tests_and_their_names_stay_text() {
        let pytest = "--maxfail=0 --continue-on-collection-errors --junitxml=\"$HONE_TEST_REPORT\"";
        for (command, files, expected) in [
            (
                "make lib && pytest",
                &["t/test_$(x).py", "t/conftest.py"][..],
                format!("make lib && pytest {pytest} './t/test_$(x).py'"),
            ),
            ("cargo test -- --skip a", &["tests/b.rs"], "cargo test --no-fail-fast --test=b -- --skip a 2>&1".into()),
            ("cargo test", &["tests/b.rs", "tests/data/x"], "cargo test --no-fail-fast 2>&1".into()),
            ("go test ./...", &["a/b_test.go"], "go test -json ./a".into()),
            ("pytest | tail", &["test_a.py"], "pytest | tail".into()),
            ("make test", &["test_a.py"], "make test".into()),
        ] {
            assert_eq!(TestCommand::reporting(command, files).command, expected);
        }
    }
}
