//! A user's own verdict on a duel counts in its trial.

use regex::Regex;
use serde_json::{Value, json};

use crate::evolve::{learns_to_be_exact, project_with_trial};
use crate::support::{FakeModel, Project, Reply, Request, Ui, assert_contains, says};

/// The selector always takes the first deliverable, so it leaves every duel undecided once there is a challenger.
fn undecided_in_duels(request: &Request) -> Reply {
    if request.role() == "choose" && request.text().contains("Duel") {
        return says(json!({"reason": "It is first.", "choice": "A"}));
    }
    learns_to_be_exact(request)
}

/// Returns the project and the report of a stream that began with duels.
fn project_with_duels(model: &FakeModel) -> (Project, Value) {
    let rows = (0..40).map(|number| json!({"id": format!("duel{number}"), "prompt": format!("Duel {number}.")}));
    let project = project_with_trial(model).rows(rows);
    let report = project.json("evolve tasks.jsonl --learn 20");
    assert!(report["learning"]["duels"].as_u64().unwrap() >= 14, "{}", report["learning"]);
    (project, report)
}

#[test]
fn a_verdict_replaces_the_duels_score_and_an_earlier_verdict() {
    let model = FakeModel::new(undecided_in_duels);
    let (project, report) = project_with_duels(&model);
    let before = &report["champions"][0]["trial"];
    let verdict =
        |winner: &str| project.json(&format!("verdict {}/d/duel0 {winner}", report["stream"]))["trial"].take();
    let evidence = |trial: &Value| trial["evidence"].as_f64().unwrap();

    let won = verdict("challenger");
    assert!(evidence(&won) > evidence(before));
    assert_eq!(won["duels"]["ties"].as_u64().unwrap() + 1, before["duels"]["ties"]);
    assert!(evidence(&verdict("champion")) < evidence(before));
    let tied = verdict("tie");
    assert!((evidence(&tied) - evidence(before)).abs() < 1e-9);
    assert_eq!([&tied["duels"]["ties"], &tied["duels"]["by_user"]], [&before["duels"]["ties"], &json!(1)]);

    project.hone("verdict 1/d/0-0 tie").exits(2).says("is not a finished duel");
    project.hone("verdict 1 tie").exits(2).says("a verdict is on one task");
    project.audit();
}

#[test]
fn verdicts_that_are_given_blind_in_the_dashboard_promote_a_challenger() {
    let model = FakeModel::new(undecided_in_duels);
    let (project, report) = project_with_duels(&model);
    let ui = Ui::start(&project);
    assert_contains(ui.get(&format!("champions/{}", report["stream"])).text, "/duels/d\"");
    let action = Regex::new(r#"action="/\w+/(duels/d/\d+)""#).unwrap();
    let mut sides_chosen = String::new();
    let mut page = ui.get("duels/d").text;
    while let Some(duel) = action.captures(&page).map(|found| found[1].to_owned()) {
        assert!(!page.contains("base1") && !page.contains("/challenger"), "{page}");
        let side = if ui.get(&format!("{duel}/A/download")).text == "exactly 4" { "A" } else { "B" };
        assert_eq!(page.find("exactly 4") < page.find("about 4"), side == "A");
        sides_chosen += side;
        page = ui.post(&duel, &format!("better={side}")).text;
        if sides_chosen.len() == 1 {
            let again = format!("?again={}", duel.rsplit('/').next().unwrap());
            assert_contains(&page, &again);
            assert_contains(ui.get(&format!("duels/d{again}")).text, &format!("{duel}\""));
        }
    }
    assert!(sides_chosen.contains('A') && sides_chosen.contains('B'), "{sides_chosen}");
    // All 40 tasks ran with the old champion, whichever duel decided the trial.
    assert_contains(&page, "<dt>After task 40</dt>");
    assert_contains(&page, "hone promote --champion d");
    assert_contains(ui.get("duels/d").text, "No challenger is on trial");
    assert_contains(project.shell("library", "git log -1 champion/d").replace("\n    ", " "), "You scored");
    project.hone(&format!("verdict {}/d/duel0 tie", report["stream"])).exits(2).says("still on trial");
}
