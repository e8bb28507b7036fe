//! What the editors and the selector are shown is short, and does not mislead them.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tiktoken_rs::o200k_base_singleton;

use crate::outside::required_env;
use crate::support::{FakeModel, Project, Reply, Request, assert_contains, calls, says, sensible};

/// Each pair of real runs is listed with lines that decide why one of them passed and the other failed.
const PAIRS: [(&str, &[&str]); 3] = [
    ("cancel-async-tasks.mini-swe-agent", &["if not task.done():", "worker.cancelling() == 0"]),
    ("kv-store-grpc.mini-swe-agent", &["int32 val = 2;", "int64 value = 2;"]),
    ("pytorch-model-cli.terminus-2", &["model.load_state_dict", "[[0.0] * 784"]),
];

fn last_prompt(model: &FakeModel, role: &str) -> String {
    model.requests().iter().rfind(|request| request.role() == role).unwrap().text()
}

/// Returns the prompt of an editor whose two references are the recorded runs in `folder`.
fn prompt_over_recorded_runs(folder: &Path, limits: &str) -> String {
    let model = FakeModel::new(sensible);
    let settings =
        format!("executor: {{kind: command, run: [sh, agent.sh, base1.json, base2.json]}}\nlimits: {limits}");
    let project = Project::with_model(&model, "context: 200000", &settings);
    let replay = r#"label=$(sed 's/.*"label":"\([a-z0-9]*\)".*/\1/'); echo Done.
        case $label in base1) cp "$1" "$HONE_TRAJECTORY" ;; base2) cp "$2" "$HONE_TRAJECTORY" ;; esac"#;
    project.write("agent.sh", replay);

    let mut files: Vec<PathBuf> = folder.read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    files.retain(|file| file.to_str().unwrap().ends_with(".trial.json"));
    files.sort();
    let mut prompt = Value::Null;
    for (file, label) in files.iter().zip(["base1", "base2"]) {
        let trial: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        project.write(&format!("{label}.json"), &trial["trajectory"].to_string());
        prompt = trial["trajectory"]["steps"][0]["message"].clone();
    }
    project.rows([json!({"prompt": prompt})]).ok("run tasks.jsonl --k 2");
    last_prompt(&model, "propose")
}

/// This test prints its figures, for a person to read with `--nocapture`.
#[test]
#[ignore = "needs HONE_TEST_DATA"]
fn real_pairs_take_half_of_an_editors_tokens_and_keep_the_lines_that_decide() {
    let pairs = PathBuf::from(required_env("HONE_TEST_DATA")).join("trajectories/pairs");
    let tokens = |text: &str| o200k_base_singleton().encode_ordinary(text).len();
    let mut all_whole = 0;
    let mut all_short = 0;
    for (name, deciding_lines) in PAIRS {
        let whole = prompt_over_recorded_runs(&pairs.join(name), "{trajectory_chars: 1000000}");
        let short = prompt_over_recorded_runs(&pairs.join(name), "{}");
        println!("{name}: {} tokens, where whole trajectories take {}", tokens(&short), tokens(&whole));
        for line in deciding_lines {
            assert_contains(&short, line);
        }
        assert_eq!(short.matches("\nStep ").count(), whole.matches("\nStep ").count());
        all_whole += tokens(&whole);
        all_short += tokens(&short);
    }
    assert!(all_short * 2 <= all_whole, "{all_short} of {all_whole}");
}

#[test]
fn an_editor_is_shown_a_long_trajectory_shortened_and_can_read_it_whole() {
    let model = FakeModel::new(|request| match (request.role().as_str(), request.turn()) {
        ("rollout", 0) => calls("shell", json!({"command": "seq 100000 103000"})),
        ("propose", 0) => calls("shell", json!({"command": "grep 101500 evidence/rollouts/base1/trajectory.md"})),
        _ => sensible(request),
    });
    let project = Project::with_model(&model, "", "");
    project.replace("hone.yaml", "max_steps: 1", "max_steps: 3");
    project.ok("run tasks.jsonl");
    let requests = model.requests();
    let proposal =
        |turn| requests.iter().find(|request| request.role() == "propose" && request.turn() == turn).unwrap();
    assert_contains(proposal(0).text(), "103000");
    assert!(!proposal(0).text().contains("101500"));
    assert_contains(proposal(1).last_message(), "101500");
}

