//! Reads tasks from tables and folders, and splits each into a visible `Task` and a hidden `AnswerKey`.
//!
//! `intake` runs the steps in order. One of the `sources` reads the path, with the help of `rows` for a table or of
//! `layouts` for a task's folder, and yields `drafts`. Then `inputs` finds the files of the chosen drafts, and
//! `repository` handles those that are in git.
//!
//! Invariant: the visible part is built from named fields and named files only, and no answer key is among them.

mod answer_key;
mod benchmark_script;
mod drafts;
mod hidden_tests;
mod inputs;
mod intake;
mod layouts;
mod options;
pub(crate) mod repository;
mod rows;
mod sources;
#[cfg(test)]
mod tests;
mod visible;

pub(crate) use self::answer_key::{ANSWER_AS_SHOWN, ASSERTIONS, AnswerKey, MODEL_LABELLED};
pub(crate) use self::benchmark_script::{BenchmarkScript, SOLUTION, Solution, VERIFIER, Verifier};
pub(crate) use self::drafts::TaskDraft;
pub(crate) use self::hidden_tests::{CommitFix, HiddenTests};
pub(crate) use self::intake::{Intake, StoredTask};
pub(crate) use self::options::{ChoiceKey, ReadOptions, SplitSide};
pub(crate) use self::rows::{SheetRow, lines};
pub(crate) use self::visible::Task;
