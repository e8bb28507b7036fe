//! Search against real outside programs, which `scripts/test-extended` installs.

use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::outside::{required_env, run_to_success};
use crate::search::{prefers_the_ferry, with_documents};
use crate::support::{ChildProcess, FakeModel, Project, assert_contains, calls, free_port, says, wait_until};
use crate::turns::json_lines;

/// Returns the settings of a model whose server hone starts with this command. `PORT` stands for a free port.
fn served_model(command: &[&str]) -> Value {
    let port = free_port().to_string();
    let command: Vec<String> = command.iter().map(|word| word.replace("PORT", &port)).collect();
    json!({"url": format!("http://127.0.0.1:{port}/v1"), "name": "m", "serve": command})
}

#[test]
#[ignore = "needs openai-harmony"]
fn harmony_episodes_go_through_the_loop_against_a_server_that_reads_them_with_the_official_package() {
    let helper = FakeModel::new(|request| {
        if request.text().contains("Claim: ") { says("Yes. It says so.") } else { prefers_the_ferry(request) }
    });
    let mut project = with_documents(Project::empty());
    project.env.insert("TIKTOKEN_ENCODINGS_BASE".into(), required_env("TIKTOKEN_ENCODINGS_BASE"));
    let server = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/harmony_server.py");
    let tools = concat!(env!("CARGO_MANIFEST_DIR"), "/templates/search-tools.json");
    let harmony_model = served_model(&[&required_env("HONE_TEST_HARMONY_PYTHON"), server, "PORT", tools]);
    let settings = json!({
        "models": {"h1": harmony_model, "helper": {"url": helper.url, "name": "helper"}},
        "executor": {"kind": "harness1", "model": "h1", "wire": "harmony", "verifier": "helper", "corpus": "c"},
        "editor": {"model": "helper", "max_steps": 1},
    });
    project.write("hone.yaml", &settings.to_string());
    project.ok("index docs --name c");
    project.hone("run tasks.jsonl").exits(0).says("adopted/papers/q").says("[very_high] a_keeper.md");
    let episode = project.json("show 1/papers/q/final1");
    assert_eq!(episode["summary"], "finished");
    assert_eq!(episode["trajectory"]["extra"]["search"]["tools"], 7);
    assert_contains(episode["trajectory"].to_string(), "verdict: yes");
    assert_contains(episode["trajectory"].to_string(), "<|end|><|start|>system");

    project.hone("doctor").says("it reads and writes Harmony's token ids");
    project.ok("solve tasks.jsonl --samples 1");
    let sent = json_lines(&project.ok("episodes 2 --turns"));
    assert_eq!(sent[0]["request"]["top_p"], 1);
    assert_eq!(sent[0]["logprobs"].as_array().unwrap().len(), sent[0]["action"].as_array().unwrap().len());
    let translated = json_lines(&project.ok("episodes 2 --turns --wire chat"));
    assert_eq!(translated[0]["action"]["tool_calls"][0]["function"]["name"], "search_corpus");
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_real_model_that_does_not_fit_its_wire_is_found_before_anything_is_spent() {
    let project = with_documents(Project::empty());
    let (server, gguf) = (required_env("HONE_TEST_LLAMA_SERVER"), required_env("HONE_TEST_GGUF"));
    // This model's own chat template has no place for tools.
    let mut model = served_model(&[&server, "-m", &gguf, "-c", "2048", "--host", "127.0.0.1", "--port", "PORT"]);
    model["max_output"] = 16.into();
    model["name"] = "harness-1".into();
    let executor = json!({"kind": "harness1", "wire": "harmony", "corpus": "c"});
    project.write("hone.yaml", &json!({"models": {"small": model}, "executor": executor}).to_string());
    project.ok("index docs --name c");
    project.hone("solve tasks.jsonl").exits(4).says("does not read the `harmony` wire");
    assert_eq!(project.json("status")["today"]["requests"], 0);
    project.hone("doctor").exits(1).says("its tokenizer gives other ids");

    project.replace("hone.yaml", "harmony", "chat");
    project.hone("doctor").exits(1).says("leaves the tools out of the prompt").says("set `wire: harmony`");
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_real_embedder_and_reranker_find_what_shares_no_word_with_the_query() {
    let model = FakeModel::new(|request| {
        if request.turn() == 0 {
            calls("search_corpus", json!({"query": "morning boat departure"}))
        } else {
            says("Done.")
        }
    });
    let project = with_documents(Project::empty());
    let llama_server = required_env("HONE_TEST_LLAMA_SERVER");
    let encoder = |file_variable, role_flag| {
        served_model(&[
            &llama_server,
            "-m",
            &required_env(file_variable),
            role_flag,
            "--host",
            "127.0.0.1",
            "--port",
            "PORT",
        ])
    };
    let embedder = encoder("HONE_TEST_EMBEDDER", "--embeddings");
    let reranker = encoder("HONE_TEST_RERANKER", "--rerank");
    let settings = json!({
        "models": {"agent": {"url": model.url, "name": "a"}, "embed": embedder, "rank": reranker},
        "executor": {"model": "agent"},
        "editor": {"model": "agent"},
        "corpora": {"c": {"embedder": "embed", "reranker": "rank"}},
    });
    project.write("hone.yaml", &settings.to_string());
    project.write("harness/system.md", "");
    // This document has more tokens than an embedder or a reranker takes at once.
    project.write("docs/long.txt", &"7 q. ".repeat(470));
    let _daemon = project.daemon();
    project.ok("index docs --name c");
    assert_contains(project.ok("search 'When does it leave?' --corpus c"), "1. [fair] c.pdf");
    project.hone("doctor").exits(0).says("it gives vectors").says("it gives scores");
}

#[test]
#[ignore = "needs Chroma"]
fn a_real_chroma_collection_serves_as_the_corpus() {
    let model = FakeModel::new(|request| match request.turn() {
        0 => calls("search_corpus", json!({"query": "boat"})),
        1 => {
            let text = request.text();
            let first_document_id = text.split("# DOCUMENT ID: ").nth(1).unwrap().split(' ').next();
            calls("read_document", json!({"doc_id": first_document_id}))
        }
        2 => calls("grep_corpus", json!({"pattern": "R[xy]e"})),
        _ => says("Done."),
    });
    let port = free_port().to_string();
    let chroma_bin = required_env("HONE_TEST_CHROMA_BIN");
    let corpora =
        format!("corpora: {{c: {{embedder: fake, chroma: {{url: 'http://127.0.0.1:{port}', collection: papers}}}}}}");
    let project = Project::with_model(&model, "", &corpora);
    let chroma = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(format!("{chroma_bin}/{program}"));
        command
            .args(arguments)
            .current_dir(&project.root)
            .env_clear()
            .env("HOME", &project.root)
            .env("ANONYMIZED_TELEMETRY", "False");
        command
    };
    let _server = ChildProcess::spawn(
        chroma("chroma", &["run", "--host", "127.0.0.1", "--port", &port, "--path", "db"]),
        &project.root,
    );
    wait_until("Chroma listens", || TcpStream::connect(format!("127.0.0.1:{port}")).is_ok());
    project.hone("search boats --corpus c").exits(2).says("the Chroma collection `papers` cannot be read");

    let fill_script = "import chromadb, sys
chromadb.HttpClient('127.0.0.1', int(sys.argv[1])).create_collection('papers', embedding_function=None).add(
    ids=['time_table_1', 'time_table_0', 'loose'], documents=['The ferry sails.', 'Sailings. ', 'Rye bread.'],
    embeddings=[[1, 0], [0.1, 1], [0, 1]], metadatas=[{'source': 'time_table', 'page': 4}, {'source': 'time_table'}, None])";
    run_to_success(&mut chroma("python", &["-c", fill_script, &port]));
    assert_contains(project.ok("search boats --corpus c"), "1. [fair] time_table, page 4");
    let last_prompt = model.requests()[3].text();
    assert_contains(&last_prompt, "Sailings. The ferry sails.");
    assert_eq!(last_prompt.matches("Rye bread.").count(), 2);
}
