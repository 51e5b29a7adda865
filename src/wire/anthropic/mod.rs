//! Anthropic's Messages API, translated to and from OpenAI's shapes.
//!
//! Without it, Claude could not stand in for another provider unless the caller wrote every request twice.

mod conversation;
mod reply;
mod request;
mod schema;
mod stream;
#[cfg(test)]
mod tests;

pub use reply::completion;
pub(super) use request::request;
pub use stream::StreamTranslator;

use serde_json::Value;

use super::adapt::Untranslatable;

/// The `anthropic-version` header. The later version, 2026-10-21, refuses `temperature` on every model.
pub const VERSION: &str = "2023-06-01";

fn unsupported(what: &str) -> Untranslatable {
    Untranslatable(format!("the Messages API has no equivalent of {what}"))
}

/// Moves a field out, so that a long prompt is not copied. Null if there is none.
fn take(value: &mut Value, name: &str) -> Value {
    value.get_mut(name).map(Value::take).unwrap_or_default()
}

/// Unlike `json!`, moves its values in. Leaves out those that are null.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

fn items(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        one => vec![one],
    }
}
