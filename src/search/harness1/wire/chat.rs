//! Renders a prompt as chat messages, and reads a chat reply.

use serde_json::Value;

use crate::model::{self, Message, ModelReply};
use crate::search::harmony::{HarmonyCall, HarmonyReply};
use crate::search::harness1::prompt::SearchPrompt;
use crate::search::harness1::tool_names::MULTI_TOOL_USE;
use crate::search::harness1::turn::SearchTurn;

/// Leaves out `multi_tool_use`, since a chat reply can hold several calls without it.
pub(super) fn offered_tools(tools: &[Value]) -> Vec<Value> {
    tools.iter().filter(|tool| tool["function"]["name"] != MULTI_TOOL_USE).cloned().collect()
}

pub(super) fn messages(prompt: &SearchPrompt<'_>) -> Vec<Message> {
    let mut messages = Vec::new();
    Message::push_user_text(&mut messages, prompt.task);
    if let Some(working_memory) = &prompt.working_memory {
        Message::push_user_text(&mut messages, working_memory);
    }
    for (turn_index, turn) in prompt.turns.iter().enumerate() {
        let assistant_turn = assistant_turn(turn, turn_index);
        let mut results = Vec::new();
        for (call, text) in assistant_turn.calls.iter().zip(&turn.results) {
            results.push(Message::ToolResult { call_id: call.id.clone(), text: text.clone() });
        }
        messages.push(Message::Assistant(assistant_turn));
        messages.extend(results);
        if !turn.summary.is_empty() {
            Message::push_user_text(&mut messages, &turn.summary);
        }
    }
    if let Some(reminder) = &prompt.reminder {
        Message::push_user_text(&mut messages, reminder);
    }
    messages
}

/// Returns the model's own turn, with its reasoning and signatures, but with each call as it was understood and run.
pub(super) fn assistant_turn(turn: &SearchTurn, turn_index: usize) -> model::AssistantTurn {
    let mut assistant_turn = turn.chat_turn.clone().unwrap_or_default();
    // A model that reasons apart from its text gets both back whole. Any other model's text is its reasoning, which
    // the prompt may have cut.
    if assistant_turn.reasoning.is_none() {
        assistant_turn.text.clone_from(&turn.reasoning);
    }
    // One call to `multi_tool_use` stands for several calls, and those that are added here have no id yet.
    assistant_turn.calls.resize_with(turn.calls.len(), model::ToolCall::default);
    for (call_index, (chat_call, call)) in assistant_turn.calls.iter_mut().zip(&turn.calls).enumerate() {
        if chat_call.id.is_empty() {
            chat_call.id = format!("part{turn_index:02}{call_index:03}");
        }
        chat_call.name.clone_from(&call.tool);
        let written_arguments: Option<Value> = serde_json::from_str(&chat_call.arguments).ok();
        if written_arguments.as_ref() != Some(&call.arguments) {
            chat_call.arguments = call.arguments.to_string();
        }
    }
    assistant_turn
}

pub(super) fn reply_content(reply: &ModelReply, prompt: &SearchPrompt<'_>) -> HarmonyReply {
    let turn = &reply.turn;
    let texts = turn.reasoning.iter().chain([&turn.text]);
    let reasoning = texts.filter(|text| !text.is_empty()).cloned().collect();
    let calls =
        turn.calls.iter().map(|call| HarmonyCall { tool: call.name.clone(), arguments: call.arguments.clone() });
    let answer = if is_final_answer(reply, prompt) { Some(turn.text.clone()) } else { None };
    HarmonyReply { reasoning, calls: calls.collect(), answer }
}

fn is_final_answer(reply: &ModelReply, prompt: &SearchPrompt<'_>) -> bool {
    // Before any search, a reply in words comes from a model that has not understood, not from one that has finished.
    let has_searched = !prompt.turns.is_empty();
    has_searched && reply.turn.calls.is_empty() && !reply.cut_short && is_prose(&reply.turn.text)
}

/// Returns false for a text that is empty, or that is a tool call which the server failed to parse.
fn is_prose(text: &str) -> bool {
    !text.trim().is_empty() && !text.contains("tool_call") && !text.contains("\"arguments\"")
}
