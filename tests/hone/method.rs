//! The steps of the method, from references to selection: what each is given, and what happens when one goes wrong.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::{FakeModel, Project, assert_contains, calls, says, sensible};

/// This agent answers with the text of its harness's `system.md`.
const ECHOING_AGENT: &str = "echo \"said: $(cat .harness/system.md)\"";

#[test]
fn the_dry_run_counts_what_the_run_buys_in_both_modes() {
    let model = FakeModel::new(sensible);
    let project = Project::with_model(&model, "", "").tasks(2);
    assert!(project.json("run tasks.jsonl --dry-run")["cost"].is_null());
    assert!(model.requests().is_empty());
    assert!(!project.root.join(".hone").exists());
    for (stream, options) in
        [(1, "--k 3 --no-library"), (2, "--k 3 --mode sequential --same-base 1"), (3, "--k 3 --no-library")]
    {
        let planned = project.json(&format!("run tasks.jsonl {options} --dry-run"));
        let bought = project.json(&format!("run tasks.jsonl {options}"));
        for field in ["rollouts", "rollouts_reused", "sessions", "selections", "reflections", "fallbacks"] {
            assert_eq!(planned[field], bought[field], "{field} of {options}");
        }
        assert_eq!(bought["rollouts"], 24);
        assert_eq!(bought["sessions"], 18);
        // The cost is estimated from earlier streams, so the first has no estimate.
        assert_eq!(planned["cost"].is_null(), stream == 1);
        if stream == 1 {
            assert_eq!(project.json(&format!("run tasks.jsonl {options} --dry-run"))["cost"]["usd"], bought["usd"]);
        }
    }
    let mut total_settled = 0;
    for stream in 1..=3 {
        let (settled, _) = project.spent(stream);
        total_settled += settled;
    }
    assert_eq!(total_settled, model.billed());
    project.audit();
}

#[test]
fn five_references_have_five_seeds() {
    let model = FakeModel::new(sensible);
    let report = Project::with_model(&model, "", "").json("solve tasks.jsonl --best-of 5");
    assert_eq!(report["rollouts"], 5);
    assert_eq!(report["sessions"], 0);
    assert_eq!(report["selections"], 1);
    let seeds: BTreeSet<u64> = model.requests().iter().map(|request| request.body["seed"].as_u64().unwrap()).collect();
    assert_eq!(seeds.len(), 5);
}

#[test]
fn the_selector_sees_the_same_whichever_harness_made_which_deliverable() {
    // As its reason, the selector gives a checksum of all that it was shown, and then the names of the files.
    let editor = r#"case $role in
        invariant) echo edited > .harness/system.md ;;
        select) seen=$( (printf %s "$request"; find -L . -type f | sort | xargs cksum) | cksum)
                echo "{\"choice\": \"A\", \"reason\": \"$seen $(find -L . -type f | sort | xargs)\"}"; exit ;;
        esac"#;
    let selector_questions = |base: &str, edited: &str| {
        let agent = format!(
            "if [ -s .harness/system.md ]; then word={edited}; else word={base}; fi; echo $word | tee made.txt"
        );
        let project = Project::scripted(&agent, editor, "");
        project.ok("run tasks.jsonl");
        project.json("show 1/d/t1/select")["outcome"]["choice"]["questions"].as_array().unwrap().clone()
    };
    let questions = selector_questions("apple", "pear");
    let swapped_questions = selector_questions("pear", "apple");
    assert_eq!(questions.len(), 2);
    let deliverable_files = ["A/answer.md", "A/output/made.txt", "B/answer.md", "B/output/made.txt"]
        .map(|path| format!("./evidence/deliverables/{path}"));
    let listing = format!(" {} ./evidence/task.md", deliverable_files.join(" "));
    for (question, swapped) in questions.iter().zip(&swapped_questions) {
        assert_eq!(question["reason"], swapped["reason"]);
        assert_eq!(question["letters"]["A"], swapped["letters"]["B"]);
        assert!(question["reason"].as_str().unwrap().ends_with(&listing), "{question}");
    }
}

