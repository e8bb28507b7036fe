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

    /// Returns the first command of the CI that starts `runner` on the whole suite.
    pub(super) fn ci_test(&self, runner: TestRunner) -> Option<&CiCommand> {
        let installs_it = |command: &str| command.split_whitespace().any(|word| matches!(word, "install" | "add"));
        let mut starting_it = self.ci.iter().filter(|ci| TestRunner::of(&ci.command) == runner);
        starting_it.find(|ci| !installs_it(&ci.command) && !runs_part_of_suite(&ci.command))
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

/// A CI often has further jobs that run only the benchmarks, the examples or one file.
fn runs_part_of_suite(command: &str) -> bool {
    const CARGO_SELECTORS: [&str; 8] =
        ["-p", "--package", "--doc", "--lib", "--bin", "--test", "--example", "--examples"];
    let words = shlex::split(command).unwrap_or_default();
    let arguments = Vec::from_iter(words.iter().skip_while(|word| !word.ends_with("pytest") && *word != "test"));
    let is_cargo = TestRunner::of(command) == TestRunner::Cargo;
    arguments.windows(2).any(|pair| {
        let (before, word) = (pair[0].as_str(), pair[1].as_str());
        let leaves_out =
            ["--ignore", "--deselect", "--skip"].iter().any(|option| before == *option || word.starts_with(option));
        let names_tests = word.ends_with(".py") || word.contains("::");
        let is_benchmark = word.contains("codspeed") || word == "--benchmark-only" || word.starts_with("bench");
        let picks_by_name = !is_cargo && matches!(before, "-k" | "-m") && !word.starts_with("not ");
        let picks_target = is_cargo && CARGO_SELECTORS.contains(&word.split('=').next().unwrap_or_default());
        !leaves_out && (names_tests || is_benchmark || picks_by_name || picks_target)
    })
}

#[cfg(test)]
mod tests {
    use super::runs_part_of_suite;

    #[test]
    fn a_job_that_picks_some_tests_is_not_the_suite() {
        for command in ["pytest tests/test_speed.py --codspeed", "uv run pytest -m slow", "cargo test --doc"] {
            assert!(runs_part_of_suite(command), "{command}");
        }
        for command in
            ["python -m pytest -m 'not network' --ignore tests/a.py -p no:cov tests", "cargo test --all-features"]
        {
            assert!(!runs_part_of_suite(command), "{command}");
        }
    }
}
