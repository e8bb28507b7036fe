//! Reads what each test did from a runner's report. A report that cannot be read lists no test.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::runner::TestRunner;
use crate::sandbox::{CommandOutput, ProcessStatus};
use crate::text::json::one_or_many;
use crate::text::pattern;

/// This is the name of the one test of a runner that hone does not know.
const WHOLE_COMMAND: &str = "the whole command";

static UNITTEST_START: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^(\w+ \([\w.]+\))"));
static UNITTEST_FAILURE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\w+ \([\w.]+\))"));
static UNITTEST_END: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^Ran \d+ tests? in "));
static TAP_LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^ *(ok|not ok) \d+ - (.+?)(?i:( # (?:skip|todo).*))?$"));
static CARGO_TARGET: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s+(?:Running|Doc-tests) (\S+)"));
static CARGO_LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^test (\S+)(?: - should panic)? \.\.\. (ok|FAILED)"));

/// This maps each test's name to whether it passed. A skipped test is not listed.
#[derive(Default)]
pub(super) struct TestResults(pub BTreeMap<String, bool>);

impl TestResults {
    /// `report` is the text of the report's file, in which a path may begin with `work_folder`.
    pub(super) fn read(runner: TestRunner, output: &CommandOutput, report: &str, work_folder: &str) -> Self {
        let mut results = Self::default();
        match runner {
            TestRunner::Pytest | TestRunner::Mocha => results.add_junit(report, runner),
            TestRunner::Vitest | TestRunner::Jest => results.add_jest(report, work_folder),
            TestRunner::Unittest => results.add_unittest(&output.stderr),
            TestRunner::Ava | TestRunner::Node => results.add_tap(&output.stdout),
            TestRunner::Cargo => results.add_cargo(&output.stdout),
            TestRunner::Go => results.add_go(&output.stdout),
            TestRunner::Other => results.add(WHOLE_COMMAND.into(), output.status == ProcessStatus::SUCCESS),
        }
        results
    }

    /// Tests that share a name pass only if all of them do.
    fn add(&mut self, name: String, passed: bool) {
        *self.0.entry(name).or_insert(true) &= passed;
    }

    fn add_junit(&mut self, report: &str, runner: TestRunner) {
        let Ok(document) = roxmltree::Document::parse(report) else { return };
        for case in document.descendants().filter(|node| node.has_tag_name("testcase")) {
            let name = case.attribute("name").unwrap_or_default();
            let group = case.attribute("classname").unwrap_or_default();
            let has = |tag: &str| case.children().any(|child| child.has_tag_name(tag));
            // A doctest is named by its dotted path. It lies in the code, which an agent writes in its own way.
            let is_doctest = runner == TestRunner::Pytest
                && !group.is_empty()
                && name.split('[').next().is_some_and(|function| function.contains('.'));
            if !has("skipped") && !is_doctest {
                self.add(format!("{group}::{name}"), !has("failure") && !has("error"));
            }
        }
    }

    fn add_jest(&mut self, report: &str, work_folder: &str) {
        let report: Value = serde_json::from_str(report).unwrap_or_default();
        for file in one_or_many(&report["testResults"]) {
            let path = file["name"].as_str().unwrap_or_default();
            let path = path.strip_prefix(work_folder).unwrap_or(path).trim_start_matches('/');
            for test in one_or_many(&file["assertionResults"]) {
                if let Some(name) = test["fullName"].as_str()
                    && let Some(status @ ("passed" | "failed")) = test["status"].as_str()
                {
                    self.add(format!("{path}::{}", name.trim()), status == "passed");
                }
            }
        }
    }

    /// A test's own output can come between its name and its result, so the failures are taken from the summary.
    fn add_unittest(&mut self, output: &str) {
        if !UNITTEST_END.is_match(output) {
            return;
        }
        let after_each_name = UNITTEST_START.split(output).skip(1);
        for (name, rest) in UNITTEST_START.find_iter(output).zip(after_each_name) {
            if !rest.contains(" ... skipped") && !rest.contains(" ... expected failure") {
                self.add(name.as_str().into(), true);
            }
        }
        for failure in UNITTEST_FAILURE.captures_iter(output) {
            self.add(failure[1].into(), false);
        }
    }

    fn add_tap(&mut self, output: &str) {
        for line in TAP_LINE.captures_iter(output) {
            let is_skipped = line.get(3).is_some();
            if !is_skipped {
                self.add(line[2].into(), &line[1] == "ok");
            }
        }
    }

    /// Unit tests and doctests lie in the code, which an agent writes in its own way, so they are not listed.
    fn add_cargo(&mut self, output: &str) {
        let mut test_file = None;
        for line in output.lines() {
            if let Some(target) = CARGO_TARGET.captures(line).and_then(|captures| captures.get(1)) {
                test_file = Some(target.as_str()).filter(|name| name.ends_with(".rs"));
            } else if let Some(file) = test_file
                && let Some(test) = CARGO_LINE.captures(line)
            {
                self.add(format!("{file}::{}", &test[1]), &test[2] == "ok");
            }
        }
    }

    fn add_go(&mut self, output: &str) {
        for event in output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            if let Some(package) = event["Package"].as_str()
                && let Some(test) = event["Test"].as_str()
                && let Some(action @ ("pass" | "fail")) = event["Action"].as_str()
            {
                self.add(format!("{package}::{test}"), action == "pass");
            }
        }
    }
}
