//! Asks a model to assess deliverables. Select uses this within the loop, and grading uses it from outside.
//!
//! Invariant: the model is shown the task and the deliverables, and nothing of the harnesses or runs that made them.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::context::JobContext;
use super::evidence::{Evidence, SectionKind};
use super::executor_config::ExecutorConfig;
use super::outcome::Deliverable;
use super::session::{Checked, Session, SessionKind};
use crate::document::column_name;
use crate::error::Result;
use crate::store::Tree;
use crate::text;
use crate::unit::Role;

const MAX_REASON_CHARS: usize = 4000;

#[derive(Deserialize)]
struct SelectorReply {
    #[serde(default)]
    reason: String,
    choice: String,
    #[serde(default)]
    as_good: Vec<String>,
}

/// The deliverables are given by their indices.
pub(crate) struct SelectorChoice {
    pub best: usize,
    /// These other deliverables differ from the best one only in their wording.
    pub as_good: Vec<usize>,
    pub reason: String,
}

/// Asks which deliverable is best.
pub(super) async fn choose(
    context: &JobContext<'_>,
    executor: &ExecutorConfig,
    deliverables: &[Deliverable],
) -> Result<Checked<SelectorChoice>> {
    let letters: Vec<String> = (0..deliverables.len()).map(column_name).collect();
    let accept = |mut reply: SelectorReply| {
        let Some(best) = letters.iter().position(|letter| *letter == reply.choice) else {
            return Err(format!("choice: it must be one of {}", letters.join(", ")));
        };
        context.strict_verdict_filter.mask(&mut reply.reason);
        let is_as_good = |index: &usize| *index != best && reply.as_good.contains(&letters[*index]);
        let as_good = (0..letters.len()).filter(is_as_good).collect();
        Ok(SelectorChoice { best, as_good, reason: text::clip(reply.reason.trim(), MAX_REASON_CHARS).into() })
    };
    let session_kind = SessionKind::for_role(Role::Select, executor);
    ask_about(context, session_kind, deliverables, &Tree::default(), json!({"letters": letters}), accept).await
}

/// These are the questions that are asked from outside the loop.
impl JobContext<'_> {
    /// Asks the judge which of two deliverables is better.
    pub(crate) async fn choose_between(&self, pair: [Deliverable; 2]) -> Result<Checked<SelectorChoice>> {
        choose(self, judge_executor(self), &pair).await
    }

    /// Asks the judge to assess one deliverable, with `grading_files` to go by.
    pub(crate) async fn judge<R: DeserializeOwned, T>(
        &self,
        deliverable: Deliverable,
        grading_files: &Tree,
        template_vars: Value,
        accept: impl Fn(R) -> Checked<T>,
    ) -> Result<Checked<T>> {
        let session_kind = SessionKind::for_role(Role::Judge, judge_executor(self));
        ask_about(self, session_kind, &[deliverable], grading_files, template_vars, accept).await
    }

    /// Asks whether the final answer of `reply` equals one of `keys`. The judge needs none of the task's files for
    /// that.
    pub(crate) async fn judge_answer<R: DeserializeOwned>(&self, reply: &str, keys: &[String]) -> Result<Checked<R>> {
        let scratch = self.services.sandbox.create_folder()?;
        let store = self.services.store.draft(scratch.work());
        let session = block_in_place(|| {
            let mut evidence = Evidence::of_prompt(self, &store)?;
            evidence.add_text(SectionKind::Answer, "", "reply.md", reply)?;
            let session_kind = SessionKind::for_matching_answers(judge_executor(self));
            Session::new(self, &store, session_kind, evidence, json!({"keys": keys}))
        })?;
        session.ask(Vec::new(), Ok).await
    }
}

/// The selector stands in for the judge in a stream that has none.
fn judge_executor<'a>(context: &JobContext<'a>) -> &'a ExecutorConfig {
    context.config.judge.as_ref().unwrap_or(&context.config.selector)
}

/// Runs a session over the task and the deliverables, which are labelled A, B and so on.
async fn ask_about<R: DeserializeOwned, T>(
    context: &JobContext<'_>,
    session_kind: SessionKind<'_>,
    deliverables: &[Deliverable],
    grading_files: &Tree,
    template_vars: Value,
    accept: impl Fn(R) -> Checked<T>,
) -> Result<Checked<T>> {
    let scratch = context.services.sandbox.create_folder()?;
    let store = context.services.store.draft(scratch.work());
    let session = block_in_place(|| {
        let mut evidence = Evidence::of_task(context, &store)?;
        evidence.add_folder(SectionKind::Input, "", "hidden", grading_files)?;
        for (index, deliverable) in deliverables.iter().enumerate() {
            evidence.add_deliverable("deliverables", &column_name(index), *deliverable)?;
        }
        Session::new(context, &store, session_kind, evidence, template_vars)
    })?;
    session.ask(Vec::new(), accept).await
}
