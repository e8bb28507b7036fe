//! Defines the filters that the page templates use. Most of them word a value just as the terminal does.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use tera::{Kwargs, State, Tera, TeraResult, Value};

use super::diff::parse_diff;
use crate::ledger::{Bill, UnitCounts};
use crate::method::Plan;
use crate::money::MicroUsd;
use crate::text;

pub(super) fn register_filters(tera: &mut Tera) {
    register_formatter(tera, "usd", MicroUsd::exactly);
    register_formatter(tera, "spending", Bill::spending);
    register_formatter(tera, "bill", |bill: Bill| bill.to_string());
    register_formatter(tera, "plan", |plan: Plan| plan.to_string());
    register_formatter(tera, "tally", |counts: UnitCounts| counts.to_string());
    register_formatter(tera, "time", format_time);
    register_formatter(tera, "score", format_score);
    register_formatter(tera, "bytes", |size: u64| indicatif::DecimalBytes(size).to_string());
    register_formatter(tera, "url", |part: String| url_encode(&part));

    tera.register_filter("count", |number: i64, arguments: Kwargs, _: &State| -> TeraResult<String> {
        let noun = arguments.must_get("of")?;
        Ok(text::count(indicatif::HumanCount(number.unsigned_abs()), noun))
    });
    tera.register_filter("line", |value: &str, arguments: Kwargs, _: &State| -> TeraResult<String> {
        let max_chars = arguments.must_get("most")?;
        Ok(text::one_line(value, max_chars))
    });
    tera.register_filter("files", |diff: &str, arguments: Kwargs, _: &State| -> TeraResult<Value> {
        let max_lines = arguments.must_get("most")?;
        Ok(Value::from_serializable(&parse_diff(diff, max_lines)))
    });
}

/// Registers a filter that reads its input back into a `T`, and formats that as text.
fn register_formatter<T: DeserializeOwned + 'static>(tera: &mut Tera, name: &'static str, format: fn(T) -> String) {
    tera.register_filter(name, move |value: Value, _: Kwargs, _: &State| -> TeraResult<String> {
        let typed = serde_json::to_value(value).and_then(serde_json::from_value).map_err(tera::Error::message)?;
        Ok(format(typed))
    });
}

/// Formats a time as in `2025-01-31 12:00:00 UTC`.
fn format_time(unix_seconds: i64) -> String {
    text::format_time(unix_seconds).replace('T', " ").replace('Z', " UTC")
}

fn format_score(score: Option<f64>) -> String {
    match score {
        Some(score) => format!("{score:.3}"),
        None => "–".into(),
    }
}

/// Percent-encodes text for use as one segment of a path, or as one value of a query.
pub(crate) fn url_encode(text: &str) -> String {
    const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, ENCODED).to_string()
}
