//! Has the model write the request that a commit fulfils.

use serde::Serialize;

use super::candidate::{CommitCandidate, CommitChanges};
use super::prompt_screen::PromptScreen;
use crate::error::Result;
use crate::harvest::harvest_model::HarvestModel;
use crate::screen::secrets::{Secrets, is_env_file};
use crate::store::{Store, Tree, TreeChanges, text_or_empty};
use crate::task::HiddenTests;
use crate::test_suite::FileKind;
use crate::text;

const TRIES: usize = 3;
/// Each of the two diffs may have this many characters, or one for each token of the model's context if that is less.
const MAX_DIFF_CHARS: usize = 40_000;
const MAX_MESSAGE_CHARS: usize = 3000;
const MAX_TESTS_NAMED: usize = 20;

pub(super) struct PromptMaterial<'a> {
    pub candidate: &'a CommitCandidate,
    pub changes: &'a CommitChanges,
    pub parent_files: &'a Tree,
    pub tests: &'a HiddenTests,
    /// These are the values in the `.env` files of the commit and its parent.
    pub secrets: &'a Secrets,
    pub store: &'a Store,
}

/// The template `harvest-commit.md` gets these.
#[derive(Serialize)]
struct PromptVariables<'a> {
    message: String,
    code_diff: String,
    test_diff: String,
    failing_tests: Vec<&'a String>,
    new_names: &'a [String],
    last_prompt: String,
    /// These say why the screen refused `last_prompt`.
    faults: Vec<String>,
}

/// The inner error says why the model's last reply was refused.
pub(super) async fn write_prompt(
    model: &HarvestModel<'_>,
    material: &PromptMaterial<'_>,
) -> Result<Result<String, String>> {
    let PromptMaterial { candidate, changes, parent_files, tests, secrets, store } = *material;
    let screen = PromptScreen::new(&candidate.commit, changes, parent_files, &tests.fail_to_pass, store)?;
    let max_chars = MAX_DIFF_CHARS.min(model.model.context as usize);
    let mut variables = PromptVariables {
        message: text::clip(&secrets.mask(&candidate.commit.message), MAX_MESSAGE_CHARS).into_owned(),
        code_diff: text::clip(&material.diff(&changes.fix)?, max_chars).into_owned(),
        test_diff: text::clip(&material.diff(&changes.tests)?, max_chars).into_owned(),
        failing_tests: tests.fail_to_pass.iter().take(MAX_TESTS_NAMED).collect(),
        new_names: &screen.new_names,
        last_prompt: String::new(),
        faults: Vec::new(),
    };
    for _ in 0..TRIES {
        let reply = model.ask("harvest-commit", &variables).await?.unwrap_or_default();
        let prompt = text::printable(reply["prompt"].as_str().unwrap_or_default().trim());
        variables.faults = screen.faults(&prompt);
        if variables.faults.is_empty() {
            return Ok(Ok(screen.with_new_names(prompt)));
        }
        variables.last_prompt = prompt;
    }
    Ok(Err(variables.faults.join("; ")))
}

impl PromptMaterial<'_> {
    /// Documents are left out, since a changelog often tells how the fix works. So are lock files, which tell nothing.
    fn diff(&self, changes: &TreeChanges) -> Result<String> {
        let mut diff = String::new();
        for path in changes.written.keys().chain(&changes.removed) {
            let is_lock_file = path.ends_with(".lock") || path.contains("-lock.");
            if FileKind::of(path) == FileKind::Document || is_lock_file || is_env_file(path) {
                continue;
            }
            let old = text_or_empty(self.store, self.parent_files.get(path))?;
            let new = text_or_empty(self.store, changes.written.get(path))?;
            let hunks = text::diff::hunks(&self.secrets.mask(&old), &self.secrets.mask(&new));
            diff += &format!("--- {path}\n{hunks}");
        }
        Ok(diff)
    }
}
