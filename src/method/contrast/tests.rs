//! Tests contrasts by the Markdown that a model is given.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{ComparedRollout, Comparison, Contrast};
use crate::harness::HarnessPart;
use crate::harness::hooks::Hooks;
use crate::store::tests::{scratch, tree_of};
use crate::store::{Store, Tree};
use crate::trajectory::{RecordedCall, Trajectory, TrajectoryStep};

/// Makes a rollout that delivers `total` in a file. Each call is a command and its result.
fn shell_rollout(store: &Store, label: &str, calls: &[(&str, &str)], total: &str) -> ComparedRollout {
    let steps = calls.iter().map(|(command, result)| shell_step(command, result)).collect();
    let trajectory = Trajectory { steps, hooks_fired: Some(0), ..Trajectory::default() };
    finished_rollout(label, trajectory, tree_of(store, &[("total.txt", total)]))
}

/// A result that starts with `!` is a failure.
fn shell_step(command: &str, result: &str) -> TrajectoryStep {
    let call = RecordedCall {
        name: "shell".into(),
        arguments: json!({"command": command}),
        result: result.trim_start_matches('!').into(),
        failed: result.starts_with('!'),
        subagent: None,
    };
    TrajectoryStep { calls: vec![call], ..TrajectoryStep::default() }
}

fn finished_rollout(label: &str, trajectory: Trajectory, files: Tree) -> ComparedRollout {
    ComparedRollout {
        label: label.into(),
        ending: "finished".into(),
        trajectory: Some(trajectory),
        message: String::new(),
        files,
        shortfalls: Vec::new(),
        seconds: 1.0,
    }
}

fn markdown(store: &Store, probe: &ComparedRollout, references: &[ComparedRollout], edited: &[&str]) -> String {
    let edited = edited.iter().map(|path| (HarnessPart::of(path).unwrap(), true)).collect();
    let comparison = Comparison {
        unedited_probes: Vec::new(),
        probe: probe.clone(),
        references: references.into(),
        edited,
        is_unedited: false,
        hooks: Hooks::default(),
    };
    Contrast::of(store, &comparison).unwrap().markdown()
}

/// Returns the first line of each observation.
fn observed(store: &Store, probe: &ComparedRollout, references: &[ComparedRollout], edited: &[&str]) -> Vec<String> {
    let page = markdown(store, probe, references, edited);
    page.lines().filter_map(|line| line.strip_prefix("- ")).map(String::from).collect()
}

#[test]
fn a_fix_shows_as_use_a_changed_deliverable_and_a_lost_error() {
    let (_folder, store) = scratch();
    let run = "python3 .harness/scripts/sum.py";
    let base_calls = [("ls", "a.csv"), (run, "!Traceback\nNameError: totl\n[exit code 1]")];
    let probe_calls = [("ls", "a.csv"), (run, "85.15"), ("cat .harness/scripts/b.py", "x")];
    let base = shell_rollout(&store, "base1", &base_calls, "");
    let probe = shell_rollout(&store, "inv1", &probe_calls, "85.15");
    let edited = ["scripts/sum.py", "scripts/b.py", "skills/check/SKILL.md", "hooks.json", "memory.md"];
    assert_eq!(
        observed(&store, &probe, &[base], &edited),
        [
            "inv1.1: edited memory.md is always in context",
            "inv1.2: edited skills/check was not used",
            "inv1.3: edited scripts/b.py was not used by any of the agent's calls (another script may run it)",
            "inv1.4: edited scripts/sum.py was used: run 1 time",
            "inv1.5: edited hooks.json was not used",
            "inv1.6: deliverable: total.txt changed",
            "inv1.7: error lost: NameError: totl",
            "inv1.8: first divergence: same call, different result, at step 2, shell: python3 .harness/scripts/sum.py",
            "inv1.9: 1 call added at step 3",
            "inv1.10: effort: 2 steps, now 3",
        ]
    );
}

#[test]
fn clocks_ids_and_work_folders_are_no_difference() {
    let (_folder, store) = scratch();
    let base_call = ("ls /tmp/h/unit-aaaaaa/work", "Dec  1 10:01 a\n<at 0x7f00aa11> in 0.3s, pid 7");
    let probe_call = ("ls /tmp/h/unit-bbbbbb/work", "Dec 25 23:59 a\n<at 0x7f99bb22> in 1.2s, pid 91");
    let base = shell_rollout(&store, "base1", &[base_call], "1");
    let probe = shell_rollout(&store, "dom1", &[probe_call], "1");
    assert_eq!(
        observed(&store, &probe, &[base], &[]),
        ["dom1.1: nothing changed: the same calls, results, ending and deliverable"]
    );
}

#[test]
fn only_what_the_references_also_vary_in_is_noise() {
    let (_folder, store) = scratch();
    let references = [
        shell_rollout(&store, "base1", &[("head a.csv", "1"), ("sum", "5")], "5"),
        shell_rollout(&store, "base2", &[("wc -l", "3"), ("sum", "5")], "5"),
    ];
    let probe = shell_rollout(&store, "inv1", &[("file *", "csv"), ("sum", "4")], "4");
    assert_eq!(
        observed(&store, &probe, &references, &[]),
        [
            "inv1.1: deliverable: total.txt changed",
            "inv1.2 [noise]: first divergence: 1 call dropped and 1 added at step 1",
            "inv1.3: same call, different result, at step 2, shell: sum",
        ]
    );
}

