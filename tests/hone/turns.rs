//! Search episodes are sampled in groups, and each turn is given to a trainer just as it was sent.

use serde_json::{Value, json};

use crate::search::{PAPERS, searcher, with_documents};
use crate::support::{FakeModel, Project, Provider, Reply, assert_contains, calls};

pub(crate) fn json_lines(printed: &str) -> Vec<Value> {
    printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn indexed(project: Project) -> Project {
    let project = with_documents(project);
    project.ok("index docs --name c");
    project
}

#[test]
fn each_request_of_a_group_is_a_row_with_its_reward() {
    let model =
        FakeModel::new(|request| if request.number == 0 { calls("curate", "{broken") } else { searcher(request) });
    let project = indexed(Project::with_model(&model, "", &format!("{PAPERS}\njobs: 1")));
    project.hone("solve tasks.jsonl --samples 2").exits(0);
    let requests = model.requests();
    let rows = json_lines(&project.ok("episodes 1 --turns"));
    assert_eq!(rows.len(), 5);
    assert_eq!(requests.len(), 5, "no selector is paid for");
    for (row, request) in rows.iter().zip(&requests) {
        let mut sent = row["request"].clone();
        sent["messages"] = row["prompt"].clone();
        sent["tools"] = row["tools"].clone();
        assert_eq!(sent, request.body);
        let sampling = ["temperature", "top_p", "top_k", "logprobs", "stream"].map(|field| &sent[field]);
        assert_eq!(json!(sampling), json!([1.0, 1, -1, true, null]));
        assert_eq!(row["group"], "1/papers/q/base1");
        assert_eq!(row["score"]["recall"], 0.5);
    }
    let column = |name: &str| -> Value { rows.iter().map(|row| row[name].clone()).collect() };
    assert_eq!(column("turn"), json!([1, 2, 3, 1, 2]));
    assert_eq!(column("readable"), json!([false, true, true, true, true]));
    assert_eq!(rows[0]["action"]["tool_calls"][0]["function"]["arguments"], "{broken");
    assert_eq!(rows[1]["action"]["tool_calls"][0]["function"]["name"], "search_corpus");
    assert_eq!(rows[4]["reward"], json_lines(&project.ok("episodes 1"))[1]["reward"]);
    assert_eq!(project.ok("episodes 1 --turns --min-recall 0.6"), "");
    for command in ["report 1", "eval 1", "show 1/papers/q"] {
        project.ok(command);
    }

    let _daemon = project.daemon();
    assert_eq!(project.api("GET /v1/streams/1/turns?episode=1/papers/q/base2", ""), (200, json!(rows[3..])));
    project.audit();
}

#[test]
fn rollouts_of_different_harnesses_are_in_different_groups_and_sample_as_usual() {
    let model = FakeModel::new(searcher);
    let project = indexed(Project::with_model(&model, "", PAPERS));
    project.ok("run tasks.jsonl");
    let mut groups: Vec<Value> =
        json_lines(&project.ok("episodes 1 --turns")).iter().map(|row| row["group"].clone()).collect();
    groups.dedup();
    assert_eq!(groups, ["1/papers/q/base1", "1/papers/q/inv1"]);
    assert!(model.requests().iter().all(|request| request.body["logprobs"].is_null()));
}

#[test]
fn ids_and_log_probabilities_are_kept_only_where_the_server_gave_them_all() {
    const VLLM: &str = r#"{"prompt_token_ids": [7, 8, 9], "usage": {"prompt_tokens": 2000, "completion_tokens": 2},
        "choices": [{"message": {"content": "Hm."}, "token_ids": [4, 5], "logprobs": {"content": [{"logprob": -0.5}, {"logprob": -1.5}]}}]}"#;
    const LLAMA_CPP_WITH_A_GAP: &str = r#"{"usage": {"prompt_tokens": 2000, "completion_tokens": 2},
        "choices": [{"message": {"content": "語"}, "logprobs": {"content": [{"id": 5, "logprob": -1.5}]}}]}"#;
    let model = FakeModel::new(|request| Reply::Body(if request.number == 0 { VLLM } else { LLAMA_CPP_WITH_A_GAP }));
    let project = indexed(Project::with_model(&model, "", PAPERS));
    project.ok("solve tasks.jsonl --samples 1");
    let rows = json_lines(&project.ok("episodes 1 --turns"));
    let tokens = |row: &Value| json!([row["prompt_ids"], row["action_ids"], row["logprobs"]]);
    assert_eq!(tokens(&rows[0]), json!([[7, 8, 9], [4, 5], [-0.5, -1.5]]));
    assert_eq!(tokens(&rows[1]), json!([null, null, null]));
    assert_eq!(rows[0]["reward"], -0.5);
}

