//! Finds the recipes of a Cargo project.

use super::survey::{RepositorySurvey, TestRecipe};
use crate::test_suite::runner::TestRunner;

const MANIFEST: &str = "Cargo.toml";

pub(super) fn recipes(survey: &RepositorySurvey<'_>) -> Vec<TestRecipe> {
    if !survey.has(MANIFEST) {
        return Vec::new();
    }
    let mut recipes = Vec::new();
    if let Some(ci) = survey.ci_test(TestRunner::Cargo)
        && ci.command.starts_with("cargo test")
        && !ci.command.contains("--no-run")
    {
        recipes.push(compiling_ahead(&ci.command).also_from(&ci.file));
    }
    let is_workspace = survey.text(MANIFEST).contains("[workspace]");
    recipes.push(compiling_ahead(if is_workspace { "cargo test --workspace" } else { "cargo test" }));
    recipes
}

/// The setup compiles the tests, so that each rollout compiles only what it has changed.
fn compiling_ahead(test: &str) -> TestRecipe {
    let before_test_arguments = test.split(" -- ").next().unwrap_or(test);
    TestRecipe::new(format!("cargo fetch && {before_test_arguments} --no-run"), test, MANIFEST)
}
