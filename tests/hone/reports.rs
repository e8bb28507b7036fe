//! The terminal, the HTML report and the dashboard show names, costs and changes accurately, and agree with each other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::{FakeModel, Project, Reply, Ui, assert_contains, says, sensible, wait_until};

#[test]
fn names_appear_as_they_were_typed_and_can_be_searched() {
    let names = [("Quotes", "REQ-1000"), ("会計", "請求書の確認"), ("Счета", "Été 2026")];
    let model = FakeModel::new(sensible);
    let project = Project::with_model(&model, "", "")
        .rows(names.map(|(domain, id)| json!({"domain": domain, "id": id, "answer": 4})));
    let run = project.hone("run tasks.jsonl -v").exits(0);
    project.ok("report --html report.html");
    let ui = Ui::start(&project);
    for (domain, id) in names {
        assert_contains(&run.stderr, &format!("{domain}/{id} base1: finished"));
        for listing in [&run.stdout, &project.ok("show 1"), &project.ok("library list"), &project.read("report.html")] {
            assert_contains(listing.replace("&#x2F;", "/"), &format!("{domain}/{id}"));
        }
        assert_contains(project.ok("eval 1"), domain);
        project.hone(&format!("show '1/{domain}/{id}'")).exits(0).says(id);
        project.hone(&format!("diff '{domain}/{id}'")).exits(0).says("+Be exact.");
    }
    for (query, found) in [("req-1000", "REQ-1000"), ("請求書", "請求書の確認"), ("счета/e\u{301}té", "Été 2026")]
    {
        for page in ["streams/1", "library"] {
            let text = ui.get(&format!("{page}?q={query}")).text;
            assert_eq!(text.matches("<th scope=\"row\" class=\"name\">").count(), 1, "{page}: {query}");
            assert_contains(text, &format!(">{found}</a><small>"));
        }
    }
    let slug = regex::Regex::new(r">[^<]*(req-1000-[0-9a-f]{8})[^<]*<").unwrap();
    for (path, page) in ui.crawl().iter().filter(|(path, _)| !path.contains("download")) {
        // The name of a git branch is the one place where a person needs to see the slug.
        assert!(slug.find_iter(&page.text).all(|text| text.as_str().contains("adopted")), "{path}");
    }
}

#[test]
fn a_sequential_task_shows_its_whole_adopted_change() {
    let skill = r"---\nname: sums\ndescription: For sums.\n---\nAdd.\n";
    let editor = format!(
        r#"case $request in
        *'"label":"inv1"'*) mkdir -p .harness/skills/sums; printf -- '{skill}' > .harness/skills/sums/SKILL.md ;;
        *'"label":"final2"'*) take inv2; exit ;;
        *'"label":"final3"'*) take inv3; exit ;;
        esac
        case $role in select) echo "{{\"reason\": \"r\", \"choice\": \"$(basename $(dirname $(grep -l final3 evidence/deliverables/*/answer.md)))\"}}"; exit ;; esac"#
    );
    let agent = r#"sed 's/.*"label":"\([a-z0-9]*\)".*/\1/'; echo '{"steps": [{"source": "agent", "message": "m"}]}' > $HONE_TRAJECTORY"#;
    let project = Project::scripted(agent, &editor, "mode: sequential\nk: 3");
    let task = project.json("run tasks.jsonl")["tasks"][0].clone();
    assert_eq!(task["fallbacks"], json!({}));
    assert_eq!(task["delivered"]["rollout"], "final3");
    assert_eq!(task["learned"]["unused"], json!(["skills/sums"]));
    let page = Ui::start(&project).get("tasks/1/d/t1").text;
    let (_, after_heading) = page.split_once("Adopted change").unwrap();
    let (adopted_section, _) = after_heading.split_once("</section>").unwrap();
    assert_contains(adopted_section, "For sums.");
    assert_contains(adopted_section, "not used");
}

#[test]
fn what_an_agent_spends_past_the_meter_is_unknown_and_cannot_be_capped() {
    for sandbox in ["{network: open}", "{kind: none}"] {
        let project = Project::scripted("echo 4", "", &format!("sandbox: {sandbox}"));
        for cap in ["--max-usd 5", "--max-tokens 100"] {
            project.hone(&format!("solve tasks.jsonl {cap}")).exits(2).says("a cap cannot be kept");
        }
        let printed = project.ok("solve tasks.jsonl") + &project.ok("status") + &project.ok("show 1/d/t1");
        assert_contains(&printed, "unknown");
        assert!(!printed.contains("$0.00"), "{printed}");
        assert!(!printed.contains("no model requests"), "{printed}");
        assert!(project.json("report")["usd"].is_null());
        assert!(project.json("status")["today"]["usd"].is_null());
        assert!(Ui::start(&project).crawl().iter().all(|(_, page)| !page.text.contains("$0.00")));
    }
}

