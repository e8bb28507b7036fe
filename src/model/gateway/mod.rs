//! Lets a program in a sandbox call its model, under a throwaway key, through the same meter as hone's own requests.
//!
//! That program, such as Claude Code, is called the tool here. `listener` receives its request, `bound` limits what the
//! request can cost, and `relay` pays for it and forwards it. `server` joins these for the length of one run. For a
//! user's own agent, `bridge` takes the place of `relay`'s forwarding.
//!
//! Invariant: the real key never passes inwards, and no request passes outwards without a hold.

mod abandoned;
mod bound;
mod bridge;
mod listener;
mod relay;
mod server;
mod state;
mod turned_away;
mod unresolved;

pub(crate) use self::bridge::{AgentPrompt, BridgeSpec, ExchangeObserver};
pub(crate) use self::server::{Gateway, GatewayFailure};
