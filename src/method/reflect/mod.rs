//! Reflect: a session reads the whole record of a task and draws its lesson, which `entry.rs` writes up for the
//! library.

mod entry;
mod reply;

use serde_json::json;
use tokio::task::block_in_place;

use self::reply::ReflectorReply;
use super::context::JobContext;
use super::evidence::evidence_of_history;
use super::outcome::{Reflection, Selection};
use super::session::{Checked, Session, SessionKind};
use crate::error::{Context, Result};
use crate::store::{Store, Tree};
use crate::unit::{HARNESS_FOLDER, Role, Unit};

pub(crate) async fn run(context: &JobContext<'_>) -> Result<Reflection> {
    let scratch = context.services.sandbox.create_folder()?;
    let store = context.services.store.draft(scratch.work());
    let selection = context.job.history.selection().context("a reflection needs a selection")?;
    let base = context.concealed_base(&store)?;
    let session = block_in_place(|| prepare_session(context, &store, selection, &base))?;

    let checked = session.ask(vec![(HARNESS_FOLDER, base)], |reply| refuse_verdicts(context, reply)).await?;
    // The entry is written even without a valid reply, so that an adopted harness is never lost for want of a lesson.
    block_in_place(|| match checked {
        Ok(reply) => entry::write(context, selection, reply, None),
        Err(refusal) => entry::write(context, selection, ReflectorReply::default(), Some(refusal)),
    })
}

fn prepare_session<'a>(
    context: &'a JobContext<'a>,
    store: &'a Store,
    selection: &Selection,
    base: &Tree,
) -> Result<Session<'a>> {
    let rollouts = context.job.history.rollouts().into_iter().map(|(unit, _)| unit);
    let candidates: Vec<Unit> = rollouts.filter(|unit| unit.author().is_some()).collect();
    let template_vars =
        json!({"outcome": describe_selection(selection), "candidates": candidates, "notes": context.job.notes});
    let evidence = evidence_of_history(context, store, base)?;
    let session_kind = SessionKind::for_role(Role::Reflect, &context.config.reflector);
    Session::new(context, store, session_kind, evidence, template_vars)
}

fn describe_selection(selection: &Selection) -> String {
    let mut description = format!("{} was delivered. {}", selection.winner, selection.why);
    for answer in &selection.questions {
        if answer.choice.is_some() {
            let labels: Vec<String> = answer.best().flatten().map(|unit| unit.label()).collect();
            description += &format!("\nThe selector preferred the work of {}: {}", labels.join(", "), answer.reason);
        }
    }
    description
}

fn refuse_verdicts(context: &JobContext<'_>, reply: ReflectorReply) -> Checked<ReflectorReply> {
    match serde_json::to_string(&reply) {
        Ok(text) if !context.strict_verdict_filter.finds_in_text(&text) => Ok(reply),
        _ => Err("the reply holds what looks like a grader's verdict, which the library refuses".into()),
    }
}
