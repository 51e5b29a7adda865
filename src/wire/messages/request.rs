//! A chat request's settings, as the Messages API takes them.
//!
//! Anthropic refuses every field that it does not know. Each of OpenAI's is therefore mapped, left out because the
//! answer does not depend on it, or refused here by name.

use serde_json::{Map, Value, json};

use super::values::{items, object, take, unsupported};
use super::{conversation, schema};
use crate::wire::catalog::{BOOKKEEPING, HINTS, NEUTRAL, OPENAI_ONLY};
use crate::wire::format::Untranslatable;

/// Anthropic demands a cap. It charges for the tokens written, not for the cap, so a roomy one costs nothing.
const DEFAULT_MAX_TOKENS: u64 = 8192;
/// Models up to this one take sampling settings; from this one on they take an effort.
const CLAUDE_4_6: (u32, u32) = (4, 6);

/// Fields that are not OpenAI's pass through, so that Anthropic's own, such as `thinking`, can be used.
pub fn request(json: &str) -> Result<String, Untranslatable> {
    let mut body: Map<String, Value> =
        serde_json::from_str(json).map_err(|_| Untranslatable("the request is not valid JSON".into()))?;
    refuse_unsupported(&mut body)?;
    let mut body = Value::from(body);

    let (system, messages) = conversation::translate(items(take(&mut body, "messages")))?;
    body["messages"] = messages.into();
    if !system.is_empty() {
        body["system"] = system.into();
    }
    set_token_cap(&mut body);
    set_stop_sequences(&mut body)?;
    set_tools(&mut body)?;
    set_format(&mut body)?;
    set_sampling(&mut body);
    set_bookkeeping(&mut body);
    for name in OPENAI_ONLY.iter().chain(HINTS).chain(&["stream_options"]) {
        take(&mut body, name);
    }
    if let Some(fields) = body.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    Ok(body.to_string())
}

