//! Plays the ways in which agents keep their history, and checks the trajectory that each leaves.

use expect_test::expect;
use serde_json::{Value, json};

use super::recorder::TrajectoryRecorder;
use crate::model::{AgentPrompt, AssistantTurn, ExchangeObserver, Message, ToolCall};

fn says(text: &str) -> Message {
    Message::Assistant(AssistantTurn::new(text.into(), Vec::new()))
}

fn calls(id: &str, tool: &str, arguments: Value) -> Message {
    let call = ToolCall::new(id.into(), tool.into(), arguments.to_string());
    Message::Assistant(AssistantTurn::new(String::new(), vec![call]))
}

fn result(id: &str, text: &str) -> Message {
    Message::ToolResult { call_id: id.into(), text: text.into() }
}

/// Each exchange is a request's messages, and its reply if it got one.
fn recorded(exchanges: &[(&[&Message], Option<&Message>)]) -> String {
    let recorder = TrajectoryRecorder::default();
    for (messages, reply) in exchanges {
        let messages = messages.iter().map(|&message| message.clone()).collect();
        let conversation = recorder.on_request(&AgentPrompt { messages, ..AgentPrompt::default() });
        if let Some(reply) = reply {
            recorder.on_reply(conversation, reply.turn().unwrap(), None);
        }
    }
    let markdown = recorder.finish().markdown();
    markdown.lines().filter(|line| !line.trim().is_empty()).map(|line| format!("{line}\n")).collect()
}

#[test]
fn a_retry_adds_nothing_and_a_trimmed_history_loses_nothing() {
    let task = &Message::user("Task.");
    let first = &calls("a", "shell", json!({"command": "cat big"}));
    let second = &calls("b", "shell", json!({"command": "ls"}));
    let whole = &result("a", "all of it");
    let listing = &result("b", "big");
    let trajectory = recorded(&[
        (&[task], None),
        (&[task], Some(first)),
        (&[task, first, whole], None),
        (&[task, first, whole], Some(second)),
        (&[task, first, &result("a", "[elided]"), second, listing], None),
        (&[&Message::user("So far: read big."), second, listing], Some(&says("Done."))),
    ]);
    expect![[r#"
        Step 1
        > shell: cat big
        all of it
        Step 2
        > shell: ls
        big
        So far: read big.
        Step 3
        Done.
    "#]]
    .assert_eq(&trajectory);
}

#[test]
fn a_conversation_that_a_call_starts_is_its_subagent_even_beside_another() {
    let task = &Message::user("Task.");
    let call = |id: &str, input: &str| ToolCall::new(id.into(), "ask".into(), json!({"input": input}).to_string());
    let both = &Message::Assistant(AssistantTurn::new(
        String::new(),
        vec![call("a", "Count cats."), call("b", "Count dogs.")],
    ));
    let cats = &Message::user("Count cats.");
    let dogs = &Message::user("Count dogs.");
    let ready = &says("Ready.");
    let trajectory = recorded(&[
        (&[task], Some(both)),
        (&[cats], Some(ready)),
        (&[dogs], Some(ready)),
        (&[cats, ready, &Message::user("Tom")], Some(&says("1"))),
        (&[task, both, &result("a", "one cat"), &result("b", "no dog")], Some(&says("Done."))),
    ]);
    expect![[r#"
        Step 1
        > ask: input=Count cats.
            Step 1
            Ready.
            Tom
            Step 2
            1
        one cat
        > ask: input=Count dogs.
            Step 1
            Ready.
        no dog
        Step 2
        Done.
    "#]]
    .assert_eq(&trajectory);
}

#[test]
fn a_command_in_text_is_a_call_and_the_same_result_twice_is_kept_twice() {
    let task = &Message::user("Task.");
    let command = &says("```bash\nmake\n```");
    let ok = &Message::user("ok");
    let trajectory = recorded(&[
        (&[task], Some(command)),
        (&[task, command, ok], Some(command)),
        (&[task, command, ok], Some(&says("Done."))),
    ]);
    assert_eq!(trajectory.matches("> shell: make\nok\n").count(), 2, "{trajectory}");
}

#[test]
fn one_message_that_grows_is_recorded_by_what_it_gains() {
    let trajectory = recorded(&[
        (&[&Message::user("Task.")], Some(&says("read"))),
        (&[&Message::user("Task.\nSaw: first")], Some(&says("again"))),
        (&[&Message::user("Task.\nSaw: first\nSaw: second")], Some(&calls("a", "submit", json!({"as": "is"})))),
    ]);
    expect![[r#"
        Step 1
        read
        Saw: first
        Step 2
        again
        Saw: second
        Step 3
        > submit: as=is
        [the agent showed its model no result of this call]
    "#]]
    .assert_eq(&trajectory);
}
