//! Starts conversations that share a prefix so that the later ones find it in the server's cache.
//!
//! Invariant: a request waits here before it has a hold or a slot, so its waiting holds up no other.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::chat::ChatRequest;
use super::message::Message;
use super::transport::Transport;

/// A hosted model reads a shorter prefix for less than the wait is worth.
const MIN_PREFIX_BYTES: usize = 8000;
/// A hosted model has cached a prompt once it begins to reply, which is within about this time.
const MAX_WAIT_FOR_FIRST: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct SiblingQueues {
    /// Each queue is keyed by the hash of its prefix, and lasts while a request is in it.
    queues: Mutex<HashMap<u64, Weak<Mutex<()>>>>,
}

impl SiblingQueues {
    /// Returns once the request may be sent. Its siblings wait until the guard is dropped.
    pub(super) async fn wait_for_turn(
        &self,
        chat: &ChatRequest<'_>,
        transport: &Transport,
    ) -> Option<OwnedMutexGuard<()>> {
        // Only the first request of a conversation has siblings.
        let [system, Message::User { text, shared_prefix_bytes, .. }] = chat.messages else { return None };
        let prefix = text.get(..*shared_prefix_bytes).filter(|prefix| !prefix.is_empty())?;
        let mut hasher = DefaultHasher::new();
        (system, prefix).hash(&mut hasher);
        let queue = self.queue(hasher.finish()).await;

        // In llama.cpp a prefix lies in one slot, which no other request can use while it is busy. A server that has
        // not answered yet may turn out to be llama.cpp.
        let may_be_llama_cpp = || transport.is_llama_cpp() != Some(false);
        if may_be_llama_cpp() {
            let turn = queue.lock_owned().await;
            return may_be_llama_cpp().then_some(turn);
        }
        if prefix.len() < MIN_PREFIX_BYTES {
            return None;
        }
        if let Ok(first) = queue.clone().try_lock_owned() {
            return Some(first);
        }
        // Either way the prefix is cached by now, so the others go on together.
        let _ = tokio::time::timeout(MAX_WAIT_FOR_FIRST, queue.lock()).await;
        None
    }

    async fn queue(&self, key: u64) -> Arc<Mutex<()>> {
        let mut queues = self.queues.lock().await;
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = queues.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        queues.insert(key, Arc::downgrade(&queue));
        queue
    }
}