fn refuse_unsupported(body: &mut Map<String, Value>) -> Result<(), Untranslatable> {
    for &(name, neutral) in NEUTRAL.iter().chain(&[("function_call", r#""none""#)]) {
        let given = body.shift_remove(name).filter(|value| !value.is_null()).map(|value| value.to_string());
        if given.is_some_and(|given| given != neutral) {
            return Err(unsupported(&format!("{name}; to send the request without it, set body: {{ {name}: null }}")));
        }
    }
    Ok(())
}

fn set_token_cap(body: &mut Value) {
    let given = [take(body, "max_completion_tokens"), take(body, "max_tokens")].iter().find_map(Value::as_u64);
    let thinking = body["thinking"]["budget_tokens"].as_u64().unwrap_or(0);
    body["max_tokens"] = given.unwrap_or(DEFAULT_MAX_TOKENS.saturating_add(thinking)).into();
}

fn set_stop_sequences(body: &mut Value) -> Result<(), Untranslatable> {
    let mut stops = items(take(body, "stop"));
    stops.retain(|stop| stop != "");
    if stops.iter().filter_map(Value::as_str).any(|stop| stop.trim().is_empty()) {
        return Err(unsupported("a stop sequence that is only white space"));
    }
    if !stops.is_empty() {
        body["stop_sequences"] = stops.into();
    }
    Ok(())
}

fn set_tools(body: &mut Value) -> Result<(), Untranslatable> {
    let mut tools = items(take(body, "tools")).into_iter().map(tool).collect::<Result<Vec<_>, _>>()?;
    let mut choice = take(body, "tool_choice");
    let one_at_a_time = take(body, "parallel_tool_calls") == false;
    if choice["type"] == "allowed_tools" {
        let mut allowed = take(&mut choice, "allowed_tools");
        let listed = items(take(&mut allowed, "tools"));
        let names: std::collections::HashSet<_> = listed.iter().map(|tool| tool["function"]["name"].as_str()).collect();
        tools.retain(|tool| names.contains(&tool["name"].as_str()));
        choice = take(&mut allowed, "mode");
    }
    let mut choice = match (choice.as_str(), choice["function"]["name"].as_str()) {
        (Some("none"), _) => json!({ "type": "none" }),
        (Some("auto"), _) => json!({ "type": "auto" }),
        (Some("required" | "any"), _) => json!({ "type": "any" }),
        (_, Some(name)) => json!({ "type": "tool", "name": name }),
        _ if choice.is_null() => json!({ "type": "auto" }),
        _ => return Err(unsupported("this tool_choice")),
    };
    if tools.is_empty() {
        let forced = choice["type"] == "any" || choice["type"] == "tool";
        return if forced {
            Err(Untranslatable("tool_choice demands a call, but there are no tools".into()))
        } else {
            Ok(())
        };
    }
    if one_at_a_time && choice["type"] != "none" {
        choice["disable_parallel_tool_use"] = true.into();
    }
    body["tools"] = tools.into();
    body["tool_choice"] = choice;
    Ok(())
}

fn tool(mut tool: Value) -> Result<Value, Untranslatable> {
    let mut function = take(&mut tool, "function");
    if !function.is_object() {
        return Err(unsupported("a tool that is not a function"));
    }
    let mut parameters = take(&mut function, "parameters");
    if parameters.as_object().is_none_or(Map::is_empty) {
        parameters = json!({ "properties": {} });
    }
    parameters["type"] = "object".into();
    let strict = function["strict"] == true;
    if strict {
        schema::make_enforceable(&mut parameters)?;
    }
    Ok(object([
        ("name", take(&mut function, "name")),
        ("description", take(&mut function, "description")),
        ("input_schema", parameters),
        ("strict", strict.then_some(true).into()),
        ("cache_control", take(&mut tool, "cache_control")),
    ]))
}

fn set_format(body: &mut Value) -> Result<(), Untranslatable> {
    let mut format = take(body, "response_format");
    if format.is_null() || format["type"] == "text" {
        return Ok(());
    }
    let mut named = take(&mut format, "json_schema");
    let mut schema = take(&mut named, "schema");
    if !schema.is_object() {
        return Err(unsupported("a response_format without a schema, such as json_object; use json_schema"));
    }
    if let Some(description) = named["description"].as_str() {
        schema::describe(&mut schema, description);
    }
    schema::make_enforceable(&mut schema)?;
    set_inner(body, "output_config", "format", object([("type", "json_schema".into()), ("schema", schema)]));
    Ok(())
}

fn set_sampling(body: &mut Value) {
    let version = body["model"].as_str().and_then(claude_version);
    let (temperature, top_p) = (take(body, "temperature"), take(body, "top_p"));
    let thinks = body["thinking"].is_object() && body["thinking"]["type"] != "disabled";
    if version <= Some(CLAUDE_4_6) && !thinks {
        // Claude takes one of the two. A temperature of 1 is the default, so it gives way.
        match temperature.as_f64() {
            Some(degrees) if degrees < 1.0 => body["temperature"] = temperature,
            _ if top_p.as_f64().is_some_and(|share| share < 1.0) => body["top_p"] = top_p,
            Some(_) => body["temperature"] = 1.into(),
            None => {}
        }
    }
    let effort = take(body, "reasoning_effort");
    if let Some(effort) = effort.as_str().filter(|_| version >= Some(CLAUDE_4_6)) {
        let effort = if matches!(effort, "none" | "minimal") { "low" } else { effort };
        set_inner(body, "output_config", "effort", effort.into());
    }
}

/// (4, 5) for `claude-haiku-4-5-20251001`. A Claude without a number counts as the newest; another model has none.
fn claude_version(model: &str) -> Option<(u32, u32)> {
    let parts = model.split_once("claude")?.1.split(['-', '.', '@']);
    let mut numbers = parts.filter(|part| part.len() <= 2).filter_map(|part| part.parse().ok());
    Some((numbers.next().unwrap_or(u32::MAX), numbers.next().unwrap_or(0)))
}

fn set_bookkeeping(body: &mut Value) {
    let users = [&body["metadata"]["user_id"], &body["safety_identifier"], &body["user"]];
    let user = users.into_iter().find(|user| user.is_string()).cloned();
    let standard_only = body["service_tier"] == "standard_only" || body["service_tier"] == "default";
    for name in BOOKKEEPING {
        take(body, name);
    }
    if let Some(user) = user {
        set_inner(body, "metadata", "user_id", user);
    }
    if standard_only {
        body["service_tier"] = "standard_only".into();
    }
}

/// Sets `body[outer][name]`, unless the caller has.
fn set_inner(body: &mut Value, outer: &str, name: &str, value: Value) {
    match &mut body[outer] {
        Value::Object(fields) => drop(fields.entry(name).or_insert(value)),
        other => *other = object([(name, value)]),
    }
}
