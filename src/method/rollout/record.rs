//! Makes the `Rollout` that is stored for a run, and masks verdicts and secrets in all that sessions and reports show.

use crate::config::SearchWire;
use crate::search::turns::read_turns;
use crate::text::json::strings;
use serde_json::Value;

use super::check::TaskCheckResult;
use super::deliver::{CollectedOutputs, collect_outputs};
use crate::environment::PreparedEnvironment;
use crate::error::Result;
use crate::executor::{Outputs, RunResult, StartFailure};
use crate::method::context::JobContext;
use crate::method::outcome::{Deliverable, Rollout};
use crate::screen::secrets::Secrets;
use crate::screen::verdicts::{MASK, VerdictFilter};
use crate::store::{Blob, Store, Stored, Tree};

pub(super) fn record(
    context: &JobContext<'_>,
    harness: Stored<Tree>,
    environment: &PreparedEnvironment,
    mut run: RunResult,
    outputs: Outputs,
    mut check: TaskCheckResult,
) -> Result<Rollout> {
    let store = context.services.store;
    let CollectedOutputs { deliverable, changes, mut shortfalls, mut undelivered } =
        collect_outputs(context, environment, run.message.trim(), &outputs)?;
    let lacks_output = !shortfalls.is_empty();
    if check.failed {
        shortfalls.push("the check failed".into());
    }

    let verdict_filter = verdict_filter_for(context, &store.get(deliverable.files)?)?;
    let mut secrets = context.secrets.clone();
    secrets.add_env_files(&outputs.files, store)?;
    secrets.add_env_files(&outputs.ignored_env_files, store)?;

    let without_verdicts = mask_verdicts(deliverable, &verdict_filter, store)?;
    let shown = mask_secrets(without_verdicts, &secrets, store)?;
    let mut flagged = without_verdicts != deliverable;

    let mut trajectory = None;
    if let Some(mut steps) = run.trajectory {
        flagged |= verdict_filter.mask_trajectory(&mut steps);
        let mut atif = steps.to_atif(&context.job.unit.label());
        secrets.mask_json(&mut atif);
        trajectory = Some(store.put(&atif)?);
    }

    let other_texts = run.ending.detail_mut().into_iter().chain([&mut check.output]).chain(&mut undelivered);
    for text in other_texts {
        flagged |= verdict_filter.mask(text);
        secrets.mask_in_place(text);
    }

    let failed_to_start = match run.failed_to_start {
        Some(StartFailure::Silent) => !deliverable.has_files()?,
        Some(StartFailure::Import | StartFailure::BeforeRequest) => true,
        None => false,
    };
    Ok(Rollout {
        harness,
        ending: run.ending,
        deliverable,
        shown,
        changes,
        patched: None,
        container_changes: outputs.container_changes,
        trajectory,
        turns: outputs.turns,
        turns_hold_secret: outputs.turns.map_or(Ok(false), |turns| holds_secret(turns, &secrets, store))?,
        flagged,
        shortfalls,
        lacks_output,
        check_output: check.output,
        undelivered,
        seconds: run.elapsed.as_secs_f64(),
        sandbox: environment.sandbox(context.services.sandbox).level(),
        contrast: None,
        unused_of_earlier_steps: Vec::new(),
        failed_to_start,
    })
}

/// Token ids hide their text, so each turn is read in the form of a chat.
fn holds_secret(turns: Blob, secrets: &Secrets, store: &Store) -> Result<bool> {
    for turn in read_turns(turns, store)? {
        let (_, chat) = turn?.into_form_of(Some(SearchWire::Chat));
        let request = Value::from(chat.request);
        let mut texts = [&chat.prompt, &chat.action, &request].into_iter().flat_map(strings);
        if texts.any(|text| secrets.first_in(text.as_bytes()).is_some()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns a filter that excuses the task's own markers. A patch is source code, which may well have a test with a
/// `reward` in it, so the markers in a delivered patch count as the task's own too.
fn verdict_filter_for(context: &JobContext<'_>, delivered_files: &Tree) -> Result<VerdictFilter> {
    let mut own_markers = context.job.task.own_markers.clone();
    if context.job.task.repository {
        own_markers.extend(context.strict_verdict_filter.markers_in(context.services.store, delivered_files)?);
    }
    Ok(context.strict_verdict_filter.excusing(&own_markers))
}

fn mask_verdicts(deliverable: Deliverable, verdict_filter: &VerdictFilter, store: &Store) -> Result<Deliverable> {
    let mut files = store.get(deliverable.files)?;
    for (path, blob) in files.iter_mut() {
        if verdict_filter.names_verdict_file(&format!("./{path}")) {
            *blob = store.put_bytes(MASK.as_bytes())?;
        } else if verdict_filter.finds_in_file(store, path, *blob)? {
            let masked = store.put_bytes(verdict_filter.mask_lines(&store.text(*blob)?).as_bytes())?;
            *blob = Blob { executable: blob.executable, ..masked };
        }
    }
    let message = store.put_bytes(verdict_filter.mask_lines(&deliverable.message(store)?).as_bytes())?;
    Ok(Deliverable { message, files: store.put(&files)?, ..deliverable })
}

fn mask_secrets(deliverable: Deliverable, secrets: &Secrets, store: &Store) -> Result<Deliverable> {
    let message = store.put_bytes(secrets.mask(&deliverable.message(store)?).as_bytes())?;
    let files = secrets.mask_files(&store.get(deliverable.files)?, store)?;
    Ok(Deliverable { message, files: store.put(&files)?, ..deliverable })
}
