//! A model writes search tasks from a corpus.

use serde_json::json;

use crate::search::{PAPERS, searcher};
use crate::support::{FakeModel, Project, Reply, Request, assert_contains, says};
use crate::turns::json_lines;

/// Indexes pairs of documents that share a name, and one document that shares no word with another.
fn project_with_pairs(model: &FakeModel, pairs: usize) -> Project {
    let project = Project::with_model(model, "", PAPERS);
    for number in 0..pairs {
        project.write(
            &format!("docs/built{number}.txt"),
            &format!("Shipyard{number} was the maker{number} of vessel{number}."),
        );
        project
            .write(&format!("docs/sunk{number}.txt"), &format!("Storm{number} was the end{number} of vessel{number}."));
    }
    project.write("docs/alone.txt", "Rye bread keeps well.");
    project.ok("index docs --name c");
    project
}

fn passage(request: &Request, letter: &str) -> String {
    let text = request.text();
    let (_, section) = text.split_once(&format!("## Passage {letter}")).unwrap();
    section.split("```").nth(1).unwrap().trim().to_owned()
}

/// Asks about the first two passages, and changes the case of one quotation.
fn question_writer(request: &Request) -> Reply {
    if request.role() != "write" {
        return searcher(request);
    }
    let [first, second] = ["A", "B"].map(|letter| passage(request, letter));
    let evidence = json!([{"document": "A", "quote": first.to_uppercase()}, {"document": "B", "quote": second}]);
    says(json!({"evidence": evidence, "question": format!("What else is known? {first}"), "answer_in": "B"}))
}

#[test]
fn questions_join_linked_documents_go_on_where_they_stopped_and_serve_as_tasks() {
    let model = FakeModel::new(question_writer);
    let project = project_with_pairs(&model, 3);
    project.hone("questions --corpus c --out q.jsonl --count 2").exits(0).says("holds 2 tasks, model-labelled by");
    let edited = project.read("q.jsonl").replacen("What else", "What more", 1);
    project.write("q.jsonl", edited.trim_end());
    project
        .hone("questions --corpus c --out q.jsonl --count 50")
        .exits(0)
        .says("holds 6 tasks")
        .says("Every document has been tried");
    assert_eq!(model.requests().len(), 6, "the lone document is not sent, and no other is sent twice");
    assert!(project.read("q.jsonl").starts_with(&edited));
    for task in json_lines(&project.read("q.jsonl")) {
        let [first, second] = [0, 1].map(|index| task["relevant"][index].as_str().unwrap());
        assert_eq!(first.trim_start_matches(char::is_alphabetic), second.trim_start_matches(char::is_alphabetic));
        assert_eq!(task["gold"], json!([second]));
    }

    project.ok("run q.jsonl --limit 1");
    project.ok("evolve q.jsonl --limit 1");
    assert_contains(project.json("eval 1")["warnings"].to_string(), "the grades of 1 task are model-labelled");
    assert!(model.requests()[6..].iter().all(|request| !request.text().contains("SHIPYARD")), "a label was shown");
    project.audit();
}

#[test]
fn a_document_is_tried_once_although_the_server_rejects_it_or_its_id_changes() {
    let model = FakeModel::new(|request| {
        if request.text().contains("vessel0") { Reply::Status(400, "invalid input") } else { question_writer(request) }
    });
    let project = project_with_pairs(&model, 2);
    project.hone("questions --corpus c --out q.jsonl").exits(0).says("rejected this one").says("holds 2 tasks");
    // With an embedder, the corpus is numbered anew.
    project.write("hone.yaml", &(project.read("hone.yaml") + "\ncorpora: {c: {embedder: fake}}"));
    project.write("docs/a.txt", "A museum now shows vessel1.");
    project.ok("index docs --name c");
    let tried = project.json("questions --corpus c --out q.jsonl")["tried"].clone();
    assert_eq!(tried.as_array().unwrap().len(), 1);
    assert_eq!(tried[0]["document"], "a.txt");
}

#[test]
fn invented_evidence_gives_no_task_and_a_model_that_always_invents_is_stopped() {
    let model = FakeModel::new(|request| {
        let evidence = json!([{"document": "A", "quote": passage(request, "A")}, {"document": "B", "quote": "It was painted green."}]);
        says(json!({"evidence": evidence, "question": "Which colour?", "answer_in": "B"}))
    });
    let project = project_with_pairs(&model, 25);
    project.hone("questions --corpus c --out q.jsonl").exits(1).says("times in a row").says("not in the document");
    assert!(model.requests().len() <= 32);
    assert_eq!(project.read("q.jsonl"), "");
}

#[test]
fn nothing_is_spent_past_the_cap_or_on_tasks_that_could_not_be_used() {
    let model = FakeModel::new(question_writer);
    let project = project_with_pairs(&model, 2);
    project.hone("questions --corpus c --out q.jsonl --max-usd 0.000001").exits(5);
    project.write("mine.jsonl", "{\"prompt\": \"Mine.\"}\n");
    project.hone("questions --corpus c --out mine.jsonl").exits(2).says("no .mine.jsonl.tried beside it");
    project.hone("questions --corpus c --out q.jsonl --documents 0").exits(2).says("from 1 to 8");
    project.ok("index docs --name other");
    project.hone("questions --corpus other --out q.jsonl").exits(2).says("no domain searches the corpus `other`");
    assert!(model.requests().is_empty());
}
