//! What a language's detector may look at, and what it gives back.

use super::ci::{CiCommand, ci_commands};
use crate::error::Result;
use crate::git::UserRepository;
use crate::test_suite::runner::TestRunner;

/// This setup installs nothing, and only makes the user's toolchains visible.
pub(super) const NO_SETUP: &str = "true";

#[derive(Clone, PartialEq)]
pub(crate) struct TestRecipe {
    pub setup: String,
    pub test: String,
    /// The commands were found from these files.
    pub sources: Vec<String>,
}

/// A repository as it is at one commit.
pub(super) struct RepositorySurvey<'a> {
    repository: &'a UserRepository,
    commit: &'a str,
    pub paths: Vec<String>,
    pub ci: Vec<CiCommand>,
}

impl<'a> RepositorySurvey<'a> {
    pub(super) fn of(repository: &'a UserRepository, commit: &'a str) -> Result<Self> {
        let paths = repository.paths_in(commit)?;
        let ci = ci_commands(&paths, |path| repository.text_in(commit, path));
        Ok(Self { repository, commit, paths, ci })
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.paths.iter().any(|known| known == path)
    }

    /// A file that is missing, or that is not text, reads as empty.
    pub(super) fn text(&self, path: &str) -> String {
        self.repository.text_in(self.commit, path).unwrap_or_default()
    }

    /// Returns the first command of the CI that starts `runner`.
    pub(super) fn ci_test(&self, runner: TestRunner) -> Option<&CiCommand> {
        let installs_it = |command: &str| command.split_whitespace().any(|word| matches!(word, "install" | "add"));
        self.ci.iter().find(|ci| TestRunner::of(&ci.command) == runner && !installs_it(&ci.command))
    }
}

impl TestRecipe {
    pub(super) fn new(setup: impl Into<String>, test: impl Into<String>, source: &str) -> Self {
        Self { setup: setup.into(), test: test.into(), sources: vec![source.into()] }
    }

    pub(crate) fn without_setup(test: &str) -> Self {
        Self { setup: NO_SETUP.into(), test: test.into(), sources: Vec::new() }
    }

    /// Notes that the recipe also goes by `source`.
    pub(super) fn also_from(mut self, source: &str) -> Self {
        if !self.sources.iter().any(|known| known == source) {
            self.sources.push(source.into());
        }
        self
    }
}
