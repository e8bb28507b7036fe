//! Finds the recipes of a project with a `package.json`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::survey::{NO_SETUP, RepositorySurvey, TestRecipe};
use crate::test_suite::runner::TestRunner;
use crate::text::pattern;

const MANIFEST: &str = "package.json";
/// One script may run another, which may run the first again.
const MAX_SCRIPT_DEPTH: usize = 4;

static RUNS_SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:npm|pnpm|yarn|bun) (?:run(?:-script)? )?(?:-s |--silent )?([\w:.-]+)(?: -- (.*))?$")
});
/// A command may begin with variables, and with a program that only measures coverage.
static COMMAND_PARTS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^((?:\w+=\S+ )*)(?:(?:nyc|c8)(?: --\S+)* )?(.*)$"));
/// A later option must be able to choose the reporter.
static REPORTER_OPTION: LazyLock<Regex> = LazyLock::new(|| pattern(r" (?:--(?:test-)?reporter|-R)[ =]\S+"));
static PACKAGE_MANAGER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^pnpm@[\d.]+"));

pub(super) fn recipes(survey: &RepositorySurvey<'_>) -> Vec<TestRecipe> {
    let package: Value = serde_json::from_str(&survey.text(MANIFEST)).unwrap_or_default();
    let scripts = &package["scripts"];
    // `npm init` writes a test script that says this and fails.
    let has_tests = scripts["test"].as_str().is_some_and(|script| !script.contains("no test specified"));
    if !has_tests {
        return Vec::new();
    }
    let (setup, lock_file) = setup(survey, &package);
    let mut tests = Vec::new();
    // The runner is called directly, since hone adds arguments to it, and since a linter's complaint is no failed test.
    if let Some(command) = runner_in_script(scripts, "test", MAX_SCRIPT_DEPTH) {
        tests.push(command.clone());
        if scripts["build"].is_string() {
            tests.push(format!("npm run build && {command}"));
        }
    }
    tests.push("npm test".into());
    tests.into_iter().map(|test| TestRecipe::new(&setup, test, MANIFEST).also_from(lock_file)).collect()
}

/// Returns the command that installs the packages, and the file that it goes by.
fn setup(survey: &RepositorySurvey<'_>, package: &Value) -> (String, &'static str) {
    if survey.has("pnpm-lock.yaml") {
        let declared = package["packageManager"].as_str().and_then(|manager| PACKAGE_MANAGER.find(manager));
        let has_old_format = survey.text("pnpm-lock.yaml").starts_with("lockfileVersion: '6");
        let pnpm = declared.map_or(if has_old_format { "pnpm@8" } else { "pnpm@10" }, |found| found.as_str());
        (format!("npm install --global {pnpm} && pnpm install --frozen-lockfile"), "pnpm-lock.yaml")
    } else if survey.has("yarn.lock") {
        let flag = if survey.has(".yarnrc.yml") { "--immutable" } else { "--frozen-lockfile" };
        (format!("npm install --global yarn && yarn install {flag}"), "yarn.lock")
    } else if survey.has("bun.lock") {
        ("npm install --global bun && bun install --frozen-lockfile".into(), "bun.lock")
    } else if survey.has("package-lock.json") {
        ("npm ci".into(), "package-lock.json")
    } else if package["dependencies"].is_object() || package["devDependencies"].is_object() {
        ("npm install".into(), MANIFEST)
    } else {
        (NO_SETUP.into(), MANIFEST)
    }
}

/// Returns the first command of a script, or of a script that it runs, that starts a known runner.
fn runner_in_script(scripts: &Value, name: &str, depth: usize) -> Option<String> {
    let script = scripts[name].as_str()?;
    for command in script.split("&&").map(str::trim) {
        if let Some(inner) = RUNS_SCRIPT.captures(command)
            && scripts[&inner[1]].is_string()
        {
            let found = depth.checked_sub(1).and_then(|depth| runner_in_script(scripts, &inner[1], depth));
            if found.is_some() {
                return found;
            }
        } else if TestRunner::of(command) != TestRunner::Other {
            return direct_command(command);
        }
    }
    None
}

fn direct_command(command: &str) -> Option<String> {
    let command = REPORTER_OPTION.replace_all(command, "");
    let parts = COMMAND_PARTS.captures(&command)?;
    let variables = &parts[1];
    let program = &parts[2];
    let is_found_without_npx = ["node ", "npx ", "pnpm ", "yarn ", "./"].iter().any(|start| program.starts_with(start));
    let launcher = if is_found_without_npx { "" } else { "npx " };
    // Without `run`, Vitest would watch the files for as long as an agent lets it.
    let subcommand = if program == "vitest" { " run" } else { "" };
    Some(format!("{variables}{launcher}{program}{subcommand}"))
}
