//! Lets a conversation that began on one OpenAI-compatible provider go on at another.
//!
//! A history holds what earlier providers wrote: their tool-call ids, their extra fields, turns that lack the next
//! provider's signature. Any of these can be a 400.

use serde_json::{Map, Value, json};

use crate::wire::catalog::{Profile, ToolTurnProof};
use crate::wire::json::{Raw, strings, tree};
use crate::wire::neutral::Untranslatable;
use crate::wire::repair::STAND_IN_SIGNATURE;

/// What providers and SDKs add to an answer, which callers then append to the history as it is.
const FOREIGN_MESSAGE_FIELDS: [&str; 4] = ["reasoning_content", "annotations", "extra_content", "parsed"];
/// Anthropic's and OpenAI's marks for their prompt caches.
const CACHE_MARKS: [&str; 2] = ["cache_control", "prompt_cache_breakpoint"];
const AFTER_TOOL_RESULTS: &str = "I have the tool results.";

/// The messages as raw JSON, or `None` to send them as they are. Malformed ones are left for the provider to explain.
pub(super) fn fit(raw: &str, profile: &Profile) -> Result<Option<String>, Untranslatable> {
    if !may_need_fitting(raw, profile) {
        return Ok(None);
    }
    let Some(Value::Array(mut messages)) = tree(raw) else { return Ok(None) };
    profile.tool_ids.apply(&mut messages);
    for message in messages.iter_mut().filter_map(Value::as_object_mut) {
        if let Some(role) = message.get_mut("role").filter(|role| profile.no_developer_role && *role == "developer") {
            *role = "system".into();
        }
        if !profile.is_gateway {
            strip_foreign_reasoning(message, profile);
        }
        if profile.plain_messages {
            strip_foreign_fields(message);
        }
        if profile.no_speaker_names {
            move_name_into_content(message);
        }
        if let Some(proof) = profile.tool_turn_proof {
            add_proof(message, proof);
        }
    }
    if profile.strict_order {
        messages = in_strict_order(messages, profile)?;
    }
    Ok(Some(Value::from(messages).to_string()))
}

/// Most histories need nothing, and a look at their strings is many times quicker than a tree.
fn may_need_fitting(raw: &str, profile: &Profile) -> bool {
    let (mut last_role, mut has_answer) = ("", false);
    let has_oddity = !profile.is_generic()
        && strings(raw).any(|field| match field {
            ("role", role) => {
                last_role = role;
                has_answer |= role == "assistant";
                role == "developer" && profile.no_developer_role
            }
            ("content", _) => false,
            ("type", kind) if kind.ends_with("thinking") || kind.starts_with("reasoning.") => !profile.is_gateway,
            ("tool_call_id", id) if !profile.tool_ids.accepts(id) => true,
            ("arguments", _) if profile.tool_turn_proof.is_some() => true,
            _ => profile.plain_messages,
        });
    // An answer's extra fields may hold no string at all.
    let has_extras = || Raw(raw).items().iter().any(|message| message.fields().len() > 2);
    has_oddity
        || (profile.strict_order && last_role != "user")
        || (profile.plain_messages && has_answer && has_extras())
}

/// Claude's, OpenRouter's and Mistral's reasoning means nothing to any other.
fn strip_foreign_reasoning(message: &mut Map<String, Value>, profile: &Profile) {
    message.shift_remove("thinking_blocks");
    message.shift_remove("reasoning_details");
    let Some(Value::Array(parts)) = message.get_mut("content").filter(|_| !profile.thinking_parts) else { return };
    if parts.iter().any(|part| part["type"] == "thinking") {
        let text: String = parts.iter().filter_map(|part| part["text"].as_str()).collect();
        message.insert("content".into(), text.into());
    }
}

fn strip_foreign_fields(message: &mut Map<String, Value>) {
    // A refusal is what the assistant said, so it stays, as content.
    if let Some(refusal @ Value::String(_)) = message.shift_remove("refusal")
        && message.get("content").is_none_or(Value::is_null)
    {
        message.insert("content".into(), refusal);
    }
    message.retain(|name, value| {
        !FOREIGN_MESSAGE_FIELDS.contains(&name.as_str()) && (name == "content" || !value.is_null())
    });
    if message.get("role").is_some_and(|role| role == "assistant") {
        message.shift_remove("reasoning");
    }
    let parts = message.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten();
    for part in parts.filter_map(Value::as_object_mut) {
        part.retain(|name, _| !CACHE_MARKS.contains(&name.as_str()));
    }
    for call in tool_calls(message).iter_mut().filter_map(Value::as_object_mut) {
        call.retain(|name, _| matches!(name.as_str(), "id" | "type" | "function"));
        if let Some(function) = call.get_mut("function").and_then(Value::as_object_mut) {
            function.shift_remove("parsed_arguments");
        }
    }
}

/// In a group chat, a user's name is all that tells the speakers apart.
fn move_name_into_content(message: &mut Map<String, Value>) {
    let has_role = |wanted| message.get("role").is_some_and(|role| role == wanted);
    let (is_result, is_user) = (has_role("tool"), has_role("user"));
    let name = if is_result { None } else { message.shift_remove("name") };
    let Some(Value::String(name)) = name.filter(|_| is_user) else { return };
    match message.get_mut("content") {
        Some(Value::String(text)) => text.insert_str(0, &format!("{name}: ")),
        Some(Value::Array(parts)) => parts.insert(0, json!({ "type": "text", "text": format!("{name}:") })),
        _ => {}
    }
}

fn add_proof(message: &mut Map<String, Value>, proof: ToolTurnProof) {
    // Of parallel calls, Gemini signs only the first.
    let Some(Value::Object(first_call)) = tool_calls(message).first_mut() else { return };
    let (holder, name, stand_in) = match proof {
        ToolTurnProof::ThoughtSignature => {
            (first_call, "extra_content", json!({ "google": { "thought_signature": STAND_IN_SIGNATURE } }))
        }
        ToolTurnProof::ReasoningContent => (message, "reasoning_content", json!(" ")),
    };
    if holder.get(name).is_none_or(Value::is_null) {
        holder.insert(name.into(), stand_in);
    }
}

fn tool_calls(message: &mut Map<String, Value>) -> &mut [Value] {
    message.get_mut("tool_calls").and_then(Value::as_array_mut).map(Vec::as_mut_slice).unwrap_or_default()
}

fn in_strict_order(messages: Vec<Value>, profile: &Profile) -> Result<Vec<Value>, Untranslatable> {
    // Marking it as a prefix on the caller's behalf would repeat it at the start of the answer.
    if messages.last().is_some_and(|last| last["role"] == "assistant" && last["prefix"] != true) {
        return Err(Untranslatable(format!(
            "{} takes no conversation that ends with an assistant message",
            profile.name
        )));
    }
    let mut ordered: Vec<Value> = Vec::with_capacity(messages.len());
    for message in messages {
        if message["role"] == "user" && ordered.last().is_some_and(|previous| previous["role"] == "tool") {
            ordered.push(json!({ "role": "assistant", "content": AFTER_TOOL_RESULTS }));
        }
        ordered.push(message);
    }
    Ok(ordered)
}
