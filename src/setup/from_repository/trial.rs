//! Finds a setup and a test command with which a repository's tests pass in the sandbox.

use std::path::Path;

use crate::config::Settings;
use crate::environment::{Environment, Environments};
use crate::error::{Problem, Result, bail};
use crate::git::UserRepository;
use crate::harvest::RevisionTester;
use crate::project::create_scratch_folder;
use crate::sandbox::{Sandbox, WorkFolder};
use crate::store::Store;
use crate::test_suite::{TestRecipe, detect_recipes};

const HINT: &str = "give commands that work, as --setup COMMAND and --test COMMAND; tests run without a network";

pub(crate) struct PassedTests {
    pub recipe: TestRecipe,
    /// This is `None` if the runner does not tell how many tests there are.
    pub count: Option<usize>,
}

/// Returns the recipes that the repository suggests, with the user's own commands in place of theirs.
pub(super) fn recipes_to_try(
    repository: &UserRepository,
    setup: Option<&str>,
    test: Option<&str>,
) -> Result<Vec<TestRecipe>> {
    let mut recipes = detect_recipes(repository, &repository.head()?)?;
    if recipes.is_empty() {
        let Some(test) = test else {
            let what = format!("no tests were found in {}, so no project was made", repository.root.display());
            bail!(Problem::bad_input(what, "give the command that runs them, as --test COMMAND"));
        };
        recipes.push(TestRecipe::without_setup(test));
    }
    let mut distinct: Vec<TestRecipe> = Vec::new();
    for mut recipe in recipes {
        recipe.setup = setup.map_or(recipe.setup, String::from);
        recipe.test = test.map_or(recipe.test, String::from);
        if setup.is_some() && test.is_some() {
            recipe.sources.clear();
        }
        if distinct.iter().all(|known| known.setup != recipe.setup || known.test != recipe.test) {
            distinct.push(recipe);
        }
    }
    Ok(distinct)
}

/// Tries the recipes in turn. The results of their setups are cached in the folder `cache`.
pub(super) async fn find_passing_recipe(
    repository: &UserRepository,
    recipes: Vec<TestRecipe>,
    cache: &Path,
) -> Result<PassedTests> {
    let settings = Settings::default();
    let scratch = create_scratch_folder()?;
    let store = Store::at(scratch.path().join("store"));
    let sandbox = Sandbox::choose(&settings.sandbox, scratch.path(), &[]).await?;
    let environments = Environments::new(cache.into(), scratch.path());
    let head = repository.head()?;

    let tester = RevisionTester {
        repository: &repository.root,
        settings: &settings,
        environments: &environments,
        sandbox: &sandbox,
        store: &store,
    };
    let mut first_failure = None;
    let mut passed = None;
    for recipe in recipes {
        tracing::info!("Trying the tests in the sandbox\n  setup: {}\n  test:  {}", recipe.setup, recipe.test);
        match tester.check_tests_pass(&head, Environment::with_setup(&recipe.setup), &recipe.test).await {
            Ok(count) => {
                passed = Some(PassedTests { recipe, count });
                break;
            }
            Err(error) => first_failure = first_failure.or(Some(Problem::from(error))),
        }
    }
    WorkFolder::wait_for_removals().await;
    match (passed, first_failure) {
        (Some(passed), _) => Ok(passed),
        (None, Some(Problem { what, cause, .. })) => {
            bail!(Problem { cause, ..Problem::bad_input(format!("no project was made: {what}"), HINT) })
        }
        (None, None) => bail!("there was no command to try"),
    }
}
