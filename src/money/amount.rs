//! Amounts of money, and the costs that count against a cap.

use schemars::JsonSchema;
use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub(crate) const MICRO_USD_PER_CENT: i64 = 10_000;
const MICROS_PER_DOLLAR: i64 = 1_000_000;
const MAX_DOLLARS: f64 = 1e9;
const NOT_DOLLARS: &str = "it must be an amount of dollars, such as 20 or 0.50";

/// An amount in millionths of a dollar. It is written as dollars, both in JSON and for people.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, sqlx::Type,
)]
#[serde(into = "f64", try_from = "f64")]
#[schemars(description = "An amount in dollars.")]
#[sqlx(transparent)]
pub(crate) struct MicroUsd(pub i64);

impl From<MicroUsd> for f64 {
    fn from(usd: MicroUsd) -> Self {
        usd.0 as f64 / MICROS_PER_DOLLAR as f64
    }
}

impl TryFrom<f64> for MicroUsd {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        if !(0.0..=MAX_DOLLARS).contains(&dollars) {
            return Err(NOT_DOLLARS);
        }
        Ok(Self((dollars * MICROS_PER_DOLLAR as f64).round() as i64))
    }
}

impl FromStr for MicroUsd {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let dollars: f64 = text.trim_start_matches('$').parse().map_err(|_| NOT_DOLLARS)?;
        dollars.try_into()
    }
}

impl MicroUsd {
    /// Returns the cents, and as many more digits as it takes to be exact. A cap is shown so, as its user typed it.
    pub(crate) fn exactly(self) -> String {
        let sign = if self.0 < 0 { "-" } else { "" };
        let dollars = (self.0 / MICROS_PER_DOLLAR).abs();
        let fraction = format!("{:06}", (self.0 % MICROS_PER_DOLLAR).abs());
        format!("{sign}${dollars}.{:0<2}", fraction.trim_end_matches('0'))
    }
}

impl fmt::Display for MicroUsd {
    /// Rounds to cents. An amount below a cent keeps two digits, so that it is not taken for free.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let magnitude = self.0.saturating_abs();
        let step = match magnitude {
            0..100 => 1,
            100..1000 => 10,
            1000..MICRO_USD_PER_CENT => 100,
            _ => MICRO_USD_PER_CENT,
        };
        let rounded = magnitude.saturating_add(step / 2) / step * step;
        f.write_str(&Self(self.0.signum() * rounded).exactly())
    }
}

/// The dollars and the tokens that count against a cap.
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

#[cfg(test)]
mod tests {
    use super::MicroUsd;

    #[test]
    fn an_amount_is_shown_in_cents_and_never_as_free() {
        for (micro_usd, shown) in [
            (1_471_623, "$1.47"),
            (19_995_000, "$20.00"),
            (-1_250_000, "-$1.25"),
            (9_970, "$0.01"),
            (4_449, "$0.0044"),
            (123, "$0.00012"),
            (1, "$0.000001"),
            (0, "$0.00"),
        ] {
            assert_eq!(MicroUsd(micro_usd).to_string(), shown);
        }
        assert_eq!(MicroUsd(15_000).exactly(), "$0.015");
    }
}
