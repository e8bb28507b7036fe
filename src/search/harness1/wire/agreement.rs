//! Checks that the served model reads token ids as the Harmony wire means them.

use crate::config::Model;
use crate::error::Outage;
use crate::model::ModelClient;
use crate::search::harmony::HarmonyPrompt;

const PROBE_MESSAGE: &str = "Which alloys were tested above 900 K?";

/// Passes if the server cannot tokenize. The check costs nothing.
pub(crate) async fn check_reads_harmony(client: &ModelClient, model: &Model) -> Result<(), Outage> {
    let mut expected = HarmonyPrompt::default();
    expected.user(PROBE_MESSAGE);
    match client.tokenize(model, &format!("<|start|>user<|message|>{PROBE_MESSAGE}<|end|>")).await {
        Some(served) if served != expected.0 => Err(not_harmony(model, "its tokenizer gives other ids")),
        _ => Ok(()),
    }
}

pub(crate) fn not_harmony(model: &Model, sign: &str) -> Outage {
    Outage::WrongWire { model: model.alias.clone(), sign: sign.into() }
}
