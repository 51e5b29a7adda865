//! Rewrites a JSON schema into the subset that Anthropic enforces.
//!
//! Schemas from zod or pydantic hold keywords such as `minimum`, for which Anthropic refuses the whole request. They
//! move into the description, where the model still reads them; Anthropic's own SDK does the same.

use serde_json::{Map, Value};

use crate::wire::neutral::Untranslatable;
use crate::wire::repair::schema::advise;

const FORMATS: [&str; 10] =
    ["date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"];

pub(super) fn unsupported(what: &str) -> Untranslatable {
    Untranslatable(format!("the Messages API has no equivalent of {what}"))
}

/// The recursion is bounded by the request's limit on nesting.
pub(super) fn make_enforceable(schema: &mut Value) -> Result<(), Untranslatable> {
    let is_object =
        schema["type"] == "object" || schema["type"].as_array().is_some_and(|all| all.contains(&"object".into()));
    let Some(keywords) = schema.as_object_mut() else { return Ok(()) };
    if is_object {
        close(keywords)?;
    }
    if !keywords.contains_key("anyOf")
        && let Some(variants) = keywords.shift_remove("oneOf")
    {
        keywords.insert("anyOf".into(), variants);
    }
    // OpenAI's way to make an enum optional is a list of types beside it. The values alone say as much.
    if keywords.iter().any(|(keyword, value)| lists_literals(keyword, value)) {
        keywords.shift_remove("type");
    }
    // Anthropic reads a `$ref` alone, and `items` only where the type is "array" and nothing else.
    let is_reference = keywords.contains_key("$ref");
    let has_several_types = keywords.get("type").is_some_and(Value::is_array);
    let mut advice = Map::new();
    for (keyword, mut value) in std::mem::take(keywords) {
        match (keyword.as_str(), &mut value) {
            ("$schema", _) => continue,
            ("$defs" | "definitions", Value::Object(named)) => named.values_mut().try_for_each(make_enforceable)?,
            ("description" | "$ref", _) => {}
            _ if is_reference => continue,
            ("properties", Value::Object(named)) => named.values_mut().try_for_each(make_enforceable)?,
            ("anyOf" | "allOf", Value::Array(variants)) => variants.iter_mut().try_for_each(make_enforceable)?,
            ("items", item @ Value::Object(_)) if !has_several_types => make_enforceable(item)?,
            ("type" | "title" | "required" | "additionalProperties", _) => {}
            (keyword, value) if lists_literals(keyword, value) => {}
            ("format", Value::String(format)) if FORMATS.contains(&format.as_str()) => {}
            ("minItems", least) if *least == 0 || *least == 1 => {}
            _ => {
                advice.insert(keyword, value);
                continue;
            }
        }
        keywords.insert(keyword, value);
    }
    if !advice.is_empty() {
        advise(schema, &advice.into());
    }
    Ok(())
}

fn lists_literals(keyword: &str, value: &Value) -> bool {
    let is_literal = |value: &Value| !value.is_object() && !value.is_array();
    match keyword {
        "const" => is_literal(value),
        "enum" => value.as_array().is_some_and(|all| !all.is_empty() && all.iter().all(is_literal)),
        _ => false,
    }
}

/// Anthropic writes only the properties that are listed. Closing a map or a free-form object would make it always `{}`.
fn close(keywords: &mut Map<String, Value>) -> Result<(), Untranslatable> {
    let is_open = match keywords.insert("additionalProperties".into(), false.into()) {
        Some(more) => more != false,
        None => !["properties", "anyOf", "oneOf", "allOf", "$ref"].iter().any(|shape| keywords.contains_key(*shape)),
    };
    if is_open || keywords.contains_key("patternProperties") {
        return Err(unsupported("a schema for an object whose properties are not all listed"));
    }
    Ok(())
}
