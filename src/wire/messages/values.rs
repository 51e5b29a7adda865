//! Small steps of rewriting a tree.

use serde_json::Value;

use crate::wire::format::Untranslatable;

pub fn unsupported(what: &str) -> Untranslatable {
    Untranslatable(format!("the Messages API has no equivalent of {what}"))
}

/// Moves a field out, so that a long prompt is not copied. Null if there is none.
pub fn take(value: &mut Value, name: &str) -> Value {
    value.get_mut(name).map(Value::take).unwrap_or_default()
}

/// Unlike `json!`, moves its values in. Leaves out those that are null.
pub fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

pub fn items(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        one => vec![one],
    }
}
