//! The three APIs from the server's side: each file reads an agent's requests, and writes the replies that it gets.

mod anthropic;
mod chat_completions;
mod interface;
mod registry;
mod responses;
#[cfg(test)]
mod tests;

pub(super) use self::interface::{OutgoingReply, event_stream};
pub(super) use self::registry::format_of;
pub(super) use self::responses::other_calls;
