//! Grades by the task's own command, in a sandbox that holds the deliverable and the hidden files.
//!
//! Invariant: a grader's own fault is never a score.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde_json::Value;

use crate::config::Timeout;
use crate::executor::{Host, Layout, Workspace, json_in};
use crate::method::{Mark, Rollout};
use crate::sandbox::{Launch, Output, Status};
use crate::store::Tree;
use crate::task::{Hidden, Task};
use crate::text;
use crate::text::pattern;

const TIMEOUT: Timeout = Timeout::minutes(10);
const KEY: &str = "key";

/// Python and Node end with exit code 1 on an uncaught error, as a grader does for a wrong result.
static UNCAUGHT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^[\w.]*(?:Error|Exception)\b[^\n]*(?:\s*\z|\n\s+at )"));

static SCORE: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"(-?[0-9.]+(?:e-?[0-9]+)?)(?: *(?:/|of|out of) *([0-9.]+)| *(%))?";
    pattern(&format!(r"(?i)^((?:\w+ )?(?:score|reward|grade|passed)\W*?)?{number}$"))
});
/// Beside exit code 0, such words leave it unclear what the grader meant.
static DOUBTFUL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(?:null|none|nan|fail|error|wrong|incorrect|not )|\b[1-9][0-9]* (?:\w+ )?(?:fail|error)|score|reward",
    )
});

pub(super) async fn run(
    command: &str,
    task: &Task,
    hidden: &Hidden,
    rollout: &Rollout,
    host: Host<'_>,
) -> Result<Mark> {
    let (store, nothing) = (host.store, Tree::default());
    let (delivered, mut files) =
        (rollout.deliverable.as_folder(store)?, store.get(rollout.patched.unwrap_or(task.files))?);
    files.replay(&nothing, &delivered);
    // Laid last, so that an agent cannot bring its own.
    files.replay(&nothing, &hidden.files.subtree("files"));
    let key = hidden.files.subtree(KEY);
    files.retain(|path, _| key.is_empty() || path.split('/').next() != Some(KEY));
    let read_only = Vec::from_iter((!key.is_empty()).then_some((KEY, key)));
    let mut launch = Launch::shell(command, task.timeout.map_or(TIMEOUT.0, |own| own.0.max(TIMEOUT.0)), 1 << 20);
    launch.stdin = rollout.deliverable.message(store)?;
    launch
        .env
        .extend(hidden.answer().map(|answer| ("HONE_ANSWER".into(), text::clip(&answer, 30_000).replace('\0', ""))));

    let mut workspace =
        Workspace::open(host.sandbox, store, Layout { files, read_only, ..Layout::default() }, &[]).await?;
    let output = workspace.cell.run(launch).await;
    workspace.close(store).await?;
    let output = match output.unwrap_or_else(|broken| Err(broken.to_string())) {
        Ok(output) => output,
        Err(why) => return Ok(Mark::ungraded(format!("the grader did not run: {why}"))),
    };
    let said = text::clip(&output.transcript(), 600).into_owned();
    let (transcript, made) = (output.transcript(), store.get(rollout.deliverable.files)?);
    let is_at_fault = |path: &str| transcript.contains(path);
    Ok(match score(&output) {
        Ok(score) => Mark::of(score, said),
        // Leaving it out would reward the agent for breaking the grader.
        Err(_) if rollout.lacks_output() || made.keys().any(|path| is_at_fault(path)) => {
            Mark::of(0.0, format!("the deliverable is missing or broken: {said}"))
        }
        Err(why) => Mark::ungraded(format!("the grader {why}: {said}")),
    })
}

/// By what it printed last or, failing that, by its exit code.
fn score(output: &Output) -> Result<f64, &'static str> {
    let uncaught =
        UNCAUGHT.find_iter(&output.stderr).last().is_some_and(|error| !error.as_str().starts_with("Assertion"));
    let passed = match output.status {
        Status::Exited(0) => true,
        Status::Exited(1) if !uncaught && !output.stderr.contains("No module named") => false,
        Status::TimedOut => return Err("ran out of time"),
        _ => return Err("crashed"),
    };
    let last = output
        .stdout
        .lines()
        .map(str::trim)
        .rfind(|line| !line.is_empty() && !line.starts_with("```"))
        .unwrap_or_default();
    let printed = match json_in(&output.stdout).map(|report| reported(&report)) {
        Some(Some(score)) => Some(score),
        // What a failing test prints is no report.
        _ if !passed && !last.starts_with('{') => {
            Some(SCORE.captures(last).filter(|found| found.get(1).is_some()).and_then(share).unwrap_or(0.0))
        }
        _ if last.ends_with('}') => None,
        _ => match &*last.trim_end_matches(['.', '!']).to_lowercase() {
            "false" | "no" | "fail" | "failed" | "incorrect" | "wrong" => Some(0.0),
            _ if SCORE.is_match(last) => SCORE.captures(last).and_then(share),
            _ => (!DOUBTFUL.is_match(last)).then_some(1.0),
        },
    };
    printed.filter(|score| (0.0..=1.0).contains(score)).ok_or("gave no clear score from 0 to 1")
}

