//! A list of glob patterns in the settings. It is checked as it is read, so that an error can name its line.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Glob patterns over relative paths. Letter case does not matter, and `*` stays within one name.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub(crate) struct Globs {
    patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
    pub(crate) fn of(patterns: &[&str]) -> Self {
        let patterns: Vec<String> = patterns.iter().map(|&pattern| pattern.to_owned()).collect();
        Self::try_from(patterns).expect("built-in globs are valid")
    }

    pub(crate) fn patterns(&self) -> &[String] {
        &self.patterns
    }

    /// Returns whether a pattern matches this path, or a folder that holds it.
    pub(crate) fn covers(&self, path: &str) -> bool {
        let mut folders = path.match_indices('/').map(|(slash, _)| &path[..slash]);
        self.set.is_match(path) || folders.any(|folder| self.set.is_match(folder))
    }

    /// Works like `covers`, but a pattern may start at any depth, and also matches names that have leading dots.
    pub(crate) fn covers_anywhere(&self, path: &str) -> bool {
        let undotted_names: Vec<&str> = path.split('/').map(|name| name.trim_start_matches('.')).collect();
        self.covers_at_any_depth(path) || self.covers_at_any_depth(&undotted_names.join("/"))
    }

    fn covers_at_any_depth(&self, path: &str) -> bool {
        let mut suffixes = path.match_indices('/').map(|(slash, _)| &path[slash + 1..]);
        self.covers(path) || suffixes.any(|suffix| self.covers(suffix))
    }
}

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, Self::Error> {
        let mut set = GlobSetBuilder::new();
        for pattern in &patterns {
            let pattern = pattern.trim_start_matches("./").trim_matches('/');
            let glob = GlobBuilder::new(pattern)
                .literal_separator(true)
                .empty_alternates(true)
                .case_insensitive(true)
                .build()?;
            set.add(glob);
        }
        Ok(Self { set: set.build()?, patterns })
    }
}

impl From<Globs> for Vec<String> {
    fn from(globs: Globs) -> Self {
        globs.patterns
    }
}
