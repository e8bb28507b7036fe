//! Tries a model with what a stream will send it.
//!
//! A chat model gets tools, a second turn with its own reasoning, and a schema. The requests are small, and are paid
//! through the meter like any other.

use serde_json::{Value, json};

use super::gpu::vllm_problems;
use super::report::DoctorReportBuilder;
use super::search_check::{SearchModelRole, check_chat_wire, try_search_model};
use crate::config::{Model, ModelSettings, Settings};
use crate::error::{Result, bail};
use crate::executor::last_json_in;
use crate::model::{AssistantTurn, ChatRequest, Completion, Message, Meter, ModelClient};
use crate::project::ConfigSnapshot;
use crate::scheduler::Owner;

struct ModelAbilities {
    calls_tools: bool,
    /// This is true if the prompt has no more tokens with a tool than without.
    is_shown_no_tools: bool,
    gives_json: bool,
    /// Each of these says what the model's server refused, and what hone does about that.
    adaptations: Vec<&'static str>,
}

pub(super) async fn check_model(
    owner: &Owner,
    snapshot: &ConfigSnapshot,
    alias: &str,
    settings: &ModelSettings,
    report: &mut DoctorReportBuilder,
) {
    let name = format!("model {alias}");
    let problems = vllm_problems(&settings.serve).await;
    if !problems.is_empty() {
        for problem in &problems {
            report.fail(&name, problem.message(), &problem.hint);
        }
        return;
    }
    if let Some(role) = SearchModelRole::of(&snapshot.settings, alias) {
        let result = try_search_model(owner, snapshot, alias, role).await;
        if let Some(detail) = report.ok_or_fail(&name, result) {
            report.pass(&name, detail);
        }
        return;
    }
    let result = try_chat_model(owner, snapshot, &settings.frozen(alias)).await;
    if let Some(abilities) = report.ok_or_fail(&name, result) {
        report_abilities(&name, &abilities, report);
        check_chat_wire(snapshot, &settings.frozen(alias), report).await;
    }
}

fn report_abilities(name: &str, abilities: &ModelAbilities, report: &mut DoctorReportBuilder) {
    if abilities.calls_tools {
        report.pass(name, "it answers, calls a tool, and takes the result in a second turn");
    } else if abilities.is_shown_no_tools {
        let hint = "give its server a chat template that has tools, such as with llama-server's --chat-template-file";
        report.fail(name, "its server leaves the tools out of the prompt", hint);
    } else {
        let hint = "turn on tool calls in its server, or choose a stronger model";
        report.warn(name, "it answers, but did not call the tool it was asked to", hint);
    }
    if abilities.gives_json {
        report.pass(name, "it replies in JSON when given a schema");
    } else {
        let hint = "as an editor it will often fall back, so give `editor` a stronger model";
        report.warn(name, "it did not reply in the JSON that it was asked for", hint);
    }
    for adaptation in &abilities.adaptations {
        report.pass(name, format!("its server {adaptation}"));
    }
}

/// Holds a conversation of three turns.
async fn try_chat_model(owner: &Owner, snapshot: &ConfigSnapshot, model: &Model) -> Result<ModelAbilities> {
    let (settings, client) = snapshot.model(&model.alias)?;
    if settings.serve.is_empty() {
        client.check_connection().await?;
    }
    client.try_now();
    client.forget_adaptations();
    let meter = owner.meter_outside_streams(snapshot);
    let temperature = configured_temperature(&snapshot.settings, &model.alias);
    let tools = &[echo_tool()];
    let request =
        ChatRequest { model, messages: &[], tools, schema: None, temperature, seed: 0, is_training_sample: false };
    let mut messages = vec![
        Message::System("You help to test a connection. Be brief.".into()),
        Message::user("Call the tool echo with the word hello."),
    ];

    let opening = messages.clone();
    let tool_turn = take_turn(client, request, &mut messages, &meter).await?;
    let calls_tools = !tool_turn.calls.is_empty();
    let mut is_shown_no_tools = false;
    if !calls_tools {
        is_shown_no_tools = drops_tools(client, ChatRequest { messages: &opening, ..request }, &meter).await?;
        Message::push_user_text(&mut messages, "Say that you are done.");
    }
    take_turn(client, request, &mut messages, &meter).await?;

    Message::push_user_text(&mut messages, r#"Reply with this JSON object, and nothing else: {"words": ["hello"]}"#);
    let schema = reply_schema();
    let json_turn = take_turn(client, ChatRequest { schema: Some(&schema), ..request }, &mut messages, &meter).await?;
    let gives_json = last_json_in(&json_turn.text).is_some_and(|reply| reply["words"].is_array());
    Ok(ModelAbilities { calls_tools, is_shown_no_tools, gives_json, adaptations: client.describe_adaptations() })
}

/// Many chat templates have no place for tools, and their servers then drop the tools without a word.
async fn drops_tools(client: &ModelClient, request: ChatRequest<'_>, meter: &dyn Meter) -> Result<bool> {
    let mut prompt_tokens = Vec::new();
    for tools in [request.tools, &[]] {
        if let Completion::Reply(reply) = client.chat(&ChatRequest { tools, ..request }, meter).await? {
            prompt_tokens.extend(reply.usage().map(|usage| usage.input));
        }
    }
    Ok(matches!(prompt_tokens[..], [with_tools, without] if with_tools == without))
}

/// Returns the first temperature that an executor sets for this model.
fn configured_temperature(settings: &Settings, alias: &str) -> Option<f64> {
    settings
        .executors()
        .filter(|executor| settings.model_of(executor).is_ok_and(|model| model.alias == alias))
        .find_map(|executor| executor.temperature)
}

/// Adds the model's turn to the conversation, with a result for each of its tool calls.
async fn take_turn(
    client: &ModelClient,
    request: ChatRequest<'_>,
    messages: &mut Vec<Message>,
    meter: &dyn Meter,
) -> Result<AssistantTurn> {
    let turn = match client.chat(&ChatRequest { messages, ..request }, meter).await? {
        Completion::Reply(reply) => reply.turn,
        Completion::Garbled => return Ok(AssistantTurn::default()),
        Completion::Overflow(overflow) => {
            overflow.check_may_exceed_context(request.model)?;
            bail!("its context has no room for even a short prompt beside models.{}.max_output", request.model.alias)
        }
    };
    messages.push(Message::Assistant(turn.clone()));
    for call in &turn.calls {
        messages.push(Message::ToolResult { call_id: call.id.clone(), text: "hello".into() });
    }
    Ok(turn)
}

fn echo_tool() -> Value {
    let parameters = json!({"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]});
    let function = json!({"name": "echo", "description": "Repeats a word.", "parameters": parameters});
    json!({"type": "function", "function": function})
}

/// This schema uses the same parts of JSON Schema as the sessions' schemas, since some servers refuse those parts.
fn reply_schema() -> Value {
    let words = json!({"type": "array", "minItems": 1, "maxItems": 2, "items": {"enum": ["hello", "goodbye"]}});
    let note = json!({"anyOf": [{"type": "string", "maxLength": 20}, {"type": "null"}]});
    json!({
        "type": "object",
        "additionalProperties": false,
        "required": ["words"],
        "properties": {"words": words, "note": note},
    })
}
