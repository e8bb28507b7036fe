//! Asks each language's detector, and puts the likeliest recipe first.

use super::ci::make_recipe;
use super::survey::{NO_SETUP, RepositorySurvey, TestRecipe};
use super::{go, javascript, python, rust};
use crate::error::Result;
use crate::git::UserRepository;

struct Language {
    extensions: &'static [&'static str],
    /// This returns the likeliest recipe first, and none if the repository has no such tests.
    recipes: fn(&RepositorySurvey<'_>) -> Vec<TestRecipe>,
}

const LANGUAGES: [Language; 4] = [
    Language { extensions: &[".py"], recipes: python::recipes },
    Language { extensions: &[".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx"], recipes: javascript::recipes },
    Language { extensions: &[".rs"], recipes: rust::recipes },
    Language { extensions: &[".go"], recipes: go::recipes },
];

/// Returns the recipes of the language with the most files, among those that have tests.
pub(crate) fn detect_recipes(repository: &UserRepository, commit: &str) -> Result<Vec<TestRecipe>> {
    let survey = RepositorySurvey::of(repository, commit)?;
    let mut languages = Vec::from_iter(&LANGUAGES);
    languages.sort_by_cached_key(|language| {
        let is_in_language = |path: &&String| language.extensions.iter().any(|extension| path.ends_with(extension));
        std::cmp::Reverse(survey.paths.iter().filter(is_in_language).count())
    });
    let found = languages.into_iter().map(|language| (language.recipes)(&survey)).find(|recipes| !recipes.is_empty());
    let mut recipes = found.unwrap_or_else(|| generic_recipes(&survey));
    recipes.dedup_by(|later, earlier| later.setup == earlier.setup && later.test == earlier.test);
    Ok(recipes)
}

fn generic_recipes(survey: &RepositorySurvey<'_>) -> Vec<TestRecipe> {
    let makefile = survey.text("Makefile");
    let target = ["test", "tests", "check"].into_iter().find(|target| make_recipe(&makefile, target).is_some());
    Vec::from_iter(target.map(|target| TestRecipe::new(NO_SETUP, format!("make {target}"), "Makefile")))
}
