//! Guards the spending caps against overruns. An overrun is a reply that costs more than its request's hold.
//!
//! A cap can be kept only if no reply overruns, and requests that are in flight together cannot be called back. So
//! under a cap a model gets one request at a time, until one of its replies has stayed within its hold.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::ledger::StreamId;
use crate::money::{Cost, Usage};

/// The stream is `None` for work outside any stream.
type StreamAndModel = (Option<StreamId>, String);

#[derive(Default)]
pub(super) struct OverrunTracker {
    records: Mutex<HashMap<StreamAndModel, OverrunRecord>>,
}

struct OverrunRecord {
    /// The semaphore has one permit, and is closed once a reply has stayed within its hold.
    one_at_a_time: Arc<Semaphore>,
    has_overrun: bool,
}

impl Default for OverrunRecord {
    fn default() -> Self {
        Self { one_at_a_time: Arc::new(Semaphore::new(1)), has_overrun: false }
    }
}

impl OverrunTracker {
    /// Waits for the model's only permit. Returns `None` at once if its latest reply stayed within its hold.
    pub(super) async fn wait_for_turn(&self, stream: Option<StreamId>, model: &str) -> Option<OwnedSemaphorePermit> {
        let one_at_a_time = self.records().entry((stream, model.into())).or_default().one_at_a_time.clone();
        one_at_a_time.acquire_owned().await.ok()
    }

    pub(super) fn record_within_hold(&self, stream: Option<StreamId>, model: &str) {
        self.records().entry((stream, model.into())).or_default().one_at_a_time.close();
    }

    /// Limits the model to one request at a time again. Returns whether this is its first overrun in the stream.
    pub(super) fn record_overrun(&self, stream: Option<StreamId>, model: &str) -> bool {
        let record = OverrunRecord { has_overrun: true, ..OverrunRecord::default() };
        let earlier = self.records().insert((stream, model.into()), record);
        earlier.is_none_or(|earlier| !earlier.has_overrun)
    }

    fn records(&self) -> MutexGuard<'_, HashMap<StreamAndModel, OverrunRecord>> {
        self.records.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// These are the tokens and the cost of one request, either as held or as billed.
#[derive(Clone, Copy)]
pub(super) struct PricedUsage {
    pub usage: Usage,
    pub cost: Cost,
}

/// This tells the user how a reply overran its hold, and which setting to change.
pub(super) struct Overrun {
    pub cause: String,
    pub hint: String,
}

impl Overrun {
    /// Returns `None` if the reply stayed within its hold.
    pub(super) fn detect(model: &str, held: PricedUsage, billed: PricedUsage) -> Option<Self> {
        if billed.cost.usd <= held.cost.usd && billed.cost.tokens <= held.cost.tokens {
            return None;
        }
        if billed.usage.output > held.usage.output {
            let excess = format!("gave {} tokens where max_output allows {}", billed.usage.output, held.usage.output);
            let hint = format!(
                "set models.{model}.max_output_field in hone.yaml to the field that also bounds thinking, which is \
                 usually max_completion_tokens; or raise models.{model}.max_output to what the server really allows"
            );
            return Some(Self::new(model, &excess, hint));
        }
        if billed.usage.input > held.usage.input {
            let excess =
                format!("counted {} tokens in a prompt that can have had {}", billed.usage.input, held.usage.input);
            let hint = format!(
                "the server adds to prompts; raise models.{model}.max_output in hone.yaml, so that holds cover that"
            );
            return Some(Self::new(model, &excess, hint));
        }
        let excess = format!(
            "billed {} for a request that can have cost {} at its prices",
            billed.cost.usd.exactly(),
            held.cost.usd.exactly()
        );
        let hint = format!("raise models.{model}.usd_per_million in hone.yaml to the most that the server may charge");
        Some(Self::new(model, &excess, hint))
    }

    fn new(model: &str, excess: &str, hint: String) -> Self {
        let cause = format!("a reply passed its hold, so no cap can be kept: the server of model `{model}` {excess}");
        Self { cause, hint }
    }
}
