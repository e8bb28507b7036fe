//! Grades by the task's own command, in a sandbox that holds the deliverable and the files of the answer key.
//!
//! Invariant: a grader's own fault is never a score.

use super::grader_output;
use crate::config::Timeout;
use crate::error::Result;
use crate::executor::{Workspace, WorkspaceSpec};
use crate::method::{JobContext, Mark, Rollout};
use crate::sandbox::GuestCommand;
use crate::store::{Store, Tree, TreePath};
use crate::task::{AnswerKey, Task};
use crate::test_suite::TEST_CONFIG_FILES;
use crate::text;

/// A grader gets this long, or the task's own timeout if that is longer.
const MIN_TIMEOUT: Timeout = Timeout::minutes(10);
const MAX_OUTPUT_BYTES: usize = 1 << 20;
const MAX_ANSWER_CHARS: usize = 30_000;
const MAX_DETAIL_CHARS: usize = 600;

/// The answer key's folder of this name is mounted read-only in the grader's workspace.
const KEY_FOLDER: &str = "key";
/// The files in the answer key's folder of this name are laid over the agent's work.
const WITHHELD_FOLDER: &str = "files";

pub(super) async fn run(
    command: &str,
    answer_key: &AnswerKey,
    rollout: &Rollout,
    context: &JobContext<'_>,
) -> Result<Mark> {
    let task = &context.job.task;
    let services = context.services;
    let store = services.store;
    let timeout = task.timeout.map_or(MIN_TIMEOUT.0, |task_timeout| task_timeout.0.max(MIN_TIMEOUT.0));
    let mut launch = GuestCommand::shell(command, timeout, MAX_OUTPUT_BYTES);
    launch.stdin = rollout.deliverable.message(store)?;
    if let Some(answer) = answer_key.answer() {
        // An environment variable cannot hold a NUL.
        let answer = text::clip(&answer, MAX_ANSWER_CHARS).replace('\0', "");
        launch.env.insert("HONE_ANSWER".into(), answer);
    }

    let mut spec = workspace_spec(task, answer_key, rollout, store)?;
    spec.environment = Some(context.environment().await?);
    let mut workspace = Workspace::open(services.sandbox, store, spec, &[]).await?;
    let result = workspace.instance.run(launch).await;
    workspace.close(store).await?;
    let output = match result {
        Ok(Ok(output)) => output,
        Ok(Err(reason)) => return Ok(Mark::ungraded(format!("the grader did not run: {reason}"))),
        Err(error) => return Ok(Mark::ungraded(format!("the grader did not run: {error}"))),
    };

    let printed = text::clip(&output.transcript(), MAX_DETAIL_CHARS).into_owned();
    let agent_files = rollout.files_left(task, store)?.changed_since(&store.get(task.files)?);
    let mark = match grader_output::score(&output, &agent_files) {
        Ok(score) => Mark::of(score, printed),
        Err(_) if rollout.lacks_output() => {
            Mark::of(0.0, format!("what the task asks for was not delivered: {printed}"))
        }
        Err(fault) => Mark::ungraded(format!("the grader {fault}: {printed}")),
    };
    Ok(mark)
}

fn workspace_spec(task: &Task, answer_key: &AnswerKey, rollout: &Rollout, store: &Store) -> Result<WorkspaceSpec> {
    let mut files = rollout.files_left(task, store)?;
    overlay(&mut files, &rollout.deliverable.as_folder(store)?);
    let key_files = answer_key.files.subtree(KEY_FOLDER);
    let withheld_files = answer_key.files.subtree(WITHHELD_FOLDER);

    // An agent can neither bring its own version of a hidden file, nor deliver a link that comes to lead to one. So
    // its files at hidden paths go first, then the links that lead nowhere, and only then are the hidden files added.
    files.retain(|path, _| !withheld_files.contains_key(path));
    if !key_files.is_empty() {
        files.retain(|path, _| path.split('/').next() != Some(KEY_FOLDER));
        restore_test_config(&mut files, task, store)?;
    }
    let given = store.get_tree(task.files)?;
    for link in store.remove_invalid_links(&mut files.clone())? {
        // The task's own links may lead to what its setup makes.
        if files.get(&link) != given.get(&link) {
            files.remove(&link);
        }
    }
    overlay(&mut files, &withheld_files);

    let mut read_only = Vec::new();
    if !key_files.is_empty() {
        read_only.push((KEY_FOLDER, key_files));
    }
    Ok(WorkspaceSpec { files, read_only, ..WorkspaceSpec::default() })
}

/// Puts the files that configure tests back as the task gave them, except for any that the task asks the agent to
/// write.
pub(super) fn restore_test_config(files: &mut Tree, task: &Task, store: &Store) -> Result<()> {
    let is_protected = |path: &TreePath| {
        let file_name = path.rsplit('/').next().unwrap_or_default();
        TEST_CONFIG_FILES.contains(&file_name) && !task.outputs.contains(path)
    };
    restore(files, &store.get(task.files)?, is_protected);
    Ok(())
}

/// Makes the chosen paths of `files` as they are in `originals`.
pub(super) fn restore(files: &mut Tree, originals: &Tree, is_chosen: impl Fn(&TreePath) -> bool) {
    let mut chosen = originals.clone();
    chosen.retain(|path, _| is_chosen(path));
    files.retain(|path, _| !is_chosen(path));
    overlay(files, &chosen);
}

/// Adds every file of `top`, in place of whatever is in its way.
fn overlay(files: &mut Tree, top: &Tree) {
    files.replay(&Tree::default(), top);
}
