//! Small steps of taking a request apart and putting one together.

use serde_json::Value;

/// Why this provider cannot take the request. Quotes nothing that was said in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Untranslatable(pub String);

pub fn untranslatable(what: &str) -> Untranslatable {
    Untranslatable(format!("{what} cannot be translated to its format"))
}

/// Names the `type` of a tool or a part, if that is a plain word.
pub fn unknown_type(what: &str, kind: &str) -> Untranslatable {
    let is_word = kind.len() <= 60 && kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_:".contains(&byte));
    untranslatable(&format!("{what} of type {}", if is_word && !kind.is_empty() { kind } else { "unknown" }))
}

/// Says which item of a list it was.
pub fn locate(list: &'static str, index: usize) -> impl Fn(Untranslatable) -> Untranslatable {
    move |Untranslatable(why)| Untranslatable(format!("{list}[{index}]: {why}"))
}

/// Moves a field out, so that a long prompt is not copied. Null if there is none.
pub fn take(value: &mut Value, name: &str) -> Value {
    value.get_mut(name).map(Value::take).unwrap_or_default()
}

pub fn take_text(value: &mut Value, name: &str) -> Option<String> {
    if let Value::String(text) = take(value, name) { Some(text) } else { None }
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

/// Sets `body[outer][name]`, unless the caller has.
pub fn set_inner(body: &mut Value, outer: &str, name: &str, value: Value) {
    match &mut body[outer] {
        Value::Object(fields) => drop(fields.entry(name).or_insert(value)),
        other => *other = object([(name, value)]),
    }
}
