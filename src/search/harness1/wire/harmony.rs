//! Renders a prompt as Harmony token ids. Their number also measures a prompt that goes over the chat wire.

use serde_json::{Value, json};

use crate::search::harmony::{self, HarmonyPrompt};
use crate::search::harness1::prompt::SearchPrompt;
use crate::search::harness1::tool_names::MULTI_TOOL_USE;
use crate::search::harness1::turn::SearchTurn;

pub(in crate::search::harness1) fn harmony_tokens(prompt: &SearchPrompt<'_>, tools: &[Value]) -> Vec<u32> {
    let mut rendered = HarmonyPrompt::with_tools(tools);
    rendered.user(prompt.task);
    if let Some(working_memory) = &prompt.working_memory {
        rendered.user(working_memory);
    }
    for turn in &prompt.turns {
        render_harmony_turn(turn, &mut rendered);
    }
    if let Some(reminder) = &prompt.reminder {
        rendered.user(reminder);
    }
    rendered.0
}

pub(in crate::search::harness1) fn render_harmony_turn(turn: &SearchTurn, rendered: &mut HarmonyPrompt) {
    render_harmony_action(turn, rendered);
    if let ([call], [result]) = (turn.calls.as_slice(), turn.results.as_slice()) {
        rendered.result(&call.tool, result);
    } else {
        let mut results = Vec::new();
        for (call, text) in turn.calls.iter().zip(&turn.results) {
            results.push(json!({"type": "tool_result", "name": call.tool, "content": [text]}));
        }
        rendered.result(MULTI_TOOL_USE, &harmony::spaced_json(&results));
    }
    if !turn.summary.is_empty() {
        rendered.user(&turn.summary);
    }
}

/// Renders the part of a turn that the model wrote.
pub(super) fn render_harmony_action(turn: &SearchTurn, rendered: &mut HarmonyPrompt) {
    if !turn.reasoning.is_empty() {
        rendered.reasoning(&turn.reasoning);
    }
    match turn.calls.as_slice() {
        [] => {}
        [call] => rendered.call(&call.tool, &call.arguments),
        calls => {
            let calls = calls.iter().map(|call| json!({"tool_name": call.tool, "parameters": call.arguments}));
            rendered.call(MULTI_TOOL_USE, &calls.collect());
        }
    }
}