#[test]
fn a_probe_that_was_not_edited_counts_as_one_more_reference() {
    let model = FakeModel::new(|request| match request.role().as_str() {
        "rollout" => says(format!("Wording {}.", request.number)),
        "propose" if request.text().contains("what the agent knows") => says(json!({"notes": "Nothing is wrong."})),
        _ => sensible(request),
    });
    Project::with_model(&model, "", "").ok("run tasks.jsonl");
    let prompt = last_prompt(&model, "compose");
    let message_change = prompt.lines().find(|line| line.starts_with("- inv1.") && line.contains("final message"));
    assert_contains(message_change.unwrap(), "[noise]");
}

#[test]
fn of_two_deliverables_that_differ_only_in_wording_the_clearly_cheaper_wins() {
    for (edited_tokens, winner) in [(2000, "base1"), (900, "base1"), (400, "final1")] {
        let model = FakeModel::new(move |request| match request.role().as_str() {
            "rollout" if request.text().contains("Be exact.") => {
                Reply::Costing(10, edited_tokens, Box::new(says("exactly 4")))
            }
            "rollout" => Reply::Costing(10, 1000, Box::new(says("4"))),
            "choose" => {
                // The selector likes the edited harness's wording best, in either order.
                let is_first = request.text().contains("A/answer.md\n```\nexactly");
                let [choice, other] = if is_first { ["A", "B"] } else { ["B", "A"] };
                says(json!({"reason": "Both say 4.", "choice": choice, "as_good": [other]}))
            }
            _ => sensible(request),
        });
        let project = Project::with_model(&model, "", "");
        let report = project.json("run tasks.jsonl");
        assert_eq!(report["tasks"][0]["delivered"]["rollout"], winner, "{edited_tokens}");
        assert_contains(project.ok("show 1/d/t1/select"), "differ only in wording");
    }
}

#[test]
fn entries_that_adopted_the_same_harness_are_shown_as_one_change() {
    let model = FakeModel::new(|request| match request.role().as_str() {
        "record" => {
            let lesson = if request.text().contains("No entries yet.") { "Be precise." } else { "Guessing loses." };
            says(
                json!({"edits": [], "lesson": {"cue": "Sums", "lesson": lesson, "evidence": "inv1.1", "confidence": "low"}}),
            )
        }
        _ => sensible(request),
    });
    Project::with_model(&model, "", "window: 1").tasks(3).ok("run tasks.jsonl");
    let prompt = last_prompt(&model, "propose");
    assert_eq!(prompt.matches("/EXPERIENCE.md\n").count(), 1);
    for part in ["This is the very same change as d/t", "Be precise.", "Guessing loses."] {
        assert_contains(&prompt, part);
    }
}

#[test]
fn a_session_with_tools_that_twice_breaks_its_schema_is_then_held_to_it() {
    let is_held_to_schema = |request: &Request| request.body["response_format"].is_object();
    let model = FakeModel::new(move |request| match request.role().as_str() {
        "choose" if !is_held_to_schema(request) => says(json!({"name": "shell", "arguments": {}})),
        _ => sensible(request),
    });
    let project = Project::with_model(&model, "", "");
    project.replace("hone.yaml", "max_steps: 1", "max_steps: 3");
    assert_eq!(project.json("run tasks.jsonl")["tasks"][0]["delivered"]["answer"], "exactly 4");
}

#[test]
fn an_entry_whose_edits_were_reviewed_is_shown_without_its_list_of_attempts() {
    let model = FakeModel::new(|request| match request.role().as_str() {
        "record" => {
            let review = json!({"candidate": "inv1", "component": "system.md", "change": "A rule.", "observed": "It was obeyed.", "verdict": "helped"});
            says(json!({"edits": [review], "lesson": null}))
        }
        _ => sensible(request),
    });
    let project = Project::with_model(&model, "", "window: 1").tasks(2);
    project.ok("run tasks.jsonl");
    assert_contains(project.read("library/d/t1/EXPERIENCE.md"), "It guessed.");
    let prompt = last_prompt(&model, "propose");
    assert_contains(&prompt, "It was obeyed.");
    assert!(!prompt.contains("It guessed."));
}

#[test]
fn a_tie_that_is_called_in_one_order_only_is_no_win() {
    let model = FakeModel::new(|request| match request.role().as_str() {
        "choose" if request.text().contains("A/answer.md\n```\nabout") => {
            says(json!({"reason": "Both say 4.", "choice": "A", "as_good": ["B"]}))
        }
        _ => sensible(request),
    });
    let report = Project::with_model(&model, "", "").json("run tasks.jsonl");
    assert_eq!(report["tasks"][0]["delivered"]["rollout"], "base1");
}
