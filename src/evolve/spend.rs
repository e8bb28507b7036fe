//! What some units cost, in the three measures that `--learn` can go by.

use std::ops::{Add, AddAssign, Mul, Sub};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ledger::UnitSpending;
use crate::unit::Unit;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Spend {
    pub micro_usd: f64,
    pub tokens: f64,
    pub units: f64,
    /// So many of the units used a model that has no price.
    pub unpriced_units: f64,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Measure {
    Dollars,
    Tokens,
    Units,
}

impl Spend {
    /// `selector_questions` is how often the task's selector was asked. Each question counts as a unit.
    pub(crate) fn of(spending: &UnitSpending, selector_questions: usize) -> Self {
        let units = match spending.unit {
            Unit::Select => selector_questions as f64,
            Unit::Grade if spending.tokens == 0 => 0.0,
            _ => 1.0,
        };
        Self {
            micro_usd: spending.micro_usd as f64,
            tokens: spending.tokens as f64,
            units,
            unpriced_units: f64::from(spending.has_unpriced_request),
        }
    }

    pub(crate) fn amount(self, measure: Measure) -> f64 {
        match measure {
            Measure::Dollars => self.micro_usd,
            Measure::Tokens => self.tokens,
            Measure::Units => self.units,
        }
    }

    pub(super) fn combine(self, other: Self, operation: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            micro_usd: operation(self.micro_usd, other.micro_usd),
            tokens: operation(self.tokens, other.tokens),
            units: operation(self.units, other.units),
            unpriced_units: operation(self.unpriced_units, other.unpriced_units),
        }
    }
}

impl Measure {
    /// Returns dollars if solving costs some and every model has a price, else tokens if it takes any, else units.
    pub(crate) fn of(solving: Spend, learning: Spend) -> Self {
        if solving.micro_usd > 0.0 && solving.unpriced_units + learning.unpriced_units == 0.0 {
            Self::Dollars
        } else if solving.tokens > 0.0 {
            Self::Tokens
        } else {
            Self::Units
        }
    }
}

impl Add for Spend {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, f64::add)
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Spend {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, f64::sub)
    }
}

impl Mul<f64> for Spend {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        self.combine(self, |amount, _| amount * factor)
    }
}
