//! How the user wants a source of tasks read, and which of its tasks they want.

use schemars::JsonSchema;
use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::project::Project;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ReadOptions {
    /// This maps a field's name to the heading of the column that holds it.
    pub columns: BTreeMap<String, String>,
    /// This template for the prompt has `{{COLUMN}}` for each cell that goes into it.
    pub prompt: Option<String>,
    pub sheet: Option<String>,
    /// These are the headings for a table that has no header row.
    pub header: Vec<String>,
    pub choice_key: Option<ChoiceKey>,
    pub forget_columns: bool,
    /// Every task gets these inputs.
    pub files: Vec<PathBuf>,
    pub revision: Option<String>,
    pub without_image: bool,
    pub only: Vec<String>,
    pub domains: Vec<String>,
    pub split: Option<SplitSide>,
    pub test_share: Option<f64>,
    pub split_seed: u32,
    pub shuffle: Option<u32>,
    pub limit: Option<usize>,
    /// If this is true, each row is kept as it was written, so that it can be handed back with its answer.
    #[serde(skip)]
    pub keep_rows: bool,
    /// If this is true, a task without a solution of its own is left out.
    #[serde(skip)]
    pub needs_solution: bool,
    /// This folder keeps each file's last choice of columns.
    #[serde(skip)]
    pub remembered_in: Option<PathBuf>,
    /// A task's `repository` must be one of these.
    #[serde(skip)]
    pub known_repositories: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SplitSide {
    Train,
    Test,
}

/// How an answer names an option.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum, strum::Display)]
pub(crate) enum ChoiceKey {
    #[serde(rename = "from-0")]
    #[value(name = "from-0")]
    #[strum(to_string = "from-0")]
    From0,
    #[serde(rename = "from-1")]
    #[value(name = "from-1")]
    #[strum(to_string = "from-1")]
    From1,
    #[serde(rename = "label")]
    #[strum(to_string = "label")]
    Label,
    #[serde(rename = "text")]
    #[strum(to_string = "text")]
    Text,
}

impl ReadOptions {
    /// Returns a copy whose paths start at the project's root, and which uses the project's saved column choices.
    pub(crate) fn for_project(&self, project: &Project) -> Self {
        Self {
            files: self.files.iter().map(|path| project.root.join(path)).collect(),
            remembered_in: Some(project.state_folder().join("columns")),
            known_repositories: project.known_repositories(),
            ..self.clone()
        }
    }

    pub(super) fn with_columns_of(self, other: &Self) -> Self {
        let Self { columns, prompt, sheet, header, choice_key, .. } = other.clone();
        Self { columns, prompt, sheet, header, choice_key, ..self }
    }

    /// Returns true if any option filters or reorders the tasks.
    pub(crate) fn selects_tasks(&self) -> bool {
        !self.only.is_empty()
            || !self.domains.is_empty()
            || self.split.is_some()
            || self.shuffle.is_some()
            || self.limit.is_some()
    }

    pub(super) fn names_the_prompt(&self) -> bool {
        self.prompt.is_some() || self.columns.contains_key("prompt")
    }

    pub(super) fn has_column_options(&self) -> bool {
        !self.columns.is_empty()
            || self.prompt.is_some()
            || self.sheet.is_some()
            || !self.header.is_empty()
            || self.choice_key.is_some()
    }
}
