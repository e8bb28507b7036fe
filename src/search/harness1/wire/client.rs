//! Asks the policy, which is the model that chooses the search agent's calls, for its next reply.

use std::time::Duration;

use serde_json::Value;

use super::harmony::harmony_tokens;
use super::{chat, record};
use crate::config::{Model, SearchWire};
use crate::error::Result;
use crate::executor::Services;
use crate::model::{self, ChatRequest, Completion, TRAINING_TEMPERATURE, TokenRequest};
use crate::money::Usage;
use crate::search::harmony::{self, HarmonyReply};
use crate::search::harness1::prompt::SearchPrompt;
use crate::search::turns::PromptAndAction;

const DEFAULT_HARMONY_TEMPERATURE: f64 = 1.0;

pub(in crate::search::harness1) struct PolicyClient<'a> {
    pub model: &'a Model,
    pub wire: SearchWire,
    pub temperature: Option<f64>,
    pub is_training_sample: bool,
    pub services: Services<'a>,
}

#[derive(Default)]
pub(in crate::search::harness1) struct PolicyReply {
    /// A reply on the chat wire is put into Harmony's form too.
    pub content: HarmonyReply,
    pub usage: Option<Usage>,
    pub elapsed: Duration,
    /// On the chat wire, this is the turn as the model gave it.
    pub chat_turn: Option<model::AssistantTurn>,
    /// This is `None` if the server could not parse the reply, and so did not pass it on.
    pub sent: Option<PromptAndAction>,
}

impl PolicyClient<'_> {
    pub(in crate::search::harness1) async fn ask(
        &self,
        prompt: &SearchPrompt<'_>,
        tools: &[Value],
        seed: u32,
    ) -> Result<Completion<PolicyReply>> {
        match self.wire {
            SearchWire::Harmony => self.ask_in_harmony(prompt, tools, seed).await,
            SearchWire::Chat => self.ask_in_chat(prompt, tools, seed).await,
        }
    }

    async fn ask_in_harmony(
        &self,
        prompt: &SearchPrompt<'_>,
        tools: &[Value],
        seed: u32,
    ) -> Result<Completion<PolicyReply>> {
        let client = self.services.client(self.model)?;
        let tokens = harmony_tokens(prompt, tools);
        let request = TokenRequest {
            model: self.model,
            prompt: &tokens,
            stop_tokens: &harmony::STOP_TOKENS,
            temperature: self.temperature().unwrap_or(DEFAULT_HARMONY_TEMPERATURE),
            seed,
            is_training_sample: self.is_training_sample,
        };
        let completion = client.continue_tokens(&request, self.services.meter).await?;
        Ok(completion.map(|reply| PolicyReply {
            content: harmony::parse(&reply.ids),
            usage: reply.usage,
            elapsed: reply.elapsed,
            chat_turn: None,
            sent: Some(PromptAndAction {
                action: reply.ids.into(),
                prompt_tokens: reply.usage.map(|usage| usage.input),
                logprobs: reply.logprobs,
                ..record::as_sent(reply.request)
            }),
        }))
    }

    fn temperature(&self) -> Option<f64> {
        if self.is_training_sample { Some(TRAINING_TEMPERATURE) } else { self.temperature }
    }

    async fn ask_in_chat(
        &self,
        prompt: &SearchPrompt<'_>,
        tools: &[Value],
        seed: u32,
    ) -> Result<Completion<PolicyReply>> {
        let client = self.services.client(self.model)?;
        let request = ChatRequest {
            model: self.model,
            messages: &chat::messages(prompt),
            tools: &chat::offered_tools(tools),
            schema: None,
            temperature: self.temperature(),
            seed,
            is_training_sample: self.is_training_sample,
        };
        let completion = client.chat(&request, self.services.meter).await?;
        Ok(completion.map(|mut reply| PolicyReply {
            content: chat::reply_content(&reply, prompt),
            sent: Some(record::chat_as_sent(&mut reply)),
            usage: reply.usage(),
            elapsed: reply.elapsed,
            chat_turn: Some(reply.turn),
        }))
    }
}
