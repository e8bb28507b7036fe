//! Reads from a task's answer key how the task is to be graded.

use serde_json::Value;

use super::answer::ExpectedAnswer;
use super::assertions::Assertions;
use super::rubric::Rubric;
use crate::error::{Context, Result, bail};
use crate::search::metrics::RelevanceJudgments;
use crate::task::{ASSERTIONS, AnswerKey, BenchmarkScript, HiddenTests, VERIFIER, Verifier};

/// What a task is graded by.
pub(crate) enum GradingKey {
    Relevance(RelevanceJudgments),
    /// The benchmark's own script grades the task, in its container.
    Verifier(BenchmarkScript),
    /// The task's own shell command grades it.
    Grader(String),
    Tests(HiddenTests),
    Rubric(Rubric),
    Answer(ExpectedAnswer),
    Assertions(Assertions),
}

impl GradingKey {
    /// Returns the first of these that the task has: relevance judgments, a verifier, a grader, hidden tests, a rubric,
    /// assertions, an answer. Relevance judgments count only if the task's executor `searches`.
    pub(crate) fn of(answer_key: &AnswerKey, searches: bool) -> Result<Option<Self>> {
        if searches {
            let judgments = RelevanceJudgments::from_answer_key(answer_key).context("`relevant`")?;
            if !judgments.is_empty() {
                return Ok(Some(Self::Relevance(judgments)));
            }
        }
        match serde_json::from_value(answer_key.field(VERIFIER).clone()).context("its verifier")? {
            Some(Verifier::Script(script)) => return Ok(Some(Self::Verifier(script))),
            Some(Verifier::Unsupported(reason)) => bail!("{reason}"),
            None => {}
        }
        if let Some(grader) = filled_field(answer_key, "grader") {
            let command = grader.as_str().context("`grader` must be a shell command")?;
            return Ok(Some(Self::Grader(command.into())));
        }
        if let Some(tests) = HiddenTests::of(answer_key)? {
            return Ok(Some(Self::Tests(tests)));
        }
        if let Some(rubric) = filled_field(answer_key, "rubric") {
            return Ok(Some(Self::Rubric(Rubric::parse(rubric).context("`rubric`")?)));
        }
        // Assertions come before an answer. Among a promptfoo test's variables, `answer` and `expected` are only values
        // that its assertions are filled in with.
        if let Some(assertions) = filled_field(answer_key, ASSERTIONS)
            && assertions[0].is_object()
        {
            return Ok(Some(Self::Assertions(Assertions::parse(assertions).context("`assert`")?)));
        }
        if filled_field(answer_key, "answer").is_some() {
            return Ok(Some(Self::Answer(ExpectedAnswer::of(answer_key).context("`answer`")?)));
        }
        Ok(None)
    }

    /// Fails if the task has a key that hone cannot grade by.
    pub(crate) fn check(answer_key: &AnswerKey, searches: bool) -> Result<()> {
        match Self::of(answer_key, searches)? {
            Some(Self::Assertions(assertions)) => assertions.ensure_supported(),
            _ => Ok(()),
        }
    }
}

/// Returns `None` if the field is missing, null, a blank text or an empty list.
fn filled_field<'a>(answer_key: &'a AnswerKey, name: &str) -> Option<&'a Value> {
    match answer_key.field(name) {
        Value::Null => None,
        Value::String(text) if text.trim().is_empty() => None,
        Value::Array(items) if items.is_empty() => None,
        value => Some(value),
    }
}
