//! The record of each request in a search episode, with its reply. A trainer learns from these.
//!
//! A record is JSONL, compressed. Each prompt repeats most of the one before it, so it takes little room.

use std::io::{BufRead, BufReader, Write};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::config::SearchWire;
use crate::error::Result;
use crate::store::{Blob, Store};

const COMPRESSION_LEVEL: i32 = 3;

/// A prompt and the model's reply to it, in the form of one wire.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct PromptAndAction {
    /// This is a list of messages on the chat wire, and of token ids on the Harmony wire.
    pub prompt: Value,
    /// This is null on the Harmony wire, whose prompt holds the tools.
    pub tools: Value,
    /// This is a message of Chat Completions on the chat wire, and a list of token ids on the Harmony wire.
    pub action: Value,
    /// These are the request's other fields, such as `model` and `temperature`. They are null, and so is every field
    /// below, where the turn has been translated to another form than it was sent in.
    pub request: Option<Map<String, Value>>,
    /// The server counted so many tokens in the prompt.
    pub prompt_tokens: Option<u32>,
    pub prompt_ids: Option<Vec<u32>>,
    pub action_ids: Option<Vec<u32>>,
    /// Each token of the action was sampled with this log-probability.
    pub logprobs: Option<Vec<f64>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RecordedTurn {
    /// This is false for a reply that held neither a call that could be read nor an answer.
    pub is_readable: bool,
    pub wire: SearchWire,
    pub sent: PromptAndAction,
    /// A student can learn from a teacher with another wire or API. These are `None` where `sent` is of their form.
    pub as_chat: Option<PromptAndAction>,
    pub as_harmony: Option<PromptAndAction>,
}

impl RecordedTurn {
    pub(crate) fn into_form_of(self, wire: Option<SearchWire>) -> (SearchWire, PromptAndAction) {
        let translated = match wire {
            Some(SearchWire::Chat) => self.as_chat,
            Some(SearchWire::Harmony) => self.as_harmony,
            None => None,
        };
        (wire.unwrap_or(self.wire), translated.unwrap_or(self.sent))
    }
}

pub(super) struct TurnWriter(zstd::Encoder<'static, Vec<u8>>);

impl TurnWriter {
    pub(super) fn new() -> Result<Self> {
        Ok(Self(zstd::Encoder::new(Vec::new(), COMPRESSION_LEVEL)?))
    }

    pub(super) fn push(&mut self, turn: &RecordedTurn) -> Result<()> {
        let mut line = serde_json::to_vec(turn)?;
        line.push(b'\n');
        Ok(self.0.write_all(&line)?)
    }

    pub(super) fn store(self, store: &Store) -> Result<Blob> {
        store.put_bytes(&self.0.finish()?)
    }
}

/// Reads one turn at a time.
pub(crate) fn read_turns(record: Blob, store: &Store) -> Result<impl Iterator<Item = Result<RecordedTurn>> + use<>> {
    let lines = BufReader::new(zstd::Decoder::new(std::io::Cursor::new(store.bytes(record.hash)?))?).lines();
    Ok(lines.map(|line| Ok(serde_json::from_str(&line?)?)))
}
