//! Finds which components of a harness an installed agent CLI honours.
//!
//! The CLI makes one short run with a harness that has a canary word in each component. A component has taken effect if
//! its word turns up in a request to the model.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use include_dir::{Dir, include_dir};
use serde_json::Value;

use super::report::DoctorReportBuilder;
use crate::error::{Result, ensure};
use crate::executor::{Ending, RunRequest, Services, WorkspaceSpec};
use crate::harness::{Component, Harness};
use crate::method::ExecutorConfig;
use crate::scheduler::Owner;
use crate::store::{Store, Tree};
use crate::streams::ad_hoc::{AdHocSession, open_ad_hoc_session};
use crate::unit::{HARNESS_FOLDER, Role};

/// This holds the harness with the canary words, and the task that asks the agent to use each component.
static CANARY_FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/fixtures/code-words");

struct Canary {
    component: Component,
    /// This word reaches the model when the component takes effect.
    used_word: &'static str,
    /// A component that acts on demand has a second word, which shows that the model was at least told of it.
    offered_word: Option<&'static str>,
}

const CANARIES: [Canary; 8] = [
    Canary { component: Component::System, used_word: "AMBER-SYSTEM", offered_word: None },
    Canary { component: Component::Guardrails, used_word: "BASALT-RULE", offered_word: None },
    Canary { component: Component::Memory, used_word: "CEDAR-MEMORY", offered_word: None },
    Canary { component: Component::Tools, used_word: "DELTA-TOOL", offered_word: None },
    Canary { component: Component::Skill, used_word: "EMBER-SKILL", offered_word: Some("EMBER-LISTED") },
    Canary { component: Component::Script, used_word: "FJORD-SCRIPT", offered_word: Some("scripts/word.sh") },
    Canary { component: Component::Subagent, used_word: "GARNET-AGENT", offered_word: Some("GARNET-LISTED") },
    Canary { component: Component::Hooks, used_word: "HAZEL-HOOK", offered_word: Some("HAZEL-STARTED") },
];

struct CanaryRun {
    cli_version: String,
    ending: Ending,
    words_seen: BTreeSet<&'static str>,
}

/// Tries each agent CLI that the settings name, once. In a fleet, the workers check their own.
pub(super) async fn check_agent_clis(owner: &Owner, report: &mut DoctorReportBuilder) {
    // An earlier check has already reported whatever keeps the session from opening.
    let Ok(session) = open_ad_hoc_session(owner).await else { return };
    if session.live.settings.nats.is_some() {
        return;
    }
    let config = &session.compiled.config;
    // The empty name stands for any domain that has no settings of its own.
    let domains = config.domains.keys().cloned().chain([String::new()]).collect();
    let mut tried = Vec::new();
    for executor in config.executors(&domains) {
        let Some(agent_cli) = executor.agent_cli() else { continue };
        if tried.contains(&agent_cli) {
            continue;
        }
        tried.push(agent_cli);
        let name = agent_cli.to_string();
        let run = run_canary(owner, &session, executor).await;
        if let Some(run) = report.ok_or_fail(&name, run) {
            report_components(&name, &run, report);
        }
    }
}

fn report_components(name: &str, run: &CanaryRun, report: &mut DoctorReportBuilder) {
    let CanaryRun { cli_version, ending, words_seen } = run;
    let mut honoured = Vec::new();
    let mut only_offered = Vec::new();
    let mut ignored = Vec::new();
    for canary in &CANARIES {
        let component = canary.component.to_string();
        if words_seen.contains(canary.used_word) {
            honoured.push(component);
        } else if canary.offered_word.is_some_and(|word| words_seen.contains(word)) {
            only_offered.push(component);
        } else {
            ignored.push(component);
        }
    }

    if !honoured.is_empty() {
        report.pass(name, format!("{cli_version} honours: {}", honoured.join(", ")));
    }
    if !only_offered.is_empty() {
        let components = only_offered.join(", ");
        let detail = format!("in a run that ended as `{ending}`, its model was offered but did not use: {components}");
        report.warn(name, detail, "a stronger model may");
    }
    if !ignored.is_empty() {
        let detail = format!("{cli_version} ignores: {}", ignored.join(", "));
        report.fail(name, detail, "`hone help agents` names the versions that hone was tested with");
    }
}

/// The run uses the executor's own model.
async fn run_canary(owner: &Owner, session: &AdHocSession, executor: &ExecutorConfig) -> Result<CanaryRun> {
    let store = &session.store;
    let meter = owner.meter_outside_streams(&session.live);
    let cli_version = executor.check_program(&session.sandbox, store).await?.unwrap_or_default();
    let files = store_canary_files(store)?;
    let harness_files = files.subtree("harness");
    let request = RunRequest {
        is_training_sample: false,
        role: Role::Rollout,
        label: "doctor".into(),
        prompt: store.text(files["task.md"])?,
        shared_prefix_bytes: 0,
        pictures: &[],
        schema: None,
        error: None,
        secrets: None,
        seed: 0,
        timeout: None,
        harness: &Harness::of(store, &harness_files)?,
        mcp: None,
        templates: &session.compiled.templates,
        limits: &session.compiled.config.limits,
    };
    let spec = WorkspaceSpec { read_only: vec![(HARNESS_FOLDER, harness_files)], ..WorkspaceSpec::default() };

    let words_seen = Mutex::new(BTreeSet::new());
    let on_request = |model_request: &Value| {
        let words = canary_words_in(&model_request.to_string());
        words_seen.lock().unwrap_or_else(PoisonError::into_inner).extend(words);
    };
    let services = Services { on_request: &on_request, ..session.services(executor, &meter)? };
    let (result, _) = Box::pin(executor.run(services, &request, spec)).await?;

    let words_seen = words_seen.into_inner().unwrap_or_else(PoisonError::into_inner);
    let ending = result.ending;
    ensure!(!words_seen.is_empty() || ending == Ending::Finished, "its run told nothing: {ending}");
    Ok(CanaryRun { cli_version, ending, words_seen })
}

fn store_canary_files(store: &Store) -> Result<Tree> {
    let mut tree = Tree::default();
    let mut to_visit = Vec::from_iter(CANARY_FILES.entries());
    while let Some(entry) = to_visit.pop() {
        to_visit.extend(entry.children());
        if let Some(file) = entry.as_file() {
            tree.insert(file.path().to_string_lossy().parse()?, store.put_bytes(file.contents())?);
        }
    }
    Ok(tree)
}

fn canary_words_in(text: &str) -> Vec<&'static str> {
    let used_words = CANARIES.iter().map(|canary| canary.used_word);
    let offered_words = CANARIES.iter().filter_map(|canary| canary.offered_word);
    used_words.chain(offered_words).filter(|word| text.contains(word)).collect()
}
