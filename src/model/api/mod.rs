//! The formats of the model APIs, behind one interface.
//!
//! Each chat API has a file that writes its requests, and a `_reply` file that parses its replies.

mod anthropic;
mod anthropic_reply;
mod chat_completions;
mod chat_completions_reply;
mod dispatch;
mod fields;
mod finish_reason;
mod interface;
#[cfg(test)]
mod properties;
mod responses;
mod responses_reply;
pub(super) mod retrieval_format;
pub(crate) mod think_tags;

pub(crate) use self::chat_completions::chat_completions_messages;
pub(super) use self::chat_completions_reply::parse_usage as chat_completions_usage;
pub(super) use self::dispatch::{implementation, parse_reply};
pub(super) use self::fields::with_extra_fields;
