//! Lays out what a session may read: all of it as a folder, and as much as fits as sections of its prompt.
//!
//! `builder.rs` gathers the files, and `history.rs` adds what only editors and the reflector see, with `library.rs` and
//! `rollouts.rs`. `shorten.rs` and `repeats.rs` shorten long trajectories. `fit.rs` cuts the sections to the size of
//! the prompt, and `pictures.rs` chooses the pictures that go with it.

mod builder;
mod fit;
mod history;
mod library;
mod pictures;
mod repeats;
mod rollouts;
mod section;
mod shorten;

pub(super) use self::builder::{EVIDENCE_FOLDER, Evidence};
pub(super) use self::fit::fit_to_prompt;
pub(super) use self::history::evidence_of_history;
pub(super) use self::pictures::choose_pictures;
pub(super) use self::section::SectionKind;
