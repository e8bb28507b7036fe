//! The settings under `verdicts:`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::globs::Globs;

/// How a grader's verdict is recognised: by a file's name, or by a JSON key with a score after it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct VerdictSettings {
    /// A file that matches one of these patterns holds a verdict.
    pub files: Globs,
    /// One of these JSON keys with a score after it is a verdict.
    pub keys: Vec<String>,
}

impl Default for VerdictSettings {
    fn default() -> Self {
        Self {
            files: Globs::of(&["reward.{txt,json}", "{grades,verdict,ctrf}.json", "*.trial.json", "eval_result/**"]),
            keys: ["pass_rate", "passed_count", "test_pass_rate", "all_pass", "reward"].map(String::from).into(),
        }
    }
}
