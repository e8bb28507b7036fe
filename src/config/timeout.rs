//! A time limit in the settings. It is checked as it is read, so that an error can name its line.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A time limit, written as `90s` or `20m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[schemars(with = "String")]
pub(crate) struct Timeout(pub Duration);

impl Timeout {
    const MAX: Duration = Duration::from_secs(365 * 24 * 3600);

    pub(crate) const fn minutes(minutes: u64) -> Self {
        Self(Duration::from_secs(minutes * 60))
    }
}

impl Serialize for Timeout {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_duration(self.0))
    }
}

impl<'de> Deserialize<'de> for Timeout {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(TimeoutVisitor)
    }
}

struct TimeoutVisitor;

impl de::Visitor<'_> for TimeoutVisitor {
    type Value = Timeout;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a time with its unit, such as 90s or 20m, above zero and under a year")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Timeout, E> {
        match humantime::parse_duration(text) {
            Ok(duration) if !duration.is_zero() && duration < Timeout::MAX => Ok(Timeout(duration)),
            _ => Err(E::invalid_value(de::Unexpected::Str(text), &self)),
        }
    }
}
