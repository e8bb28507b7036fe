//! Reads the user's git repository: its state, its history and its files. `branch.rs` alone writes, and only adds a
//! commit on a new branch.
//!
//! Invariant: the checkout, the index and the existing branches are never changed.

mod branch;
mod checkout_history;
mod history;
mod repository;

pub(crate) use self::checkout_history::CheckoutHistory;
pub(crate) use self::history::{ChangedFile, CommitSummary, short_id};
pub(crate) use self::repository::UserRepository;
