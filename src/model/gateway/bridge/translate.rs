//! Asks a server that speaks another API than the agent, through hone's own client, and writes the reply in the
//! agent's.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, MutexGuard, PoisonError};

use axum::Json;
use axum::http::header;
use axum::response::IntoResponse;
use serde_json::Value;

use super::direct::ServerAnswer;
use super::formats::{OutgoingReply, event_stream, format_of};
use super::request::{AgentRequest, ToolChoice};
use crate::config::{Api, Model};
use crate::error::Result;
use crate::model::chat::ChatRequest;
use crate::model::failure::{FailureKind, RequestFailure};
use crate::model::gateway::relay::GatewayRelay;
use crate::model::message::{AssistantTurn, Message};
use crate::model::meter::{Charge, Meter};
use crate::model::reply::Completion;
use crate::money::Usage;
use crate::text::json::without_nulls;

const SCHEMA_INSTRUCTION: &str = "Your final reply must be one JSON value and nothing else, satisfying this schema:";

/// A server wants its model's signed reasoning back with each turn, and the agent's API has no place for it. So the
/// translator remembers every turn of the run, and puts each back when the agent quotes it.
pub(super) struct Translator {
    seed: u32,
    /// Turns that look the same to the agent share a key, and are listed in the order in which they were said.
    turns: Mutex<HashMap<u64, Vec<AssistantTurn>>>,
}

pub(super) struct TranslatedRequest<'a> {
    pub api: Api,
    pub body: &'a Value,
    pub request: AgentRequest,
    /// This number is unique within the run.
    pub number: u32,
}

impl Translator {
    pub(super) fn new(seed: u32) -> Self {
        Self { seed, turns: Mutex::default() }
    }

    pub(super) async fn ask(
        &self,
        relay: &GatewayRelay<'_>,
        translated: TranslatedRequest<'_>,
        meter: &dyn Meter,
    ) -> Result<ServerAnswer> {
        let TranslatedRequest { api, body, mut request, number } = translated;
        if request.prompt.tools.is_empty() {
            request.tool_choice = ToolChoice::Auto;
            request.forbids_parallel_calls = false;
        }
        self.restore_reasoning(&mut request.prompt.messages);
        if let Some(schema) = &request.schema {
            add_schema_instruction(&mut request.prompt.messages, schema);
        }
        let model = model_with_options(relay, &request, body);
        let chat = ChatRequest {
            model: &model,
            messages: &request.prompt.messages,
            tools: &request.prompt.tools,
            // A server that is given a schema may keep its model from calling any tool.
            schema: request.schema.as_ref().filter(|_| request.prompt.tools.is_empty()),
            temperature: body["temperature"].as_f64(),
            // An agent that asks the same thing twice wants two samples.
            seed: body["seed"].as_u64().and_then(|seed| seed.try_into().ok()).unwrap_or(self.seed ^ number),
            is_training_sample: false,
        };
        let mut reply = match relay.client.send_with_adaptations(&chat, meter).await? {
            Completion::Reply(reply) => Box::new(reply),
            Completion::Overflow(overflow) => return Ok(failure(FailureKind::Overflow, overflow.worst_case)),
            Completion::Garbled => return Ok(failure(FailureKind::Garbled, Usage::default())),
        };
        let named_by_server = request.stop_sequences.iter().find(|&text| reply.stop_sequence.as_ref() == Some(text));
        let stop_sequence = cut_at_stop_sequence(&mut reply.turn.text, &request.stop_sequences).or(named_by_server);
        self.turns().entry(turn_key(&reply.turn)).or_default().push(reply.turn.clone());

        let usage = reply.usage().unwrap_or_default();
        let outgoing = OutgoingReply {
            number,
            model: &model.name,
            turn: &reply.turn,
            cut_short: reply.cut_short && stop_sequence.is_none(),
            stop_sequence: stop_sequence.filter(|_| reply.turn.calls.is_empty()).map(String::as_str),
            usage,
        };
        let format = format_of(api);
        let whole = format.whole_reply(&outgoing);
        let items = whole["output"].clone();
        let response = if body["stream"] == true {
            let events = event_stream(&format.reply_events(&outgoing));
            ([(header::CONTENT_TYPE, "text/event-stream")], events).into_response()
        } else {
            Json(whole).into_response()
        };
        Ok(ServerAnswer::Reply { reply, response, items })
    }

    fn turns(&self) -> MutexGuard<'_, HashMap<u64, Vec<AssistantTurn>>> {
        self.turns.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// No turn is put back twice, since a server refuses two items with one id.
    fn restore_reasoning(&self, messages: &mut [Message]) {
        let turns = self.turns();
        let mut times_quoted = HashMap::new();
        for message in messages {
            let Message::Assistant(quoted) = message else { continue };
            let key = turn_key(quoted);
            let times: &mut usize = times_quoted.entry(key).or_default();
            if let Some(original) = turns.get(&key).and_then(|same| same.get(*times)) {
                quoted.clone_from(original);
            } else {
                // The agent has edited the turn. Gemini signs each call by itself, and refuses one that is unsigned.
                for call in &mut quoted.calls {
                    let mut originals = turns.values().flatten().flat_map(|turn| &turn.calls);
                    if let Some(original) = originals.find(|other| other.id == call.id && other.name == call.name) {
                        call.native = original.native.clone();
                    }
                }
            }
            *times += 1;
        }
    }
}

/// The key leaves out white space that an SDK may change.
fn turn_key(turn: &AssistantTurn) -> u64 {
    let mut hasher = DefaultHasher::new();
    turn.text.trim().hash(&mut hasher);
    for call in &turn.calls {
        (&call.id, &call.name, call.arguments_as_object()).hash(&mut hasher);
    }
    hasher.finish()
}

fn add_schema_instruction(messages: &mut Vec<Message>, schema: &Value) {
    let instruction = format!("{SCHEMA_INSTRUCTION}\n{schema}");
    match messages.first_mut() {
        Some(Message::System(text)) => *text = format!("{text}\n\n{instruction}"),
        _ => messages.insert(0, Message::System(instruction)),
    }
}

/// Returns the model with the request's limit on output, and with its options among the `extra` fields. The user's own
/// `extra` fields win.
fn model_with_options(relay: &GatewayRelay<'_>, request: &AgentRequest, bounded_body: &Value) -> Model {
    let mut model = relay.model.clone();
    if let Value::Object(options) = without_nulls(format_of(relay.client.api()).option_fields(request)) {
        model.extra = options.into_iter().chain(model.extra).collect();
    }
    let limit = bounded_body.get("max_output_tokens").unwrap_or(&bounded_body["max_tokens"]).as_u64();
    let thinking_budget = model.extra.get("thinking").and_then(|thinking| thinking["budget_tokens"].as_u64());
    // The limit must stay above a budget for thinking, of which the agent knows nothing.
    if let Some(limit) = limit.filter(|&limit| limit > thinking_budget.unwrap_or(0)) {
        model.max_output = limit.try_into().unwrap_or(model.max_output);
    }
    model
}

/// Not every server takes stop sequences. Returns the one at which the text was cut.
fn cut_at_stop_sequence<'a>(text: &mut String, sequences: &'a [String]) -> Option<&'a String> {
    let (position, sequence) = sequences.iter().filter_map(|sequence| Some((text.find(sequence)?, sequence))).min()?;
    text.truncate(position);
    Some(sequence)
}

/// The client has settled the request's hold already, so the charge is not used.
fn failure(kind: FailureKind, worst_case: Usage) -> ServerAnswer {
    ServerAnswer::Failure { failure: RequestFailure::new(kind, Charge::Nothing, String::new()), worst_case }
}
