//! Tokens, prices and integer micro-dollars.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Written as dollars, in JSON and for people.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, sqlx::Type)]
#[serde(into = "f64", try_from = "f64")]
#[sqlx(transparent)]
pub struct MicroUsd(pub i64);

impl From<MicroUsd> for f64 {
    fn from(usd: MicroUsd) -> Self {
        usd.0 as f64 / 1e6
    }
}

impl TryFrom<f64> for MicroUsd {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        (0.0..=1e9).contains(&dollars).then(|| Self((dollars * 1e6).round() as i64)).ok_or(NOT_DOLLARS)
    }
}

impl FromStr for MicroUsd {
    type Err = &'static str;

    fn from_str(dollars: &str) -> Result<Self, Self::Err> {
        dollars.trim_start_matches('$').parse::<f64>().map_err(|_| NOT_DOLLARS)?.try_into()
    }
}

impl fmt::Display for MicroUsd {
    /// Cents at least, and as many more digits as it takes to be exact.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let fraction = format!("{:06}", self.0 % 1_000_000);
        write!(f, "${}.{:0<2}", self.0 / 1_000_000, fraction.trim_end_matches('0'))
    }
}

const NOT_DOLLARS: &str = "it must be an amount of dollars, such as 20 or 0.50";

/// What counts against a cap.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Cost {
    pub usd: MicroUsd,
    pub tokens: i64,
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { usd: MicroUsd(self.usd.0 + other.usd.0), tokens: self.tokens + other.tokens }
    }
}

impl Sub for Cost {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { usd: MicroUsd(self.usd.0 - other.usd.0), tokens: self.tokens - other.tokens }
    }
}

/// Tokens of one request. `input` includes the cached ones and those written to the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub input: u32,
    pub cached_input: u32,
    pub cache_write: u32,
    pub output: u32,
}

impl Usage {
    pub(crate) fn tokens(self) -> i64 {
        i64::from(self.input) + i64::from(self.output)
    }
}

/// Dollars per million tokens, which is micro-dollars per token.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Price {
    input: Rate,
    output: Rate,
    cached_input: Option<Rate>,
    cache_write: Option<Rate>,
}

/// Millionths of a micro-dollar per token, so that no bill passes through floating point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "f64", try_from = "f64")]
struct Rate(u64);

impl From<Rate> for f64 {
    fn from(rate: Rate) -> Self {
        rate.0 as f64 / 1e6
    }
}

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(usd_per_million: f64) -> Result<Self, Self::Error> {
        let sane = (0.0..=1e6).contains(&usd_per_million);
        sane.then(|| Self((usd_per_million * 1e6).round() as u64)).ok_or("a price must be between 0 and 1000000")
    }
}

impl Price {
    pub(crate) fn of(self, usage: Usage) -> MicroUsd {
        let cached = usage.cached_input.min(usage.input);
        let written = usage.cache_write.min(usage.input - cached);
        total(&[
            (usage.input - cached - written, self.input),
            (cached, self.cached_input.unwrap_or(self.input)),
            (written, self.cache_write.unwrap_or(self.input)),
            (usage.output, self.output),
        ])
    }

    /// The most that so many tokens can cost, whatever the cache does.
    pub(crate) fn ceiling(self, usage: Usage) -> MicroUsd {
        let dearest = [self.cached_input, self.cache_write].into_iter().flatten().fold(self.input, Rate::max);
        total(&[(usage.input, dearest), (usage.output, self.output)])
    }
}

/// Rounds up: the ledger never shows less than the provider charges.
fn total(items: &[(u32, Rate)]) -> MicroUsd {
    let sum: u128 = items.iter().map(|&(tokens, rate)| u128::from(tokens) * u128::from(rate.0)).sum();
    MicroUsd(sum.div_ceil(1_000_000) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_token_has_its_own_price_and_none_passes_the_ceiling() {
        let price: Price =
            serde_json::from_str(r#"{"input": 3, "output": 15, "cached_input": 0.3, "cache_write": 3.75}"#).unwrap();
        let usage = Usage { input: 1000, cached_input: 601, cache_write: 100, output: 10 };
        assert_eq!(price.of(usage), MicroUsd(897 + 181 + 375 + 150));
        assert_eq!(price.ceiling(usage), MicroUsd(3750 + 150));
    }
}