fn share(found: regex::Captures<'_>) -> Option<f64> {
    let whole = if found.get(4).is_some() {
        Some(100.0)
    } else {
        found.get(3).map_or(Some(1.0), |whole| whole.as_str().parse().ok())
    };
    Some(found[2].parse::<f64>().ok()? / whole?)
}

/// The criteria come before the counts, and the counts before any summary of them.
fn reported(report: &Value) -> Option<f64> {
    let field = |value: &Value, names: &[&str]| names.iter().find_map(|name| value.get(name)).cloned();
    let share = |value: Value| value.as_f64().or(value.as_bool().map(f64::from));
    if let Some(criteria) = report["criteria"].as_array() {
        let one = |criterion: &Value| {
            let met = share(field(criterion, &["passed", "pass", "met"]).unwrap_or(criterion.clone()))?;
            Some((met, criterion.get("weight").map_or(Some(1.0), Value::as_f64)?))
        };
        return super::rubric::weighted(&criteria.iter().map(one).collect::<Option<Vec<_>>>()?);
    }
    match (field(report, &["passed", "n_passed"]), field(report, &["total", "n_criteria"])) {
        (Some(passed), Some(total)) if !passed.is_boolean() => Some(passed.as_f64()? / total.as_f64()?),
        _ => share(field(report, &["score", "reward", "passed", "pass", "all_pass"])?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_graders_fault_is_no_score_and_a_summary_is_not_trusted() {
        let traceback = |last: &str| format!("Traceback (most recent call last):\n  File \"g.py\", line 1\n{last}\n");
        for (code, stdout, stderr, expected) in [
            (0, "all good", String::new(), Some(1.0)),
            (1, "3", String::new(), Some(0.0)),
            (0, "checking\n0.25\n", String::new(), Some(0.25)),
            (0, "False", String::new(), Some(0.0)),
            (0, "Score: 0.2", String::new(), Some(0.2)),
            (1, "score: 40%", String::new(), Some(0.4)),
            (0, "0/5", String::new(), Some(0.0)),
            (0, "FAILED", String::new(), Some(0.0)),
            (0, "{\"score\": 0}\nDone", String::new(), Some(0.0)),
            (0, "2 failed in 0.1s", String::new(), None),
            (0, "3 passed, 0 failed", String::new(), Some(1.0)),
            (1, "assert {\"a\": 1} == {}", String::new(), Some(0.0)),
            (1, "", "/usr/bin/python3: No module named pytest".into(), None),
            (0, "85", String::new(), None),
            (0, "nan", String::new(), None),
            (0, "```json\n{\"score\": 0.5}\n```", String::new(), Some(0.5)),
            (0, "{\"score\": 0.5,}", String::new(), None),
            (0, r#"{"score": null}"#, String::new(), None),
            (0, r#"{"passed": null, "total": 4, "score": 0}"#, String::new(), None),
            (0, r#"{"passed": 0, "total": 0}"#, String::new(), None),
            (1, r#"{"passed": 3, "total": 4}"#, String::new(), Some(0.75)),
            (0, r#"{"n_passed": 4, "n_criteria": 4, "all_pass": null}"#, String::new(), Some(1.0)),
            (0, r#"{"criteria": [true, {"passed": false, "weight": 3}], "score": 1}"#, String::new(), Some(0.25)),
            (0, r#"{"criteria": [true, {"passed": null}]}"#, String::new(), None),
            (127, "", "sh: grade: not found".into(), None),
            (1, "", traceback("KeyError: 'x'"), None),
            (1, "", traceback("AssertionError"), Some(0.0)),
            (1, "", traceback("ValueError: x\n\nFAILED (errors=1)"), Some(0.0)),
            (1, "", "TypeError: x\n    at main (g.js:1)\n\nNode.js v22".into(), None),
        ] {
            let output = Output { status: Status::Exited(code), stdout: stdout.into(), stderr };
            assert_eq!(score(&output).ok(), expected, "{}", output.transcript());
        }
    }
}
