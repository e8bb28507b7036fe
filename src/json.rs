//! JSON as people and servers loosely write it.

use serde_json::Value;

/// Text as it is, nothing for null, and else JSON.
pub(crate) fn words(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub(crate) fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub(crate) fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

#[cfg(test)]
pub(crate) mod tests {
    use fastrand::Rng;
    use serde_json::json;

    use super::*;

    /// With about one part in ten replaced by a value of another shape.
    pub(crate) fn mangled(value: &Value, rng: &mut Rng) -> Value {
        let odd = json!([null, true, 0, -1, 0.5, u32::MAX, u64::MAX, "", "é\"\n", [], [null], [[7]], {}, {"type": 3}]);
        match value {
            _ if rng.u8(..10) == 0 => rng.choice(one_or_many(&odd)).unwrap().clone(),
            Value::Array(items) => items.iter().map(|item| mangled(item, rng)).collect(),
            Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), mangled(field, rng))).collect(),
            other => other.clone(),
        }
    }
}
