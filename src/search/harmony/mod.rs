//! The Harmony format of gpt-oss models, as token ids.
//!
//! Invariant: control tokens are pushed by id and all else is encoded as ordinary text, so no document can forge one.

mod declarations;
mod json;
mod prompt;
mod reply;
mod tokens;

pub(crate) use self::declarations::declare_tools;
pub(crate) use self::json::spaced_json;
pub(crate) use self::prompt::{HarmonyPrompt, SYSTEM_MESSAGE};
pub(crate) use self::reply::{HarmonyCall, HarmonyReply, has_message, parse};
pub(crate) use self::tokens::STOP_TOKENS;
