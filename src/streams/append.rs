//! Adds the tasks of a submission to an existing stream, which keeps its own plan and caps.

use std::collections::BTreeSet;
use std::path::PathBuf;

use tokio::task::block_in_place;

use super::admit_environments::StreamSandbox;
use super::new_tasks::store_tasks;
use super::preflight::{ConnectionCheck, check_models, unreadable_key_warnings};
use super::same_base::count_reusable_references;
use crate::api::submit::{SubmitRequest, SubmitResponse};
use crate::error::{Problem, Result, bail};
use crate::ledger::{Caps, Ledger, NewTask, Stream, StreamId};
use crate::method::StreamConfig;
use crate::records::checks::{check_delivers, check_not_collected};
use crate::records::reader::ProjectReader;
use crate::scheduler::{Owner, SchedulerCommand};
use crate::store::Spool;
use crate::task::{Intake, Task};
use crate::text;

const MAX_QUOTED_KEY_CHARS: usize = 80;

/// The caller must hold the admission lock.
pub(super) async fn append_to_stream(
    owner: &Owner,
    stream: Stream,
    request: &SubmitRequest,
    intake: &Intake,
    source: Option<PathBuf>,
) -> Result<SubmitResponse> {
    let ProjectReader { ledger, store, .. } = &owner.reader;
    let id = stream.id;
    let config = owner.reader.config(&stream)?;
    check_delivers(id, &config)?;
    check_models(owner, &config, &intake.domains, stream.caps, ConnectionCheck::Skip).await?;
    let mut notices = [intake.notices.clone(), unreadable_key_warnings(intake)].concat();

    let submitted = block_in_place(|| store_tasks(intake, request.key.as_deref(), &config, store))?;
    let existing_count = ledger.task_counts(id).await?.tasks_total as usize;
    let TasksToAppend { tasks, repeated } = without_repeats(ledger, id, existing_count, &submitted, intake).await?;

    if !options_match_stream(request, &config, stream.caps) {
        notices.push(format!("this key belongs to stream {id}, which keeps its own plan and caps"));
    }
    if stream.paused_by.is_some() {
        notices.push(format!("stream {id} is paused; `hone resume {id}` carries it on"));
    }
    let response = SubmitResponse { stream: id, added: tasks.len(), repeated, notices };
    if tasks.is_empty() {
        return Ok(response);
    }

    check_not_collected(&stream)?;
    let max_tasks = config.limits.stream_tasks;
    if existing_count + tasks.len() > max_tasks {
        let what = format!("a stream holds at most {max_tasks} tasks (limits.stream_tasks)");
        bail!(Problem::bad_input(what, "start a new stream"));
    }
    if let Some(base_id) = stream.same_base {
        let base_stream = ledger.stream(base_id).await?;
        // Counting fails if the references of any task cannot be reused.
        count_reusable_references(&owner.reader, &base_stream, &tasks, &config).await?;
    }
    let sources: BTreeSet<PathBuf> = stream.sources.into_iter().chain(source).collect();
    let stream_sandbox =
        StreamSandbox { config: &config, level: stream.sandbox, sources: Vec::from_iter(sources.clone()) };
    Box::pin(stream_sandbox.try_tasks(owner, intake, &tasks)).await?;
    owner.scheduler.send(SchedulerCommand::Admit { stream: id, new: None, sources, tasks }).await?;
    ledger.warn(id, &response.notices).await?;
    Ok(response)
}

struct TasksToAppend {
    tasks: Spool<NewTask>,
    /// This many tasks were skipped, since the stream already has them under the same key.
    repeated: usize,
}

/// Skips the repeated tasks, numbers the unnamed ones after the stream's own, and fails if a name is taken.
async fn without_repeats(
    ledger: &Ledger,
    stream: StreamId,
    existing_count: usize,
    submitted: &Spool<NewTask>,
    intake: &Intake,
) -> Result<TasksToAppend> {
    let mut tasks = Spool::default();
    let mut repeated = 0;
    let mut name_hashes = BTreeSet::new();
    for (task, draft) in submitted.iter().zip(intake.drafts.iter()) {
        let mut task = task?;
        let is_unnamed = draft?.unnamed;
        if is_repeat(ledger, stream, &task, is_unnamed).await? {
            repeated += 1;
            continue;
        }
        if is_unnamed {
            task.visible.id = format!("task-{}", existing_count + tasks.len() + 1);
        }
        let name_hash = *blake3::hash(task.visible.slug().as_bytes()).as_bytes();
        let is_submitted_twice = !name_hashes.insert(name_hash);
        let Task { domain, id, .. } = &task.visible;
        if is_submitted_twice || ledger.task_named(stream, domain, id).await?.is_some() {
            let what = format!("stream {stream} has a task {domain}/{id} already");
            bail!(Problem::bad_input(what, "give each task an id of its own; `--key` makes a repeat harmless"));
        }
        tasks.push(task)?;
    }
    Ok(TasksToAppend { tasks, repeated })
}

/// Fails if the task's key was used for a different task. That is a mistake, which skipping the task would hide.
async fn is_repeat(ledger: &Ledger, stream: StreamId, task: &NewTask, is_unnamed: bool) -> Result<bool> {
    let Some((key, place)) = &task.key else { return Ok(false) };
    let Some(earlier) = ledger.task_with_key(key, *place).await? else { return Ok(false) };
    let names_match = is_unnamed || earlier.visible.id == task.visible.id;
    if earlier.stream == stream && earlier.hash == task.hash && names_match {
        return Ok(true);
    }
    let what = format!("the key `{}` was used for other tasks", text::one_line(key, MAX_QUOTED_KEY_CHARS));
    let cause = format!("in place {place} it had {}, which differs from the task there now", earlier.title());
    bail!(Problem::bad_input(what, "choose a new key").because(cause))
}

/// An option that the request leaves out matches any stream.
fn options_match_stream(request: &SubmitRequest, config: &StreamConfig, caps: Caps) -> bool {
    let requested_caps = request.caps();
    request.k.is_none_or(|k| k == config.plan.k)
        && request.mode.is_none_or(|mode| mode == config.plan.mode)
        && request.goal.is_none_or(|goal| goal == config.plan.goal)
        && request.learn.is_none_or(|share| Some(share) == config.learning_share)
        && request.seed.is_none_or(|seed| seed == config.seed)
        && requested_caps.max_usd.is_none_or(|cap| Some(cap) == caps.max_usd)
        && requested_caps.max_tokens.is_none_or(|cap| Some(cap) == caps.max_tokens)
}
