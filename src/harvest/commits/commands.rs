//! Chooses the test command and the setup of a harvest, and others for a commit from before the repository had those.

use serde::{Deserialize, Serialize};

use crate::environment::Environment;
use crate::error::{Problem, Result, bail};
use crate::git::UserRepository;
use crate::project::Project;
use crate::streams::ad_hoc::AdHocSession;
use crate::test_suite::{TestRecipe, detect_recipes};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct TaskCommands {
    pub test: String,
    /// This setup was found in the repository, and goes into the task. Without one, the task has the project's.
    pub own_setup: Option<String>,
}

pub(super) struct HarvestCommands {
    /// The tests pass with these commands at `HEAD`.
    pub at_head: TaskCommands,
    /// `hone.yaml` gives the repository's domain this environment.
    pub configured: Environment,
    recipes_at_head: Vec<TestRecipe>,
}

impl HarvestCommands {
    /// What neither `--test` nor `hone.yaml` says is found from the repository's files.
    pub(super) fn choose(
        given_test: Option<&str>,
        repository: &UserRepository,
        project: &Project,
        session: &AdHocSession,
    ) -> Result<Self> {
        let recipes_at_head = detect_recipes(repository, &repository.head()?)?;
        let recipe = recipes_at_head.first();
        let configured_test = project.test_command_for(&repository.root, &session.live.settings);
        let found_test = recipe.map(|recipe| recipe.test.as_str());
        let Some(test) = given_test.or(configured_test).or(found_test).map(String::from) else {
            let what = format!("no tests were found in {}", repository.root.display());
            bail!(Problem::bad_input(what, "give the command that runs them, as --test COMMAND"));
        };
        let configured = session.compiled.config.domain(&repository.name()).environment.clone();
        let own_setup = recipe.filter(|_| configured.is_default()).map(|recipe| recipe.setup.clone());
        Ok(Self { at_head: TaskCommands { test, own_setup }, configured, recipes_at_head })
    }

    /// Lists the commands to try at an earlier commit, in order. After those of `HEAD` come any others that the
    /// commit's own files suggest, since projects change their package managers and their test runners.
    pub(super) fn to_try_at(&self, commit: &str, repository: &UserRepository) -> Result<Vec<TaskCommands>> {
        let mut all = vec![self.at_head.clone()];
        for recipe in detect_recipes(repository, commit)? {
            let is_like_head =
                self.recipes_at_head.iter().any(|head| head.setup == recipe.setup && head.test == recipe.test);
            for test in [self.at_head.test.clone(), recipe.test] {
                let commands = TaskCommands { test, own_setup: Some(recipe.setup.clone()) };
                if !is_like_head && !all.contains(&commands) {
                    all.push(commands);
                }
            }
        }
        Ok(all)
    }

    pub(super) fn environment_for(&self, commands: &TaskCommands) -> Environment {
        commands.own_setup.as_deref().map(Environment::with_setup).unwrap_or_default().or(&self.configured)
    }
}
