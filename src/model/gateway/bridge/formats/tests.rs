//! Checks each format against hone's own client of the same API, which was written apart from it.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{OutgoingReply, event_stream, format_of};
use crate::config::{Api, Model};
use crate::model::chat::{ChatRequest, EarlierReasoning};
use crate::model::message::{AssistantTurn, Message, ToolCall};
use crate::model::{api, transport};
use crate::money::Usage;
use crate::text::json::tests::mangled;

fn turn() -> AssistantTurn {
    let call = |id: &str| ToolCall::new(id.into(), "shell".into(), r#"{"command":"ls"}"#.into());
    AssistantTurn::new("Looking.".into(), vec![call("a"), call("b")])
}

fn request_body(api: Api) -> Value {
    let extra = Default::default();
    let model = Model { alias: "a".into(), name: "m".into(), context: 9000, max_output: 2000, sees: true, extra };
    let result = |id: &str| Message::ToolResult { call_id: id.into(), text: format!("from {id}") };
    let messages =
        [Message::System("Own.".into()), Message::user("Go."), Message::Assistant(turn()), result("a"), result("b")];
    let tools = [json!({"type": "function", "function": {"name": "shell", "parameters": {"type": "object"}}})];
    let chat = ChatRequest {
        model: &model,
        messages: &messages,
        tools: &tools,
        schema: None,
        temperature: None,
        seed: 0,
        is_training_sample: false,
    };
    api::implementation(api).request_body(&chat, EarlierReasoning::Send)
}

#[test]
fn a_request_is_read_as_it_was_written_with_the_injected_text_after_its_own() {
    for api in Api::ALL {
        let mut body = request_body(api);
        format_of(api).inject(&mut body, "Added.");
        let request = format_of(api).read(&body);
        let messages = &request.prompt.messages;
        let texts = Vec::from_iter(messages.iter().map(Message::text));
        assert_eq!(texts, ["Own.\n\nAdded.", "Go.", "Looking.", "from a", "from b"], "{api}");
        assert_eq!(messages[2].turn().unwrap().calls[1].arguments, r#"{"command":"ls"}"#);
        assert_eq!(request.prompt.tools[0]["function"]["name"], "shell");
        assert_eq!(request.untranslatable, None);
    }
}

#[tokio::test]
async fn a_reply_is_parsed_as_it_was_written_streamed_or_not() {
    let usage = Usage { input: 100, cached_input: 30, cache_write: 0, output: 7 };
    for api in Api::ALL {
        for cut_short in [false, true] {
            let outgoing =
                OutgoingReply { number: 1, model: "m", turn: &turn(), cut_short, stop_sequence: None, usage };
            let format = format_of(api);
            for body in [format.whole_reply(&outgoing).to_string(), event_stream(&format.reply_events(&outgoing))] {
                let reply = api::parse_reply(api, transport::events_from_body(body)).await.unwrap();
                assert_eq!((reply.usage(), reply.cut_short), (Some(usage), cut_short), "{api}");
                assert_eq!(reply.turn.text, "Looking.");
                let calls = Vec::from_iter(reply.turn.calls.iter().map(|call| (&*call.id, &*call.arguments)));
                assert_eq!(calls, [("a", r#"{"command":"ls"}"#), ("b", r#"{"command":"ls"}"#)]);
            }
        }
    }
}

#[test]
fn a_picture_in_a_result_follows_all_the_results_of_its_turn() {
    let picture = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}});
    let results = json!([
        {"type": "tool_result", "tool_use_id": "a", "content": [picture]},
        {"type": "tool_result", "tool_use_id": "b", "content": "no", "is_error": true},
    ]);
    let request = format_of(Api::Anthropic).read(&json!({"messages": [{"role": "user", "content": results}]}));
    let [Message::ToolResult { .. }, Message::ToolResult { .. }, Message::User { pictures, .. }] =
        &request.prompt.messages[..]
    else {
        panic!("the messages are out of order");
    };
    assert_eq!(pictures[0].url, "data:image/png;base64,AA==");
    assert_eq!(request.prompt.failed_calls, ["b"]);
}

#[test]
fn no_request_causes_a_panic() {
    for (seed, api) in (0..1500).zip(Api::ALL.into_iter().cycle()) {
        let mut body = mangled(&request_body(api), &mut Rng::with_seed(seed));
        if body.is_object() {
            format_of(api).inject(&mut body, "Added.");
            format_of(api).read(&body);
        }
    }
}
