//! Tells by its path whether a file belongs to a repository's tests, to its documents, or to its code.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;

/// Python and pytest load these files unasked, so an agent's own could make any hidden test pass.
pub(crate) const TEST_CONFIG_FILES: [&str; 3] = ["conftest.py", "pytest.ini", "sitecustomize.py"];

static IN_TEST_FOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)(?:^|/)(?:tests?|testing|spec|testdata|e2e|__(?:tests|snapshots|mocks|fixtures)__)/")
});
static TEST_FILE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:^|/)(?:test_[^/]*\.py|tests?\.(?:py|sh|[cm]?[jt]s)|[^/]*(?:_test\.(?:py|go|sh)|_spec\.rb|\.(?:test|spec)\.\w+))$",
    )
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
            ("CHANGELOG", Document),
            ("docs/conf.py", Document),
        ] {
            assert_eq!(FileKind::of(path), kind, "{path}");
        }
    }
}
