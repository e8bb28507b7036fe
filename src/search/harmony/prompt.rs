//! Builds a Harmony prompt, one message at a time.

use serde_json::Value;

use super::declarations::declare_tools;
use super::json::spaced_json;
use super::tokens::{CALL, CHANNEL, CONSTRAIN, END, MESSAGE, RETURN, START};
use crate::model::tokenizer::encode;

/// This is the format's default system message, with the effort and the date that Harness-1 was trained under.
pub(crate) const SYSTEM_MESSAGE: &str = "You are ChatGPT, a large language model trained by OpenAI.\n\
    Knowledge cutoff: 2024-06\n\
    Current date: 2026-04-01\n\nReasoning: high\n\n\
    # Valid channels: analysis, commentary, final. Channel must be included for every message.\n\
    Calls to these tools must go to the commentary channel: 'functions'.";

/// The token ids of a prompt. A prompt ends with a whole message, and the model writes the start of its own.
#[derive(Default)]
pub(crate) struct HarmonyPrompt(pub Vec<u32>);

impl HarmonyPrompt {
    /// Begins a prompt with the system message and the `tools`, which are given as for the Chat Completions API.
    pub(crate) fn with_tools(tools: &[Value]) -> Self {
        let mut prompt = Self::default();
        prompt.push(START, "system");
        prompt.push_body(SYSTEM_MESSAGE, END);
        prompt.push(START, "developer");
        prompt.push_body(&declare_tools(tools), END);
        prompt
    }

    pub(crate) fn user(&mut self, text: &str) {
        self.push(START, "user");
        self.push_body(text, END);
    }

    pub(crate) fn reasoning(&mut self, text: &str) {
        self.push(START, "assistant");
        self.push(CHANNEL, "analysis");
        self.push_body(text, END);
    }

    pub(crate) fn answer(&mut self, text: &str) {
        self.push(START, "assistant");
        self.push(CHANNEL, "final");
        self.push_body(text, RETURN);
    }

    pub(crate) fn call(&mut self, tool: &str, arguments: &Value) {
        self.push(START, &format!("assistant to=functions.{tool}"));
        // The format has a space between the channel and the constraint.
        self.push(CHANNEL, "commentary ");
        self.push(CONSTRAIN, "json");
        self.push_body(&spaced_json(arguments), CALL);
    }

    pub(crate) fn result(&mut self, tool: &str, text: &str) {
        self.push(START, &format!("functions.{tool} to=assistant"));
        self.push(CHANNEL, "commentary");
        self.push_body(text, END);
    }

    fn push(&mut self, control_token: u32, text: &str) {
        self.0.push(control_token);
        self.0.extend(encode(text));
    }

    fn push_body(&mut self, body: &str, end_token: u32) {
        self.push(MESSAGE, body);
        self.0.push(end_token);
    }
}
