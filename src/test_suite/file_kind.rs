//! Tells by its path whether a file belongs to a repository's tests, to its documents, or to its code.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;

/// Python and pytest load these files unasked, so an agent's own could make any hidden test pass.
pub(crate) const TEST_CONFIG_FILES: [&str; 3] = ["conftest.py", "pytest.ini", "sitecustomize.py"];

static IN_TEST_FOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)^testing/|(?:^|/)(?:tests?|spec|testdata|e2e|__(?:tests|snapshots|mocks|fixtures)__)/")
});
static TEST_FILE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:^|/)(?:test_[^/]*\.py|tests?\.(?:py|sh|[cm]?[jt]s)|[^/]*(?:_test\.(?:py|go|sh)|_spec\.rb|\.(?:test|spec)\.\w+))$",
    )
});
static TASK_RUNNER_FILE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)(?:^|/)(?:(?:gnu)?makefile|[^/]*\.mk|justfile|rakefile|taskfile\.ya?ml|package\.json|\.npmrc",
        r"|tox\.ini|noxfile\.py|pom\.xml|build\.gradle(?:\.kts)?|cmakelists\.txt)$",
    ))
});
static DOCUMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)\.(?:mdx?|rst|adoc)$|^(?:docs?|\.github|\.changeset|changelog\.d)/",
        r"|(?:^|/)(?:readme|changelog|changes|news|history|authors|contributors|license)(?:\.txt)?$",
    ))
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FileKind {
    /// The file holds tests, or their data, helpers or settings.
    Test,
    Document,
    Code,
}

impl FileKind {
    pub(crate) fn of(path: &str) -> Self {
        let name = path.rsplit('/').next().unwrap_or_default();
        if IN_TEST_FOLDER.is_match(path) || TEST_FILE.is_match(path) || TEST_CONFIG_FILES.contains(&name) {
            Self::Test
        } else if DOCUMENT.is_match(path) {
            Self::Document
        } else {
            Self::Code
        }
    }
}

/// Returns whether a runner would take the file for a module of tests by its name alone.
pub(crate) fn is_test_module(path: &str) -> bool {
    TEST_FILE.is_match(path)
}

/// Returns whether the file may say what `command` does, as a Makefile does for `make test`.
pub(crate) fn may_define_command(path: &str, command: &str) -> bool {
    let is_named = command.split_whitespace().any(|word| word.trim_start_matches("./") == path);
    is_named || TASK_RUNNER_FILE.is_match(path)
}

#[cfg(test)]
mod tests {
    use super::FileKind::{self, Code, Document, Test};

    #[test]
    fn a_word_inside_a_name_makes_no_test() {
        for (path, kind) in [
            ("tests/data/a.md", Test),
            ("pkg/parse_test.go", Test),
            ("src/a.spec.tsx", Test),
            ("conftest.py", Test),
            ("src/latest/contest.py", Code),
            ("src/attest_test_helper.py", Code),
            ("src/history.py", Code),
            ("testing/helpers.py", Test),
            ("numbers/testing/helpers.py", Code),
            ("CHANGELOG", Document),
            ("docs/conf.py", Document),
        ] {
            assert_eq!(FileKind::of(path), kind, "{path}");
        }
    }
}
