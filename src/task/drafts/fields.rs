//! The optional fields of a task, which `task.yaml` and a row have in common.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::environment::EnvironmentDraft;
use super::limitations::TaskLimitations;
use crate::config::Timeout;
use crate::error::{Context, Result, bail, ensure};
use crate::store::TreePath;
use crate::text;

const MAX_NAME_BYTES: usize = 500;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct TaskFields {
    pub outputs: Vec<TreePath>,
    pub check: Option<String>,
    pub timeout: Option<Timeout>,
    pub environment: Option<Box<EnvironmentDraft>>,
    /// The work was first asked for or done at this Unix time, by which `--split` goes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub date: Option<u64>,
    #[serde(default, skip_serializing_if = "TaskLimitations::is_empty")]
    pub limitations: TaskLimitations,
    /// Every other field is hidden, whether hone knows it or not.
    pub hidden: Map<String, Value>,
}

impl TaskFields {
    /// Takes out the visible fields, and keeps the rest as hidden.
    pub(crate) fn split(mut fields: Map<String, Value>) -> Result<Self> {
        let output_names = take_list(&mut fields, "outputs")?;
        let check = take::<String>(&mut fields, "check")?.filter(|command| !command.trim().is_empty());
        let timeout = take(&mut fields, "timeout")?;
        let outputs = output_names.iter().map(|name| name.parse()).collect::<Result<_>>().context("`outputs`")?;
        Ok(Self { outputs, check, timeout, hidden: fields, ..Self::default() })
    }

    pub(crate) fn hide(&mut self, name: &str, value: &impl Serialize) -> Result<()> {
        self.hidden.insert(name.into(), serde_json::to_value(value)?);
        Ok(())
    }
}

fn take<T: DeserializeOwned>(fields: &mut Map<String, Value>, key: &str) -> Result<Option<T>> {
    let value = fields.shift_remove(key).unwrap_or_default();
    serde_json::from_value(value).with_context(|| format!("`{key}`"))
}

/// Removes a field that holds a list of names, or one name alone.
pub(crate) fn take_list(fields: &mut Map<String, Value>, key: &str) -> Result<Vec<String>> {
    match take(fields, key)? {
        None => Ok(Vec::new()),
        Some(Value::String(name)) if name.trim().is_empty() => Ok(Vec::new()),
        Some(Value::String(name)) => Ok(vec![name]),
        Some(names) => serde_json::from_value(names).with_context(|| format!("`{key}`")),
    }
}

/// Removes a field that holds a name, which people also write as a number. A blank name counts as none.
pub(crate) fn take_name(fields: &mut Map<String, Value>, key: &str) -> Result<Option<String>> {
    let name = match take(fields, key)? {
        None => return Ok(None),
        Some(Value::String(name)) => name.trim().to_owned(),
        Some(Value::Number(number)) if number.is_f64() => {
            bail!("`{key}` was read as the number {number}; write it as text, in quotes")
        }
        Some(Value::Number(number)) => number.to_string(),
        Some(_) => bail!("`{key}` must be text or a number"),
    };
    ensure!(
        name.len() <= MAX_NAME_BYTES,
        "`{key}` is longer than {MAX_NAME_BYTES} bytes: {}",
        text::one_line(&name, 40)
    );
    if name.is_empty() { Ok(None) } else { Ok(Some(name)) }
}
