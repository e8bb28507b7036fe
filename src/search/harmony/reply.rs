//! Parses a completion's token ids into reasoning, tool calls and a final answer.

use std::sync::LazyLock;

use regex::Regex;

use super::tokens::{CALL, END, MESSAGE, RETURN, START, decode};
use crate::text::pattern;

const MESSAGE_BOUNDARIES: [u32; 4] = [START, END, CALL, RETURN];

static RECIPIENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bto=\s*(?:functions\.)?([\w.-]+)"));

#[derive(Default)]
pub(crate) struct HarmonyReply {
    pub reasoning: Vec<String>,
    pub calls: Vec<HarmonyCall>,
    pub answer: Option<String>,
}

/// A tool call as the model wrote it. The tool need not exist, and the arguments need not be valid JSON.
pub(crate) struct HarmonyCall {
    pub tool: String,
    pub arguments: String,
}

/// Returns whether a completion begins a message, as no model of another format would.
pub(crate) fn has_message(tokens: &[u32]) -> bool {
    tokens.contains(&MESSAGE)
}

/// Parses leniently, since these models often garble a header: only a recipient and the word `final` are looked for.
pub(crate) fn parse(tokens: &[u32]) -> HarmonyReply {
    let mut reply = HarmonyReply::default();
    for message in tokens.split(|token| MESSAGE_BOUNDARIES.contains(token)) {
        let Some(header_end) = message.iter().position(|&token| token == MESSAGE) else { continue };
        let header = decode(&message[..header_end]);
        let body = decode(&message[header_end + 1..]);
        if let Some(recipient) = RECIPIENT.captures(&header) {
            reply.calls.push(HarmonyCall { tool: recipient[1].into(), arguments: body });
        } else if header.split_whitespace().any(|word| word == "final") {
            reply.answer = Some(body);
        } else {
            reply.reasoning.push(body);
        }
    }
    reply
}
