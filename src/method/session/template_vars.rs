//! The variables that a session's templates can name.
//!
//! Invariant: a project may replace any template, so the names of these variables are fixed.

use serde_json::{Value, json};

use super::kind::SessionKind;
use crate::config::templates::Templates;
use crate::error::{Result, format_error};
use crate::method::stream_config::StreamConfig;
use crate::unit::Role;

/// Returns the stream's variables, and an empty value for each variable that only some kinds of session fill in.
pub(super) fn default_vars(config: &StreamConfig, role: Role) -> Value {
    json!({
        "role": role,
        "k": config.plan.k,
        "mode": config.plan.mode,
        "pinned": config.pinned.patterns(),
        "network": config.sandbox.network,
        "always_on_cap": config.limits.always_on_chars,
        "searches": false,
        "own_agent": false,
        "injects": false,
        "imported": false,
        "label": "",
        "baseline": [],
        "files": [],
        "candidates": [],
        "observations": [],
        "letters": [],
        "outcome": "",
        "notes": "",
        "criteria": [],
        "keys": [],
        "answer": null,
        "error": null,
        "cache_break": "",
    })
}

/// Adds variables, which replace any of the same name.
pub(super) fn extend_vars(vars: &mut Value, more: Value) {
    if let (Value::Object(vars), Value::Object(more)) = (vars, more) {
        vars.extend(more);
    }
}

/// Renders the schema of a session's reply, and adds it to the variables so that the prompt can quote it.
pub(super) fn add_schema(vars: &mut Value, templates: &Templates, kind: SessionKind<'_>) -> Result<Value> {
    let name = kind.schema_template();
    let schema = templates.render_json(&name, vars)?;
    jsonschema::validator_for(&schema)
        .map_err(|error| format_error!("template {name} does not give a JSON Schema: {error}"))?;
    vars["schema"] = schema.to_string().into();
    Ok(schema)
}
