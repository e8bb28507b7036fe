//! Puts the items of earlier replies in the place of an agent's references to them.
//!
//! In the Responses API, an agent may name an item by its id, for the server to look up. hone has no server store one.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

use super::request::{items_of, text_of};

/// These are the items of this run's replies, by their ids.
#[derive(Default)]
pub(super) struct ReplyItems(Mutex<HashMap<String, Value>>);

impl ReplyItems {
    pub(super) fn remember(&self, output: &Value) {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for item in items_of(output) {
            if let Some(id) = item["id"].as_str() {
                let mut item = item.clone();
                // OpenAI gives a reasoning item a status, and refuses one that comes back with it.
                if item["type"] == "reasoning"
                    && let Value::Object(fields) = &mut item
                {
                    fields.shift_remove("status");
                }
                known.insert(id.to_owned(), item);
            }
        }
    }

    /// The error is the reason to give the agent.
    pub(super) fn expand_references(&self, body: &mut Value) -> Result<(), String> {
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut expanded_ids = HashSet::new();
        let items = body.get_mut("input").and_then(Value::as_array_mut).into_iter().flatten();
        let mut follows_expanded_reasoning = false;
        for item in items {
            if !is_reference(item) {
                if follows_expanded_reasoning {
                    restore_id_of_call(item, &known);
                }
                follows_expanded_reasoning = false;
                continue;
            }
            let id = text_of(&item["id"]);
            let Some(original) = known.get(&id) else {
                return Err(format!(
                    "it refers to `{id}`, which is no item of this run's replies; send the item itself"
                ));
            };
            // Without this check, a small request could grow without bound.
            if !expanded_ids.insert(id) {
                return Err(format!("it refers to the item {} twice", item["id"]));
            }
            item.clone_from(original);
            follows_expanded_reasoning = item["type"] == "reasoning";
        }
        Ok(())
    }
}

/// OpenAI wants a reasoning item to be followed by the next item of its reply, but an SDK may drop a call's id.
fn restore_id_of_call(item: &mut Value, known: &HashMap<String, Value>) {
    if item["type"] == "function_call"
        && item["id"].is_null()
        && let Some((id, _)) = known.iter().find(|(_, original)| original["call_id"] == item["call_id"])
    {
        item["id"] = id.as_str().into();
    }
}

/// A reference need not give its type.
fn is_reference(item: &Value) -> bool {
    item["type"] == "item_reference" || (item["type"].is_null() && item["role"].is_null() && item["id"].is_string())
}
