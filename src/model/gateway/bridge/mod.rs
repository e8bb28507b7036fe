//! Serves an agent that knows nothing of hone or of its model's server.
//!
//! `formats` reads the agent's request and writes its reply, in any of the three APIs. `answer` adds the harness's text
//! and gets the reply: from `direct` if the server speaks the agent's API, and otherwise from `translate`.
//!
//! Invariant: the agent gets a reply only once it is whole and has been shown to the observer.

mod answer;
mod direct;
mod formats;
mod hang_up;
mod references;
mod request;
mod translate;

pub(super) use self::answer::Bridge;
pub(crate) use self::answer::{BridgeSpec, ExchangeObserver};
pub(crate) use self::request::AgentPrompt;
