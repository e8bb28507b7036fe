//! Makes the paid requests of search: token completions, embeddings and reranking.

use std::time::Duration;

use serde_json::{Value, json};

use super::api::{chat_completions_usage, retrieval_format, with_extra_fields};
use super::client::ModelClient;
use super::failure::{ErrorTiming, FailureKind, RequestFailure};
use super::meter::{Charge, Meter};
use super::ping::PingTemplate;
use super::reply::{Completion, Overflow};
use super::retry::{ChargedReply, RequestRetrier, TimedReply};
use super::sampling::{SampledTokens, sample_whole_distribution};
use super::transport::CONNECT_TIMEOUT;
use crate::config::Model;
use crate::error::Result;
use crate::money::Usage;

/// This leaves room for the tokens that a model adds around each text.
const FRAME_TOKENS: usize = 128;
/// This estimate sets how long a text may be when it is first sent.
const BYTES_PER_TOKEN: usize = 4;
/// A batch is sent at most this many times, each time with its texts cut shorter.
const MAX_TRUNCATION_ROUNDS: usize = 8;
const MIN_TEXT_BYTES: usize = 8;

/// The Harness-1 checkpoint was evaluated with this.
const EVALUATION_TOP_P: f64 = 0.9;

pub(crate) struct TokenRequest<'a> {
    pub model: &'a Model,
    pub prompt: &'a [u32],
    pub stop_tokens: &'a [u32],
    pub temperature: f64,
    pub seed: u32,
    /// This means the same as in a `ChatRequest`.
    pub is_training_sample: bool,
}

#[derive(Default)]
pub(crate) struct TokenCompletion {
    pub ids: Vec<u32>,
    pub logprobs: Option<Vec<f64>>,
    pub usage: Option<Usage>,
    pub elapsed: Duration,
    /// This is the body of the request, just as it was sent.
    pub request: Value,
}

/// A batch asks for one result for each text, such as an embedding or a score.
struct TextBatchRequest<'a> {
    route: &'a str,
    /// This holds the request's fields other than the model and the texts.
    body: Value,
    texts_field: &'a str,
    texts: &'a [String],
}

impl ModelClient {
    /// Continues a prompt of token ids, as vLLM offers it.
    pub(crate) async fn continue_tokens(
        &self,
        request: &TokenRequest<'_>,
        meter: &dyn Meter,
    ) -> Result<Completion<TokenCompletion>> {
        let &TokenRequest { model, prompt, stop_tokens, temperature, seed, is_training_sample } = request;
        let mut body = json!({
            "model": model.name,
            "prompt": prompt,
            "max_tokens": model.max_output,
            "temperature": temperature,
            "top_p": EVALUATION_TOP_P,
            "seed": seed,
            "stream": false,
            "stop_token_ids": stop_tokens,
            "return_token_ids": true,
        });
        if is_training_sample {
            sample_whole_distribution(&mut body);
            body["logprobs"] = 1.into();
        }
        let worst_case = Usage { input: u32::try_from(prompt.len())?, output: model.max_output, ..Usage::default() };
        let body = with_extra_fields(body, model);
        let parse = |reply: &Value| {
            let ids = retrieval_format::token_ids(reply)?;
            let logprobs = SampledTokens::of(reply).logprobs.filter(|logprobs| logprobs.len() == ids.len());
            Some(TokenCompletion { ids, logprobs, usage: chat_completions_usage(reply), ..TokenCompletion::default() })
        };
        let completion = self.post_with_retries(model, "completions", &body, worst_case, meter, parse).await?;
        Ok(completion.map(|timed| TokenCompletion { elapsed: timed.elapsed, request: body, ..timed.reply }))
    }

    /// Returns the ids that the served model gives a text, or `None` if its server does not say. This costs nothing.
    pub(crate) async fn tokenize(&self, model: &Model, text: &str) -> Option<Vec<u32>> {
        // vLLM reads the first three fields, and llama.cpp the last.
        let body = json!({"model": model.name, "prompt": text, "add_special_tokens": false, "content": text});
        let reply = tokio::time::timeout(CONNECT_TIMEOUT, self.transport.post("../tokenize", &body)).await;
        serde_json::from_value(reply.ok()?.ok()?.get("tokens")?.clone()).ok()
    }