#[test]
fn a_selector_that_follows_the_order_keeps_the_base_unless_the_pool_is_the_papers() {
    for (selection, winner, adopted) in [("guarded", "base1", false), ("paper", "final1", true)] {
        let project = Project::scripted(
            ECHOING_AGENT,
            "[ $role = invariant ] && echo edited > .harness/system.md",
            &format!("selection: {selection}"),
        );
        let task = &project.json("run tasks.jsonl")["tasks"][0];
        assert_eq!(task["delivered"]["rollout"], winner);
        assert_eq!(task["learned"]["adopted"], adopted);
        assert_eq!(project.library_trees().contains_key("adopted/d/t1"), adopted);
        assert_contains(project.read("library/d/t1/EXPERIENCE.md"), "inv1 changed system.md");
    }
}

#[test]
fn a_deliverable_that_fails_its_check_drops_out() {
    let project = Project::scripted(
        "cp .harness/system.md result.txt",
        "[ $role = invariant ] && echo good > .harness/system.md",
        "",
    );
    project.write(
        "tasks.jsonl",
        &json!({"prompt": "p", "outputs": ["result.txt"], "check": "grep -q good result.txt"}).to_string(),
    );
    assert_eq!(project.json("run tasks.jsonl")["tasks"][0]["learned"]["changed"], json!(["system.md"]));
    assert_eq!(project.json("show 1/default/task-1/select")["outcome"]["choice"]["dropped"], json!(["base1"]));
}

#[test]
fn a_retry_starts_from_the_files_as_the_editor_left_them() {
    let editor = r#"case $role$retrying in
        invariant0) echo fix > .harness/system.md; touch .harness/system.md.bak ;;
        invariant1) printf %s "$request" | grep -q 'system.md.bak: it is off the surface' && rm .harness/system.md.bak ;;
        esac"#;
    let project = Project::scripted(ECHOING_AGENT, editor, "");
    assert_eq!(project.json("run tasks.jsonl")["fallbacks"], 0);
    assert_eq!(project.json("show 1/d/t1/inv1")["answer"], "said: fix");
}

#[test]
fn a_second_invalid_reply_falls_back_and_the_probe_still_runs() {
    let editor = r#"case $role in
        invariant) echo mine > .harness/guardrails.md; mkdir -p .harness/scripts; echo 'if then' > .harness/scripts/a.sh; ln -sf /etc/passwd .harness/scripts/b.py ;;
        domain) echo no JSON here; exit ;;
        compose) take inv1 inv1.99; exit ;;
        esac"#;
    let project = Project::scripted(ECHOING_AGENT, editor, "pinned: [guardrails.md]");
    let report = project.json("run tasks.jsonl");
    assert_eq!(report["fallbacks"], 3);
    assert_eq!(report["rollouts"], 4);
    assert_eq!(report["tasks"][0]["learned"]["adopted"], false);
    for (unit, reason) in [
        ("propose-inv1", "guardrails.md: it is pinned"),
        ("propose-inv1", "scripts/a.sh: it does not compile"),
        ("propose-inv1", "scripts/b.py"),
        ("propose-dom1", "no whole JSON object"),
        ("compose1", "inv1.99"),
    ] {
        assert_contains(report["tasks"][0]["fallbacks"][unit].to_string(), reason);
    }
    assert_contains(project.ok("report"), "fallback   compose1");
}

#[test]
fn a_sequential_step_edits_the_last_final_and_is_contrasted_with_it() {
    let editor = r#"step=$(printf %s "$request" | sed 's/^{"role":"[a-z]*","label":"[a-z-]*\([0-9]*\)".*/\1/')
        case $role in invariant) printf $step >> .harness/system.md ;; compose) take inv$step; exit ;; esac"#;
    let project = Project::scripted(ECHOING_AGENT, editor, "");
    project.ok("run tasks.jsonl --k 3 --mode sequential");
    let last_final = project.json("show 1/d/t1/final3");
    assert_eq!(last_final["answer"], "said: 123");
    assert_eq!(last_final["outcome"]["rollout"]["contrast"]["against"], "final2");
    assert_contains(project.ok("show 1/d/t1/inv1"), "no trajectory");
}

