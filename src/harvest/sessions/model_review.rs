//! Has a model say which later prompts are corrections, and word them as criteria.
//!
//! Invariant: `excerpts_of` gives all that is sent of a transcript, and the disclosure is made from the same excerpts.

use serde::Deserialize;

use super::conversation::{LaterPrompt, SessionPrompts};
use super::corrections::SessionRubric;
use crate::api::harvest_sessions::{ExcerptPrompt, ModelDisclosure, SessionExcerpt};
use crate::error::{ErrorKind, Result};
use crate::harvest::harvest_model::HarvestModel;
use crate::text;

const TEMPLATE: &str = "harvest-session";
const MAX_FIRST_PROMPT_CHARS: usize = 8000;
/// A long session is sent in several requests, so that each fits a model's context.
const LATER_PROMPTS_PER_REQUEST: usize = 12;
const DIGEST_DIGITS: usize = 32;

#[derive(Deserialize)]
struct ReviewReply {
    corrections: Vec<FoundCorrection>,
}

#[derive(Deserialize)]
struct FoundCorrection {
    /// The later prompts of each request are numbered from 1.
    message: usize,
    criterion: String,
}

/// Says what `review` would send of these sessions. Returns `None` if there are none.
pub(super) fn disclose(model: &HarvestModel<'_>, sessions: &[&SessionPrompts]) -> Result<Option<ModelDisclosure>> {
    if sessions.is_empty() {
        return Ok(None);
    }
    let excerpts: Vec<SessionExcerpt> = sessions.iter().flat_map(|prompts| excerpts_of(prompts)).collect();
    let url = &model.client.settings.url;
    let digest = blake3::hash(&serde_json::to_vec(&(&model.model.name, url, &excerpts))?);
    Ok(Some(ModelDisclosure {
        model: model.model.name.clone(),
        host: host_of(url),
        sessions: sessions.len(),
        later_prompts: sessions.iter().map(|prompts| prompts.later.len()).sum(),
        characters: excerpts.iter().map(characters_in).sum(),
        digest: digest.to_hex()[..DIGEST_DIGITS].to_owned(),
        excerpts,
    }))
}

/// Returns `None` if the model declines, or gives a reply that cannot be used.
pub(super) async fn review(model: &HarvestModel<'_>, prompts: &SessionPrompts) -> Result<Option<SessionRubric>> {
    let mut criteria = Vec::new();
    for excerpt in excerpts_of(prompts) {
        let reply = match model.ask(TEMPLATE, &excerpt).await {
            Err(error) if matches!(error.kind(), ErrorKind::Declined) => None,
            result => result?,
        };
        let Some(reply) = reply.and_then(|reply| ReviewReply::deserialize(reply).ok()) else { return Ok(None) };
        for correction in reply.corrections {
            let criterion = correction.criterion.trim();
            if criterion.is_empty() || !(1..=excerpt.later_prompts.len()).contains(&correction.message) {
                return Ok(None);
            }
            criteria.push(model.secrets.mask(criterion).into_owned());
        }
    }
    Ok(Some(SessionRubric { criteria, is_reviewed: true }))
}

fn excerpts_of(prompts: &SessionPrompts) -> Vec<SessionExcerpt> {
    let first = text::clip(&prompts.first.text, MAX_FIRST_PROMPT_CHARS);
    let excerpt_of = |later: &[LaterPrompt]| SessionExcerpt {
        prompt: first.to_string(),
        later_prompts: later.iter().map(excerpt_prompt).collect(),
    };
    prompts.later.chunks(LATER_PROMPTS_PER_REQUEST).map(excerpt_of).collect()
}

fn excerpt_prompt(prompt: &LaterPrompt) -> ExcerptPrompt {
    ExcerptPrompt {
        reply_before: prompt.reply_before.clone(),
        text: prompt.text.clone(),
        interrupts: prompt.has_sign_of_correction,
    }
}

fn characters_in(excerpt: &SessionExcerpt) -> usize {
    let later_texts = excerpt.later_prompts.iter().flat_map(|later| [&later.reply_before, &later.text]);
    later_texts.chain([&excerpt.prompt]).map(|text| text.chars().count()).sum()
}

/// The rest of an address is left out, since it may hold a password or a key.
fn host_of(url: &str) -> String {
    let uri = url.parse::<http::Uri>().unwrap_or_default();
    let authority = uri.authority().map_or("the model's `url`", |authority| authority.as_str());
    authority.rsplit('@').next().unwrap_or_default().to_owned()
}
