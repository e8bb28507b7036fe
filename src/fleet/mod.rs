//! Carries units between a daemon and its workers, over NATS. It knows nothing of what they hold.
//!
//! A unit waits on the work `queue` of its trade, and its files travel in a `parcel`. The worker that pulls it claims
//! it at the daemon's `hub`, and from then on calls there for whatever it needs.
//!
//! Invariant: NATS is trusted with no state. Any message may be lost or come twice, and the server may forget everything.

mod hub;
mod line;
mod parcel;
mod protocol;
mod queue;
mod roster;

pub(crate) use self::hub::{Claim, Hub};
pub(crate) use self::line::Line;
pub(crate) use self::parcel::{Depot, Parcel};
pub(crate) use self::protocol::{Call, Card, Offer, Orders, Token, beat_of};
pub(crate) use self::queue::{Delivery, Puller};
