//! The requests of search: token completions, embeddings and reranking.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Client, Completion, Meter, chat, harmony};
use crate::config::Model;
use crate::error::Outage;
use crate::money::Usage;

/// Room for the tokens that a model adds around each text.
const FRAME_TOKENS: usize = 128;

pub(crate) struct Tokens {
    pub ids: Vec<u32>,
    pub usage: Option<Usage>,
    pub elapsed: std::time::Duration,
}

impl Client {
    /// Continues a prompt of token ids, as vLLM offers it.
    pub(crate) async fn continue_tokens(
        &self,
        model: &Model,
        prompt: &[u32],
        temperature: f64,
        seed: u32,
        meter: &dyn Meter,
    ) -> Result<Completion<Tokens>> {
        let body = json!({
            "model": model.name, "prompt": prompt, "max_tokens": model.max_output, "temperature": temperature, "top_p": 0.9,
            "seed": seed, "stream": false, "stop_token_ids": harmony::STOPS, "return_token_ids": true,
        });
        let (body, worst) = (
            chat::with_extra(body, model),
            Usage { input: u32::try_from(prompt.len())?, output: model.max_output, ..Usage::default() },
        );
        let read = |reply: &Value, elapsed| {
            let ids = ["token_ids", "tokens", "text_token_ids"]
                .iter()
                .find_map(|field| serde_json::from_value(reply["choices"][0][field].clone()).ok())?;
            Some(Tokens { ids, usage: chat::usage(reply), elapsed })
        };
        self.paid(worst, meter, || self.post("completions", &body), "token ids", read).await
    }

    pub(crate) async fn embed(&self, model: &Model, texts: &[String], meter: &dyn Meter) -> Result<Vec<Vec<f32>>> {
        let read = |reply: &Value| in_order(&reply["data"], "embedding", texts.len());
        self.score(model, "embeddings", json!({}), "input", texts, meter, read).await
    }

    /// A score for each text, the higher the more relevant.
    pub(crate) async fn rerank(
        &self,
        model: &Model,
        query: &str,
        texts: &[String],
        meter: &dyn Meter,
    ) -> Result<Vec<f64>> {
        let read = |reply: &Value| in_order(&reply["results"], "relevance_score", texts.len());
        self.score(model, "rerank", json!({"query": query}), "documents", texts, meter, read).await
    }

    /// Such models take short inputs, and servers refuse long ones, so texts are cut until they fit.
    #[expect(clippy::too_many_arguments, reason = "the two callers differ in every one")]
    async fn score<T>(
        &self,
        model: &Model,
        route: &str,
        mut body: Value,
        field: &str,
        texts: &[String],
        meter: &dyn Meter,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Result<T> {
        body["model"] = model.name.as_str().into();
        let query = body["query"].as_str().map_or(0, str::len);
        let mut room = (4 * model.context as usize).min(texts.iter().map(String::len).max().unwrap_or(0));
        for _ in 0..8 {
            let cut: Vec<&str> = texts.iter().map(|text| &text[..text.floor_char_boundary(room.max(8))]).collect();
            let worst = Usage {
                input: u32::try_from(cut.iter().map(|text| text.len() + query + FRAME_TOKENS).sum::<usize>())?,
                ..Usage::default()
            };
            body[field] = cut.into();
            let body = chat::with_extra(body.clone(), model);
            if let Completion::Reply(scores) = self
                .paid(worst, meter, || self.post(route, &body), "result for each text", |reply, _| read(reply))
                .await?
            {
                return Ok(scores);
            }
            room = room * 2 / 3;
        }
        Err(Outage::Rejected { model: self.alias.clone(), detail: "even very short texts are too long for it".into() }
            .into())
    }
}

/// Servers may answer in any order, and give each item's `index`.
fn in_order<T: serde::de::DeserializeOwned>(items: &Value, field: &str, count: usize) -> Option<Vec<T>> {
    let items = items.as_array()?;
    let at = |place: usize| {
        items.iter().find(|item| item["index"] == place).or(items.get(place).filter(|item| item["index"].is_null()))
    };
    (0..count).map(|place| serde_json::from_value(at(place)?[field].clone()).ok()).collect()
}