#[test]
fn an_editor_can_use_tools_and_a_skill_that_was_never_loaded_gets_no_credit() {
    let skill = json!({"file_path": ".harness/skills/sums/SKILL.md", "content": "---\nname: sums\ndescription: Use when adding.\n---\nAdd."});
    let model = FakeModel::new(move |request| match (request.role().as_str(), request.turn()) {
        ("propose", 0) => calls("write", &skill),
        ("propose", _) => says(json!({"notes": "A skill."})),
        ("rollout", _) if request.text().contains("sums") => says("exactly 4"),
        _ => sensible(request),
    });
    let project = Project::with_model(&model, "", "");
    project.replace("hone.yaml", "max_steps: 1", "max_steps: 5");
    project.hone("run tasks.jsonl").exits(0).says("the winning run never used skills/sums");
    let composer_prompt = model.requests().iter().find(|request| request.role() == "compose").unwrap().text();
    assert_contains(composer_prompt, "not used");
}

#[test]
fn a_domain_has_its_own_harness_and_guidance_and_templates_can_be_replaced() {
    let model = FakeModel::new(sensible);
    let project = Project::with_model(&model, "", "domains: {d: {harness: other, guidance: Mind the cents.}}");
    project.write("other/memory.md", "From the other harness.");
    project.write("templates/rollout.md", "Please: {{ task.prompt }}");
    project.ok("run tasks.jsonl");
    assert_contains(model.requests()[0].text(), "From the other harness.\nPlease: Question 1");
    assert_contains(model.requests()[1].text(), "Mind the cents.");
    assert!(project.library_trees().contains_key("base/other"));
}

#[test]
fn a_composer_that_changes_its_start_on_the_retry_loses_the_first_candidate() {
    let editor = r#"case $role$retrying in
        invariant0) echo harmful > .harness/system.md ;;
        domain0) echo useful > .harness/memory.md ;;
        compose0) echo own > .harness/tools.md; take inv1 inv1.99; exit ;;
        compose1) take dom1; exit ;;
        esac"#;
    let project = Project::scripted("cat .harness/*.md", editor, "");
    project.ok("run tasks.jsonl");
    assert_eq!(project.json("show 1/d/t1/final1")["answer"], "useful\nown");
}

#[test]
fn a_corrected_answer_is_delivered_although_the_files_beside_it_are_the_same() {
    let editor = r#"case $role in
        invariant) echo right > .harness/system.md ;;
        select) echo "{\"reason\": \"r\", \"choice\": \"$(grep -l right evidence/deliverables/*/answer.md | cut -d/ -f3)\"}"; exit ;;
        esac"#;
    let agent = format!("touch scratch.txt; mkdir .git; echo $HONE_SEED > .git/index; {ECHOING_AGENT}");
    let project = Project::scripted(&agent, editor, "");
    assert_eq!(project.json("run tasks.jsonl")["tasks"][0]["delivered"]["files"], json!(["scratch.txt"]));
    assert_eq!(project.read("out/1/d/t1/answer.md"), "said: right");
}

#[test]
fn an_edit_can_remove_a_line_a_new_script_can_run_and_an_empty_result_is_not_adopted() {
    let editor = r#"case $role in
        invariant) echo '{"notes": "n", "edits": [{"path": "system.md", "old": " bad", "new": null}]}'; exit ;;
        domain) mkdir .harness/scripts; printf '#!/bin/sh\necho ran' > .harness/scripts/go.sh ;;
        esac"#;
    let project =
        Project::scripted("grep bad .harness/system.md; .harness/scripts/go.sh; true", editor, "selection: paper");
    project.write("harness/system.md", "good bad");
    assert_eq!(project.json("run tasks.jsonl")["tasks"][0]["learned"]["adopted"], false);
    assert_contains(project.json("show 1/d/t1/propose-inv1")["diff"].as_str().unwrap(), "\n+good\n");
    assert_eq!(project.json("show 1/d/t1/dom1")["answer"], "good bad\nran");
}
