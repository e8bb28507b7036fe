//! Works out what a request costs from a model's prices.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::amount::MicroUsd;
use super::usage::Usage;

/// A `Rate` counts in units of which this many make one micro-dollar per token.
const RATE_SCALE: u32 = 1_000_000;
const MAX_USD_PER_MILLION_TOKENS: f64 = 1e6;

/// A model's rates. They are written as dollars per million tokens, which equals micro-dollars per token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Price {
    /// This is the price of a prompt.
    pub input: Rate,
    /// This is the price of a reply.
    pub output: Rate,
    /// This is the price of the part of a prompt that is read from the cache.
    pub cached_input: Option<Rate>,
    /// This is the price of the part of a prompt that is written to the cache. The default is 1.25 times `input`.
    pub cache_write: Option<Rate>,
    /// These prices apply to long prompts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tiers: Vec<Tier>,
}

/// The rates that apply to the whole of a request whose prompt has more than `above` tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tier {
    /// The tier applies to a request whose prompt has more tokens than this.
    pub above: u32,
    /// This is the price of a prompt.
    pub input: Rate,
    /// This is the price of a reply.
    pub output: Rate,
    /// This is the price of the part of a prompt that is read from the cache.
    pub cached_input: Option<Rate>,
    /// This is the price of the part of a prompt that is written to the cache.
    pub cache_write: Option<Rate>,
}

/// A price per token. It counts millionths of a micro-dollar, so that no bill passes through floating point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(into = "f64", try_from = "f64")]
#[schemars(description = "A price in dollars per million tokens.")]
pub(crate) struct Rate(u64);

impl From<Rate> for f64 {
    fn from(rate: Rate) -> Self {
        rate.0 as f64 / f64::from(RATE_SCALE)
    }
}

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(usd_per_million: f64) -> Result<Self, Self::Error> {
        if !(0.0..=MAX_USD_PER_MILLION_TOKENS).contains(&usd_per_million) {
            return Err("a price must be between 0 and 1000000");
        }
        Ok(Self((usd_per_million * f64::from(RATE_SCALE)).round() as u64))
    }
}

impl Price {
    /// Makes a price that charges the rates of `base` below the lowest of `tiers`.
    pub(crate) fn new(base: Tier, tiers: Vec<Tier>) -> Self {
        let Tier { input, output, cached_input, cache_write, .. } = base;
        Self { input, output, cached_input, cache_write, tiers }
    }

    pub(crate) fn base(&self) -> Tier {
        let Self { input, output, cached_input, cache_write, .. } = *self;
        Tier { above: 0, input, output, cached_input, cache_write }
    }

    pub(crate) fn cost(&self, usage: Usage) -> MicroUsd {
        let highest_tier = self.tiers_reached_by(usage).max_by_key(|tier| tier.above);
        highest_tier.unwrap_or(self.base()).cost(usage)
    }

    /// Returns the most that a request of up to this many tokens can cost, whatever the cache does.
    pub(crate) fn ceiling(&self, usage: Usage) -> MicroUsd {
        let tier_ceilings = self.tiers_reached_by(usage).map(|tier| tier.ceiling(usage));
        tier_ceilings.fold(self.base().ceiling(usage), MicroUsd::max)
    }

    fn tiers_reached_by(&self, usage: Usage) -> impl Iterator<Item = Tier> {
        self.tiers.iter().copied().filter(move |tier| usage.input > tier.above)
    }
}

impl Tier {
    fn cost(self, usage: Usage) -> MicroUsd {
        let cached = usage.cached_input.min(usage.input);
        let written = usage.cache_write.min(usage.input - cached);
        let uncached = usage.input - cached - written;
        total(&[
            (uncached, self.input),
            (cached, self.cache_read_rate()),
            (written, self.cache_write_rate()),
            (usage.output, self.output),
        ])
    }

    fn ceiling(self, usage: Usage) -> MicroUsd {
        let highest_input_rate = self.input.max(self.cache_read_rate()).max(self.cache_write_rate());
        total(&[(usage.input, highest_input_rate), (usage.output, self.output)])
    }

    fn cache_read_rate(self) -> Rate {
        self.cached_input.unwrap_or(self.input)
    }

    /// The providers that count writes to their cache, Anthropic and OpenAI, charge a quarter more for them.
    fn cache_write_rate(self) -> Rate {
        self.cache_write.unwrap_or(Rate(self.input.0 + self.input.0.div_ceil(4)))
    }
}

/// Adds up tokens at their rates. It rounds up, so that the ledger never shows less than the provider charges.
fn total(items: &[(u32, Rate)]) -> MicroUsd {
    let sum: u128 = items.iter().map(|&(tokens, rate)| u128::from(tokens) * u128::from(rate.0)).sum();
    MicroUsd(sum.div_ceil(u128::from(RATE_SCALE)) as i64)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    const USAGE: Usage = Usage { input: 1000, cached_input: 601, cache_write: 100, output: 10 };

    #[test]
    fn each_kind_of_token_has_its_own_price_and_none_passes_the_ceiling() {
        let price: Price =
            from_value(json!({"input": 3, "output": 15, "cached_input": 0.3, "cache_write": 6})).unwrap();
        assert_eq!(price.cost(USAGE), MicroUsd(897 + 181 + 600 + 150));
        assert_eq!(price.ceiling(USAGE), MicroUsd(6000 + 150));
    }

    #[test]
    fn a_write_to_the_cache_costs_a_quarter_more_unless_it_has_a_price() {
        let price: Price = from_value(json!({"input": 4, "output": 0})).unwrap();
        assert_eq!(price.cost(USAGE), MicroUsd(900 * 4 + 100 * 5));
        assert_eq!(price.ceiling(USAGE), MicroUsd(5000));
    }

    #[test]
    fn the_highest_tier_that_a_prompt_passes_prices_the_whole_request() {
        let tiers = json!([{"above": 200, "input": 8, "output": 80}, {"above": 100, "input": 4, "output": 20}]);
        let price: Price = from_value(json!({"input": 1, "output": 10, "tiers": tiers})).unwrap();
        let usage = |input| Usage { input, output: 1, ..Usage::default() };
        assert_eq!([100, 101, 201].map(|input| price.cost(usage(input)).0), [110, 424, 1688]);
        assert_eq!(price.ceiling(usage(200)), MicroUsd(1020));
    }
}
