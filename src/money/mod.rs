//! Tokens, prices and amounts of money.
//!
//! Invariant: money is counted in integers. Floating point is used only to read and write an amount.

mod amount;
mod price;
mod usage;

pub(crate) use self::amount::{Cost, MICRO_USD_PER_CENT, MicroUsd};
pub(crate) use self::price::{Price, Rate, Tier};
pub(crate) use self::usage::Usage;
