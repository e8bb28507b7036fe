//! Knows a repository's tests: which files hold them, how to set them up and run them, and what each one did.
//!
//! `detect/` finds the commands. `runner.rs` makes a command report on each test, `report.rs` reads that report, and
//! `run.rs` does both in a sandbox.

mod detect;
mod file_kind;
mod report;
mod run;
mod runner;

pub(crate) use self::detect::{TestRecipe, detect_recipes};
pub(crate) use self::file_kind::{FileKind, TEST_CONFIG_FILES, is_test_module, may_define_command};
pub(crate) use self::run::TestRun;
pub(crate) use self::runner::{TestCommand, TestRunner};
