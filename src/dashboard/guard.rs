//! Admits only a browser on this machine that has the token.
//!
//! It also sets the headers that keep a page from running or fetching anything from elsewhere.

use axum::extract::{Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::state::DashboardState;

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Refuses a request that fails any check, and puts the security headers on every response.
pub(super) async fn check_request(State(dashboard): DashboardState, request: Request, next: Next) -> Response {
    let mut response = match reason_to_refuse(&request, &dashboard.root) {
        Some(reason) => (StatusCode::FORBIDDEN, reason).into_response(),
        None => next.run(request).await,
    };
    let security_headers = [
        (CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        // A page that Back leads to must show the present state, and not buttons that no longer apply.
        (CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in security_headers {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn reason_to_refuse(request: &Request, root: &str) -> Option<&'static str> {
    let host = header_text(request, HOST).unwrap_or_default();
    if !is_loopback(host) {
        return Some("hone answers only to the names 127.0.0.1 and localhost.\n");
    }
    if !has_allowed_origin(request, host) {
        return Some("This request did not come from one of hone's own pages.\n");
    }
    if !has_token(request, root) {
        return Some("Open the address that `hone ui` printed. It holds a token, which is new at each start.\n");
    }
    None
}

/// Returns `None` if the header is absent, and an empty string if its value is not text.
fn header_text(request: &Request, name: HeaderName) -> Option<&str> {
    let value = request.headers().get(name)?;
    Some(value.to_str().unwrap_or_default())
}

/// Any port is accepted, since a tunnel may bring the dashboard to another port.
fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    matches!(authority.host(), "127.0.0.1" | "localhost" | "[::1]")
}

/// A request that names its origin must come from the dashboard itself. One that names none may only read.
fn has_allowed_origin(request: &Request, host: &str) -> bool {
    match header_text(request, ORIGIN) {
        Some(origin) => origin == format!("http://{host}"),
        None => request.method().is_safe(),
    }
}

fn has_token(request: &Request, root: &str) -> bool {
    let path_start = request.uri().path().get(..root.len()).unwrap_or_default();
    // BLAKE3 hashes compare in constant time, which strings do not.
    blake3::hash(path_start.as_bytes()) == blake3::hash(root.as_bytes())
}
