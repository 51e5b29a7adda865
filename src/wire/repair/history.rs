//! Takes out of a conversation what means nothing to this provider. Each function returns whether it changed anything.

use memchr::memmem;
use serde_json::Value;

use super::body::{Body, descend, each, items};

/// Where the turns are in Chat Completions and Messages, in Responses, and in Gemini.
const TURNS: [&str; 3] = ["messages", "input", "contents"];
/// What providers and SDKs add to an answer, which callers then append to the history as it is; and cache marks.
#[rustfmt::skip]
pub const TURN_FIELDS: &[&str] = &[
    "reasoning_content", "reasoning_details", "reasoning", "thinking_blocks", "extra_content", "provider_specific_fields",
    "annotations", "parsed", "parsed_arguments", "index", "cache_control", "refusal", "audio", "function_call",
];
/// These carry meaning unless they are null.
const ONLY_IF_NULL: [&str; 3] = ["refusal", "audio", "function_call"];
const REASONING_FIELDS: [&str; 2] = ["reasoning_details", "thinking_blocks"];
/// Google documents this value for tool calls that Gemini did not make.
pub const STAND_IN_SIGNATURE: &str = "skip_thought_signature_validator";

pub fn drop_field(body: &mut Body, name: &str) -> bool {
    let quoted = format!("\"{name}\"");
    let mut is_changed = false;
    for list in TURNS.into_iter().chain(["system", "tools"]) {
        // Searching is many times quicker than parsing, and a remembered repair is tried on every request.
        if body.raw(list).is_some_and(|raw| memmem::find(raw.as_bytes(), quoted.as_bytes()).is_some()) {
            is_changed |= body.edit(list, |list| each(items(Some(list)), |turn| drop_field_of_turn(turn, name)));
        }
    }
    is_changed
}

fn drop_field_of_turn(turn: &mut Value, name: &str) -> bool {
    let remove = |holder: &mut Value| {
        let may_go = !ONLY_IF_NULL.contains(&name) || holder[name].is_null();
        may_go && take(holder, name)
    };
    let in_call = |call: &mut Value| remove(call) | call.get_mut("function").is_some_and(remove);
    remove(turn) | each(items(turn.get_mut("content")), remove) | each(items(turn.get_mut("tool_calls")), in_call)
}

pub fn drop_reasoning(body: &mut Body) -> bool {
    let in_messages = body.edit("messages", |turns| drop_from_turns(turns, drop_reasoning_of_message));
    let in_contents = body.edit("contents", |turns| drop_from_turns(turns, drop_thoughts));
    in_messages | in_contents | body.edit("input", drop_reasoning_items)
}

/// A turn that held nothing else goes too.
fn drop_from_turns(turns: &mut Value, change: fn(&mut Value) -> bool) -> bool {
    let Some(turns) = turns.as_array_mut() else { return false };
    let mut is_changed = false;
    turns.retain_mut(|turn| {
        let lost_something = change(turn);
        is_changed |= lost_something;
        !(lost_something && is_empty(turn))
    });
    is_changed
}

fn drop_reasoning_of_message(message: &mut Value) -> bool {
    let mut is_changed =
        retain(message.get_mut("content"), |part| part["type"] != "thinking" && part["type"] != "redacted_thinking");
    for name in REASONING_FIELDS {
        is_changed |= take(message, name);
    }
    let unsign = |call: &mut Value| descend(call, "extra_content.google.thought_signature").is_some_and(stand_in);
    is_changed | each(items(message.get_mut("tool_calls")), unsign)
}

/// Gemini wants a signature on the first function call of a turn.
fn drop_thoughts(turn: &mut Value) -> bool {
    let mut is_changed = retain(turn.get_mut("parts"), |part| part["thought"] != true);
    let parts = items(turn.get_mut("parts"));
    let first_call = parts.iter().position(|part| part.get("functionCall").is_some());
    for (index, part) in parts.iter_mut().enumerate() {
        is_changed |= take(part, "thought_signature");
        is_changed |= if Some(index) == first_call {
            stand_in(&mut part["thoughtSignature"])
        } else {
            take(part, "thoughtSignature")
        };
    }
    is_changed
}

fn stand_in(signature: &mut Value) -> bool {
    std::mem::replace(signature, STAND_IN_SIGNATURE.into()) != STAND_IN_SIGNATURE
}

/// OpenAI refuses an item that has an id and lacks the reasoning that came with it, so the ids go too.
fn drop_reasoning_items(input: &mut Value) -> bool {
    let is_reasoning =
        |item: &Value| item["type"] == "reasoning" || item["id"].as_str().is_some_and(|id| id.starts_with("rs_"));
    let is_changed = retain(Some(input), |item| !is_reasoning(item));
    let is_whole = |item: &Value| item["role"] == "assistant" || item["type"] == "function_call";
    is_changed | each(items(Some(input)), |item| is_whole(item) && take(item, "id"))
}

pub fn drop_empty_turns(body: &mut Body) -> bool {
    let mut is_changed = false;
    for list in TURNS {
        is_changed |= body.edit(list, |turns| {
            let Some(turns) = turns.as_array_mut() else { return false };
            // Without an empty question, the model would answer the one before it, or go on with its own turn.
            let question = turns.pop_if(|last| last["role"] == "user" && is_empty(last));
            let count = turns.len();
            turns.retain(|turn| !is_empty(turn));
            let is_changed = (turns.len() < count) | each(turns, drop_empty_parts);
            turns.extend(question);
            is_changed && !turns.is_empty()
        });
    }
    is_changed
}

fn drop_empty_parts(turn: &mut Value) -> bool {
    if !is_speech(turn) {
        return false;
    }
    let mut is_changed = retain(turn.get_mut("content"), |part| !is_blank_part(part));
    is_changed |= retain(turn.get_mut("parts"), |part| !is_blank_part(part));
    if turn["tool_calls"].as_array().is_some_and(Vec::is_empty) {
        is_changed |= take(turn, "tool_calls");
    }
    if !turn["content"].is_null() && is_blank(&turn["content"]) {
        turn["content"] = Value::Null;
        is_changed = true;
    }
    is_changed
}

/// Not a tool's result, which must stay even if it is empty.
fn is_speech(turn: &Value) -> bool {
    matches!(turn["role"].as_str(), Some("system" | "developer" | "user" | "assistant" | "model"))
}

fn is_empty(turn: &Value) -> bool {
    let holders = ["content", "parts", "tool_calls", "function_call", "refusal", "audio"];
    is_speech(turn) && holders.iter().all(|name| is_blank(&turn[name]))
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(parts) => parts.iter().all(is_blank_part),
        _ => false,
    }
}

/// Gemini may put a signature on a part that has no text.
fn is_blank_part(part: &Value) -> bool {
    part["text"].as_str().is_some_and(|text| text.trim().is_empty()) && part.get("thoughtSignature").is_none()
}

fn take(holder: &mut Value, name: &str) -> bool {
    holder.as_object_mut().is_some_and(|fields| fields.shift_remove(name).is_some())
}

fn retain(list: Option<&mut Value>, keep: impl Fn(&Value) -> bool) -> bool {
    list.and_then(Value::as_array_mut).is_some_and(|list| list.extract_if(.., |item| !keep(item)).count() > 0)
}
