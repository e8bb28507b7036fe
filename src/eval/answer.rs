//! Grades by a known answer: a number, or an exact text.

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;

use crate::json::one_or_many;
use crate::method::{Mark, Rollout};
use crate::numbers::{self, Number};
use crate::store::Store;
use crate::task::Task;
use crate::text;

/// Any one of them is right.
pub(crate) struct Answer(Vec<Expected>);

enum Expected {
    Number(Number, f64),
    Text(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Near {
    value: Value,
    tolerance: f64,
}

impl Answer {
    pub(super) fn parse(answer: &Value) -> Result<Self> {
        let accepted = one_or_many(answer);
        Ok(Self(accepted.iter().map(Expected::parse).collect::<Result<_>>()?))
    }

    /// Reads the task's one output, if it names just one. Otherwise it reads the final message.
    pub(crate) fn mark(&self, task: &Task, rollout: &Rollout, store: &Store) -> Result<Mark> {
        let said = match &task.outputs[..] {
            [output] => match store.get(rollout.patched.unwrap_or(rollout.deliverable.files))?.get(output) {
                Some(&file) => store.shown(output, file)?,
                None => return Ok(Mark::of(0.0, format!("{output} was not delivered"))),
            },
            _ => rollout.deliverable.own_words(store)?,
        };
        let read = match self.0.first() {
            Some(Expected::Number(..)) => {
                numbers::stated(&said).map_or("no number".into(), |number| number.value.to_string())
            }
            _ => format!("`{}`", text::headline(&conclusion(&said), 80)),
        };
        Ok(Mark::of(self.0.iter().any(|expected| expected.is_in(&said)).into(), format!("it gave {read}")))
    }
}

impl Expected {
    fn parse(answer: &Value) -> Result<Self> {
        let written = match answer {
            Value::String(text) => text.clone(),
            Value::Number(_) | Value::Bool(_) => answer.to_string(),
            _ => {
                let forms = "it must be a number, a text, {value, tolerance}, or a list of these";
                let Near { value, tolerance } = Near::deserialize(answer).context(forms)?;
                let Self::Number(number, _) = Self::parse(&value)? else { bail!("a `tolerance` needs a number") };
                return Ok(Self::Number(number, tolerance.abs()));
            }
        };
        // A worked solution ends in `#### ANSWER`.
        let written = written.rsplit("#### ").next().unwrap_or_default().trim();
        let bare = written.trim_start_matches(['$', '€', '£', '+']).trim_end_matches('%');
        Ok(match numbers::all(bare).next() {
            Some(number) if number.span == (0..bare.len()) => Self::Number(number, 0.0),
            _ => Self::Text(plain(written)),
        })
    }

    fn is_in(&self, said: &str) -> bool {
        match self {
            Self::Number(expected, tolerance) => numbers::stated(said).is_some_and(|stated| {
                // Long whole numbers can differ in a digit that a float does not hold.
                let is_whole = |number: &Number| number.digits.bytes().all(|byte| byte.is_ascii_digit());
                let other_digits =
                    *tolerance == 0.0 && is_whole(expected) && is_whole(&stated) && stated.digits != expected.digits;
                (stated.value - expected.value).abs() <= tolerance + 1e-12 * expected.value.abs() && !other_digits
            }),
            Self::Text(expected) => {
                let conclusion = conclusion(said);
                // An option's letter is often followed by its text.
                let letter =
                    conclusion.split_once([')', '.', ':']).map(|(letter, _)| letter).filter(|_| expected.len() == 1);
                [said, &conclusion].into_iter().chain(letter).any(|place| plain(place) == *expected)
            }
        }
    }
}

fn conclusion(text: &str) -> String {
    let last_line =
        || text.lines().rfind(|line| !line.trim().is_empty() && !line.starts_with("```")).unwrap_or_default().into();
    numbers::announced(text).unwrap_or_else(last_line)
}

/// Without its case, its spacing, and the marks around it.
fn plain(text: &str) -> String {
    let words = text::composed(text).to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
    match words.trim_matches(|c| " *_`\"'“”().!${}。".contains(c)) {
        "" => words,
        inside => inside.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_answer_is_read_as_people_write_it() {
        for (answer, said, right) in [
            (json!(18), "She sells 9 eggs at $2, so she makes $18.", true),
            (json!(18), "The answer is **18** dollars, for 9 eggs.", true),
            (json!(18), "The answer is 9 * 2 = 18.", true),
            (json!(18), "18 is wrong.\nAnswer:\n19", false),
            (json!(18), "It is 118.", false),
            (json!(18), "It is -18.", false),
            (json!(5), "That leaves 10-5", true),
            (json!("9 * 2 = 18\n#### 1,800"), "\\boxed{1800.00}", true),
            (json!("-20.10"), "A credit of −$20.1", true),
            (json!("$0.5"), "About .50", true),
            (json!(0), "0.0", true),
            (json!("25%"), "25 %", true),
            (json!(0.75), "It is 3/4.", true),
            (json!(1500), "1.5e3", true),
            (json!("12345678901234567891"), "12345678901234567890", false),
            (json!({"value": 2.5, "tolerance": 0.1}), "2.6", true),
            (json!({"value": 2.5, "tolerance": 0.1}), "2.61", false),
            (json!(1), "\\boxed{\\frac{1}{2}}", false),
            (json!(0.5), "\\boxed{\\frac{1}{2}}", true),
            (json!(2), "\\boxed{2\\sqrt{3}}", false),
            (json!(2), "The answer is 2^10", false),
            (json!(20.1), "–20.10", false),
            (json!(18), "Answer: 18. Check: 18/2 = 9.", true),
            (json!(18), "Answer: 18\n#### 1. Working\nIt took 2 steps.", true),
            (json!(18), "## Final Answer\n18\n\nVerified in 2 ways.", true),
            (json!(18), r#"{"answer": 18, "confidence": 0.9}"#, true),
            (json!(1800), "\\boxed{1{,}800}", true),
            (json!("Paris"), "\\boxed{\\text{Paris}}", true),
            (json!("Paris"), "So <answer>Paris</answer>", true),
            (json!("B"), "The answer is B) Paris", true),
            (json!(3), "I do not know.", false),
            (json!("Paris"), "Let me think.\n\n**paris.**", true),
            (json!("Paris"), "It is not Paris", false),
            (json!("(B)"), "So the answer is (b).", true),
            (json!(["NYC", "New  York"]), "Answer: new york", true),
            (json!(true), "True", true),
            (json!("))"), "}}", false),
        ] {
            assert_eq!(
                Answer::parse(&answer).unwrap().0.iter().any(|one| one.is_in(said)),
                right,
                "{answer} in {said}"
            );
        }
        assert!(Answer::parse(&json!({"text": "x"})).is_err());
    }
}
