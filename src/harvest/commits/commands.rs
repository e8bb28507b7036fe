//! Chooses the test command and the environment of a harvest.

use crate::environment::Environment;
use crate::error::{Problem, Result, bail};
use crate::git::UserRepository;
use crate::project::Project;
use crate::streams::ad_hoc::AdHocSession;
use crate::test_suite::detect_recipes;

pub(super) struct HarvestCommands {
    pub test: String,
    pub environment: Environment,
    /// This setup was found in the repository, and goes into each task.
    pub own_setup: Option<String>,
}

impl HarvestCommands {
    /// What neither `--test` nor `hone.yaml` says is found from the repository's files.
    pub(super) fn choose(
        given_test: Option<&str>,
        repository: &UserRepository,
        project: &Project,
        session: &AdHocSession,
    ) -> Result<Self> {
        let recipe = detect_recipes(repository)?.into_iter().next();
        let configured_test = project.test_command_for(&repository.root, &session.live.settings);
        let found_test = recipe.as_ref().map(|recipe| recipe.test.as_str());
        let Some(test) = given_test.or(configured_test).or(found_test).map(String::from) else {
            let what = format!("no tests were found in {}", repository.root.display());
            bail!(Problem::bad_input(what, "give the command that runs them, as --test COMMAND"));
        };

        let configured = session.compiled.config.domain(&repository.name()).environment.clone();
        let own_setup = recipe.filter(|_| configured.is_default()).map(|recipe| recipe.setup);
        let environment = own_setup.as_deref().map_or(configured, Environment::with_setup);
        Ok(Self { test, environment, own_setup })
    }
}
