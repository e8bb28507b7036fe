//! Leaves out the chosen tasks that cannot run, and names them, together with those that run with a caveat.

use std::collections::BTreeMap;

use crate::error::{Result, ensure};
use crate::store::Spool;
use crate::task::benchmark_script::SOLUTION;
use crate::task::drafts::{IntakeNotices, TaskDraft};
use crate::task::hidden_tests::CommitFix;
use crate::task::options::ReadOptions;
use crate::text;

const MAX_NAMED: usize = 100;
const NO_SOLUTION: &str = "there is no solution/solve.sh or oracle/solve.sh for --oracle to run";

/// This lists the names of tasks under the sentence that is true of them.
type TasksBySentence = BTreeMap<String, Vec<String>>;

/// Fails, with the reasons, if no task is left.
pub(super) fn keep_runnable(
    drafts: Spool<TaskDraft>,
    options: &ReadOptions,
    notices: &mut IntakeNotices,
) -> Result<Spool<TaskDraft>> {
    let mut left_out = TasksBySentence::new();
    let mut with_caveats = TasksBySentence::new();
    for draft in drafts.iter() {
        let draft = draft?;
        if let Some(obstacle) = obstacle_of(&draft, options) {
            left_out.entry(obstacle.into()).or_default().push(draft.id);
            continue;
        }
        for caveat in draft.fields.limitations.caveats {
            with_caveats.entry(caveat).or_default().push(draft.id.clone());
        }
    }

    let mut reasons = Vec::new();
    for (obstacle, names) in &left_out {
        reasons.push(format!("{} left out, since {obstacle}: {}", text::count(names.len(), "task"), list(names)));
    }
    let left_out_count: usize = left_out.values().map(Vec::len).sum();
    ensure!(left_out_count < drafts.len(), "{}", reasons.join("; "));
    for reason in reasons {
        notices.add_for_source(reason);
    }
    for (caveat, names) in with_caveats {
        notices.add_for_source(format!("{caveat} ({}: {})", text::count(names.len(), "task"), list(&names)));
    }

    if left_out.is_empty() {
        return Ok(drafts);
    }
    let is_left_out = |draft: &TaskDraft| obstacle_of(draft, options).is_some();
    Spool::of(drafts.iter().filter(|draft| !draft.as_ref().is_ok_and(is_left_out)))
}

fn obstacle_of<'a>(draft: &'a TaskDraft, options: &ReadOptions) -> Option<&'a str> {
    if let Some(obstacle) = &draft.fields.limitations.obstacle {
        return Some(obstacle);
    }
    let has_solution = [SOLUTION, CommitFix::FIELD].iter().any(|field| draft.fields.hidden.contains_key(*field));
    let lacks_solution = options.needs_solution && !has_solution;
    lacks_solution.then_some(NO_SOLUTION)
}

fn list(names: &[String]) -> String {
    match names.split_at_checked(MAX_NAMED) {
        Some((named, rest)) if !rest.is_empty() => format!("{} and {} more", named.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