#[test]
fn a_missing_trajectory_is_reported_and_never_contrasted() {
    let (_folder, store) = scratch();
    let base = shell_rollout(&store, "base1", &[("ls", "!gone")], "1");
    let probe = ComparedRollout { trajectory: None, ..shell_rollout(&store, "inv1", &[], "1") };
    assert_eq!(
        observed(&store, &probe, &[base], &["scripts/a.sh"]),
        [
            "inv1.1: edited scripts/a.sh may or may not have been used: the executor does not say",
            "inv1.2: nothing changed: the same ending and deliverable",
            "inv1.3: inv1 left no trajectory, so no steps are compared",
        ]
    );
}

#[test]
fn an_answer_that_is_a_time_and_a_file_that_was_only_saved_again_are_reported_as_such() {
    let (_folder, store) = scratch();
    let rollout = |label, time: &str, html| ComparedRollout {
        message: time.into(),
        ..finished_rollout(label, Trajectory::default(), tree_of(&store, &[("a.html", html)]))
    };
    let probe = rollout("inv1", "15:45:00", "<p>Hi</p>");
    let base = rollout("base1", "14:30:00", "<p>Hi");
    let page = markdown(&store, &probe, &[base], &[]);
    assert!(page.contains("differs only in a time"), "{page}");
    assert!(page.contains("[its text is the same]"), "{page}");
}

/// This test prints each contrast, for a person to read with `--nocapture`.
#[test]
#[ignore = "needs HONE_TEST_DATA"]
fn real_pairs_give_short_contrasts_with_no_verdict_in_them() {
    let (_folder, store) = scratch();
    let pairs = PathBuf::from(std::env::var("HONE_TEST_DATA").unwrap()).join("trajectories/pairs");
    let mut contrasted = 0;
    for entry in pairs.read_dir().unwrap() {
        let folder = entry.unwrap().path();
        let mut files: Vec<PathBuf> = folder.read_dir().unwrap().map(|file| file.unwrap().path()).collect();
        files.sort();
        for suffix in [".trial.json", ".atif.json"] {
            let matching = files.iter().filter(|file| file.to_str().unwrap().ends_with(suffix));
            let rollouts: Vec<ComparedRollout> =
                matching.zip(["base1", "inv1"]).map(|(file, label)| recorded_rollout(label, file)).collect();
            let Some(probe) = rollouts.get(1) else { continue };
            let page = markdown(&store, probe, &rollouts[..1], &[]);
            println!("== {} ({suffix})\n{page}", folder.file_name().unwrap().display());
            assert!(page.contains("first divergence"));
            assert!(page.contains("effort"));
            assert!(!page.contains("reward"));
            assert!(page.len() < 12_000);
            assert!(page.lines().all(|line| line.chars().count() < 260));
            contrasted += 1;
        }
    }
    assert_eq!(contrasted, 4);
}

/// Reads a file that either is an ATIF trajectory or holds one under `trajectory`.
fn recorded_rollout(label: &str, file: &Path) -> ComparedRollout {
    let json: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let trajectory = Trajectory::from_atif(json.get("trajectory").unwrap_or(&json)).unwrap();
    finished_rollout(label, trajectory, Tree::default())
}

#[test]
fn a_script_that_a_hook_ran_was_used_and_the_hooks_block_is_no_error() {
    let (_folder, store) = scratch();
    let mut probe = shell_rollout(&store, "inv1", &[("expr 2 + 2", "!A hook blocked this call: it is 4")], "4");
    probe.trajectory.as_mut().unwrap().hooks_fired = Some(2);
    let hook = json!({"type": "command", "command": "python3 \"$HONE_HARNESS/scripts/sum.py\""});
    let comparison = Comparison {
        unedited_probes: Vec::new(),
        probe,
        references: vec![shell_rollout(&store, "base1", &[("expr 2 + 2", "4")], "4")],
        edited: [(HarnessPart::of("scripts/sum.py").unwrap(), true)].into(),
        is_unedited: false,
        hooks: Hooks::parse(&json!({"hooks": {"PreToolUse": [{"hooks": [hook]}]}}).to_string()).0,
    };
    let contrast = Contrast::of(&store, &comparison).unwrap();
    assert_eq!(contrast.observations[0].text, "edited scripts/sum.py was used: run by the PreToolUse hook");
    assert_eq!(contrast.observations[1].text, "a hook's block gained: A hook blocked this call: it is 4");
    assert!(contrast.used["scripts/sum.py"]);
}

#[test]
fn without_an_edit_every_difference_is_noise_even_with_one_reference() {
    let (_folder, store) = scratch();
    let comparison = Comparison {
        unedited_probes: Vec::new(),
        probe: shell_rollout(&store, "inv1", &[("ls", "a.csv"), ("pwd", "/work")], "5"),
        references: vec![shell_rollout(&store, "base1", &[("ls", "a.csv")], "4")],
        edited: [].into(),
        is_unedited: true,
        hooks: Hooks::default(),
    };
    let observations = Contrast::of(&store, &comparison).unwrap().observations;
    assert_eq!(observations[0].text, "the harness was not edited, so every difference is chance");
    assert_eq!(Vec::from_iter(observations[1..].iter().map(|observation| observation.noise)), [true; 3]);
}
