//! Has a model write a question about linked passages, and checks the evidence that it gives.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::document::column_name;
use crate::error::{ErrorKind, Result};
use crate::harvest::harvest_model::HarvestModel;
use crate::search::corpus::Passage;
use crate::text;

/// A shorter quotation could be in any document.
const MIN_QUOTE_BYTES: usize = 12;
const MAX_REASON_CHARS: usize = 200;

#[derive(Deserialize)]
struct QuestionReply {
    evidence: Vec<QuotedPassage>,
    question: String,
    answer_in: String,
}

#[derive(Deserialize, Serialize)]
pub(super) struct QuotedPassage {
    /// The model gives a passage's letter here, and a task has its document's name.
    pub document: String,
    quote: String,
}

pub(super) struct WrittenQuestion {
    pub question: String,
    pub evidence: Vec<QuotedPassage>,
    /// This document holds the answer itself.
    pub gold: String,
}

/// The inner error says why the passages gave no question.
pub(super) async fn write_question(
    model: &HarvestModel<'_>,
    passages: &[Passage],
    min_documents: usize,
) -> Result<Result<WrittenQuestion, String>> {
    let letters: Vec<String> = (0..passages.len()).map(column_name).collect();
    let shown: Vec<_> =
        letters.iter().zip(passages).map(|(letter, passage)| json!({"letter": letter, "text": passage.text})).collect();
    let variables = json!({"documents": shown, "letters": letters, "min_documents": min_documents});
    let reply = match model.ask("question", &variables).await {
        Ok(reply) => reply.and_then(|reply| serde_json::from_value::<QuestionReply>(reply).ok()),
        // These concern one request alone, which would fail again in every later step.
        Err(error) if matches!(error.kind(), ErrorKind::Declined | ErrorKind::Other) => {
            return Ok(Err(text::one_line(&format!("{error:#}"), MAX_REASON_CHARS)));
        }
        Err(error) => return Err(error),
    };
    let Some(reply) = reply else {
        return Ok(Err("the model did not reply in the JSON that it was asked for, or the prompt was too long".into()));
    };
    let passage_of = |letter: &str| Some(&passages[letters.iter().position(|known| known == letter.trim())?]);
    Ok(check(reply, passage_of, min_documents).map_err(String::from))
}

fn check<'a>(
    reply: QuestionReply,
    passage_of: impl Fn(&str) -> Option<&'a Passage>,
    min_documents: usize,
) -> Result<WrittenQuestion, &'static str> {
    if reply.question.trim().is_empty() {
        return Err("the model found no question that joins its documents");
    }
    let mut evidence: Vec<QuotedPassage> = Vec::new();
    for QuotedPassage { document, quote } in reply.evidence {
        // The question may depend on this evidence, so without it the task's labels would be wrong.
        let passage = passage_of(&document).filter(|passage| is_quoted(&quote, &passage.text));
        let passage = passage.ok_or("the model quoted words that are not in the document")?;
        if evidence.iter().all(|other| other.document != passage.name) {
            evidence.push(QuotedPassage { document: passage.name.clone(), quote });
        }
    }
    if evidence.len() < min_documents {
        return Err("the question rests on too few documents");
    }
    let gold = passage_of(&reply.answer_in).map(|passage| passage.name.clone());
    let gold = gold.filter(|gold| evidence.iter().any(|quoted| quoted.document == *gold));
    let gold = gold.ok_or("the model quoted nothing from the document that holds its answer")?;
    Ok(WrittenQuestion { question: reply.question.trim().into(), evidence, gold })
}

/// Case, spaces and punctuation do not count, since models tidy those as they quote.
fn is_quoted(quote: &str, passage: &str) -> bool {
    let letters = |text: &str| -> String { text::folded(text).chars().filter(|c| c.is_alphanumeric()).collect() };
    let quote = letters(quote);
    quote.len() >= MIN_QUOTE_BYTES.min(letters(passage).len()).max(1) && letters(passage).contains(&quote)
}