#[test]
fn the_pages_show_the_uncertain_dollars_that_the_terminal_does() {
    let model =
        FakeModel::new(|request| if request.number == 0 { Reply::Status(504, "timed out") } else { sensible(request) });
    let project = Project::with_model(&model, "", "executor: {model: fake}");
    project.replace(
        "hone.yaml",
        "editor: {",
        &format!("  free: {{url: '{}', name: free}}\neditor: {{model: free, ", model.url),
    );
    let printed = project.ok("run tasks.jsonl");
    let spent_line = printed.lines().find_map(|line| line.trim().strip_prefix("spent")).unwrap();
    let spent = spent_line.trim().split(", for").next().unwrap();
    assert!(spent.ends_with("uncertain + unpriced"), "{spent}");
    project.ok("report --html report.html");
    let ui = Ui::start(&project);
    for page in [ui.get("").text, ui.get("streams/1").text, ui.get("tasks/1/d/t1").text, project.read("report.html")] {
        assert_contains(page, spent);
    }
}

#[test]
fn a_second_click_does_nothing_more_and_is_no_error() {
    let is_declining = Arc::new(AtomicBool::new(false));
    let model = FakeModel::new({
        let is_declining = is_declining.clone();
        move |request| {
            if is_declining.load(Ordering::SeqCst) {
                Reply::Status(400, "content_policy_violation")
            } else {
                sensible(request)
            }
        }
    });
    let project = Project::with_model(&model, "", "").tasks(2);
    project.ok("run tasks.jsonl");
    let ui = Ui::start(&project);
    ui.post("library/d/t1/propose", "");
    for (action, form, confirmation) in [
        ("apply", "proposal=1", "It is merged"),
        ("note", "text=Mind+it", "The note is added"),
        ("retract", "proposal=1", "It is taken out"),
    ] {
        for _ in 0..2 {
            let page = ui.post(&format!("library/d/t1/{action}"), form);
            assert_eq!(page.status, 200, "{}", page.text);
            assert_contains(page.text, confirmation);
        }
    }
    assert_eq!(project.read("library/d/NOTES.md").matches("Mind it").count(), 1);

    is_declining.store(true, Ordering::SeqCst);
    project.hone("solve tasks.jsonl").exits(4);
    is_declining.store(false, Ordering::SeqCst);
    let earlier_requests = model.requests().len();
    for _ in 0..2 {
        assert_eq!(ui.post("streams/2/retry", "").status, 200);
    }
    wait_until("the retry has ended", || project.json("report 2")["state"] == "done");
    assert_eq!(ui.post("streams/2/retry", "").status, 200);
    assert_eq!(model.requests().len(), earlier_requests + 2);
}

#[test]
fn undo_on_an_entrys_page_shows_all_that_will_go_first() {
    let model = FakeModel::new(|request| match request.role().as_str() {
        "distil" => says(json!({"edits": [{"path": "system.md", "old": "", "new": "From both.\n"}], "notes": "n"})),
        _ => sensible(request),
    });
    let project = Project::with_model(&model, "", "").tasks(2);
    project.ok("run tasks.jsonl");
    project.ok("promote --domain d");
    let page = Ui::start(&project).post("library/d/t2/undo", "").text;
    assert_contains(&page, "the change of all 2 entries goes");
    assert_contains(&page, "From both.");
    assert_eq!(project.read("harness/system.md"), "From both.\n");
}

#[test]
fn revoking_in_an_experiment_says_that_main_still_serves_the_entry() {
    let project = Project::scripted("echo 4", "", "");
    project.ok("run tasks.jsonl");
    project.ok("run tasks.jsonl --experiment x");
    assert_contains(Ui::start(&project).get("library/d/t1?experiment=x").text, "still serves it, main included");
    project.hone("library revoke d/t1 --experiment x").exits(0).says("in the experiment x; other branches still serve");
    assert_eq!(project.json("run tasks.jsonl")["tasks"][0]["served"], json!(["d/t1"]));
}

#[test]
fn a_task_that_two_streams_left_ungraded_counts_once() {
    let project = Project::scripted("echo 4", "", "").rows((0..12).map(|_| json!({"grader": "true"})));
    for seed in 0..3 {
        project.ok(&format!("solve tasks.jsonl --seed {seed}"));
    }
    let ui = Ui::start(&project);
    for query in ["stream=2&against=1", "stream=1,2,3"] {
        let page = || ui.get(&format!("results?{query}")).text;
        wait_until("the results are there", || page().contains("ungraded:"));
        assert_contains(page(), "12 tasks ungraded");
    }
}
