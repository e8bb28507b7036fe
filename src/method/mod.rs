//! Harness²: the paper's method, with one module for each of its stages.
//!
//! | stage | module | what it does |
//! |---|---|---|
//! | Reference | `reference` | The base harness runs on the task. |
//! | Propose | `propose` | An editor reads those runs, and changes the harness. |
//! | Probe | `probe` | The changed harness runs, and that run is contrasted with the references. |
//! | Compose | `compose` | An editor keeps what the contrasts support, and the result runs as a final. |
//! | Select | `select` | A blind selector chooses the deliverable. |
//! | Reflect | `reflect` | A session draws the lesson, which becomes the library's entry. |
//!
//! `plan/refine.rs` has the order of the stages. Two modules lie outside that loop: `distil` serves a promotion, and
//! `oracle` runs a benchmark's own solution.
//!
//! Each stage has a function `run`, which takes a `JobContext` and returns its part of an `Outcome`. The stages are
//! built from these modules:
//!
//! - `rollout` runs a harness on the task, and `contrast` says how two rollouts differ.
//! - `session` asks a model a question about `evidence`. `editor` uses a session to change a harness, and `judge` uses
//!   one to assess deliverables.
//! - `validate` and `memory` check an edited harness.
//!
//! Invariant: a job is a value. Running one touches no SQL and no git, and no stage of the loop reads a task's answer
//! key.

// The stages.
pub(crate) mod compose;
pub(crate) mod distil;
pub(crate) mod oracle;
pub(crate) mod probe;
pub(crate) mod propose;
pub(crate) mod reference;
pub(crate) mod reflect;
pub(crate) mod select;

// The parts that the stages are built from.
pub(crate) mod contrast;
mod editor;
mod evidence;
mod judge;
mod memory;
mod rollout;
mod session;
pub(crate) mod validate;

// The inputs and outputs of a stage.
mod context;
mod history;
mod job;
mod outcome;
mod reachable_blobs;

// The configuration of a stream.
mod assignment;
mod compiled_config;
mod domain_config;
mod executor_config;
mod plan;
mod stream_config;

pub(crate) use self::assignment::{Assignment, Opponent, RefinePermit};
pub(crate) use self::compiled_config::CompiledConfig;
pub(crate) use self::context::JobContext;
pub(crate) use self::domain_config::DomainConfig;
pub(crate) use self::executor_config::ExecutorConfig;
pub(crate) use self::history::History;
pub(crate) use self::job::Job;
pub(crate) use self::outcome::{
    Deliverable, Edit, GradedBy, Grading, Mark, Outcome, Reflection, Rollout, Selection, SelectorAnswer,
};
pub(crate) use self::plan::{Goal, Plan, PlanOrigin};
pub(crate) use self::reachable_blobs::ReachableBlobs;
pub(crate) use self::session::check_templates;
pub(crate) use self::stream_config::StreamConfig;
