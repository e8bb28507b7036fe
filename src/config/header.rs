//! A header that the settings add to every request to a model.

use http::{HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::Deserialize;

use super::env_variable::is_variable_name;
use crate::error::{Context, Result, ensure};

const RESERVED_HEADERS: [&str; 5] = ["host", "content-type", "content-length", "transfer-encoding", "accept-encoding"];

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "a header's value must be text in quotes, or {env: VARIABLE}")]
pub(crate) enum HeaderSource {
    Text(String),
    /// A secret value is read from an environment variable.
    Variable {
        env: String,
    },
}

impl HeaderSource {
    pub(super) fn check(&self, name: &str) -> Result<()> {
        let name = HeaderName::try_from(name).context("it is not the name of a header")?;
        ensure!(!RESERVED_HEADERS.contains(&name.as_str()), "hone sets this header itself");
        match self {
            Self::Text(text) => {
                ensure!(
                    text.is_ascii() && HeaderValue::try_from(text).is_ok(),
                    "its value must be ASCII text on one line"
                );
                let names_a_variable = text.split(' ').any(|word| word.starts_with('$'));
                ensure!(
                    !names_a_variable,
                    "variables are not filled in here; write {{env: NAME}}, with the whole value in NAME"
                );
            }
            Self::Variable { env } => {
                ensure!(is_variable_name(env), "`env` must be the name of a variable, not the secret itself")
            }
        }
        Ok(())
    }
}
