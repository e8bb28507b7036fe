//! Tests which faults the validator blames on an edit.

use super::{Validator, always_on_cap};
use crate::config::{Globs, Limits, VerdictSettings};
use crate::harness::component::Component;
use crate::screen::verdicts::VerdictFilter;
use crate::store::tests::{scratch, tree_of};

/// Returns one line for each fault of the edit that applies `changes` to `start`.
fn faults(start: &[(&str, &str)], changes: &[(&str, &str)]) -> String {
    let (_folder, store) = scratch();
    let validator = Validator {
        store: &store,
        limits: &Limits { always_on_chars: 60, ..Limits::default() },
        pinned: &Globs::of(&["guardrails.md"]),
        verdict_filter: &VerdictFilter::new(&VerdictSettings::default()).unwrap(),
        ignored: &[Component::Search],
        task_files: &tree_of(&store, &[("scripts/build.sh", "")]),
    };
    let edited = tree_of(&store, &[start, changes].concat());
    let start = tree_of(&store, start);
    let cap = always_on_cap(&start, validator.limits, &store).unwrap();
    let faults = validator.faults_of_edit(&start, &edited, cap).unwrap();
    faults.iter().map(|fault| format!("{fault}\n")).collect()
}

#[test]
fn every_fault_is_reported_at_once() {
    let long = "x".repeat(61);
    let cases = [
        ("skills/a/SKILL.md", "---\nname: a\n---\nBody", "says when to use it"),
        ("skills/b/notes.md", "", "has no SKILL.md"),
        ("agents/B c.md", "---\nname: B c\ndescription: d\n---\nBody", "lower-case words"),
        ("tools.md", "Run .harness/scripts/gone.py.", "names scripts/gone.py"),
        ("hooks.json", r#"{"hooks": {"Stop": [{"matcher": 42, "hooks": []}]}}"#, "Stop: invalid type: integer `42`"),
        ("notes.txt", "", "off the surface"),
        ("scripts/a.py.bak", "", "stray backup"),
        ("scripts/.gitattributes", "", "to git"),
        ("guardrails.md", "new", "it is pinned"),
        ("memory.md", "a\u{200b}b", "U+200B"),
        ("scripts/new.sh", "# hone:placeholder\nls", "no agent would see it"),
        ("scripts/last.json", r#"{"pass_rate": 0.625}"#, "a grader's verdict"),
        ("system.md", &long, "the cap is 60"),
    ];
    let report = faults(&[], &cases.map(|(path, text, _)| (path, text)));
    for (path, _, problem) in cases {
        assert!(report.lines().any(|line| line.starts_with(path) && line.contains(problem)), "{path} in:\n{report}");
    }
    assert!(!report.contains("0.625"));
}

#[test]
fn an_editor_answers_only_for_what_it_wrote() {
    let start = [("README.md", ""), ("system.md", &*"x".repeat(90)), ("skills/a/SKILL.md", "No front matter")];
    assert_eq!(faults(&start, &[("system.md", &"y".repeat(80))]), "");
    assert_eq!(faults(&start, &[("memory.md", "more")]), "");
    assert!(faults(&start, &[("memory.md", "a great deal more")]).contains("the cap is 105"));
}

#[test]
fn a_helper_may_lie_in_the_skill_or_among_the_tasks_files() {
    let skill = "---\nname: tests\ndescription: d\n---\nRun scripts/run.py, ./scripts/build.sh, src/scripts/x.py.";
    assert_eq!(faults(&[], &[("skills/tests/SKILL.md", skill), ("skills/tests/scripts/run.py", "")]), "");
}
