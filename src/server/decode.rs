//! Makes a typed request from the parts of an HTTP request. `api/client.rs` does the reverse.

use axum::extract::RawPathParams;
use http::Method;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::api::route::ApiRequest;
use crate::error::Problem;

/// Reads a request's fields from the path's placeholders, together with the query of a GET or the body of a POST.
pub(super) fn decode_request<R: ApiRequest>(
    path: &RawPathParams,
    query: Option<String>,
    body: &[u8],
) -> Result<R, Problem> {
    if R::ROUTE.method == Method::GET { decode_get(path, query) } else { decode_post(path, body) }
}

fn decode_get<R: DeserializeOwned>(path: &RawPathParams, query: Option<String>) -> Result<R, Problem> {
    let path_fields =
        serde_urlencoded::to_string(Vec::from_iter(path)).map_err(|error| invalid("path").because(error))?;
    let all_fields = format!("{path_fields}&{}", query.unwrap_or_default());
    serde_urlencoded::from_str(&all_fields).map_err(|error| invalid("address").because(error))
}

fn decode_post<R: DeserializeOwned>(path: &RawPathParams, body: &[u8]) -> Result<R, Problem> {
    let body = if body.is_empty() { b"{}" } else { body };
    let has_placeholders = path.iter().next().is_some();
    if !has_placeholders {
        return serde_json::from_slice(body).map_err(|error| invalid("body").because(error));
    }
    let mut fields: Map<String, Value> =
        serde_json::from_slice(body).map_err(|error| invalid("body").because(error))?;
    for (name, value) in path {
        // The only placeholders in the path of a POST are the numbers of streams.
        let number: i64 = value.parse().map_err(|error| invalid("path").because(error))?;
        fields.insert(name.into(), number.into());
    }
    serde_json::from_value(fields.into()).map_err(|error| invalid("body").because(error))
}

fn invalid(part: &str) -> Problem {
    Problem::bad_input(format!("the request's {part} is not valid"), "see `hone help daemon`")
}
