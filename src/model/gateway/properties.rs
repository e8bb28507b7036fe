//! Seeded properties of the readers of what providers and tools send.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::protocol::{Protocol, conversation};
use crate::config::Model;
use crate::json::tests::mangled;
use crate::model::{Reply, anthropic};
use crate::money::Usage;

fn usage(rng: &mut Rng) -> Usage {
    let input = rng.u32(1..1_000_000);
    Usage { input, cached_input: rng.u32(..input), cache_write: 0, output: rng.u32(2..100_000) }
}

fn counts(protocol: Protocol, Usage { input, cached_input: cached, output, .. }: Usage) -> Value {
    let details = json!({"cached_tokens": cached});
    match protocol {
        Protocol::Chat => {
            json!({"prompt_tokens": input, "prompt_tokens_details": details, "completion_tokens": output})
        }
        Protocol::Responses => json!({"input_tokens": input, "input_tokens_details": details, "output_tokens": output}),
        Protocol::Messages => {
            json!({"input_tokens": input - cached, "cache_read_input_tokens": cached, "output_tokens": output})
        }
    }
}

/// Where the protocol allows it, an early event has a running count.
fn events(protocol: Protocol, usage: Usage) -> [Value; 3] {
    let (early, last) = (counts(protocol, Usage { output: 1, ..usage }), counts(protocol, usage));
    let text = "日\ndata: [DONE]\n";
    match protocol {
        Protocol::Chat => [
            json!({"choices": [{"delta": {"content": text}}], "usage": early}),
            json!({"choices": [{"finish_reason": "stop"}], "usage": last}),
            json!({"choices": [], "usage": null}),
        ],
        Protocol::Responses => [
            json!({"type": "response.created", "response": {"usage": null}}),
            json!({"type": "response.output_text.delta", "delta": text}),
            json!({"type": "response.completed", "response": {"usage": last}}),
        ],
        Protocol::Messages => [
            json!({"type": "message_start", "message": {"usage": early}}),
            json!({"type": "message_delta", "usage": {"output_tokens": usage.output}}),
            json!({"type": "message_stop"}),
        ],
    }
}

fn framed(events: &[Value], rng: &mut Rng) -> Vec<u8> {
    let (end, space) = (["\n", "\r\n"][rng.usize(..2)], ["", " "][rng.usize(..2)]);
    let frame = |event| format!("{}{end}data:{space}{event}{end}{end}", ["", ": ping", "event: x"][rng.usize(..3)]);
    events.iter().map(frame).collect::<String>().into()
}

#[test]
fn a_stream_that_is_cut_anywhere_costs_what_it_was_billed_or_is_unknown() {
    for (seed, protocol) in (0..300).zip(Protocol::ALL.into_iter().cycle()) {
        let mut rng = Rng::with_seed(seed);
        let billed = usage(&mut rng);
        let stream = framed(&events(protocol, billed), &mut rng);
        let whole = protocol.receipt(&stream);
        assert_eq!((whole.usage, whole.whole), (Some(billed), true), "seed {seed}");
        for _ in 0..10 {
            let cut = protocol.receipt(&stream[..rng.usize(..stream.len())]);
            assert_eq!(cut.usage, cut.whole.then_some(billed), "seed {seed}");
        }
        let odd = protocol.receipt(&framed(&events(protocol, billed).map(|event| mangled(&event, &mut rng)), &mut rng));
        assert!(odd.usage.is_none_or(|usage| usage.input > 0), "seed {seed}");
    }
}

#[test]
fn whatever_a_tool_sends_is_bounded_or_refused() {
    let extra = Default::default();
    let model = Model { alias: "a".into(), name: "m".into(), context: 9000, max_output: 2000, sees: false, extra };
    let request = json!({
        "model": "dear", "stream": true, "stream_options": {}, "n": 1, "max_tokens": 9000, "max_output_tokens": 50,
        "thinking": {"budget_tokens": 8000}, "tools": [{"type": "function"}],
        "messages": [{"role": "user", "content": [{"text": "Hi."}, {"image_url": {"url": "data:,"}}]}],
    });
    let mut passed = 0;
    for (seed, protocol) in (0..1000).zip(Protocol::ALL.into_iter().cycle()) {
        let request = mangled(&request, &mut Rng::with_seed(seed));
        let Ok(body) = protocol.bound(request.to_string().as_bytes(), &model, "max_tokens") else { continue };
        let limits = Vec::from_iter(["max_tokens", "max_output_tokens"].iter().filter_map(|name| body[name].as_u64()));
        assert!(matches!(limits[..], [1..=2000]) && body["model"] == "m" && body.get("n").is_none_or(|n| n == 1));
        assert_eq!(conversation(&body), conversation(&request));
        passed += 1;
    }
    assert!((500..900).contains(&passed), "{passed}");
}

#[test]
fn a_reply_is_read_as_written_and_a_mangled_one_never_looks_free() {
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let (billed, text) = (usage(&mut rng), String::from_iter((0..8).map(|_| rng.char(..))));
        let arguments = json!({"command": text});
        let call = json!({"id": "c", "function": {"name": "shell", "arguments": arguments.to_string()}});
        let chat = json!({
            "choices": [{"message": {"content": text, "tool_calls": [call]}}], "usage": counts(Protocol::Chat, billed),
        });
        let blocks = json!([{"type": "text", "text": text}, {"type": "tool_use", "name": "shell", "input": arguments}]);
        let messages = json!({"content": blocks, "usage": counts(Protocol::Messages, billed)});
        for (body, read) in [(chat, Reply::parse as fn(&Value, _) -> _), (messages, anthropic::reply)] {
            let reply = read(&body, Duration::ZERO).unwrap();
            assert_eq!((&reply.text, reply.usage), (&text, Some(billed)));
            assert_eq!(reply.calls[0].arguments, arguments.to_string());
            let odd = read(&mangled(&body, &mut rng), Duration::ZERO);
            assert!(odd.and_then(|reply| reply.usage).is_none_or(|usage| usage.input > 0), "seed {seed}");
        }
    }
}