#[test]
fn a_server_that_refuses_the_fields_for_training_is_asked_without_them() {
    let model = FakeModel::new(|request| {
        if !request.body["top_k"].is_null() {
            Reply::Status(400, "Unknown parameter: 'top_k'.")
        } else if !request.body["logprobs"].is_null() {
            Reply::Status(400, "You are not allowed to request logprobs from this model.")
        } else {
            searcher(request)
        }
    });
    let project = indexed(Project::with_model(&model, "", PAPERS));
    project.hone("solve tasks.jsonl --samples 1").exits(0).says("refuses `top_k`").says("refuses `logprobs`");
    let sent = json_lines(&project.ok("episodes 1 --turns"))[0]["request"].clone();
    assert_eq!(json!([sent["top_k"], sent["logprobs"], sent["top_p"]]), json!([null, null, 1]));
}

#[test]
fn a_teachers_turns_are_translated_for_a_student_with_another_api_or_wire() {
    let model = FakeModel::strict(Provider::Anthropic, searcher);
    let project = Project::for_provider(&model, Provider::Anthropic);
    project.write("hone.yaml", &format!("{}\n{PAPERS}", project.read("hone.yaml")));
    let project = indexed(project);
    project.ok("solve tasks.jsonl");
    let second_turn = |options: &str| json_lines(&project.ok(&format!("episodes 1 --turns {options}"))).remove(1);
    assert_eq!(second_turn("")["prompt"], model.requests()[1].body["messages"]);

    let chat = second_turn("--wire chat");
    assert_eq!(chat["prompt"][2]["role"], "tool");
    assert_eq!(chat["action"]["tool_calls"][0]["function"]["name"], "end_search");
    assert!(chat["request"].is_null());

    let decode = |ids: &Value| {
        let ids: Vec<u32> = serde_json::from_value(ids.clone()).unwrap();
        tiktoken_rs::o200k_harmony_singleton().decode(&ids).unwrap()
    };
    let harmony = second_turn("--wire harmony");
    assert_contains(decode(&harmony["prompt"]), "<|start|>functions.search_corpus to=assistant");
    let call =
        r#"to=functions.end_search<|channel|>commentary <|constrain|>json<|message|>{"reasoning": "Done."}<|call|>"#;
    assert!(decode(&harmony["action"]).ends_with(call));
}

#[test]
fn an_episode_that_saw_a_secret_is_left_out_and_one_without_labels_has_no_reward() {
    let model = FakeModel::new(searcher);
    let project = with_documents(Project::with_model(&model, "", PAPERS));
    let key = format!("ghp_{}", "aB3dE6gH9jK2".repeat(3));
    project.write("docs/a_keeper.md", &format!("The keeper wrote down {key} for later."));
    project.write("tasks.jsonl", r#"{"domain": "papers", "prompt": "Who?"}"#);
    project.ok("index docs --name c");
    project.ok("solve tasks.jsonl");
    assert_eq!(project.hone("episodes 1 --turns").exits(0).says("left out 1 episode").stdout, "");
    let rows = json_lines(&project.ok("episodes 1 --turns --with-secrets"));
    assert_contains(rows[1]["prompt"].to_string(), &key);
    assert!(rows[1]["reward"].is_null());

    project.write("tasks.jsonl", r#"{"domain": "other", "prompt": "Who?"}"#);
    project.hone("solve tasks.jsonl --samples 2").exits(2).says("the domain `other` does not search");
    project.ok("solve tasks.jsonl");
    project.hone("episodes 2 --turns").exits(2).says("stream 2 has no turns");
}
