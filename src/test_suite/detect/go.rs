//! Finds the recipe of a Go module.

use super::survey::{RepositorySurvey, TestRecipe};

const MANIFEST: &str = "go.mod";
/// Building the package `testing` fills Go's cache, which every run would otherwise have to do for itself.
const SETUP: &str = "go mod download && go build testing";

pub(super) fn recipes(survey: &RepositorySurvey<'_>) -> Vec<TestRecipe> {
    let has_tests = survey.has(MANIFEST) && survey.paths.iter().any(|path| path.ends_with("_test.go"));
    Vec::from_iter(has_tests.then(|| TestRecipe::new(SETUP, "go test ./...", MANIFEST)))
}
