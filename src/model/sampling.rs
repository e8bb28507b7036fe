//! How a reply is sampled for training, and what a server tells of the tokens that it sampled.

use serde_json::{Value, json};

/// A gradient is right only for samples from the model's own distribution.
pub(crate) const TRAINING_TEMPERATURE: f64 = 1.0;

/// Turns off what a server would cut from that distribution by default, and asks for token ids.
pub(super) fn sample_whole_distribution(body: &mut Value) {
    body["top_p"] = json!(1);
    body["top_k"] = json!(-1);
    body["min_p"] = json!(0);
    body["repetition_penalty"] = json!(1);
    body["return_token_ids"] = json!(true);
}

/// Each list is `None` unless the server gave it whole.
#[derive(Default)]
pub(crate) struct SampledTokens {
    pub prompt_ids: Option<Vec<u32>>,
    pub ids: Option<Vec<u32>>,
    pub logprobs: Option<Vec<f64>>,
}

impl SampledTokens {
    /// Reads a whole reply of `/chat/completions` or `/completions`.
    pub(super) fn of(reply: &Value) -> Self {
        let choice = &reply["choices"][0];
        let of_each_token = |field: &str| -> Value {
            let tokens = choice["logprobs"]["content"].as_array();
            tokens.map(|tokens| tokens.iter().map(|token| token[field].clone()).collect()).unwrap_or_default()
        };
        // vLLM lists the ids apart, and llama.cpp gives each beside its log-probability.
        let ids: Option<Vec<u32>> = list(&choice["token_ids"]).or_else(|| list(&of_each_token("id")));
        let logprobs = list(&choice["logprobs"]["token_logprobs"]).or_else(|| list(&of_each_token("logprob")));
        // llama.cpp leaves out a token that ends within a character.
        let count =
            reply["usage"]["completion_tokens"].as_u64().map(|count| count as usize).or(ids.as_ref().map(Vec::len));
        Self {
            prompt_ids: list(&reply["prompt_token_ids"]),
            ids: ids.filter(|ids| Some(ids.len()) == count),
            logprobs: logprobs.filter(|logprobs| Some(logprobs.len()) == count),
        }
    }
}

fn list<T: serde::de::DeserializeOwned>(value: &Value) -> Option<Vec<T>> {
    serde_json::from_value(value.clone()).ok()
}
