//! Sends an agent's request to a server that speaks the same API, and keeps the reply as the server wrote it.

use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::formats::other_calls;
use crate::config::Api;
use crate::error::Result;
use crate::model::adaptation::Adaptation;
use crate::model::failure::{FailureKind, RequestFailure};
use crate::model::gateway::listener::GatewayRequest;
use crate::model::gateway::relay::GatewayRelay;
use crate::model::meter::Meter;
use crate::model::ping::PingTemplate;
use crate::model::reply::ModelReply;
use crate::model::retry::{ChargedReply, RequestRetrier};
use crate::model::worst_case::worst_case_usage;
use crate::model::{api, transport};
use crate::money::Usage;

/// The agent may have been written for another model. None of these changes the form of the reply that it gets.
const HARMLESS_ADAPTATIONS: [Adaptation; 7] = [
    Adaptation::MaxCompletionTokens,
    Adaptation::NoSeed,
    Adaptation::NoTemperature,
    Adaptation::NoInclude,
    Adaptation::NoStreamOptions,
    Adaptation::NoReasoningFields,
    Adaptation::NoCacheControl,
];
const ENCRYPTED_REASONING: &str = "reasoning.encrypted_content";

/// How a request ended, once hone's own retries are over.
pub(super) enum ServerAnswer {
    /// `items` is the `output` of a response in the Responses API, and is null in the others.
    Reply {
        reply: Box<ModelReply>,
        response: Response,
        items: Value,
    },
    Failure {
        failure: RequestFailure,
        worst_case: Usage,
    },
}

struct VerbatimReply {
    parsed: ModelReply,
    content_type: Option<HeaderValue>,
    body: String,
}

pub(super) async fn ask_directly(
    relay: &GatewayRelay<'_>,
    request: &GatewayRequest,
    bounded_body: &Value,
    meter: &dyn Meter,
) -> Result<ServerAnswer> {
    let GatewayRelay { client, model, .. } = relay;
    let api = request.api;
    let mut agent_body = bounded_body.clone();
    if api == Api::Responses {
        keep_from_storing(&mut agent_body);
    }
    let mut adaptations = client.adaptation_store.known();
    adaptations.retain(|adaptation| HARMLESS_ADAPTATIONS.contains(adaptation));
    loop {
        let body = relay.adapted_body(api, &agent_body, &adaptations);
        let worst_case = worst_case_usage(&body, model)?;
        let mut retrier = RequestRetrier::new(client, model, meter, PingTemplate::Chat(api));
        let failure = match retrier.send(worst_case, || send_once(relay, request, &body)).await? {
            Ok(timed) => {
                client.remember_adaptations(&adaptations, meter);
                let VerbatimReply { parsed, content_type, body } = timed.reply;
                let mut reply = Box::new(ModelReply { elapsed: timed.elapsed, ..parsed });
                let mut items = Value::Null;
                if api == Api::Responses {
                    items.clone_from(&reply.turn.native);
                    reply.turn.calls.extend(other_calls(&reply.turn.native));
                }
                let headers = content_type.map(|value| [(header::CONTENT_TYPE, value)]);
                return Ok(ServerAnswer::Reply { reply, response: (headers, body).into_response(), items });
            }
            Err(failure) => failure,
        };
        let changes_body = |adaptation: &Adaptation| {
            let mut extended = adaptations.clone();
            extended.insert(*adaptation);
            HARMLESS_ADAPTATIONS.contains(adaptation) && relay.adapted_body(api, &agent_body, &extended) != body
        };
        let next_adaptation = Adaptation::suggested_by(&failure).find(changes_body);
        match next_adaptation {
            Some(adaptation) if failure.kind == FailureKind::Rejected => adaptations.insert(adaptation),
            _ => return Ok(ServerAnswer::Failure { failure, worst_case }),
        };
    }
}

async fn send_once(
    relay: &GatewayRelay<'_>,
    request: &GatewayRequest,
    body: &Value,
) -> Result<ChargedReply<VerbatimReply>, RequestFailure> {
    let transport = &relay.client.transport;
    let response = transport.send(relay.provider_request(request, body)).await?;
    let content_type = response.headers().get(header::CONTENT_TYPE).cloned();
    let mut body = transport.read_body(response).await?;
    if body.ends_with("[DONE]") || body.ends_with("[DONE]\n") {
        // Reading stops at the end mark, which may be before the empty line that closes its event.
        body += "\n\n";
    }
    let parsed = api::parse_reply(request.api, transport::events_from_body(body.clone())).await?;
    Ok(ChargedReply { charge: parsed.charge, reply: VerbatimReply { parsed, content_type, body } })
}

/// OpenAI stores each response unless it is told not to. The agent must then carry the model's reasoning itself.
fn keep_from_storing(body: &mut Value) {
    body["store"] = false.into();
    match &mut body["include"] {
        Value::Array(included) if included.iter().any(|name| name == ENCRYPTED_REASONING) => {}
        Value::Array(included) => included.push(ENCRYPTED_REASONING.into()),
        other => *other = json!([ENCRYPTED_REASONING]),
    }
    // An SDK sends a reasoning item back with the null fields that it came with, which the server refuses.
    for item in body["input"].as_array_mut().into_iter().flatten() {
        if let Value::Object(fields) = item {
            fields.retain(|_, value| !value.is_null());
        }
    }
}
