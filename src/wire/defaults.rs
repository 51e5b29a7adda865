//! An endpoint's `body` option: fields that are added where a request lacks them, and nulls that remove one.

use serde_json::{Map, Value};

use super::body::TOKEN_CAPS;
use super::edits::{Edits, escaped};
use super::embeddings;
use super::request::Operation;

type Defaults = Map<String, Value>;

pub fn apply(defaults: &Defaults, edits: &mut Edits, operation: Operation) {
    // Removals come first, so that { max_completion_tokens: null, max_tokens: 500 } always leaves a cap.
    remove(defaults, edits);
    for (name, value) in defaults.iter().filter(|(_, value)| !value.is_null()) {
        let name = escaped(name);
        if edits.get(&name).is_none() && applies(&name, defaults, edits, operation) {
            edits.set(name.into_owned(), value.to_string());
        }
    }
}

pub fn remove(defaults: &Defaults, edits: &mut Edits) {
    for (name, _) in defaults.iter().filter(|(name, value)| value.is_null() && *name != "stream") {
        edits.remove(escaped(name).into_owned());
    }
}

pub fn token_cap(defaults: &Defaults) -> Option<u64> {
    TOKEN_CAPS.iter().find_map(|name| defaults.get(*name)?.as_u64())
}

/// A default must not make a valid request invalid.
fn applies(name: &str, defaults: &Defaults, edits: &Edits, operation: Operation) -> bool {
    match name {
        "user" => true,
        // Only the call can say whether its answer is read as a stream.
        "stream" => false,
        _ if embeddings::FIELDS.contains(&name) => operation == Operation::Embeddings,
        _ if operation == Operation::Embeddings => false,
        _ if TOKEN_CAPS.contains(&name) => TOKEN_CAPS.iter().all(|cap| edits.get(cap).is_none()),
        "stream_options" => edits.get("stream") == Some("true"),
        "tool_choice" | "parallel_tool_calls" => edits.get("tools").is_some() || defaults.contains_key("tools"),
        _ => true,
    }
}
