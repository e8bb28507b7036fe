//! Sessions that share a prefix start so that the later ones find it cached.

use std::time::Duration;

use serde_json::json;

use crate::support::{FakeModel, Project, Reply, Request, sensible};

/// Returns the most editors that were ever at their model together, in a task at k = 2 with this prompt.
fn most_editors_at_once(editors: &FakeModel, prompt: &str) -> usize {
    let others = FakeModel::new(sensible);
    let project = Project::with_model(&others, "", "").rows([json!({"prompt": prompt})]);
    project.replace(
        "hone.yaml",
        "models:\n",
        &format!("models:\n  editor: {{url: '{}', name: editor}}\n", editors.url),
    );
    let roles = "executor: {model: fake}\nselector: {model: fake}\nreflector: {model: fake}\neditor: {model: editor,";
    project.replace("hone.yaml", "\neditor: {", &format!("\n{roles} "));
    project.ok("run tasks.jsonl --k 2");
    editors.most_in_flight()
}

fn slow_to_propose(request: &Request) -> Reply {
    let delay = if request.role() == "propose" { Duration::from_secs(2) } else { Duration::ZERO };
    Reply::After(delay, Box::new(sensible(request)))
}

#[test]
fn with_a_long_prefix_one_proposer_goes_first_and_the_other_three_follow_together() {
    assert_eq!(most_editors_at_once(&FakeModel::new(slow_to_propose), &"Add 2 and 2. ".repeat(1000)), 3);
    assert_eq!(most_editors_at_once(&FakeModel::new(slow_to_propose), "Add 2 and 2."), 4);
}

#[test]
fn on_llama_cpp_they_go_one_at_a_time() {
    assert_eq!(most_editors_at_once(&FakeModel::like_llama_cpp(slow_to_propose), "Add 2 and 2."), 1);
}
