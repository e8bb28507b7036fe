//! Builds the tiny request that is sent in place of a real one while its server is down.

use serde_json::Value;

use super::api::retrieval_format;
use super::chat::{ChatRequest, EarlierReasoning};
use super::client::ModelClient;
use super::failure::RequestFailure;
use super::message::Message;
use super::meter::Charge;
use super::worst_case::worst_case_usage;
use crate::config::{Api, Model};
use crate::error::Result;
use crate::money::Usage;

/// This is the smallest limit on output that every API accepts.
const PING_OUTPUT_TOKENS: u32 = 16;

/// Describes the real request that a ping stands in for.
#[derive(Clone, Copy)]
pub(super) enum PingTemplate<'a> {
    Chat(Api),
    /// The ping is this request, with as little as possible in it.
    Retrieval {
        route: &'a str,
        body: &'a Value,
    },
}

pub(super) struct PingRequest<'a> {
    template: PingTemplate<'a>,
    body: Value,
    pub worst_case: Usage,
}

impl<'a> PingTemplate<'a> {
    pub(super) fn build(self, client: &ModelClient, model: &Model) -> Result<PingRequest<'a>> {
        let ping_model = Model { max_output: PING_OUTPUT_TOKENS, ..model.clone() };
        let body = match self {
            Self::Chat(api) => smallest_chat(client, api, ping_model.clone()),
            Self::Retrieval { body, .. } => retrieval_format::smallest_request(body),
        };
        let worst_case = worst_case_usage(&body, &ping_model)?;
        Ok(PingRequest { template: self, body, worst_case })
    }
}

impl PingRequest<'_> {
    /// Sends the ping once, and returns what it cost. The caller must have a hold for it.
    pub(super) async fn send(&self, client: &ModelClient) -> Result<Charge, RequestFailure> {
        match self.template {
            PingTemplate::Chat(api) => {
                let reply = client.send_once(api, &self.body).await?;
                Ok(reply.charge)
            }
            PingTemplate::Retrieval { route, .. } => {
                let reply = client.transport.post(route, &self.body).await?;
                Ok(retrieval_format::charge_for(&reply, &self.body))
            }
        }
    }
}

fn smallest_chat(client: &ModelClient, api: Api, mut model: Model) -> Value {
    // A budget for thinking would not fit in so short a reply.
    model.extra.shift_remove("thinking");
    let messages = &[Message::user("Hi.")];
    let chat = ChatRequest {
        model: &model,
        messages,
        tools: &[],
        schema: None,
        temperature: None,
        seed: 0,
        is_training_sample: false,
    };
    client.request_body(api, &chat, &client.adaptation_store.known(), EarlierReasoning::Send)
}