    /// Returns the name of the checkpoint that is served as this model, if its server says. This costs nothing.
    pub(crate) async fn served_checkpoint(&self, model: &Model) -> Option<String> {
        let listing = tokio::time::timeout(CONNECT_TIMEOUT, self.transport.get("models")).await.ok()?.ok()?;
        let listed = listing["data"].as_array()?.iter().find(|listed| listed["id"] == model.name.as_str())?;
        listed["root"].as_str().map(String::from)
    }

    pub(crate) async fn embed(&self, model: &Model, texts: &[String], meter: &dyn Meter) -> Result<Vec<Vec<f32>>> {
        let batch = TextBatchRequest { route: "embeddings", body: json!({}), texts_field: "input", texts };
        self.send_batch(model, batch, meter, |reply| retrieval_format::embeddings(reply, texts.len())).await
    }

    /// Returns a score for each text. A higher score means that the text is more relevant to the query.
    pub(crate) async fn rerank(
        &self,
        model: &Model,
        query: &str,
        texts: &[String],
        meter: &dyn Meter,
    ) -> Result<Vec<f64>> {
        let body = json!({"query": query});
        let batch = TextBatchRequest { route: "rerank", body, texts_field: "documents", texts };
        self.send_batch(model, batch, meter, |reply| retrieval_format::relevance_scores(reply, texts.len())).await
    }

    /// Models that embed or rerank take short inputs, and servers refuse long ones, so texts are cut until they fit.
    async fn send_batch<T>(
        &self,
        model: &Model,
        batch: TextBatchRequest<'_>,
        meter: &dyn Meter,
        parse: impl Fn(&Value) -> Option<T>,
    ) -> Result<T> {
        let TextBatchRequest { route, mut body, texts_field, texts } = batch;
        body["model"] = model.name.as_str().into();
        let query_bytes = body["query"].as_str().map_or(0, str::len);
        let longest_text_bytes = texts.iter().map(String::len).max().unwrap_or(0);
        let mut max_text_bytes = (BYTES_PER_TOKEN * model.context as usize).min(longest_text_bytes);
        for _ in 0..MAX_TRUNCATION_ROUNDS {
            let truncated = truncate_each(texts, max_text_bytes.max(MIN_TEXT_BYTES));
            // A reranker reads the query once with each text, and no token is shorter than a byte.
            let max_tokens: usize = truncated.iter().map(|text| text.len() + query_bytes + FRAME_TOKENS).sum();
            let worst_case = Usage { input: u32::try_from(max_tokens)?, ..Usage::default() };
            body[texts_field] = truncated.into();
            let full_body = with_extra_fields(body.clone(), model);
            let completion = self.post_with_retries(model, route, &full_body, worst_case, meter, &parse).await?;
            if let Completion::Reply(timed) = completion {
                return Ok(timed.reply);
            }
            max_text_bytes = max_text_bytes * 2 / 3;
        }
        let message = "even very short texts are too long for it".into();
        let failure = RequestFailure::new(FailureKind::Rejected, Charge::Nothing, message);
        Err(self.error_for(&failure, model))
    }

    /// `parse` returns `None` if a reply does not hold what was asked for.
    async fn post_with_retries<T>(
        &self,
        model: &Model,
        route: &str,
        body: &Value,
        worst_case: Usage,
        meter: &dyn Meter,
        parse: impl Fn(&Value) -> Option<T>,
    ) -> Result<Completion<TimedReply<T>>> {
        let send_once = || async {
            let reply = self.transport.post(route, body).await?;
            let charge = retrieval_format::charge_for(&reply, body);
            if let Some(parsed) = parse(&reply) {
                return Ok(ChargedReply { reply: parsed, charge });
            }
            if !reply["error"].is_null() {
                return Err(RequestFailure::from_error_in_reply(&reply["error"], ErrorTiming::BeforeOutput));
            }
            let message = format!("its reply is not of the form that /{route} has: {reply}");
            Err(RequestFailure::new(FailureKind::Rejected, charge, message))
        };
        let mut retrier = RequestRetrier::new(self, model, meter, PingTemplate::Retrieval { route, body });
        match retrier.send(worst_case, send_once).await? {
            Ok(timed) => Ok(Completion::Reply(timed)),
            Err(failure) if failure.kind == FailureKind::Overflow => Ok(Completion::Overflow(Overflow { worst_case })),
            Err(failure) if failure.kind == FailureKind::Garbled => Ok(Completion::Garbled),
            Err(failure) => Err(self.error_for(&failure, model)),
        }
    }
}

fn truncate_each(texts: &[String], max_bytes: usize) -> Vec<&str> {
    texts.iter().map(|text| &text[..text.floor_char_boundary(max_bytes)]).collect()
}
