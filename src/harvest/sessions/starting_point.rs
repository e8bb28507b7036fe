//! Finds the commit that a session began from.
//!
//! Invariant: a commit is never guessed. Where neither the log nor the repository names it, there is none.

use std::fs;
use std::time::UNIX_EPOCH;

use git2::Oid;

use super::logs::{SavedSession, TypedText};
use crate::git::{CheckoutHistory, short_id};

pub(super) struct StartingPoint {
    pub commit: Oid,
    /// This is `None` if the log does not say.
    pub had_uncommitted_work: Option<bool>,
}

/// The error says why the session has no commit.
pub(super) fn find_starting_point(
    history: &mut CheckoutHistory,
    session: &SavedSession,
    first_prompt: &TypedText,
) -> Result<StartingPoint, String> {
    let snapshot = session.snapshot.as_deref().and_then(|hash| Oid::from_str(hash).ok());
    let commit = match &session.commit {
        Some(digits) => recorded_commit(history, session, first_prompt, digits)?,
        None => commit_of_that_time(history, session, first_prompt, snapshot)?,
    };
    let tree = history.tree_of(commit).ok_or_else(|| missing_commit(&commit.to_string()))?;
    // A snapshot with exactly the commit's files places a session whatever its id, as after a fresh clone.
    if snapshot != Some(tree) && has_foreign_project_id(history, session, first_prompt) {
        return Err("OpenCode's id for its project is that of another repository, which once lay in its folder".into());
    }
    let had_uncommitted_work = session.had_uncommitted_work.or(snapshot.map(|snapshot| snapshot != tree));
    Ok(StartingPoint { commit, had_uncommitted_work })
}

/// OpenCode makes the id from a remote's address or from the root commit, and notes it in `.git/opencode`. A root
/// commit proves nothing for a subfolder, whose own repository may since have been merged into this one.
fn has_foreign_project_id(history: &CheckoutHistory, session: &SavedSession, first_prompt: &TypedText) -> bool {
    let Some(id) = &session.project_id else { return false };
    let is_noted = fs::read_to_string(history.git_folder().join("opencode")).is_ok_and(|noted| noted.trim() == id);
    let is_at_top = first_prompt.folder.subfolder.as_os_str().is_empty();
    let is_own_root_commit = is_at_top && history.commit_with_prefix(id).is_some();
    !is_noted && !is_own_root_commit
}

/// A short hash may have become ambiguous since. The reflog then says which commit was meant.
fn recorded_commit(
    history: &mut CheckoutHistory,
    session: &SavedSession,
    first_prompt: &TypedText,
    digits: &str,
) -> Result<Oid, String> {
    if let Some(commit) = history.commit_with_prefix(digits) {
        return Ok(commit);
    }
    let mut commits = commits_in_reflog(history, session, first_prompt).into_iter();
    commits.find(|commit| commit.to_string().starts_with(digits)).ok_or_else(|| missing_commit(digits))
}

/// A reflog counts whole seconds, so the snapshot chooses among the commits of one second. It can also stand in for a
/// reflog that has expired.
fn commit_of_that_time(
    history: &mut CheckoutHistory,
    session: &SavedSession,
    first_prompt: &TypedText,
    snapshot: Option<Oid>,
) -> Result<Oid, String> {
    let commits = commits_in_reflog(history, session, first_prompt);
    let matching = commits.iter().find(|&&commit| snapshot.is_some() && history.tree_of(commit) == snapshot);
    let commit = matching.or(commits.first()).copied();
    let commit = commit.or_else(|| history.commit_with_tree(snapshot?, unix_seconds_of(first_prompt)));
    commit.ok_or_else(|| "its log names no commit, and the repository's reflog does not cover its time".into())
}

fn commits_in_reflog(history: &mut CheckoutHistory, session: &SavedSession, first_prompt: &TypedText) -> Vec<Oid> {
    let time = unix_seconds_of(first_prompt);
    let folder = &first_prompt.folder;
    // A folder that is gone may have been a worktree, whose `HEAD` was not that of the checkout around it.
    let mut commits = Vec::new();
    if folder.path().exists() {
        commits = history.commits_at(Some(&folder.checkout), "HEAD", time);
    }
    match &session.branch {
        Some(branch) if commits.is_empty() => history.commits_at(None, &format!("refs/heads/{branch}"), time),
        _ => commits,
    }
}

pub(super) fn unix_seconds_of(prompt: &TypedText) -> i64 {
    prompt.time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed()
}

fn missing_commit(digits: &str) -> String {
    format!("it began from the commit {}, which the repository does not have", short_id(digits))
}
