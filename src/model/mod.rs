//! Talks to models' servers, over Chat Completions, Responses or Anthropic's Messages.
//!
//! A chat request starts in `ask`, which adapts it to the server. `retry` takes a hold from the `Meter` for each
//! attempt and settles it, while `health` and `pacer` decide when an attempt may start. `api` writes the request and
//! parses the reply, `transport` carries both, and `failure` says what a failed attempt means and what it cost.
//!
//! Invariant: one hold pays for one request. Nothing below this module retries or follows a redirect.

mod adaptation;
mod adaptation_store;
mod api;
mod ask;
mod chat;
mod client;
mod failure;
mod gateway;
mod health;
mod message;
mod meter;
mod pacer;
mod ping;
pub(crate) mod providers;
mod remedy;
mod reply;
mod retrieval;
mod retry;
mod sampling;
mod siblings;
pub(crate) mod tokenizer;
mod transport;
mod worst_case;

pub(crate) use self::api::{chat_completions_messages, think_tags};
pub(crate) use self::chat::ChatRequest;
pub(crate) use self::client::ModelClient;
pub(crate) use self::gateway::{AgentPrompt, BridgeSpec, ExchangeObserver, Gateway, GatewayFailure};
pub(crate) use self::message::{AssistantTurn, Message, Picture, ToolCall};
pub(crate) use self::meter::{Charge, Hold, Meter};
pub(crate) use self::pacer::Slot;
pub(crate) use self::reply::{Completion, ModelReply, Overflow};
pub(crate) use self::retrieval::TokenRequest;
pub(crate) use self::sampling::TRAINING_TEMPERATURE;
