//! Sends a prompt to the model and reads its reply, over either of two wires.
//!
//! The Harmony wire sends token ids, as the checkpoint was trained. The chat wire sends ordinary messages and tool
//! calls, which suits any other model.

mod agreement;
mod calls;
mod chat;
mod client;
mod harmony;
mod record;

pub(crate) use self::agreement::{check_reads_harmony, not_harmony};
pub(super) use self::calls::parse_calls;
pub(super) use self::client::{PolicyClient, PolicyReply};
pub(super) use self::harmony::harmony_tokens;
#[cfg(test)]
pub(super) use self::harmony::render_harmony_turn;
pub(super) use self::record::TurnToRecord;
